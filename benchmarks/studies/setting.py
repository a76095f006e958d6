"""What every study is run with: the models, the host, the budget and the progress bar."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from jaz_adapters.hooks import BudgetPool, CodeActAblation, Hook
from jaz_adapters.llm import BaseLLM, LiteLLM, LLMResponse, Message, MockLLM

Policy = Callable[[list[Message]], str]
"""A scripted model: the reply as a function of the messages, and of nothing else."""

NO_PRICE = "The model has no known price, so the cost cap cannot be kept. Pass --max-cost inf."


def cap_reached(dollars: float) -> str:
    return f"The cost cap of ${dollars:g} was reached. Raise it with --max-cost."


class UsageError(Exception):
    """The options, or a file that they name, cannot be used."""


@dataclass(frozen=True)
class Setting:
    model: str = "scripted"
    host: str = "core"
    seed: int = 0
    has_history: bool = True
    max_cost: float = 5.0
    params: Mapping[str, Any] = field(default_factory=dict)
    """For LiteLLM."""

    @property
    def is_scripted(self) -> bool:
        return self.model == "scripted"

    def budget(self, calls: int) -> BudgetPool:
        """The limit on calls keeps a run finite on a model that costs nothing."""
        return BudgetPool(max_cost=None if math.isinf(self.max_cost) else self.max_cost, calls_budget=calls)

    def ablation(self) -> list[Hook]:
        return [] if self.has_history else [CodeActAblation()]

    def load_model(self, name: str, policy: Policy, window: int | None = None) -> BaseLLM:
        if name in ("scripted", "local") and self.params:
            raise UsageError(f"--param is for a LiteLLM id, and the {name} model takes none.")
        if name == "scripted":
            return MockLLM(lambda messages: LLMResponse(policy(messages), cost_usd=0.0), max_input_tokens=window)
        if name == "local":
            from jaz_adapters.llm.local import LocalLLM

            return LocalLLM(max_input_tokens=window)
        return LiteLLM(name, **{"max_input_tokens": window, **self.params})


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each of `total` pieces of work. The bar is drawn on standard error."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)


def whole_number(least: int) -> Callable[[str], int]:
    """A type for an option."""

    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"must be a whole number, {least} or more, not {text!r}")
        return int(text)

    return read


def output_path(text: str) -> Path:
    """A type for an option. It is checked before the run, so that a paid result has somewhere to go."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"must be a file in a folder that exists, not {text!r}")
    return path
