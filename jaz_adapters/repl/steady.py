"""What a journalled step calls in place of whatever would come out differently when the step runs again."""

from __future__ import annotations

import datetime
import os
import sys
import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from types import BuiltinMethodType, ModuleType
from typing import Any

from ..tools import STEP_FILE_PREFIX
from .step import ACTIVE

CLOCK, CHANCE, VARIABLES = "clock", "random source", "variables"

_SETS = frozenset({set, frozenset})
_HOLDERS = frozenset({list, tuple, dict, defaultdict, *_SETS})


def is_on() -> bool:
    step = ACTIVE.get()
    return step is not None and step.door.is_journalled


def observed(kind: str, value: Any) -> Any:
    step = ACTIVE.get()
    return step.outside(step.door.observe, kind, value) if step and step.door.is_journalled else value


def wall_clock() -> float:
    return observed(CLOCK, time.time())  # type: ignore[no-any-return]


def continued(clock: Callable[[], float]) -> Callable[[], float]:
    """A monotonic clock. On another machine it starts elsewhere, so it is moved to go on from the recorded one."""

    @cache
    def offset() -> float:
        zero = time.time() - clock()
        moved: float = zero - observed("clock's zero", zero)
        return moved if abs(moved) > 1 else 0.0

    return lambda: observed(CLOCK, offset() + clock())


def random_bytes(count: int) -> bytes:
    return bytes.fromhex(observed(CHANCE, os.urandom(count).hex()))


def fresh_seed() -> int:
    return int.from_bytes(random_bytes(16))


def attribute(holder: Any, name: str) -> Any:
    """The clock, chance and folders, where they are reached by methods of classes that cannot be replaced."""
    value, kind = getattr(holder, name), holder if isinstance(holder, type) else type(holder)
    is_pandas = kind.__module__.partition(".")[0] == "pandas"
    if name in ("mkdir", "makedirs"):
        return partial(_make_folder, value) if kind is ModuleType or isinstance(holder, os.PathLike) else value
    if name == "sample":
        numpy_random = sys._getframe(1).f_builtins["__import__"].__jaz_views__.get("numpy.random")
        return partial(_sample, value, numpy_random) if is_pandas and holder is not kind else value
    if not issubclass(kind, datetime.date) or not (is_pandas or isinstance(value, BuiltinMethodType)):
        return value
    if name == "utcnow":
        zone = datetime.UTC if is_pandas else None
        return lambda: kind.fromtimestamp(wall_clock(), datetime.UTC).replace(tzinfo=zone)  # type: ignore[call-arg]
    return lambda *zone, **named_zone: kind.fromtimestamp(wall_clock(), *zone, **named_zone)


def _sample(sample: Callable[..., Any], numpy_random: Any, *args: Any, random_state: Any = None, **kwargs: Any) -> Any:
    if random_state is None:  # From the generator that the step's own `numpy.random.seed` reaches.
        random_state = getattr(numpy_random and numpy_random.rand, "__self__", None) or fresh_seed() % 2**32
    return sample(*args, random_state=random_state, **kwargs)


def _make_folder(make: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """A folder that the step itself made in an earlier attempt is no error."""
    try:
        make(*args, **kwargs)
    except FileExistsError:
        if observed("state of a folder", "was there") == "was there":
            raise
    else:
        observed("state of a folder", "made")


def ordered(value: Any) -> Any:
    """A set in an order that does not depend on the process's hash seed. Anything else as it is."""
    return _in_order(value) if type(value) in _SETS else value


def each_ordered(values: Any) -> Any:
    return map(ordered, ordered(values))


def ordering(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: function(ordered(value))


def _in_order(members: Any) -> list[Any]:
    kinds = set(map(type, members))
    return sorted(members) if kinds <= {str} or kinds <= {int} else sorted(members, key=_rank)


def _rank(value: Any) -> tuple[int, Any]:
    if isinstance(value, str):
        return 0, value
    if isinstance(value, int | float) and value == value:
        return 1, value
    if isinstance(value, tuple):
        return 2, list(map(_rank, value))
    if isinstance(value, frozenset):
        return 3, sorted(map(_rank, value))
    from ..fingerprint import fingerprint

    return 4, fingerprint(value)


_to_pop: dict[int, list[Any]] = {}


def pop(holder: Any) -> Any:
    """A set is sorted once for many pops, so that emptying one stays cheap."""
    if type(holder) is not set or not holder:
        return holder.pop()
    if (waiting := _to_pop.get(id(holder))) is None:
        waiting = _to_pop[id(holder)] = []
        weakref.finalize(holder, _to_pop.pop, id(holder), None)
    while True:
        if not waiting:
            waiting += reversed(_in_order(holder))
        if (member := waiting.pop()) in holder:
            holder.remove(member)
            return member


def shown(value: Any) -> Any:
    """A value that prints like this one, with the members of its sets in order."""
    if type(value) not in _HOLDERS:
        return value
    try:
        return _with_ordered_sets(value)
    except RecursionError:
        return value


def _with_ordered_sets(value: Any) -> Any:
    kind = type(value)
    if kind in _SETS:
        return _ShownSet(value)
    items = value.values() if isinstance(value, dict) else value
    if _HOLDERS.isdisjoint(map(type, items)):
        return value
    new = [_with_ordered_sets(item) if type(item) in _HOLDERS else item for item in items]
    if all(a is b for a, b in zip(items, new, strict=True)):
        return value
    if not isinstance(value, dict):
        return kind(new)
    copy = value.copy()
    copy.update(zip(value, new, strict=True))
    return copy


class _ShownSet(frozenset[Any]):
    def __init__(self, members: Any) -> None:
        self._members = members

    def __repr__(self) -> str:
        if not self:
            return repr(self._members)
        text = "{" + ", ".join(repr(shown(member)) for member in _in_order(self._members)) + "}"
        return text if type(self._members) is set else f"frozenset({text})"


_OUTSIDE = {
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo"), "use the network"),
    **dict.fromkeys(("http.client.send", "smtplib.send", "ftplib.sendcmd"), "use the network"),
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"), "start a program"),
    **dict.fromkeys(("open", "os.truncate", "sqlite3.connect"), "write to"),
    **dict.fromkeys(("os.remove", "os.rmdir", "shutil.rmtree"), "delete"),
    **dict.fromkeys(("os.rename", "os.link", "os.symlink", "os.chmod", "os.chown"), "change"),
}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC


@cache
def watch_outside() -> None:
    """An audit hook cannot be removed, so only a process that resumes a run gets one."""
    sys.addaudithook(_audit)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _OUTSIDE and (step := ACTIVE.get()) is not None and step.door.is_journalled:
        if event == "open" and (not args[2] & _WRITING or args[0] == os.devnull):
            return
        if (event == "sqlite3.connect" and args[0] in (":memory:", "")) or _is_importing():
            return
        action = _OUTSIDE[event]
        step.outside(
            step.door.confirm_repeat, action if " the " in action or " a " in action else f"{action} {args[0]}"
        )


def _is_importing() -> bool:
    """Writing bytecode, and whatever a module does as it loads, is no act of the step's."""
    frame = sys._getframe().f_back
    while frame is not None and not frame.f_code.co_filename.startswith("<frozen importlib"):
        if frame.f_code.co_filename.startswith(STEP_FILE_PREFIX):
            return False
        frame = frame.f_back
    return frame is not None


def builtin_name(name: str) -> str:
    return f"__jaz_{name}__"


_CALLED = {function.__name__: function for function in (attribute, each_ordered, ordered, ordering, pop, shown, type)}
BUILTINS = {builtin_name(name): value for name, value in {**_CALLED, "sets": _SETS, "holders": _HOLDERS}.items()}
"""What the rewritten code uses. Nothing is quicker to look up than a builtin."""
