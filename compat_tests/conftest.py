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

from .hosts import HOSTS  # noqa: E402
from .server import ChatServer  # noqa: E402


@pytest.fixture(params=HOSTS, ids=lambda host: host.name)
def host(request):
    return request.param


@pytest.fixture
def server():
    with ChatServer() as running:
        yield running
