"""Where a statement is to hold and how closely, from the options that every analysis shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Floats
from polyverify.data.observations import Observations, TargetLike, observations_of
from polyverify.data.points import given_rows
from polyverify.errors import InputError, listing
from polyverify.model import Model
from polyverify.model.boxes import BoxLike, box_for, default_box, rows_box, rows_inside, typed_sides
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.conditions import Condition, all_of
from polyverify.model.decimals import is_storable
from polyverify.model.extrapolation import extrapolation_remarks
from polyverify.results import Result
from polyverify.search.sampling import random_points
from polyverify.statements.fit import measured_fit
from polyverify.statements.nearness import Neighbourhood, fit_neighbourhood
from polyverify.statements.tolerances import (
    Tolerance,
    amounts_per_output,
    attained_spans,
    share_of,
    spans_at,
)
from polyverify.storage import PathLike

RowsLike = PathLike | ArrayLike
AnyResult = TypeVar("AnyResult", bound=Result)
_SAMPLE = 4096  # points of the box that stand in for rows
_MOST_SHOWN = 4  # outputs whose spans a remark lists


@dataclass(frozen=True)
class Spans:
    """Each output's greatest minus its least value, and for each the words for where that was measured."""

    values: Floats
    places: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Scope:
    """A box, the known `rows` of inputs, a tolerance for each output, and remarks for the user on all three.

    An analysis calls `Scope.of`, then `confined` if it takes conditions and `with_eps` if it takes a
    tolerance, and returns `noted(result)`.
    """

    model: Model
    box: Floats
    rows: Floats | None
    eps: Floats | None = None
    remarks: tuple[str, ...] = ()
    observations: Observations | None = None
    where: Condition | None = None
    near: RowsLike | None = None
    neighbourhood: Neighbourhood | None = None

    @classmethod
    def of(
        cls,
        *models: Model,
        box: BoxLike | None = None,
        box_from: RowsLike | None = None,
        target: TargetLike | None = None,
        extrapolate: bool = False,
        near: RowsLike | None = None,
    ) -> Self:
        """The scope for some models of the same inputs. Names, rows and spans are those of the first.

        Each side comes from `box`, or else from the rows of `box_from` or `near`, or else from the models.
        `target` gives what was observed on those rows: names of columns, or the values.
        """
        model = models[0]
        box_from = near if box_from is None else box_from
        observations = None if target is None else observations_of(box_from, target, model)
        rows = model.rows
        notes: Sequence[str] = ()
        if observations is not None:
            rows, notes = observations.x, observations.notes
        elif box_from is not None:
            rows, notes = given_rows(box_from, model)
        remarks = list(notes)
        default = None if box_from is None or rows is None else rows_box(rows)
        sides = box_for(box, *models, default=default)
        typed = [] if box is None else typed_sides(box, model.input_names, sides)
        if not all(is_storable(end) for side in typed for end in side):
            remarks.append("The box has more digits than a certificate stores, so it was rounded outwards.")
        for each_model in models:
            if not _is_within_default(sides, each_model):
                remarks += extrapolation_remarks(sides, each_model, extrapolate)
        if box is None and rows is not None and (left_out := len(rows) - len(rows_inside(rows, sides))):
            remarks.append(
                f"The box leaves out {left_out} of the {len(rows)} known rows, "
                "since a compressed model holds only on its own box."
            )
        return cls(model, sides, rows, remarks=tuple(remarks), observations=observations, near=near)

    def confined(self, *conditions: Condition | None, inputs_only: bool = False, seed: int = 0) -> Self:
        """The same scope `where` all the conditions hold, the model's own too, and one fitted to the rows `near`.

        With `inputs_only`, the fitted one reads no hidden node.
        """
        where = all_of([self.model.where, *conditions])
        if self.near is None:
            return replace(self, where=where)
        rows, _ = given_rows(self.near, self.model)
        fitted = fit_neighbourhood(self.model, self.box, rows, not inputs_only, seed)
        known = rows if self.rows is None else self.rows
        scope = replace(self, where=all_of([where, fitted.where]), neighbourhood=fitted, rows=known)
        return scope.with_remarks([fitted.remark])

    @property
    def domain(self) -> ConditionedBox:
        """The box and the conditions, with the known rows as places to look for points that meet them."""
        known = None if self.rows is None else self.rows[:_SAMPLE]
        return ConditionedBox(self.model, self.box, self.where, known)

    @cached_property
    def spans(self) -> Spans:
        """What a percentage is a share of: the span on the rows, or without rows on a sample of the box.

        An output that takes one value there is looked at more closely. It is 0 if a search finds no other.
        """
        values = np.zeros(len(self.model.outputs))
        places = np.full(len(values), "", dtype=object)
        rows = self.rows
        if rows is not None and self.model.confined and self.model.box is not None:
            rows = rows_inside(rows, self.model.box)
        if rows is not None and len(rows):
            values = spans_at(self.model, rows)
            places[:] = f"the {len(rows)} known rows"
        if (flat := values == 0).any():
            sample = random_points(self.box, _SAMPLE, np.random.default_rng(0))
            values[flat] = spans_at(self.model, sample)[flat]
            places[flat] = "a sample of the box"
        if (flat := values == 0).any():
            values[flat] = attained_spans(self.model, self.box)[flat]
        return Spans(values, tuple(places))

    def with_eps(self, eps: Tolerance | None, what: str = "eps") -> Self:
        """The same scope with an absolute `eps` for each output. `what` is its name in messages."""
        if eps is None:
            return self
        limits = []
        remarks = list(self.remarks)
        shares: dict[str, list[str]] = {}
        for output, typed in enumerate(amounts_per_output(eps, self.model, what)):
            remarks += typed.remarks(what)
            if not typed.percentage:
                limits.append(typed.number)
                continue
            name, span = self.model.output_names[output], self.spans.values[output]
            limits.append(share_of(typed.number, span))
            if not 0 < limits[-1] < np.inf:
                raise InputError(
                    f"The output {name} looks constant on the box, or overflows, so a share of its span "
                    f"means nothing; give an absolute {what}."
                )
            shares.setdefault(self.spans.places[output], []).append(f"about {span:.6g} for {name}")
        for place, spans in shares.items():
            remarks.append(
                f"The percentage for {what} is of the span on {place}: {listing(spans, _MOST_SHOWN)}."
            )
        return replace(self, eps=np.array(limits), remarks=tuple(remarks))

    def with_remarks(self, remarks: Sequence[str]) -> Self:
        """The same scope with more sentences for the user."""
        return replace(self, remarks=(*self.remarks, *remarks))

    def noted(self, result: AnyResult) -> AnyResult:
        """The result with this scope's remarks before its own, and with its models' fit to the observations."""
        if self.observations is not None:
            models = {name: result.bundle.model(name) for name in result.bundle.certificate["sources"]}
            result = result.noted(fit=measured_fit(self.observations, models, self.domain))
        if self.neighbourhood is not None:
            result = result.noted(near=self.neighbourhood.note)
        remarks = dict.fromkeys([*self.remarks, *result.bundle.notes.get("remarks", ())])
        return result.noted(remarks=list(remarks)) if remarks else result


def _is_within_default(sides: Floats, model: Model) -> bool:
    """Whether the model alone would get a box that holds this one."""
    default = default_box(model)
    return default is not None and len(rows_inside(sides.T, default)) == 2
