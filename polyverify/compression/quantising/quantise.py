"""The method for integer code: the smallest model that can be proved within eps."""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.integer.c import IntegerSource
from polyverify.checker.claims.export.integer.errors import Deviation, deviation
from polyverify.checker.claims.export.integer.program import IntegerProgram
from polyverify.checker.network.graph import Network
from polyverify.compression.outcome import Compression, against, sealed
from polyverify.compression.quantising.additive import AdditiveNetwork
from polyverify.compression.quantising.assembly import Assembled, Assembly
from polyverify.compression.quantising.plans import HIGHEST_PRICE, LOWEST_PRICE, Plans
from polyverify.compression.quantising.storage import COLUMNS, STREAM
from polyverify.compression.shrinking.task import Task
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.progress import Deadline
from polyverify.proving.distance import Comparison, Proposal
from polyverify.search.branch_and_bound import Limits
from polyverify.search.sampling import edge_count, survey
from polyverify.statements.tolerances import attained_spans

_FIRST_BUDGET = 0.7  # in units of eps; the layer-by-layer bound proves about that much
_AIM = 0.9  # tuned: the share of the room that a candidate's largest error aims at
_NEAR = 0.25  # tuned: below this share of the room, it is the proof that is lacking and not the fit
_LEAST_GAIN = 1.05  # a price that is lower by less saves under 1% of the bytes
_ROUNDS = 8
_MISSES = 6  # tuned: at effort 1, the lower prices that may fail before the search ends
_PROOF_WORK = 4e7  # tuned: boxes times edges for one proof at effort 1
_GRID_BOXES, _GRID_WORK = 1 << 12, 1 << 20  # tuned: boxes, and boxes times nodes and edges
_SPAN_SHARE = 1e-3  # the unit of error when there is no eps
_GAP = 0.05
_MANY_EDGES = 1 << 13  # from here on flash limits a model more than time does, and dividing boxes is too slow
_WIDE_BUDGET = 1.7  # tuned: as _FIRST_BUDGET, for the backward pass over so many edges
_WIDE_AIM, _WIDE_ENOUGH = 0.97, 0.92  # shares of the room for its bound, which follows the price closely
_WIDE_CELLS = 48  # tuned: with the usual 16, a quarter of that bound is the error of the tables


@dataclass(frozen=True, eq=False)
class Quantised:
    """A candidate, with the checker's program for it."""

    task: Task
    parts: Assembled
    streamed: bool

    @cached_property
    def model(self) -> Model:
        return self.task.successor(self.parts.layers, self.parts.outputs)

    @cached_property
    def _network(self) -> Network:
        return Network(self.model.content)

    @cached_property
    def _program(self) -> IntegerProgram:
        return IntegerProgram(self._network, Interval(*self.task.box.T), self.parts.grids, self.streamed)

    @cached_property
    def data_bytes(self) -> int:
        return IntegerSource(self._program, "model").data_bytes

    @property
    def box_parts(self) -> int:
        """Into how many parts the analysis of the rounding cuts each input. Few parts would not help."""
        boxes = min(
            _GRID_BOXES, _GRID_WORK // ((self.model.nodes + edge_count(self.model)) * len(self.model.outputs))
        )
        parts = int(boxes ** (1 / self.model.inputs) + 1e-9)
        return parts if parts >= 4 else 1

    @cached_property
    def rounding(self) -> Deviation:
        """What the integer code adds to the model's error."""
        return deviation(self._program, self._network, self.box_parts)

    @cached_property
    def comparison(self) -> Comparison:
        return self.task.comparison(self.model, self.parts.links, _WIDE_CELLS if self.streamed else None)

    def room(self, eps: Floats) -> Floats:
        """What the integer code leaves of eps for the model's own error."""
        return (eps - self.rounding.total) * (1 - 1e-7)

    def centred(self) -> "Quantised":
        """With each output moved to the middle of the largest errors seen above and below it."""
        points = self.comparison.record.at
        errors = self.model.evaluate(points) - self.task.original.evaluate(points)
        return replace(self, parts=self.parts.moved(-(errors.min(axis=0) + errors.max(axis=0)) / 2))

    def limits(self, deadline: Deadline, impatient: bool = False) -> Limits:
        edges = 20 + edge_count(self.task.original) + edge_count(self.model)
        return Limits(max(1, int(_PROOF_WORK * self.task.effort / edges)), deadline, impatient)


def _next_price(price: float, seen: float, proved: float, failed: float) -> float:
    """The error goes as one over the price. `seen` is the last candidate's, as a share of its room."""
    aimed = price * seen / _AIM
    if proved == math.inf:
        return max(min(aimed, 16 * price), 3 * price)
    middle = math.sqrt(proved * failed)
    return max(aimed, middle, price / 8) if aimed < proved or not failed else middle


class _PriceSearch:
    """The knapsack adds up errors that seldom meet at one input, so the price of error is found by trial."""

    def __init__(self, task: Task, units: Floats) -> None:
        self.task, self.timed_out = task, False
        self._best: tuple[Quantised, Proposal] | None = None
        self._preparing_seconds = 0.0
        self._fault = ""  # of the last candidate that was near enough but broke a guarantee
        task.progress("Fitting edges", 0.1)
        points = survey([task.original], task.box, np.random.default_rng(task.seed))[:1024]
        storage = STREAM if edge_count(task.original) >= _MANY_EDGES else COLUMNS
        self.plans = Plans(AdditiveNetwork(task.original, points), task.box, units, storage)

    def _candidate(self, price: float) -> Quantised:
        return Quantised(self.task, Assembly(self.plans, price).assembled(), self.plans.storage.streamed)

    @property
    def _deadline(self) -> Deadline:
        """For any further search: the best candidate must still be checked."""
        return Deadline(self.task.deadline.end - (self._best[1].check_seconds if self._best else 0))

    def _out_of_time(self) -> bool:
        self.timed_out |= (late := self._deadline.left < 2 * self._preparing_seconds)
        return late

    def smallest(self, eps: Floats) -> tuple[Quantised, Proposal]:
        """Lower the price until the error seen nears eps, then bisect between what was proved and what was not."""
        if self.plans.storage.streamed and (best := self._smallest_without_trees(eps)):
            return best
        price, proved, failed = self.plans.price_for(_FIRST_BUDGET), math.inf, 0.0
        for _ in range(_ROUNDS):
            candidate = self._candidate(price)
            holds, seen = self._judge(candidate, eps, after_failure=failed > 0)
            proved, failed = (price, failed) if holds else (proved, price)
            price = _next_price(price, seen, proved, failed)
            if not LOWEST_PRICE <= price <= min(proved / _LEAST_GAIN, HIGHEST_PRICE) or self._out_of_time():
                break
        if self._best is None:
            raise InputError(self._why_not(candidate, eps))
        # The error jumps about as roundings change, so a price below one that failed may well hold.
        price, misses = failed or proved, 0
        while misses < round(_MISSES * self.task.effort) and not self._out_of_time():
            price /= _LEAST_GAIN**2
            candidate = self._candidate(price)
            is_smaller = candidate.data_bytes < self._best[0].data_bytes
            misses += not (is_smaller and self._judge(candidate, eps)[0])
        return self._best

    def _smallest_without_trees(self, eps: Floats) -> tuple[Quantised, Proposal] | None:
        """For many edges: steer the price by the bound on the whole box, which is all that a proof can afford."""
        price = self.plans.price_for(_WIDE_BUDGET)
        failed, proved = LOWEST_PRICE, HIGHEST_PRICE
        for _ in range(_ROUNDS):
            started = time.monotonic()
            candidate = self._candidate(price)
            if ((room := candidate.room(eps)) <= 0).any():
                break
            if (share := float((candidate.comparison.layered / room).max())) < 1:
                self._judge(candidate, eps)
            failed, proved = (failed, price) if share < 1 else (price, proved)
            self._preparing_seconds = 0.5 * (time.monotonic() - started)
            price *= np.clip(share / _WIDE_AIM, 1 / 8, 8)
            if not _LEAST_GAIN * failed < price < proved / _LEAST_GAIN:
                price = math.sqrt(failed * proved)
            if _WIDE_ENOUGH <= share < 1 or proved < _LEAST_GAIN**2 * failed or self._out_of_time():
                break
        return self._best

    def _judge(self, candidate: Quantised, eps: Floats, after_failure: bool = False) -> tuple[bool, float]:
        """Keep a candidate if it is the smallest that is proved.

        Says whether its price is high enough, and what share of its room the largest error seen takes.
        """
        self.task.progress(f"Proving: {candidate.data_bytes:,} bytes", 0.5)
        started = time.monotonic()
        if (candidate.room(eps) <= 0).any():
            return False, math.inf
        if self._best and (candidate.comparison.seen > _AIM * candidate.room(eps)).any():
            candidate = candidate.centred()
        room = candidate.room(eps)
        seen = float((candidate.comparison.seen / np.maximum(room, 0)).max())
        self._preparing_seconds = time.monotonic() - started
        if self._best and candidate.data_bytes >= self._best[0].data_bytes:
            return True, seen
        if not seen < 1:
            return False, seen
        limits = candidate.limits(self._deadline.share(0.35), impatient=True)
        if after_failure and not self._best and seen < _NEAR:  # more bits would hardly help
            limits = Limits(deadline=self._deadline)
        proposal = candidate.comparison.prove(room, None, limits)
        self.timed_out |= proposal.notes["timed_out"]
        if holds := proposal.holds:
            examination = self.task.guarantees.examine(candidate.model, candidate.comparison, limits)
            self.timed_out |= examination.timed_out
            self._fault = examination.fault
            if holds := examination.kept:
                self._best = candidate, examination.added_to(proposal)
        return holds, float((candidate.comparison.seen / room).max())

    def _why_not(self, candidate: Quantised, eps: Floats) -> str:
        original, rounding = self.task.original, candidate.rounding
        output = int((rounding.total / eps).argmax())
        share, by_input = rounding.total[output] / eps[output], rounding.by_input[:, output] / eps[output]
        start = "No int16 code was proved within eps"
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

    def closest(self, max_bytes: int, units: Floats) -> tuple[Quantised, Proposal]:
        """Bisect on the price for the largest code that fits."""
        best = self._candidate(0.0)
        if best.data_bytes > max_bytes:
            raise InputError(
                f"No int16 code has at most {max_bytes} bytes, since its outputs' constants alone "
                f"take {best.data_bytes}; allow more."
            )
        lo, hi, halfway = LOWEST_PRICE, HIGHEST_PRICE, self.task.deadline.share(0.4)
        while hi > _LEAST_GAIN * lo and not halfway.passed:
            candidate = self._candidate(price := math.sqrt(lo * hi))
            best, lo, hi = (candidate, price, hi) if candidate.data_bytes <= max_bytes else (best, lo, price)
        self.timed_out = halfway.passed
        self.task.progress(f"Proving: {best.data_bytes:,} bytes", 0.5)
        proposal = best.comparison.prove(None, _GAP, best.limits(self.task.deadline.share(0.7)), units=units)
        self.timed_out |= proposal.notes["timed_out"]
        examination = self.task.guarantees.examine(
            best.model, best.comparison, best.limits(self.task.deadline)
        )
        return best, examination.added_to(proposal)


def quantise(task: Task) -> Compression:
    """The fewest bytes of integer code within `eps`, or the closest code of at most `max_size` bytes of data."""
    with np.errstate(all="ignore"):
        if task.eps is not None:
            search = _PriceSearch(task, task.eps)
            best, proposal = search.smallest(task.eps)
        else:
            spans = attained_spans(task.original, task.box)
            units = np.where(spans > 0, spans, spans.max() or 1.0)
            search = _PriceSearch(task, _SPAN_SHARE * units)
            best, proposal = search.closest(task.max_size or 0, units)
        notes = {
            "method": "int16",
            "timed_out": search.timed_out,
            "bytes_before": 4 * task.original.numbers,
            "bytes_after": best.data_bytes,
            "integer_rounding": best.rounding.total.tolist(),
            "integer_proof": {"grids": best.parts.grids, "parts": best.box_parts, "streamed": best.streamed},
        }
    task.progress("Checking", 0.9)
    return sealed(task.original, best.model, against(proposal, task.eps), notes)
