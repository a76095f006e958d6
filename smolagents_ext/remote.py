"""A JazAgent's code in the kernel of one of smolagents' remote executors. The model calls stay on the host."""

from __future__ import annotations

import copy
from contextlib import suppress
from functools import partial
from typing import Any

from smolagents import CodeAgent, LocalPythonExecutor
from smolagents import Tool as SmolTool
from smolagents.remote_executors import RemotePythonExecutor
from smolagents.tools import get_tools_definition_code

from jaz_adapters.repl import BaseREPL, PythonREPL
from jaz_adapters.repl.isolated.kernel import Kernel
from jaz_adapters.repl.isolated.repl import WorkerREPL, run_beside_the_caller
from jaz_adapters.tools import Tool

from .executor import JazExecutor, refusal

_TIMEOUT_OPTION = "timeout_seconds"
_DEFAULT_TIMEOUT = 600
# As in a CodeAgent's kernel. The sandbox is the boundary there.
_UNGUARDED = {name: f"builtins.{name}" for name in ("open", "eval", "exec", "compile")}


class RemoteJazExecutor(JazExecutor):
    """`remote` is smolagents' own executor. The agent's tools run in its sandbox, as a CodeAgent's would."""

    def __init__(self, remote: RemotePythonExecutor, timeout: float | None) -> None:
        super().__init__(LocalPythonExecutor(["*"]))
        self.remote = remote
        self._sources: dict[SmolTool, str] = {}
        kernel = Kernel(lambda code: str(remote.run_code_raise_errors(code).output))
        self.move_to(WorkerREPL(kernel, PythonREPL(exec_timeout=timeout, allowed_imports=["*"]), _UNGUARDED))

    def use(self, configured: BaseREPL) -> None:
        """The agent's own sandbox comes before any REPL that is configured around it."""

    def placed(self, tool: Tool) -> Tool:
        given = tool.original
        if not isinstance(given, SmolTool):
            return tool
        if given not in self._sources:
            self.remote.send_tools({given.name: given})  # It installs the tool's requirements.
            self._sources[given] = get_tools_definition_code({given.name: given})
        tool = copy.copy(tool)
        tool.function = partial(run_beside_the_caller, self._sources[given], given.name)
        return tool

    def cleanup(self) -> None:
        super().cleanup()
        if hasattr(self.remote, "cleanup"):
            self.remote.cleanup()


def stock_executor(agent: CodeAgent) -> Any:
    """What CodeAgent would make. A remote one is not told of the timeout, nor of managed agents, which it refuses."""
    twin = copy.copy(agent)
    if agent.executor_type != "local":
        twin.executor_kwargs = {name: value for name, value in agent.executor_kwargs.items() if name != _TIMEOUT_OPTION}
        twin.managed_agents = {}
    return CodeAgent.create_python_executor(twin)


def executor_for(agent: CodeAgent, executor: Any) -> JazExecutor:
    """Ours in the place of one of smolagents'. Any other has rules of its own, which ours would not keep."""
    if type(executor) is LocalPythonExecutor:
        return JazExecutor(executor)
    if not isinstance(executor, RemotePythonExecutor):
        raise refusal(f"a {type(executor).__name__}")
    with suppress(KeyError):
        _unpatch(agent.tools["final_answer"])
    return RemoteJazExecutor(executor, agent.executor_kwargs.get(_TIMEOUT_OPTION, _DEFAULT_TIMEOUT))


def _unpatch(final_answer: Any) -> None:
    """Each run of a remote CodeAgent gives the tool a subclass that raises its answer."""
    while type(final_answer).__name__ == "_FinalAnswerTool":
        final_answer.__class__ = type(final_answer).__base__
