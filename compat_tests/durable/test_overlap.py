"""Two workers that run one thread at once. Models are scripted.

Each worker has a connection of its own, and they share nothing in memory. One runs while the other is held in a call.
"""

from contextlib import ExitStack

import pytest
from langgraph.types import RetryPolicy

from jaz_adapters.exceptions import TakenOverError
from jaz_adapters.journal import journal
from langgraph_ext.durable import TaskKeeper

from ..scripted import Script
from .savers import postgres_server, saver_at
from .threads import Counted, Invoking, in_another_worker


class NothingShared(dict):
    def __setitem__(self, name, value):
        pass


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as address:
        yield address


@pytest.fixture(params=["sqlite", "postgres"])
def worker(request, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_latest", NothingShared())
    address = str(tmp_path / "db") if request.param == "sqlite" else request.getfixturevalue("postgres")

    def make(script, **tools):
        saver = stack.enter_context(saver_at(address))
        run = Invoking(script, lambda: tools, saver=saver, retry_policy=RetryPolicy(initial_interval=0))
        run.config["configurable"]["thread_id"] = request.node.name
        return run

    with ExitStack() as stack:
        yield make


def meanwhile(monkeypatch, method, is_the_moment, action):
    """Once, just before a call of the keeper's."""
    real, actions = getattr(TaskKeeper, method), [action]

    def call(self, *args):
        if actions and is_the_moment(*args):
            in_another_worker(actions.pop())
        return real(self, *args)

    monkeypatch.setattr(TaskKeeper, method, call)


@pytest.mark.parametrize("moment", [b'"claim"', b'"answer"', b'"start"'])
def test_an_approval_that_two_workers_get_pays_once(worker, monkeypatch, moment):
    counted = Counted()
    first, second = (worker(["approve()\nreturn pay(1)"], pay=counted.tool()) for _ in "12")
    first.start()
    meanwhile(monkeypatch, "append", lambda attempt, number, batch: moment in batch, lambda: second.resume("yes"))
    with pytest.raises(TakenOverError):
        first.resume("yes")
    assert (second.result, counted.calls) == (1, [1])


def test_a_call_that_is_running_elsewhere_is_not_made_again_and_its_late_end_counts(worker):
    counted, script = Counted(), ["paid = pay(1)\nreturn paid, ship(2)"]
    second = worker(script, pay=counted.tool(), ship=counted.tool())
    first = worker(script, pay=counted.tool(lambda n: in_another_worker(second.resume) and "paid"), ship=counted.tool())
    with pytest.raises(TakenOverError):
        first.start()
    assert (second.question["call"], counted.calls) == ("pay(1)", [1])
    second.resume("retry")
    assert (second.result, counted.calls) == (("paid", 2), [1, 2])


def test_what_a_worker_records_after_another_has_gone_on_does_not_count(worker):
    counted = Counted()
    second = worker(["import random\npaid = pay(random.random())\napprove()\nreturn paid"], pay=counted.tool())

    def slow(messages):
        in_another_worker(second.resume)
        return "import random\nreturn pay(-random.random())"

    with pytest.raises(TakenOverError):
        worker(Script(slow), pay=counted.tool()).start()
    second.resume("yes")
    assert counted.calls == [second.result]
    assert second.result >= 0


def test_only_one_of_them_goes_on_to_the_next_node(worker):
    second = worker(["return 'second'"])
    with pytest.raises(TakenOverError):
        worker(Script(lambda messages: in_another_worker(second.resume) and "return 'first'")).start()
    assert second.result == "second"
