"""`invoke` and `ainvoke` beside jaz-lang, rlms and plain CPython."""

from __future__ import annotations

import itertools
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from jaz_adapters import History, HistoryEntry

from .contenders import Reply, installed, jaz_lang, ours, playing, rlms
from .harness import Row, count_tokens, peak_megabytes, step_code, turn_about

HAND_OVER = (
    'return invoke(task=task, prev_history=globals().get("prev_history", []) + __history__, next_steps="Go on {}.")'
)


def rows(scale: float) -> Iterator[Row]:
    for section in (_steps, _children, _chains, _model_code, _fan_out):
        yield from section(scale)
    if scale == 1:
        yield from _tokens()
        yield from _start_up()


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
    long_run = [*map(step_code, range(10 * count)), "return 0"]
    runs = {"invoke": lambda: ours(playing(long_run)), "jaz-lang": lambda: jaz_lang(playing(long_run))}
    peak = {name: peak_megabytes(run) for name, run in installed(runs).items()} if scale <= 1 else {}
    if peak:
        yield Row(f"Memory for {10 * count:,} steps", "invoke", peak["invoke"], "MB", "jaz-lang", peak.get("jaz-lang"))


def _children(scale: float) -> Iterator[Row]:
    count = int(100 * scale)
    parent = f"for n in range({count}):\n    invoke(task='Add one.', n=n)\nreturn 0"
    seconds = _seconds([parent, *(f"return n + {n}" for n in range(count))], 5)
    yield from _beside_jaz_lang(f"A trivial sub-invoke, of {count:,}", seconds, 1e3 / count, "ms", 10)


def _episode(hand_overs: int) -> list[str]:
    segments = ([*map(step_code, range(60 * n, 60 * n + 59)), HAND_OVER.format(n)] for n in range(hand_overs))
    return [*itertools.chain.from_iterable(segments), "return 0"]


def _chains(scale: float) -> Iterator[Row]:
    count = int(70 * scale)
    replies, work = _episode(count), f"{count:,} hand-overs of 60 steps"
    if scale <= 1:
        yield from _beside_jaz_lang(work, _seconds(replies, 3), 1, "s", 10)
    else:  # jaz-lang's chain does not get this deep.
        yield Row(work, "invoke", turn_about({"": lambda: ours(playing(replies))}, 1)[""], "s")
    yield Row(f"Memory for {work}", "invoke", peak_megabytes(lambda: ours(playing(replies))), "MB")
    depth = int(10_000 * scale)
    chain = itertools.chain(map(HAND_OVER.format, range(depth)), ["return len(prev_history)"])
    start = time.process_time()
    if ours(playing(chain)) != depth:
        raise RuntimeError("The chain lost steps.")
    yield Row(f"A chain of {depth:,} hand-overs", "invoke", time.process_time() - start, "s")


def _model_code(scale: float) -> Iterator[Row]:
    loops, entries = int(1_000_000 * scale), int(5_000 * scale)
    history = History(HistoryEntry(step_code(n), f"{n} " + "Nothing of note happened. " * 40) for n in range(entries))
    programs = {
        f"Model code: a loop of {loops:,}": f"total = 0\nfor n in range({loops}):\n    total += n * n % 7",
        f"Model code: scan {entries:,} entries of 1 KB": "hit = [e for e in entries if 'key' in e.repl_output.lower()]",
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

    def after(parent: str) -> Reply:
        first = [parent]
        return lambda messages: first.pop() if first else time.sleep(0.1) or "return 1"

    in_parallel = f"return sum(invoke_all([dict(task='Wait.')] * {count}, max_concurrency={count}))"
    on_threads = (
        f"from concurrent.futures import ThreadPoolExecutor\nwith ThreadPoolExecutor({count}) as pool:\n"
        f"    total = sum(pool.map(lambda n: invoke(task='Wait.'), range({count})))\nreturn total"
    )
    contenders = {
        "invoke": lambda: ours(after(in_parallel)),
        "ainvoke": lambda: ours(after(in_parallel), is_async=True),
        "jaz-lang": lambda: jaz_lang(after(on_threads)),
    }
    seconds = turn_about(installed(contenders), 3, time.perf_counter)
    for name in ("invoke", "ainvoke"):
        work, at_most = f"{count} children of 100 ms, wall time", 0.25 if scale <= 1 else None
        yield Row(work, name, seconds[name], "s", "jaz-lang", seconds.get("jaz-lang"), at_most=at_most)


def _tokens() -> Iterator[Row]:
    def requests(run: Callable[[Reply], Any], replies: list[str]) -> list[str]:
        seen: list[str] = []
        reply = playing(replies)
        run(lambda messages: seen.append("\n".join(message["content"] for message in messages)) or reply(messages))
        return seen

    measures: dict[str, list[int]] = {}
    for name, run in installed({"invoke": ours, "jaz-lang": jaz_lang}).items():  # type: ignore[dict-item]
        twenty = list(map(count_tokens, requests(run, [*map(step_code, range(19)), "return 0"])))
        first, *_, fresh = requests(run, [*map(step_code, range(200)), HAND_OVER.format(0), "return 0"])
        measures[name] = [twenty[0], sum(twenty), len(fresh) - len(first)]
    works = [("First request, one tool", "tokens", 650), ("Input over 20 steps", "tokens", None)]
    for number, (work, unit, at_most) in enumerate([*works, ("Prompt added by prev_history", "characters", 500)]):
        theirs = measures["jaz-lang"][number] if "jaz-lang" in measures else None
        yield Row(work, "invoke", measures["invoke"][number], unit, "jaz-lang", theirs, at_most=at_most)


def _start_up() -> Iterator[Row]:
    def first_answer(package: str) -> Callable[[], object]:
        program = (
            f"import {package} as jaz; from {package}.llm import MockLLM\n"
            "with jaz.ConfigOverride(llm=MockLLM(lambda messages: 'return 1')): jaz.invoke(task='Go.', tool=len)"
        )
        return lambda: subprocess.run([sys.executable, "-c", program], check=True)

    def children_cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    seconds = turn_about(
        installed({"invoke": first_answer("jaz_adapters"), "jaz-lang": first_answer("jaz")}), 7, children_cpu
    )
    yield Row("Import, to first answer", "invoke", seconds["invoke"], "s", "jaz-lang", seconds.get("jaz-lang"), 4)
