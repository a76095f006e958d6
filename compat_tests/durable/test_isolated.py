"""The journal under IsolatedREPL. The model is scripted."""

import shutil

import pytest

from jaz_adapters.repl import IsolatedREPL

from ..langgraph.graphs import both_ways
from .test_held import remote
from .threads import Counted, Invoking

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


def test_held_tools_and_special_methods_are_called_once():
    counted = Counted()
    code = "with x: got = len(x), 1 in x, x['k'], [item for item in x], held['f']('held')"
    inputs = {"x": remote(counted.tool(lambda what: len(counted.calls))), "held": {"f": counted.tool()}}
    run = Invoking([code, "approve()\nreturn got"], lambda: inputs, repl=IsolatedREPL())
    assert run.through_a_pause() == (2, True, 4, [5, 6], "held")
    assert counted.calls == ["enter", "len", "in", "k", "first", "second", "held", "exit"]


@both_ways
def test_an_isolated_run_resumes(is_async):
    counted = Counted()
    script = {
        "root": [
            "import random, time\nnonce = random.random(), time.time()\nkeep(nonce)\ntwice = lambda n: 2 * n",
            "got = invoke_all([dict(task='child', n=n, twice=twice, keep=keep) for n in {1, 2}])\nprint(got)",
            "return nonce, got, approve()",
        ],
        "child": "return twice(keep(n))",
    }
    run = Invoking(script, lambda: {"keep": counted.tool()}, is_async=is_async, repl=IsolatedREPL())
    assert run.through_a_pause() == (counted.calls[0], [2, 4], "yes")
    assert (len(counted.calls), len(run.llm.requests)) == (3, 5)
