"""The multiple-choice knapsack: one option for each item, at the least total cost within a budget of error.

For any price p ≥ 0, taking each item's option of least cost + p·error gives a choice that no other beats in
both cost and error (Lagrange's argument). Bisection on p finds the last such choice within the budget, and
greedy trades spend the rest. The result costs at most one item's range of costs more than the optimum.
"""

from collections.abc import Callable

import numpy as np

from polyverify.arrays import Floats, Ints

_PRICE_EXPONENTS = (-8.0, 24.0)  # of ten
_BISECTIONS = 22
_MOST_TRADES = 200
_TRADE_WORK = 4_000_000  # tuned: options looked at over all trades


class Knapsack:
    """The problem of choosing one option for each item, with `costs` and `errors` of shape (items, options).

    Both are infinite where an item lacks an option. A *choice* is an array with the option of each item.
    """

    def __init__(self, costs: Floats, errors: Floats) -> None:
        self.costs = costs
        self.errors = errors
        self._items = np.arange(len(costs))

    def cost(self, choice: Ints) -> float:
        """The total cost of the options in a choice."""
        return float(self.costs[self._items, choice].sum())

    def error(self, choice: Ints) -> float:
        """The total error of the options in a choice."""
        return float(self.errors[self._items, choice].sum())

    def priced(self, price: float) -> Ints:
        """The choice of least cost + price·error."""
        return np.asarray((self.costs + price * self.errors).argmin(axis=1))

    def turning_point(self, precise_enough: Callable[[Ints], bool]) -> tuple[Ints, Ints]:
        """The priced choices just before and just after a test starts to hold, as the price of error rises."""
        low, high = _PRICE_EXPONENTS
        tested: dict[bytes, bool] = {}
        for _ in range(_BISECTIONS):
            middle = 0.5 * (low + high)
            choice = self.priced(10**middle)
            if (key := choice.tobytes()) not in tested:
                tested[key] = precise_enough(choice)
            low, high = (low, middle) if tested[key] else (middle, high)
        return self.priced(10**low), self.priced(10**high)

    def filled(
        self,
        choice: Ints,
        room: Callable[[Ints], Floats | float],
        allowed: Callable[[Ints], bool] = lambda _: True,
    ) -> Ints:
        """Spend what a choice leaves of the budget on single items, the best bargain first.

        `room` gives the error that each item could still add alone, and `allowed` may veto a trade.
        """
        untried = self.errors.copy()
        for _ in range(min(_MOST_TRADES, _TRADE_WORK // self.costs.size)):
            spare = np.reshape(room(choice), (-1, 1))
            with np.errstate(all="ignore"):
                saved = self.costs[self._items, choice, None] - self.costs
                added = untried - self.errors[self._items, choice, None]
                share = np.nan_to_num(np.maximum(added / spare, 0))
            possible = np.isfinite(added) & (added <= spare) & (saved > 0)
            if not possible.any():
                break
            bargains = np.where(possible, saved / (share + 1e-9), 0)
            item, option = np.unravel_index(bargains.argmax(), bargains.shape)
            untried[item, option] = np.inf
            trial = np.where(self._items == item, option, choice)
            if allowed(trial):
                choice = trial
        return choice

    def within_error(self, budget: float) -> Ints:
        """A cheap choice whose errors add up to at most `budget`; the most precise one if there is none."""
        choice = self.turning_point(lambda trial: self.error(trial) <= budget)[1]
        return self.filled(choice, lambda trial: budget - self.error(trial))

    def within_cost(self, limit: float) -> Ints:
        """A precise choice that costs at most `limit`; the cheapest one if there is none."""
        return self.turning_point(lambda trial: self.cost(trial) > limit)[0]
