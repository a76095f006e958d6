"""`JazAgent`, a drop-in for smolagents' `CodeAgent`, and `retrofit`, for an agent that already exists."""

from importlib.util import find_spec

from jaz_adapters.exceptions import MissingExtraError

if find_spec("smolagents") is None:
    raise MissingExtraError("smolagents_ext", "smolagents")

from .agent import JazAgent
from .retrofitting import retrofit

__all__ = ["JazAgent", "retrofit"]
