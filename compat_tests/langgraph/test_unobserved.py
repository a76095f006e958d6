"""A model or tool that nobody watches is called without a LangChain run. Nothing else may differ."""

import asyncio
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import wraps
from typing import Annotated

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.callbacks.manager import AsyncCallbackManager
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException, tool
from langchain_core.tracers.context import collect_runs
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from jaz_adapters import ConfigOverride, ainvoke, invoke
from jaz_adapters.llm import MockLLM
from langgraph_ext import invoke_node
from langgraph_ext.tools import adapt_tool
from langgraph_ext.unobserved import is_plain

from .graphs import asking, both_ways, graph_of, run


class Model(BaseChatModel):
    reply: str = "return double(21)"
    runs: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.runs.append(run_manager)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(self.reply))], llm_output={"cost": 0.25})


@tool
def double(number: int) -> int:
    """Double it."""
    return 2 * number


@pytest.fixture
def opened(monkeypatch):
    """The kinds of run that LangChain has opened."""
    kinds = []

    def noting(kind, start):
        return lambda *args, **kwargs: kinds.append(kind) or start(*args, **kwargs)

    for manager in (CallbackManager, AsyncCallbackManager):
        for kind in ("chat_model", "tool"):
            monkeypatch.setattr(manager, f"on_{kind}_start", noting(kind, getattr(manager, f"on_{kind}_start")))
    return kinds


def solve(model, is_async, config=None, tools=(double,)):
    return run(graph_of(invoke_node(model, tools=tools)), is_async, asking("go"), config)["messages"][-1].content


@both_ways
def test_no_run_is_opened_for_nobody_and_the_model_still_gets_its_metadata(is_async, opened):
    model = Model(metadata={"team": "a"})
    assert solve(model, is_async, {"metadata": {"user": "b"}}) == "42"
    assert opened == []
    assert model.runs[0].metadata.items() >= {"team": "a", "user": "b", "langgraph_node": "solve"}.items()


@both_ways
@pytest.mark.parametrize("where", ["config", "own", "context manager", "debug"])
def test_any_listener_gets_both_runs(is_async, where, opened, monkeypatch):
    handlers = [BaseCallbackHandler()]
    own = {"callbacks": handlers} if where == "own" else {}
    monkeypatch.setattr("langchain_core.globals._debug", where == "debug")
    with collect_runs() if where == "context manager" else nullcontext():
        config = {"callbacks": handlers} if where == "config" else None
        assert solve(Model(**own), is_async, config, [double.model_copy(update=own)]) == "42"
    assert opened == ["chat_model", "tool"]


@contextmanager
def patched(kind, name, calls):
    """As a monitoring agent does."""
    method = getattr(kind, name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kind, name, wraps(method)(lambda *args, **kwargs: calls.append(name) or method(*args, **kwargs)))
        yield


@pytest.mark.parametrize(
    ("kind", "name"),
    [(BaseChatModel, "invoke"), (BaseChatModel, "generate"), (BaseTool, "invoke"), (BaseTool, "run")],
)
def test_a_patched_method_is_not_gone_round(kind, name):
    calls = []
    with patched(kind, name, calls):
        assert solve(Model(), False) == "42"
    assert calls == [name]


@both_ways
def test_an_override_is_not_gone_round(is_async):
    class Guarded(Model):
        def _convert_input(self, model_input):
            raise PermissionError

    with pytest.raises(PermissionError):
        solve(Guarded(), is_async)


@both_ways
def test_the_cache_and_the_rate_limiter_hold(is_async, opened):
    class Limiter(BaseRateLimiter):
        passed = 0

        def acquire(self, *, blocking=True):
            self.passed += 1

        async def aacquire(self, *, blocking=True):
            self.acquire()

    model = Model(cache=InMemoryCache(), rate_limiter=Limiter())
    assert [solve(model, is_async), solve(model, is_async)] == ["42", "42"]
    assert (len(model.runs), model.rate_limiter.passed, opened) == (1, 1, [])


class Place(BaseModel):
    town: str


class Aliased(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    number: int = Field(alias="n")


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    number: int


class Hidden(BaseModel):
    number: int = Field(default=1, exclude=True)


def coerced(number: int, place: Place | None = None, tags: Annotated[tuple[str, ...], "Labels."] = ("a",)):
    return number, place, tags


def configured(number: int, settings: RunnableConfig):
    return number, sorted(settings)


def called_back(number: int, callbacks=None):
    return number, callbacks is not None


def anything(**kwargs):
    return kwargs


def failing(number: int):
    raise ToolException("No.")


def made(function, **options):
    return StructuredTool.from_function(function, description="A tool.", **options)


@pytest.mark.parametrize(
    ("given", "plain"),
    [
        (made(coerced), True),
        (made(lambda: "nothing"), True),
        (made(failing), True),
        (made(failing, handle_tool_error=True), True),
        (made(coerced, handle_validation_error=True), True),
        (made(lambda number: number, args_schema=Aliased), False),
        (made(lambda number=7: number, args_schema=Hidden), False),
        (made(anything, args_schema=Open), False),
        (made(configured), False),
        (made(called_back), False),
    ],
)
@pytest.mark.parametrize("arguments", [{}, {"number": "3"}, {"number": "x"}, {"number": 3, "place": {"town": "York"}}])
def test_a_tool_gives_what_its_own_invoke_gives(given, plain, arguments):
    def outcome(call):
        try:
            return call()
        except (ValidationError, ToolException) as error:
            return type(error), str(error)

    arguments = {name: value for name, value in arguments.items() if name in given.args}
    assert is_plain(given) == plain
    ours = outcome(lambda: adapt_tool("tool", given).function(**arguments))
    assert ours == outcome(lambda: given.invoke(dict(arguments)))


@both_ways
def test_a_tool_does_not_change_its_callers_context(is_async, opened):
    mark = ContextVar("mark", default=0)

    def count() -> int:
        mark.set(mark.get() + 1)
        return mark.get()

    async def count_async() -> int:
        return count()

    arguments = {"task": "go", "count": made(count, coroutine=count_async)}
    with ConfigOverride(llm=MockLLM(["return count(), count()"])):
        assert (asyncio.run(ainvoke(**arguments)) if is_async else invoke(**arguments)) == (1, 1)
    assert opened == []
