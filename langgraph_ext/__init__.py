"""`invoke` for LangGraph: a ready node, a wrapper for a node that already exists, and an agent's middleware."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from jaz_adapters.exceptions import MissingExtraError

if find_spec("langchain_core") is None:
    raise MissingExtraError("langgraph_ext", "langgraph")

if TYPE_CHECKING:
    from .middleware import JazMiddleware
    from .node import invoke_node
    from .retrofitting import retrofit

__all__ = ["JazMiddleware", "invoke_node", "retrofit"]

# Loaded on first use, because the core imports this package for any program that uses LangChain's models or tools.
_MODULES = {"JazMiddleware": ".middleware", "invoke_node": ".node", "retrofit": ".retrofitting"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if find_spec("langchain" if name == "JazMiddleware" else "langgraph") is None:
        raise MissingExtraError(name, "langgraph")
    return getattr(import_module(_MODULES[name], __name__), name)
