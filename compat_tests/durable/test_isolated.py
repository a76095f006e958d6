"""The journal under IsolatedREPL. The model is scripted."""

import shutil

import pytest

from jaz_adapters.repl import IsolatedREPL

from ..langgraph.graphs import both_ways
from .threads import Counted, Invoking


@both_ways
@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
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
