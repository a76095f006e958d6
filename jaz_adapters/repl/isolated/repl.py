"""The REPLs whose code runs in a worker."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

from ...config import get_config
from ...exceptions import ConfigurationError
from ..base import BaseREPL
from ..imports import ImportPolicy
from ..python import PythonREPL
from .sandbox import Sandbox, existing
from .service import Home, Launcher, Way
from .session import WorkerSession

_LEAST_MEMORY_MB = 64


class WorkerREPL(BaseREPL):
    """Runs code as `engine` would, in a worker that `launcher` starts.

    `builtins` replaces some of the engine's, by the dotted names of what the standard library has.
    """

    def __init__(self, launcher: Launcher, engine: PythonREPL, builtins: Mapping[str, str] | None = None) -> None:
        self.launcher = launcher
        self.exec_timeout = engine.exec_timeout
        self.allowed_imports = engine.allowed_imports
        self.allow_raise = engine.allow_raise
        self.max_tool_calls = engine.max_tool_calls
        self._engine = engine
        self._builtins = dict(builtins or {})
        self._home: Home | None = None

    def describe(self) -> str:
        return self._engine.describe()

    def open(self) -> WorkerSession:
        return WorkerSession(self, self._home)

    def settings(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("exec_timeout", "allow_raise", "max_tool_calls")}
        return {"options": options, "imports": self._engine.imports.patterns, "builtins": self._builtins}

    def widened(self, imports: Iterable[str], builtins: Mapping[str, str], *, allow_raise: bool) -> Self:
        """This REPL with a framework's own conventions added."""
        repl = copy.copy(self)
        repl._engine = engine = copy.copy(self._engine)
        added = [name for name in imports if not engine.imports.allows(name)]
        engine.imports = ImportPolicy([*engine.imports.patterns, *added])
        engine.allowed_imports += tuple(added)
        repl._builtins, repl.allow_raise = {**builtins, **self._builtins}, allow_raise
        return repl

    def for_children(self, configured: BaseREPL, home: Home) -> WorkerREPL:
        """The REPL for what is invoked from this one's code: `configured` if it can share the worker, or this one."""
        can_share = isinstance(configured, WorkerREPL) and configured.launcher == self.launcher
        repl = copy.copy(configured if can_share and isinstance(configured, WorkerREPL) else self)
        repl._home = home
        return repl


def run_beside_the_caller(source: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Inside a tool that a worker's code called, call `name` in that worker. `source` defines it."""
    repl = get_config().repl
    if not isinstance(repl, WorkerREPL) or repl._home is None:
        raise ConfigurationError(f"The tool {name} runs beside remote model code, and only that code can call it.")
    return Way(repl._home.connection, repl).run_tool(source, name, args, kwargs)


class IsolatedREPL(WorkerREPL):
    """`PythonREPL` in a sandbox with no network, and none of the host's environment or files but Python's own.

    Inputs are copies, and tools run on the host. `memory_limit_mb` caps the memory of a whole tree of invokes.
    `mounts` are files or folders that model code may read, and `writable_mounts` those that it may change too. Each
    is at its own path. It needs Linux and bubblewrap, and never runs code in this process instead.
    """

    def __init__(
        self,
        *,
        exec_timeout: float | None = 30,
        allowed_imports: Iterable[str] = (),
        allow_raise: bool = True,
        max_tool_calls: int = 10_000,
        memory_limit_mb: int = 2_048,
        mounts: Iterable[str | os.PathLike[str]] = (),
        writable_mounts: Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        if not isinstance(memory_limit_mb, int) or memory_limit_mb < _LEAST_MEMORY_MB:
            raise ConfigurationError(
                f"memory_limit_mb must be a whole number, {_LEAST_MEMORY_MB} or more, not {memory_limit_mb!r}."
            )
        self.memory_limit_mb = memory_limit_mb
        self.mounts = existing("mounts", mounts)
        self.writable_mounts = existing("writable_mounts", writable_mounts)
        engine = PythonREPL(
            exec_timeout=exec_timeout,
            allowed_imports=allowed_imports,
            allow_raise=allow_raise,
            max_tool_calls=max_tool_calls,
        )
        builtins = {"open": "builtins.open"} if self.mounts or self.writable_mounts else {}
        super().__init__(Sandbox(memory_limit_mb, self.mounts, self.writable_mounts), engine, builtins)

    def describe(self) -> str:
        places = {"read": self.mounts, "read and write": self.writable_mounts}
        files = [f"With open() you can {what} {', '.join(map(str, paths))}." for what, paths in places.items() if paths]
        return " ".join([super().describe(), *files])
