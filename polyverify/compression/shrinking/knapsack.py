"""The multiple-choice knapsack: one option for each edge, the least cost within one budget of error."""

from collections.abc import Callable

import numpy as np

from polyverify.arrays import Floats, Ints

_MOST_TRADES = 200


class Knapsack:
    """`costs` and `errors` have shape (edges, options), padded with infinity. Each edge has an exact option."""

    def __init__(self, costs: Floats, errors: Floats) -> None:
        self.costs, self.errors, self._rows = costs, errors, np.arange(len(costs))

    def cost(self, choice: Ints) -> float:
        return float(self.costs[self._rows, choice].sum())

    def error(self, choice: Ints) -> float:
        return float(self.errors[self._rows, choice].sum())

    def priced(self, price: float) -> Ints:
        """Optimal for the budget that it uses, by Lagrange's argument."""
        return np.asarray((self.costs + price * self.errors).argmin(axis=1))

    def turning_point(self, precise_enough: Callable[[Ints], bool]) -> tuple[Ints, Ints]:
        """The choices just before and just after the test starts to hold, by bisection on the price of error."""
        lo, hi, tested = -8.0, 24.0, {}
        for _ in range(22):
            choice = self.priced(10 ** (middle := 0.5 * (lo + hi)))
            if (key := choice.tobytes()) not in tested:
                tested[key] = precise_enough(choice)
            lo, hi = (lo, middle) if tested[key] else (middle, hi)
        return self.priced(10**lo), self.priced(10**hi)

    def within_error(self, budget: float) -> Ints:
        choice = self.turning_point(lambda own: self.error(own) <= budget)[1]
        for _ in range(min(_MOST_TRADES, 4_000_000 // self.costs.size)):  # spend what the price left over
            saved = self.costs[self._rows, choice, None] - self.costs
            added = self.errors - self.errors[self._rows, choice, None]
            worth = np.where(
                (saved > 0) & (added <= budget - self.error(choice)), added / np.maximum(saved, 1e-9), np.inf
            )
            if worth.min() == np.inf:
                break
            edge, option = divmod(int(worth.argmin()), worth.shape[1])
            choice[edge] = option
        return choice

    def within_cost(self, limit: float) -> Ints:
        return self.turning_point(lambda own: self.cost(own) > limit)[0]
