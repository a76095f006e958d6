"""How the harness words its prompts and reads the model's replies."""

from .base import Abilities, BaseProtocol, Reply
from .code_only import CodeOnlyProtocol

__all__ = ["Abilities", "BaseProtocol", "CodeOnlyProtocol", "Reply"]
