"""One process's share of a thread: python -m compat_tests.middleware.worker FOLDER SAVER KIND REQUEST..."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.types import Command

from langgraph_ext import JazMiddleware

from ..durable.savers import saver_at
from .agents import Kind, Model, obedient, outputs

CONFIG = {"configurable": {"thread_id": "one"}}
GIVEN = {"continue": None, "approve": Command(resume={"decisions": [{"type": "approve"}]})}


def main(folder, address, kind, requests):
    def log(line):
        with (folder / "effects").open("a") as file:
            print(line, file=file)

    def price(item: str) -> tuple:
        """Look a price up."""
        log(f"price {item}")
        return item, len(item)

    def pay(amount: int) -> str:
        """Pay."""
        log(f"pay {amount}")
        return "paid"

    def child(shown):
        if "Task: fatal" in shown and not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        log("child")
        return "return price(item)[1]"

    def graph(saver):
        middleware = [JazMiddleware(tools=["price", "pay"]), HumanInTheLoopMiddleware({"pay": True})]
        return kind(Model(obedient, child=child), [price, pay], middleware, checkpointer=saver).graph

    def report(state):
        print(json.dumps("paused" if "__interrupt__" in state else outputs(state)[-1]), flush=True)

    async def serve():
        async with saver_at(address, is_async=True) as saver:
            for given in inputs:
                report(await graph(saver).ainvoke(given, CONFIG))

    inputs = [GIVEN.get(request, {"messages": [f"run:{request}"]}) for request in requests]
    if kind.is_async:
        return asyncio.run(serve())
    with saver_at(address) as saver:
        for given in inputs:
            report(graph(saver).invoke(given, CONFIG))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Kind(sys.argv[3]), sys.argv[4:])
