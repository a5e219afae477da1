"""Spending the slack that branch and bound recovers: the search for the lowest price of error that is provable.

The knapsack adds up errors that seldom meet at one input, so its price is set by the error that an adversary
finds. The *level* of a candidate is that error, in units of eps, before any refit. A level above 1 can do, if
the refit brings it down. The search proves a modest level first, and then bisects towards the highest.
"""

from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Ints
from polyverify.compression.shrinking.adversarial_refit import refitted
from polyverify.compression.shrinking.adversary import Adversary
from polyverify.compression.shrinking.draft import DraftModel
from polyverify.compression.shrinking.edge_budget import EdgeBudget, sampled_effects
from polyverify.compression.shrinking.to_model import to_model
from polyverify.model import Model
from polyverify.search.sampling import edge_count

_MODEST_LEVEL = 0.55  # tuned: the proof closes quickly, even for most deep networks
_MARGIN = 0.97  # tuned: the true error that the Lagrangian rule can still prove, where it has an easy time
_GROWTH = 1.35  # of the level, while no attempt has failed
_LEAST_SAVING = 0.01  # of the size: less is not worth a proof
_MOST_EXPONENT = 12
_THOROUGH_EDGES = 1000  # tuned
_REFIT_WORK = 30_000  # tuned: steps times edges for all refits at effort 1
_REFIT_STEPS = 20
_STEP_OVERHEAD = 100  # tuned: in edges


@dataclass(frozen=True)
class _Offer:
    """The knapsack's choice at one price, with its size and its level."""

    choice: Ints
    numbers: int
    level: float


class PriceSearch:
    """Candidates with the graph of `model`, which is the original or a network that stands in for it.

    `least_level` is the error of `model` itself.
    """

    def __init__(self, model: Model, adversary: Adversary, least_level: float = 0.0) -> None:
        self._candidates = candidates = adversary.candidates
        self._adversary = adversary
        self._pool = adversary.pool[:8000]
        task = candidates.task
        effects = sampled_effects(model, self._pool, candidates.units)
        self._effects = effects.worst
        self.edges = EdgeBudget(model, effects, task, edge_count(model) <= _THOROUGH_EDGES)
        self.margin = _MARGIN if adversary.climbs else task.margin
        self._offers: dict[float, _Offer] = {}  # by the logarithm of the price
        self._refit_work = _REFIT_WORK * task.effort if adversary.climbs else 0
        self._proved = 0.0  # the highest level
        self._failed = np.inf  # the lowest
        self._least_level = least_level
        modest = least_level + _MODEST_LEVEL * (1 - least_level) ** 2
        self._level = modest if adversary.climbs else self.margin  # the next to try

    def _offer(self, exponent: float) -> _Offer:
        """The offer at the price 10**exponent. The adversary attacks each choice only once."""
        if exponent not in self._offers:
            choice = self.edges.priced(10**exponent)
            alike = (offer for offer in self._offers.values() if (offer.choice == choice).all())
            if (offer := next(alike, None)) is None:
                draft = self.edges.draft(choice)
                offer = _Offer(choice, to_model(draft).numbers, self._adversary.attack(draft).largest)
            self._offers[exponent] = offer
        return self._offers[exponent]

    def offer_within(self, level: float) -> _Offer:
        """The smallest offer of at most this level, or the most precise if there is none."""
        self._offer(2.0)
        for turn in range(16):
            good = min((e for e, offer in self._offers.items() if offer.level <= level), default=np.inf)
            bad = max((e for e in self._offers if e < good), default=-np.inf)
            if np.isfinite(good - bad):
                within, beyond = self._offers[good], self._offers[bad]
                is_near = within.level > (0.97 if self._proved else 0.85) * level
                if is_near or good - bad < 0.01 or beyond.numbers > (1 - _LEAST_SAVING) * within.numbers:
                    break
                share = np.log(level / (within.level + 1e-9)) / np.log(beyond.level / (within.level + 1e-9))
                self._offer(good + float(np.clip(np.nan_to_num(share) - 0.05, 0.2, 0.8)) * (bad - good))
            else:
                # Errors fall about as fast as the price rises. Where they do not, the steps double.
                known = bad if good == np.inf else good
                distance = abs(np.log10((self._offers[known].level + 1e-9) / level))
                step = float(np.clip(distance, 0.15 * 2**turn, 3))
                if abs(known) > _MOST_EXPONENT:
                    break
                self._offer(known + step if good == np.inf else known - step)
            if self._candidates.out_of_time():
                break
        return min(self._offers.values(), key=lambda offer: (max(offer.level, level), offer.numbers))

    def _refitted(self, draft: DraftModel, error: float) -> tuple[DraftModel, float]:
        """With a share of the work for refits, if that pays for enough steps."""
        step_work = len(draft.edges) + _STEP_OVERHEAD
        steps = min(_REFIT_STEPS, int(0.4 * self._refit_work / step_work))
        if steps < _REFIT_STEPS // 2:
            return draft, error
        self._refit_work -= steps * step_work
        self._candidates.task.progress(f"Refitting: {draft.cost:.0f} numbers", 0.4)
        return refitted(draft, self._adversary, self._effects, steps, self._candidates.deadline.share(0.3))

    def _note(self, choice: Ints) -> None:
        """Record for the report how this choice shares the error among the layers."""
        shares = self.edges.layer_shares(choice, self._pool[:1000], self._candidates.units)
        self._candidates.notes["layer_shares"] = shares

    def _try_next_level(self, share: float) -> bool:
        """One attempt, which narrows the range of levels. False if none is worth making."""
        candidates = self._candidates
        if candidates.out_of_time():
            return False
        offer = self.offer_within(self._level)
        if offer.level > self._level or candidates.out_of_time():
            return False
        if offer.numbers > (1 - _LEAST_SAVING) * candidates.size:
            self._proved = self._level  # what is kept is as good
            self._level = self._between()
            return self._failed > 1.05 * self._proved and self._level < 8
        draft, error = self.edges.draft(offer.choice), offer.level
        if self._proved:
            draft, error = self._refitted(draft, error)
        if candidates.out_of_time():
            return False
        if error <= self.margin:
            attempt = candidates.attempt(to_model(draft), share)
            self._adversary.remember(attempt.points)
            if attempt.kept:
                self._note(offer.choice)
                self._proved = self._level
                self._level = self._between()
                return True
            missed_a_peak = attempt.seen > max(self.margin, 1.05 * error)
            if missed_a_peak and not self._proved:  # the adversary was at fault, and knows better now
                self._offers = {e: o for e, o in self._offers.items() if o.level > self._level}
                self._level *= 0.97
                return True
            error = min(attempt.bound, 5) / 0.95
        self._failed = offer.level
        # The part of the bound that the edges' simplification causes falls about as fast as the level.
        excess = (offer.level - self._least_level) * min(self.margin / error, 0.95)
        self._level = max(self._least_level + excess, np.sqrt(self._proved * self._failed))
        return True

    def _between(self) -> float:
        """The next level to try: midway to the lowest that failed, or else higher by a fixed factor."""
        if self._failed < np.inf:
            return float(np.sqrt(self._proved * self._failed))
        return max(_GROWTH * self._proved, self.margin)

    def propose_first(self, share: float, attempts: int = 5) -> bool:
        """Lower the level until a proof closes. Gives whether one did."""
        size = self._candidates.size
        for _ in range(attempts):
            if not self._try_next_level(share) or self._proved:
                break
        return self._candidates.size < size

    def improve(self, share: float, attempts: int) -> None:
        """Each attempt has this share of the work for proofs that is left."""
        for _ in range(attempts):
            if not self._try_next_level(share):
                return

    def propose_closest(self, share: float) -> None:
        """The candidate of the size that the task allows."""
        choice = self.edges.within_size(self._candidates.size - 1)
        draft = self._refitted(self.edges.draft(choice), np.inf)[0]
        if not self._candidates.out_of_time() and self._candidates.attempt(to_model(draft), share).kept:
            self._note(choice)
