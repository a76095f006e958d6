"""`invoke` for an agent from `create_agent` or `create_deep_agent`, which keeps its own loop."""

from .middleware import JazMiddleware

__all__ = ["JazMiddleware"]
