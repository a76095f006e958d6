import gc
import os

import pytest

# Before any client is imported: no test may reach an outside host, or find a real key.
os.environ.update(
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    HF_HUB_OFFLINE="1",
    GRADIO_ANALYTICS_ENABLED="False",
    LANGSMITH_TRACING="false",
    LANGGRAPH_CLI_NO_ANALYTICS="1",
    LANGGRAPH_NO_VERSION_CHECK="true",
)
for name in list(os.environ):
    if name.endswith("_API_KEY") or name.startswith(("LANGFUSE_", "OTEL_EXPORTER", "JAZ_MODEL")):
        del os.environ[name]

from .hosts import HOSTS, ISOLATED_HOSTS  # noqa: E402
from .server import ChatServer  # noqa: E402

# Each isolated test starts a sandbox, so only two of these hosts are in the default run.
_ISOLATED = [
    host
    if host.name in ("isolated-invoke", "isolated-JazAgent.run")
    else pytest.param(host, marks=pytest.mark.every_host)
    for host in ISOLATED_HOSTS
]


@pytest.fixture(params=HOSTS + _ISOLATED, ids=lambda host: host.name)
def host(request):
    return request.param


@pytest.fixture
def server():
    with ChatServer() as running:
        yield running


@pytest.fixture
def no_collections():
    """A collection runs other libraries' callbacks. If one fails near the recursion limit, pytest's report hangs."""
    gc.disable()
    yield
    gc.enable()
