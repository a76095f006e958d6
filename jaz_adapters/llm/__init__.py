"""The models that write the code."""

from .base import BaseLLM, LLMResponse, Message
from .litellm import LiteLLM
from .mock import MockLLM

__all__ = ["BaseLLM", "LLMResponse", "LiteLLM", "Message", "MockLLM"]
