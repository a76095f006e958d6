"""Run as `python -m examples.demo`. It uses JAZ_MODEL, a LiteLLM id, or else a small model on this machine's CPU."""

import os
import sys
import time

from rich.console import Console

from jaz_adapters.exceptions import JazException
from jaz_adapters.llm import BaseLLM, LiteLLM
from jaz_adapters.llm.local import DEFAULT_MODEL, LocalLLM
from jaz_adapters.text import plural

from .scenes import SCENES
from .witness import Witness


def load_model(console: Console) -> BaseLLM:
    if name := os.environ.get("JAZ_MODEL"):
        console.print(f"Model: {name}")
        return LiteLLM(name)
    console.print(
        f"Model: {DEFAULT_MODEL}, on the CPU. Set JAZ_MODEL to a LiteLLM id to use another.\n"
        "The first run downloads 3.4 GB to the Hugging Face cache. It needs about 5 GB of memory."
    )
    return LocalLLM()


def main() -> int:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    try:
        llm = load_model(console)
    except (JazException, OSError) as error:
        console.print(f"The model could not be loaded: {error}", style="red")
        return 2
    started, failures = time.monotonic(), 0
    for number, scene in enumerate(SCENES, 1):
        console.print(f"\n{number}/{len(SCENES)} {scene.__doc__}", style="bold")
        try:
            with console.status("The model is working"):
                checks = scene(llm, Witness(console))
        except Exception as error:
            checks = {f"it ended with {type(error).__name__}: {error}": False}
        for claim, holds in checks.items():
            console.print(f"{'ok    ' if holds else 'FAILED'} {claim}", style="green" if holds else "red")
            failures += not holds
    verdict = f"{plural(failures, 'check')} failed" if failures else "Every check passed"
    console.print(f"\n{verdict}, in {time.monotonic() - started:.0f} s.", style="bold")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
