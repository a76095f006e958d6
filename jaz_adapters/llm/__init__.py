"""The models that write the code."""

from .base import BaseLLM, LLMResponse, Message
from .litellm import LiteLLM
from .local import LocalLLM
from .mock import MockLLM

__all__ = ["BaseLLM", "LLMResponse", "LiteLLM", "LocalLLM", "Message", "MockLLM"]
