"""Choosing, among the known readings of a checkpoint, the one that gives the original's outputs."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.boxes import with_rows
from polyverify.readers.guesses import OPEN, ReadingChoices, assuming, confirmed
from polyverify.readers.samples import Observed, Oracle, probe_points

MAX_DEPARTURES = 3  # answers other than the default, in one reading
MAX_ATTEMPTS = 2000
_MIN_ATTEMPTS = 30
_COEFFICIENT_BUDGET = 20_000_000  # over all attempts, so that a large model is read fewer times
_FIRST_ROWS = 32  # a wrong reading nearly always fails on these already
_CLOSE = 0.1  # a fit within this share of the tolerance leaves no room for a better one


@dataclass(frozen=True)
class _Match:
    """A reading that agrees with the oracle."""

    model: Model
    seen: Observed
    choices: ReadingChoices
    departures: int
    misfit: float

    @property
    def is_convincing(self) -> bool:
        """Whether the match is so close that no reading with more departures needs to be tried."""
        fine = self.seen.precision in ("float32", "float64")
        return fine and self.misfit <= _CLOSE and not self.choices.suspicious

    def differs_from(self, other: "_Match") -> bool:
        """Whether the two are different functions in or around the box."""
        x = probe_points(self.model)
        predicted = Observed(x, self.model.evaluate(x), "", self.seen.precision)
        return bool((predicted.misfits(other.model.evaluate(x)) > 1).any())


def _misfit(model: Model, seen: Observed) -> float:
    """A reading's largest difference from the oracle, as a share of the tolerance. One that is past it raises."""
    if not np.isfinite(seen.y).any():
        raise InputError(f"There is only NaN in {seen.source}; give a model that has values on its grid.")
    values = seen.y.copy()
    for rows in (slice(_FIRST_ROWS), slice(_FIRST_ROWS, None)):
        values[rows] = model(seen.x[rows])
        if (misfit := float(seen.misfits(values).max())) > 1:
            raise InputError(
                f"The model as read disagrees with {seen.disagreement(values)}, and no other known "
                "reading fits; check --between, --after, the order of the columns (--names) and the scaling."
            )
    return misfit


def _attempts_allowed(model: Model) -> int:
    """How many readings to try: fewer of a large model."""
    size = sum(term.coefficients.size + 100 for term in model.terms())
    return max(_MIN_ATTEMPTS, min(MAX_ATTEMPTS, _COEFFICIENT_BUDGET // max(size, 1)))


class _Frontier:
    """The sets of answers still to try, those with the fewest departures from the defaults first."""

    def __init__(self) -> None:
        self._queue: list[tuple[int, int, dict[str, str]]] = [(0, 0, {})]
        self._queued: set[frozenset[tuple[str, str]]] = set()
        self._impossible: set[tuple[str, str]] = set()

    def pop(self, most_departures: int) -> tuple[int, ReadingChoices] | None:
        """The next answers to try, with their number of departures. None if all that are left have too many."""
        while self._queue and self._queue[0][0] <= most_departures:
            departures, _, picked = heapq.heappop(self._queue)
            if self._impossible.isdisjoint(picked.items()):
                return departures, ReadingChoices(picked)
        return None

    def extend(self, departures: int, choices: ReadingChoices) -> None:
        """Queue each way to answer one more of the questions that an attempt met."""
        for name, question in choices.asked.items():
            if name in choices.picked:
                continue
            for answer in question.answers[1:]:
                further = choices.picked | {name: answer}
                if (key := frozenset(further.items())) not in self._queued:
                    self._queued.add(key)
                    entry = departures + question.has_default, len(self._queued), further
                    heapq.heappush(self._queue, entry)

    def rule_out(self, choices: ReadingChoices) -> None:
        """Never try again an answer that alone gives no model, such as an order whose widths do not connect."""
        if len(choices.picked) == 1:
            self._impossible.update(choices.picked.items())


def _matches(read: Callable[[ReadingChoices], Model], oracle: Oracle) -> list[_Match]:
    """Try readings in order of their departures from the defaults. If none fits, raise the first's error."""
    observed: dict[tuple[tuple[str, ...], ...], Observed] = {}  # by the names, all that the oracle reads
    frontier = _Frontier()
    matches: list[_Match] = []
    errors: list[InputError] = []
    most_departures = MAX_DEPARTURES
    allowed = 2 * _MIN_ATTEMPTS
    any_was_read = False
    while len(matches) + len(errors) < allowed and (attempt := frontier.pop(most_departures)):
        departures, choices = attempt
        model = None
        try:
            model = read(choices)
            any_was_read = True
            allowed = _attempts_allowed(model)
            names = model.input_names, model.output_names
            seen = observed[names] = observed.get(names) or oracle(model)
            matches.append(match := _Match(model, seen, choices, departures, _misfit(model, seen)))
            most_departures = min(most_departures, departures if match.is_convincing else departures + 1)
        except InputError as error:
            errors.append(error.with_traceback(None))  # a traceback would keep the whole reading alive
        if model is None and any_was_read:
            frontier.rule_out(choices)
        else:
            frontier.extend(departures, choices)
    if not matches:
        raise errors[0]
    return matches


def _differences(match: _Match, other: _Match) -> str:
    """For a message: the answers of `other` that are not those of `match`."""
    chosen = match.choices.answers().items()
    return ", ".join(" ".join(answer) for answer in other.choices.answers().items() if answer not in chosen)


def settle(read: Callable[[ReadingChoices], Model], oracle: Oracle | None) -> Model:
    """Choose the plainest reading that fits the oracle about as well as any, or without an oracle the default.

    `read` gives the model under one set of answers. Two equally plain readings that fit and differ are refused.
    """
    if oracle is None:
        return read(ReadingChoices())
    matches = _matches(read, oracle)
    least = min(match.misfit for match in matches)
    contenders = [match for match in matches if match.misfit <= 2 * least + 1e-6]
    best = min(contenders, key=lambda match: (match.departures, match.misfit))
    notes = [f"the reading agrees with {best.seen.source}"]
    for rival in contenders:
        is_peer = rival.departures == best.departures
        if rival is not best and (is_peer or best.choices.suspicious) and best.differs_from(rival):
            if is_peer:
                raise InputError(
                    f"The model can be read in several ways that fit {best.seen.source}, such as with "
                    f"{_differences(best, rival)}; say which is meant, or give samples from a wider range."
                )
            notes.append(f"{OPEN}the model is not the one with {_differences(best, rival)}, which fits too")
    model = assuming(confirmed(best.model), *notes)
    return with_rows(model, best.seen.x) if best.seen.is_data else model
