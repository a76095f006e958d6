import pytest
from langchain_core.tools import tool

from .agents import KINDS


@pytest.fixture(params=KINDS, ids=lambda kind: kind.name)
def build(request):
    """Each of create_agent and create_deep_agent, sync and async."""
    return request.param


@pytest.fixture(params=KINDS[1:3], ids=lambda kind: kind.name)
def either(request):
    """Two that differ in both ways, for tests that are slow or are multiplied by other cases."""
    return request.param


@pytest.fixture
def plain():
    return KINDS[0]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    def pay(amount: int) -> dict:
        """Pay an invoice."""
        paid.append(amount)
        return {"paid": (amount,)}

    return pay
