"""Which model, REPL and protocol a call uses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from .context import current, pop, push
from .exceptions import ConfigurationError
from .hosts import active_hosts
from .llm import BaseLLM, LiteLLM
from .protocol import BaseProtocol, CodeOnlyProtocol
from .repl import BaseREPL, PythonREPL

_KEEP: Any = object()


@dataclass(frozen=True, slots=True)
class Config:
    llm: BaseLLM | None = None
    repl: BaseREPL = field(default_factory=PythonREPL)
    protocol: BaseProtocol = field(default_factory=CodeOnlyProtocol)


_default = Config()


def configure(*, llm: object = _KEEP, repl: BaseREPL | None = None, protocol: BaseProtocol | None = None) -> None:
    """Set the defaults for the whole process. What is not named stays; `llm=None` takes the model away."""
    global _default
    changes = ConfigOverride(llm=None if llm is _KEEP else llm, repl=repl, protocol=protocol).changes
    _default = replace(_default, **changes) if llm is not None else replace(_default, llm=None, **changes)


def get_config() -> Config:
    """The configuration that an invoke made here would get."""
    return config_with(current().overrides)


def config_with(overrides: Mapping[str, Any]) -> Config:
    return replace(_default, **overrides) if overrides else _default


class ConfigOverride:
    """Passed to `invoke`, it applies to that call. Entered by `with`, it applies to every call inside."""

    def __init__(
        self, *, llm: object = None, repl: BaseREPL | None = None, protocol: BaseProtocol | None = None
    ) -> None:
        for name, value, kind in (("repl", repl, BaseREPL), ("protocol", protocol, BaseProtocol)):
            if value is not None and not isinstance(value, kind):
                raise ConfigurationError(f"{name}= takes an instance of {kind.__name__}, not {value!r}.")
        given = {"llm": None if llm is None else as_llm(llm), "repl": repl, "protocol": protocol}
        self.changes: Mapping[str, Any] = {name: value for name, value in given.items() if value is not None}

    def __enter__(self) -> Self:
        push(overrides={**current().overrides, **self.changes})
        return self

    def __exit__(self, *exception: object) -> None:
        pop()


def as_llm(model: object) -> BaseLLM:
    if isinstance(model, BaseLLM):
        return model
    if isinstance(model, str):
        return LiteLLM(model)
    for host in active_hosts():
        if llm := host.as_llm(model):
            return llm
    raise ConfigurationError(
        "llm= takes a LiteLLM model id, a BaseLLM, a smolagents Model or a LangChain chat model, "
        f"not {model.__name__ + ' (the class itself)' if isinstance(model, type) else type(model).__name__}."
    )
