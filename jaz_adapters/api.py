"""`invoke` and its variants, and the loop that drives an invocation when no host lends its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, overload

from .config import ConfigOverride
from .context import current
from .hooks import Hook, ReturnType
from .invocation import Invocation
from .parallel import run_all
from .request import Request, make_request

T = TypeVar("T")
Positional = Hook | ConfigOverride | str


def drive(request: Request) -> Any:
    with Invocation(request, drive) as invocation:
        while not invocation.finished:
            with invocation.query() as query:
                query.ask()
            if query.response is not None:
                invocation.step(query.response)
    return invocation.result


@overload
def invoke(returns: ReturnType[T], /, *hooks_and_overrides: Positional, **inputs: Any) -> T: ...
@overload
def invoke(first: Positional, returns: ReturnType[T], /, *hooks_and_overrides: Positional, **inputs: Any) -> T: ...
@overload
def invoke(*hooks_and_overrides: Positional, **inputs: Any) -> Any: ...
def invoke(*hooks_and_overrides: Positional, **inputs: Any) -> Any:
    """Call a function whose body a model writes, step by step, in a REPL where the inputs are variables.

    It returns the live object that the model's code returns. A lone positional string means `task=`.
    """
    context = current()
    return (context.driver or drive)(make_request(hooks_and_overrides, inputs, context))


@overload
async def ainvoke(returns: ReturnType[T], /, *hooks_and_overrides: Positional, **inputs: Any) -> T: ...
@overload
async def ainvoke(
    first: Positional, returns: ReturnType[T], /, *hooks_and_overrides: Positional, **inputs: Any
) -> T: ...
@overload
async def ainvoke(*hooks_and_overrides: Positional, **inputs: Any) -> Any: ...
async def ainvoke(*hooks_and_overrides: Positional, **inputs: Any) -> Any:
    """`invoke` without blocking the event loop. Model calls and async tools run on that loop."""
    from .aio import on_own_thread

    return await on_own_thread(lambda: invoke(*hooks_and_overrides, **inputs))


def invoke_all(
    calls: Iterable[Mapping[str, Any]], *, max_concurrency: int = 16, return_exceptions: bool = False
) -> list[Any]:
    """Run one `invoke` for each dict of inputs, in parallel, and give the results in order."""
    context = current()
    return run_all(context.driver or drive, context, calls, max_concurrency, return_exceptions)
