"""The method for integer code: the smallest model that can be proved within eps.

One *price* of error, in bytes for each unit, decides every choice of knots and bits. The errors that the knapsack
adds up seldom meet at one input, so the price is found by trial.
"""

import math
import time

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.claims.export.integer.guard import IntegerGuard
from polyverify.checker.network.strict_json import Rejected
from polyverify.compression.outcome import Compression, sealed
from polyverify.compression.quantising.additive import AdditiveNetwork
from polyverify.compression.quantising.assembly import Assembly
from polyverify.compression.quantising.candidate import IntegerCandidate
from polyverify.compression.quantising.hard_gates import has_hard_gates, softened
from polyverify.compression.quantising.plans import HIGHEST_PRICE, LOWEST_PRICE, Plans
from polyverify.compression.quantising.storage import COLUMNS, STREAM
from polyverify.compression.shrinking.task import Task
from polyverify.errors import InputError
from polyverify.model.conditions import all_of
from polyverify.model.stored_conditions import stored_conditions
from polyverify.progress import Deadline
from polyverify.proving.distance import Proposal
from polyverify.search.branch_and_bound import Limits
from polyverify.search.sampling import edge_count, survey
from polyverify.statements.tolerances import attained_spans

_FIRST_BUDGET = 0.7  # in units of eps; the layer-by-layer bound proves about that much
_AIM = 0.9  # tuned: the share of the room that a candidate's largest error aims at
_NEAR = 0.25  # tuned: below this share of the room, it is the proof that is lacking and not the fit
_LEAST_GAIN = 1.05  # a price that is lower by less saves under 1% of the bytes
_ROUNDS = 8
_MISSES = 6  # tuned: at effort 1, the lower prices that may fail before the search ends
_SPAN_SHARE = 1e-3  # the unit of error when there is no eps
_GAP = 0.05
_MANY_EDGES = 1 << 13  # from here on flash limits a model more than time does, and dividing boxes is too slow
_WIDE_BUDGET = 1.7  # tuned: as _FIRST_BUDGET, for the backward pass over so many edges
_WIDE_AIM, _WIDE_ENOUGH = 0.97, 0.92  # shares of the room for its bound, which follows the price closely

_Proved = tuple[IntegerCandidate, Proposal]


def _next_price(price: float, seen: float, proved: float, failed: float) -> float:
    """The price to try next, given the least that was `proved` and the greatest that `failed`.

    The error goes as one over the price. `seen` is the last candidate's, as a share of its room.
    """
    aimed = price * seen / _AIM
    if proved == math.inf:
        return max(min(aimed, 16 * price), 3 * price)
    middle = math.sqrt(proved * failed)
    return max(aimed, middle, price / 8) if aimed < proved or not failed else middle


class _IntegerSearch:
    """The trials of prices for one task, with each output's error counted in its entry of `units`."""

    def __init__(self, task: Task, units: Floats) -> None:
        self._task, self._units = task, units
        self.timed_out = False
        self._best: _Proved | None = None
        self._preparing_seconds = 0.0  # what the last candidate took before its proof
        self._fault = ""  # of the last candidate that was near enough but broke a guarantee
        task.progress("Fitting edges", 0.1)
        points = survey([task.original], task.box, np.random.default_rng(task.seed))[:1024]
        continuous = softened(task.domain, points, units, are_limits=task.eps is not None)
        storage = STREAM if edge_count(task.original) >= _MANY_EDGES else COLUMNS
        self._plans = Plans(AdditiveNetwork(continuous, points), task.box, units, storage)

    def _candidate(self, price: float) -> IntegerCandidate:
        """The model that is best at this price."""
        return IntegerCandidate(self._task, Assembly(self._plans, price).assembled())

    @property
    def _deadline(self) -> Deadline:
        """When any further search must end, since the best candidate must still be checked."""
        return Deadline(self._task.deadline.end - (self._best[1].check_seconds if self._best else 0))

    def _out_of_time(self) -> bool:
        """Whether another candidate would take too long, which is then noted as a time-out."""
        is_late = self._deadline.left < 2 * self._preparing_seconds
        self.timed_out |= is_late
        return is_late

    def smallest(self) -> _Proved:
        """Lower the price until the error seen nears eps, then bisect between what was proved and what was not."""
        if self._plans.storage.streamed and (best := self._smallest_without_trees()):
            return best
        price = self._plans.price_for(_FIRST_BUDGET)
        failed, proved = 0.0, math.inf
        for _ in range(_ROUNDS):
            candidate = self._candidate(price)
            holds, seen = self._judge(candidate, after_failure=failed > 0)
            failed, proved = (failed, price) if holds else (price, proved)
            price = _next_price(price, seen, proved, failed)
            if not LOWEST_PRICE <= price <= min(proved / _LEAST_GAIN, HIGHEST_PRICE) or self._out_of_time():
                break
        if self._best is None:
            raise InputError(self._why_not(candidate))
        # The error jumps about as roundings change, so a price below one that failed may well hold.
        price, misses = failed or proved, 0
        while misses < round(_MISSES * self._task.effort) and not self._out_of_time():
            price /= _LEAST_GAIN**2
            candidate = self._candidate(price)
            if not (self._is_smaller(candidate) and self._judge(candidate)[0]):
                misses += 1
        return self._best

    def _smallest_without_trees(self) -> _Proved | None:
        """For many edges: steer the price by the bound on the whole box, which is all that a proof can afford."""
        price = self._plans.price_for(_WIDE_BUDGET)
        failed, proved = LOWEST_PRICE, HIGHEST_PRICE
        for _ in range(_ROUNDS):
            started = time.monotonic()
            candidate = self._candidate(price)
            if ((room := candidate.room(self._units)) <= 0).any():
                break
            if (share := float((candidate.comparison.layered / room).max())) < 1:
                self._judge(candidate)
            self._preparing_seconds = 0.5 * (time.monotonic() - started)  # no search follows the preparation
            failed, proved = (failed, price) if share < 1 else (price, proved)
            price *= np.clip(share / _WIDE_AIM, 1 / 8, 8)
            if not _LEAST_GAIN * failed < price < proved / _LEAST_GAIN:
                price = math.sqrt(failed * proved)
            if _WIDE_ENOUGH <= share < 1 or proved < _LEAST_GAIN**2 * failed or self._out_of_time():
                break
        return self._best

    def _is_smaller(self, candidate: IntegerCandidate) -> bool:
        """Whether the candidate has fewer bytes than the best that is proved so far."""
        return self._best is None or candidate.code.data_bytes < self._best[0].code.data_bytes

    def _judge(self, candidate: IntegerCandidate, after_failure: bool = False) -> tuple[bool, float]:
        """Keep a candidate if it is the smallest that is proved.

        Says whether its price is high enough, and what share of its room the largest error seen takes.
        """
        self._task.progress(f"Proving: {candidate.code.data_bytes:,} bytes", 0.5)
        started, eps = time.monotonic(), self._units
        if (candidate.room(eps) <= 0).any():
            return False, math.inf
        if self._best and (candidate.comparison.seen > _AIM * candidate.room(eps)).any():
            candidate = candidate.centred()
        room = candidate.room(eps)
        seen = float((candidate.comparison.seen / np.maximum(room, 0)).max())
        self._preparing_seconds = time.monotonic() - started
        if not self._is_smaller(candidate):
            return True, seen
        if not seen < 1:
            return False, seen
        limits = candidate.limits(self._deadline.share(0.35), impatient=True)
        if after_failure and not self._best and seen < _NEAR:  # more bits would hardly help
            limits = Limits(deadline=self._deadline)
        proposal = candidate.comparison.prove(room, None, limits)
        self.timed_out |= proposal.notes["timed_out"]
        if holds := proposal.holds:
            examination = self._task.guarantees.examine(candidate.model, candidate.comparison, limits)
            self.timed_out |= examination.timed_out
            self._fault = examination.fault
            if holds := examination.kept:
                self._best = candidate, examination.added_to(proposal)
        return holds, float((candidate.comparison.seen / room).max())

    def _why_not(self, candidate: IntegerCandidate) -> str:
        """The message for when nothing was proved, from the last candidate that was tried."""
        original, rounding, eps = self._task.original, candidate.code.rounding, self._units
        output = int((rounding.total / eps).argmax())
        share, by_input = rounding.total[output] / eps[output], rounding.by_input[:, output] / eps[output]
        start = "No int16 code was proved within eps"
        if has_hard_gates(original):
            start += " of a model with a hard gate, which the code can follow only by a steep slope"
        if self._fault:
            return f"{start} that keeps what was asked: the nearest {self._fault}; loosen that, or leave out --dtype."
        if share > 0.5:
            worst = int(by_input.argmax())
            return (
                f"{start}, since rounding to 16 bits alone may move {original.output_names[output]} by about "
                f"{share:.2g} times eps, {by_input[worst]:.2g} of them through the input "
                f"{original.input_names[worst]}; give a larger --eps or a smaller box, or leave out --dtype."
            )
        if self.timed_out:
            return f"{start} before the time-out; raise --timeout, or give a larger --eps."
        if (seen := float((candidate.comparison.seen / eps).max())) > 1 - share:
            return (
                f"{start}, since the nearest splines on even knots miss the model by about {seen:.2g} times "
                "eps, as they do at a jump or a steep root; give a larger --eps, or leave out --dtype."
            )
        return f"{start}, though no input was found to miss it; raise --effort and --timeout, or give a larger --eps."

    def closest(self, max_bytes: int) -> _Proved:
        """Bisect on the price for the largest code that fits, and prove its error."""
        task, best = self._task, self._candidate(0.0)
        if best.code.data_bytes > max_bytes:
            raise InputError(
                f"No int16 code has at most {max_bytes} bytes, since its outputs' constants alone "
                f"take {best.code.data_bytes}; allow more."
            )
        lo, hi = LOWEST_PRICE, HIGHEST_PRICE
        halfway = task.deadline.share(0.4)
        while hi > _LEAST_GAIN * lo and not halfway.passed:
            candidate = self._candidate(price := math.sqrt(lo * hi))
            if candidate.code.data_bytes <= max_bytes:
                best, lo = candidate, price
            else:
                hi = price
        self.timed_out = halfway.passed
        task.progress(f"Proving: {best.code.data_bytes:,} bytes", 0.5)
        limits = best.limits(task.deadline.share(0.7))
        proposal = best.comparison.prove(None, _GAP, limits, units=self._units / _SPAN_SHARE)
        self.timed_out |= proposal.notes["timed_out"]
        examination = task.guarantees.examine(best.model, best.comparison, best.limits(task.deadline))
        return best, examination.added_to(proposal)


def _require_testable_conditions(task: Task) -> None:
    """Refuse a domain whose conditions integer code cannot test, before any work is spent on it."""
    if (where := all_of([task.original.where, task.where])) is None:
        return
    try:
        IntegerGuard.of({"all": stored_conditions(where)}, [0.0] * len(task.box), [1.0] * len(task.box))
    except Rejected as error:
        raise InputError(
            f"Integer code could not refuse inputs outside the domain, since {error}; give a --where that is "
            "linear, or --near, or leave out --dtype."
        ) from None


def quantise(task: Task) -> Compression:
    """The fewest bytes of integer code within `eps`, or the closest code of at most `max_size` bytes of data."""
    _require_testable_conditions(task)
    with np.errstate(all="ignore"):
        if task.eps is not None:
            search = _IntegerSearch(task, task.eps)
            best, proposal = search.smallest()
        else:
            spans = attained_spans(task.original, task.box)
            search = _IntegerSearch(task, _SPAN_SHARE * np.where(spans > 0, spans, spans.max() or 1.0))
            best, proposal = search.closest(task.max_size or 0)
        notes = {
            "method": "int16",
            "timed_out": search.timed_out,
            "bytes_before": 4 * task.original.numbers,
            "bytes_after": best.code.data_bytes,
            "integer_rounding": best.code.rounding.total.tolist(),
            "integer_proof": best.hints,
        }
    task.progress("Checking", 0.9)
    return sealed(task.original, best.model, proposal, notes, task.eps)
