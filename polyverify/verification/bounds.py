"""`bounds`: what a model can and cannot do on a box."""

from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.data.observations import TargetLike
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.boxes import BoxLike
from polyverify.model.conditions import parse_quantity
from polyverify.model.stored_conditions import stored_conditions, stored_formula
from polyverify.progress import Deadline, Progress, silent
from polyverify.readers.load import ModelLike, load_for_proof
from polyverify.results import Bundle, Result
from polyverify.search.branch_and_bound import Limits
from polyverify.verification.bounds_search import search_bounds
from polyverify.verification.requirements import (
    Expressions,
    Requirements,
    Specification,
    claim_entries,
    each,
    parse_where,
)
from polyverify.verification.scope import RowsLike, Scope
from polyverify.verification.tolerances import amount
from polyverify.workers import Workers


@dataclass(frozen=True)
class OutputRange:
    """`min` and `max` are (lo, hi) enclosures; the model's value at `argmin` and `argmax` lies within them."""

    min: tuple[float, ...]
    max: tuple[float, ...]
    argmin: tuple[float, ...]
    argmax: tuple[float, ...]


@dataclass(frozen=True)
class Bounds(Result):
    @property
    def outputs(self) -> tuple[OutputRange, ...]:
        entries = self.bundle.claim["outputs"]
        return tuple(OutputRange(**{key: tuple(value) for key, value in entry.items()}) for entry in entries)

    @property
    def slopes(self) -> Floats:
        """Enclosures of the partial derivatives: shape (outputs, inputs, 2), infinite where there may be a jump."""
        ends = np.array(self.bundle.claim["slopes"], dtype=float)
        return np.where(np.isnan(ends), [-np.inf, np.inf], ends)

    @property
    def lipschitz(self) -> tuple[float, ...]:
        """For each output, in the Euclidean norm of the inputs."""
        return tuple(np.inf if constant is None else constant for constant in self.bundle.claim["lipschitz"])

    @property
    def monotone(self) -> tuple[tuple[str, ...], ...]:
        """By output and input: increasing, decreasing, constant or unproved."""
        return tuple(map(tuple, self.bundle.claim["monotone"]))

    @property
    def grids(self) -> tuple[Json, ...]:
        """For each hidden node with a grid: whether it `stays`, `leaves` (at `x`) or is `undecided`."""
        return tuple(map(dict, self.bundle.claim["grids"]))

    @property
    def requirements(self) -> tuple[Json, ...]:
        return tuple(map(dict, self.bundle.claim["requirements"]))


def _compressed(result: Result) -> Model:
    if "compressed.json" not in result.bundle.files:
        raise InputError(f"A result of {result.bundle.kind} has no compressed model; give the model itself.")
    return result.bundle.model("compressed.json")


def bounds(
    model: ModelLike | Result,
    *,
    box: BoxLike | None = None,
    box_from: RowsLike | None = None,
    target: TargetLike | None = None,
    extrapolate: bool = False,
    as_read: bool = False,
    where: "Expressions | None" = None,
    near: RowsLike | None = None,
    of: "Expressions | None" = None,
    gap: float | str | None = None,
    require: "Requirements" = (),
    timeout: float = 60,
    seed: int = 0,
    jobs: int = -1,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Bounds:
    """Enclose each output's extremes to within `gap` of its span, bound its slopes, and judge requirements.

    `where` confines the claim to the inputs at which some conditions hold, and `near` to a condition fitted to a
    table's rows. `of` gives formulas to bound in place of the outputs. Each of `require` is a condition, a trend
    or the path of a VNN-LIB file. A compression, or its folder, stands for its compressed model.
    """
    deadline = Deadline.after(timeout)
    model = load_for_proof(
        _compressed(model) if isinstance(model, Result) else model, as_read, takes_conditions=True
    )
    condition = parse_where(where, model)
    quantities = [parse_quantity(text, model.input_names, model.output_names) for text in each(of)]
    required = Specification.of(require, model)
    box = required.chosen_box(box, box_from)
    scope = Scope.of(model, box=box, box_from=box_from, target=target, extrapolate=extrapolate, near=near)
    scope = scope.confined(condition, near=near, seed=seed)
    required.require_free_inputs(scope.box, model)
    claim: Json = {
        "box": scope.box.tolist(),
        "where": None if scope.where is None else stored_conditions(scope.where),
        "of": list(map(stored_formula, quantities)) or None,
        "requirements": [
            entry for own in required.requirements for entry in claim_entries(own, model, not quantities)
        ],
    }
    share = None if gap is None else amount(gap, "the gap")[0]
    limits = Limits(deadline=deadline, workers=Workers(jobs, scheduler))
    with np.errstate(all="ignore"):
        proposal = search_bounds(model, claim, share, limits, seed, progress, scope.domain.known)
    progress("Checking", 1)
    bundle = Bundle.seal("bounds", proposal.claim, proposal.proof, {"model.json": model}, proposal.notes)
    return scope.noted(Bounds(bundle))
