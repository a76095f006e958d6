"""A budget that a whole tree of invokes shares."""

from __future__ import annotations

import threading
from collections.abc import Iterable

from ..exceptions import BudgetPoolExhaustedError, ConfigurationError, ModelPricingUnavailableError
from ..llm import BaseLLM, prices
from .base import Effects, Hook
from .effects import Abort, tell_model
from .events import InvokeEnter, LLMQueryEnter, LLMQueryExit, Spending
from .limits import at_least

_NEAR_THE_END = 0.1


class BudgetPool(Hook):
    """Limits on dollars, model calls and tokens. `cost`, `calls` and `tokens` show what has been spent.

    A call is reserved before it is made, so `calls_budget` is exact. Cost and tokens are known only afterwards, and
    can overrun by the calls in flight. A pool with no limit only counts, and leaves the default budget in force.
    """

    covers_descendants = True
    needs_prices = True

    def __init__(
        self,
        *,
        max_cost: float | None = None,
        calls_budget: int | None = None,
        max_tokens: int | None = None,
        cost_budget: float | None = None,
        warn_cost_remaining: float | None = None,
        warn_calls_remaining: int | None = None,
        warning_text: str | None = None,
    ) -> None:
        if None not in (max_cost, cost_budget) and max_cost != cost_budget:
            raise ConfigurationError("max_cost and cost_budget are two names for one limit. Give only one.")
        self.max_cost = cost_budget if max_cost is None else max_cost
        if self.max_cost is not None and not (isinstance(self.max_cost, int | float) and self.max_cost >= 0):
            raise ConfigurationError(f"max_cost must be a number of dollars, 0 or more, not {self.max_cost!r}.")
        self.calls_budget = None if calls_budget is None else at_least(0, "calls_budget", calls_budget)
        self.max_tokens = None if max_tokens is None else at_least(0, "max_tokens", max_tokens)
        self.warn_cost_remaining = warn_cost_remaining
        self.warn_calls_remaining = warn_calls_remaining
        self.warning_text = warning_text
        self.cost = 0.0
        self.calls = 0
        self.tokens = 0
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._reserved: set[LLMQueryEnter] = set()
        self._receipts: set[int] = set()
        # By the model's id, or the model itself where it has none.
        self._reports_cost: dict[object, bool] = {}
        self._trying: dict[object, LLMQueryEnter] = {}

    @property
    def has_limit(self) -> bool:
        return (self.max_cost, self.calls_budget, self.max_tokens) != (None, None, None)

    def __repr__(self) -> str:
        return f"<BudgetPool: spent {self._spent()}>"

    def charge(self, spent: Iterable[Spending]) -> None:
        """Count calls that were made before a restart, unless this pool has counted them already."""
        with self._lock:
            for receipt, tokens, cost in spent:
                if hash(receipt) not in self._receipts:
                    self._receipts.add(hash(receipt))
                    self.calls += 1
                    self.tokens += tokens
                    self.cost += cost

    def on_invoke_enter(self, event: InvokeEnter) -> None:
        if event.spent:
            self.charge(event.spent)

    def on_llm_query_enter(self, event: LLMQueryEnter) -> Effects:
        if not self._is_low() or self._exhausted():
            return []
        if event.is_recorded or event.call.state.get(self) == event.invoke_id:
            return []
        event.call.state[self] = event.invoke_id
        return [tell_model(self.warning_text or "The budget is nearly spent. Return your best answer now.")]

    def on_llm_call(self, event: LLMQueryEnter) -> Effects:
        with self._lock:
            if error := (self._price_unknown(event) if self._must_know_prices else None) or self._exhausted():
                return [Abort(error)]
            self.calls += 1
            self._reserved.add(event)
        return []

    def on_llm_query_exit(self, event: LLMQueryExit) -> Effects:
        response, key = event.response, _key(event.call.llm)
        with self._lock:
            if self._trying.get(key) is event.enter:
                del self._trying[key]
                self._changed.notify_all()
            if event.enter not in self._reserved:
                return []
            self._reserved.remove(event.enter)
            if not event.sent:
                self.calls -= 1
            elif response is not None:
                self.cost += response.cost_usd or 0.0
                self.tokens += event.tokens
                if event.receipt is not None:
                    self._receipts.add(hash(event.receipt))
                if self._must_know_prices:
                    self._reports_cost[key] = response.cost_usd is not None
                    if response.cost_usd is None:
                        return [Abort(_no_price(event.call.llm))]
        return []

    @property
    def _must_know_prices(self) -> bool:
        return self.needs_prices and self.max_cost is not None

    def _price_unknown(self, event: LLMQueryEnter) -> ModelPricingUnavailableError | None:
        """A model with no listed price gets one call to report its cost, while parallel calls wait for the answer."""
        llm, key = event.call.llm, _key(event.call.llm)
        self._changed.wait_for(lambda: key not in self._trying)
        if key not in self._reports_cost and not prices.is_listed(llm.model):
            self._trying[key] = event
        return None if self._reports_cost.get(key, True) else _no_price(llm)

    def _exhausted(self) -> BudgetPoolExhaustedError | None:
        if self.calls_budget is not None and self.calls >= self.calls_budget:
            limit, option = f"{self.calls_budget:,} model calls", "calls_budget"
        elif self.max_cost is not None and self.cost >= self.max_cost - 1e-12:
            limit, option = f"${self.max_cost:g}", "max_cost"
        elif self.max_tokens is not None and self.tokens >= self.max_tokens:
            limit, option = f"{self.max_tokens:,} tokens", "max_tokens"
        else:
            return None
        return BudgetPoolExhaustedError(
            f"The budget of {limit} is used up (spent {self._spent()}). Raise it with BudgetPool({option}=...)."
        )

    def _is_low(self) -> bool:
        if self.calls_budget is not None:
            few = self.warn_calls_remaining
            if self.calls_budget - self.calls <= (max(self.calls_budget * _NEAR_THE_END, 1) if few is None else few):
                return True
        if self.max_cost is not None:
            little = self.warn_cost_remaining
            if self.max_cost - self.cost <= (self._margin(self.max_cost, self.cost) if little is None else little):
                return True
        return self.max_tokens is not None and self.max_tokens - self.tokens <= self._margin(
            self.max_tokens, self.tokens
        )

    def _margin(self, limit: float, spent: float) -> float:
        """At least an average call and a half, or a costly call would jump over the warning."""
        return max(limit * _NEAR_THE_END, 1.5 * spent / max(self.calls, 1))

    def _spent(self) -> str:
        return f"{self.calls:,} calls, {self.tokens:,} tokens, ${self.cost:.4f}"


class DefaultBudget(BudgetPool):
    """Its cost limit counts the prices that are known, and lets a model with no price run."""

    needs_prices = False


def _key(llm: BaseLLM) -> object:
    return llm.model or llm


def _no_price(llm: BaseLLM) -> ModelPricingUnavailableError:
    return ModelPricingUnavailableError(
        f"BudgetPool(max_cost=...) cannot be kept: {llm.model or type(llm).__name__} has no listed price, and its "
        "reply reported no cost. Limit it with BudgetPool(calls_budget=...) or BudgetPool(max_tokens=...)."
    )
