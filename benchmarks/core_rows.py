"""`invoke` and `ainvoke` beside jaz-lang, rlms and plain CPython."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

from jaz_adapters import History

from . import scripts
from .contenders import installed, jaz_lang, ours, playing, requests_to, rlms
from .harness import Row, count_tokens, peak_megabytes, step_code, turn_about


def rows(scale: float) -> Iterator[Row]:
    for section in (_steps, _children, _chains, _model_code, _fan_out):
        yield from section(scale)
    if scale == 1:
        yield from _tokens()


def _seconds(replies: list[str], rounds: int, **others: Callable[[], Any]) -> dict[str, float]:
    """Every contender must get to the script's last line, which returns 0."""

    def checked(run: Callable[..., Any], **options: Any) -> Callable[[], None]:
        def contender() -> None:
            if (result := run(playing(replies), **options)) != 0:
                raise RuntimeError(f"The script did not run to its end: {result!r}")

        return contender

    contenders = {"invoke": checked(ours), "ainvoke": checked(ours, is_async=True), "jaz-lang": checked(jaz_lang)}
    return turn_about(installed(contenders | others), rounds)


def _beside_jaz_lang(work: str, seconds: dict[str, float], per: float, unit: str, times: float | None) -> Iterator[Row]:
    theirs = seconds["jaz-lang"] * per if "jaz-lang" in seconds else None
    for interface in ("invoke", "ainvoke"):
        yield Row(work, interface, seconds[interface] * per, unit, "jaz-lang", theirs, times)


def _steps(scale: float) -> Iterator[Row]:
    count = int(100 * scale)
    steps, work = list(map(step_code, range(count))), f"A step, in a run of {count:,}"
    seconds = _seconds([*steps, "return 0"], 7, rlms=lambda: rlms(steps))
    yield from _beside_jaz_lang(work, seconds, 1e3 / count, "ms", 10)
    if "rlms" in seconds:
        yield Row(work, "invoke", seconds["invoke"] * 1e3 / count, "ms", "rlms", seconds["rlms"] * 1e3 / count, 1)
    long_run = scripts.steps(10 * count)
    runs = {"invoke": lambda: ours(playing(long_run)), "jaz-lang": lambda: jaz_lang(playing(long_run))}
    peak = {name: peak_megabytes(run) for name, run in installed(runs).items()} if scale <= 1 else {}
    if peak:
        yield Row(f"Memory for {10 * count:,} steps", "invoke", peak["invoke"], "MB", "jaz-lang", peak.get("jaz-lang"))


def _children(scale: float) -> Iterator[Row]:
    count = int(100 * scale)
    seconds = _seconds(scripts.children(count), 5)
    yield from _beside_jaz_lang(f"A trivial sub-invoke, of {count:,}", seconds, 1e3 / count, "ms", 10)


def _chains(scale: float) -> Iterator[Row]:
    count = int(70 * scale)
    replies, work = scripts.episode(count), f"{count:,} hand-overs of 60 steps"
    if scale <= 1:
        yield from _beside_jaz_lang(work, _seconds(replies, 3), 1, "s", 10)
    else:  # jaz-lang's chain does not get this deep.
        yield Row(work, "invoke", turn_about({"": lambda: ours(playing(replies))}, 1)[""], "s")
    yield Row(f"Memory for {work}", "invoke", peak_megabytes(lambda: ours(playing(replies))), "MB")
    depth = int(10_000 * scale)
    chain = itertools.chain(map(scripts.HAND_OVER.format, range(depth)), ["return len(prev_history)"])
    start = time.process_time()
    if ours(playing(chain)) != depth:
        raise RuntimeError("The chain lost steps.")
    yield Row(f"A chain of {depth:,} hand-overs", "invoke", time.process_time() - start, "s")


def _model_code(scale: float) -> Iterator[Row]:
    loops, entries = int(1_000_000 * scale), int(5_000 * scale)
    history = History(scripts.entries(entries))
    programs = {
        f"Model code: a loop of {loops:,}": scripts.loop(loops),
        f"Model code: scan {entries:,} entries of 1 KB": scripts.SCAN,
    }
    for work, code in programs.items():
        replies, plain = [f"{code}\nreturn 0"], list(history)
        contenders = {
            "invoke": lambda replies=replies: ours(playing(replies), entries=history),
            "CPython": lambda code=code, plain=plain: exec(code, {"entries": plain}),
        }
        seconds = turn_about(contenders, 9)
        yield Row(work, "invoke", seconds["invoke"] * 1e3, "ms", "CPython", seconds["CPython"] * 1e3, 1 / 1.3)


def _fan_out(scale: float) -> Iterator[Row]:
    count = int(64 * scale)

    contenders = {
        "invoke": lambda: ours(scripts.fan_out(count)),
        "ainvoke": lambda: ours(scripts.fan_out(count), is_async=True),
        "jaz-lang": lambda: jaz_lang(scripts.fan_out(count, on_threads=True)),
    }
    seconds = turn_about(installed(contenders), 3, time.perf_counter)
    for name in ("invoke", "ainvoke"):
        work, at_most = f"{count} children of 100 ms, wall time", 0.25 if scale <= 1 else None
        yield Row(work, name, seconds[name], "s", "jaz-lang", seconds.get("jaz-lang"), at_most=at_most)


def _tokens() -> Iterator[Row]:
    measures: dict[str, list[int]] = {}
    for name, run in installed({"invoke": ours, "jaz-lang": jaz_lang}).items():
        twenty = list(map(count_tokens, requests_to(run, scripts.steps(19))))
        first, *_, fresh = requests_to(run, [*map(step_code, range(200)), scripts.HAND_OVER.format(0), "return 0"])
        measures[name] = [twenty[0], sum(twenty), len(fresh) - len(first)]
    works = [("First request, one tool", "tokens", 650), ("Input over 20 steps", "tokens", None)]
    for number, (work, unit, at_most) in enumerate([*works, ("Prompt added by prev_history", "characters", 500)]):
        theirs = measures["jaz-lang"][number] if "jaz-lang" in measures else None
        yield Row(work, "invoke", measures["invoke"][number], unit, "jaz-lang", theirs, at_most=at_most)
