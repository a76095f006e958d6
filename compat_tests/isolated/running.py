"""Running scripted steps in an IsolatedREPL."""

import os
import time
from pathlib import Path

from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.repl import IsolatedREPL

from ..scripted import Script

STUCK = "sum(range(10**13))"
"""One call that never leaves C."""

CRASH = "import os\nos.abort()"


def run(script, *hooks, inputs=None, **options):
    llm = script if isinstance(script, Script) else Script(script)
    options.setdefault("allowed_imports", ["*"])
    return invoke(ConfigOverride(llm=llm, repl=IsolatedREPL(**options)), *hooks, "root", **inputs or {})


def error_of(code, *hooks, **options):
    return run([code, "return __history__[0].repl_exception"], *hooks, **options)


def descendants(pid=None):
    """The live processes below one, this process by default."""
    found = set()
    for path in Path(f"/proc/{pid or os.getpid()}/task").glob("*/children"):
        try:
            children = list(map(int, path.read_text().split()))
        except OSError:
            continue
        for child in children:
            found |= {child, *descendants(child)}
    return set(filter(is_alive, found))


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()
