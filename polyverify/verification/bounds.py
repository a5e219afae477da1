"""`bounds`: what a model can and cannot do on a box."""

from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, each
from polyverify.claim_shapes import BoundsClaim, ExtremesEntry, GridEntry
from polyverify.data.observations import TargetLike
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.boxes import BoxLike
from polyverify.model.conditions import parse_quantity
from polyverify.model.stored_conditions import stored_formula
from polyverify.progress import Progress, silent
from polyverify.proving.inquiry import Inquiry
from polyverify.readers.load import ModelLike, load_for_proof
from polyverify.results import Between, Bundle, Result, typed_claim
from polyverify.search.branch_and_bound import Limits
from polyverify.statements.requirements import (
    Expressions,
    JudgedRequirement,
    Requirements,
    Specification,
    claim_entries,
    parse_where,
)
from polyverify.statements.scope import RowsLike, Scope
from polyverify.statements.tolerances import read_gap
from polyverify.verification.bounds_search import search_bounds


@dataclass(frozen=True)
class OutputRange:
    """The extremes of one output, or of one formula of `of`.

    Attributes
    ----------
    min, max : Between
        Proved bounds on the least and the greatest value.
    argmin, argmax : tuple of float
        Inputs at which the value lies within those bounds.
    """

    min: Between
    max: Between
    argmin: tuple[float, ...]
    argmax: tuple[float, ...]

    @staticmethod
    def of(entry: ExtremesEntry) -> "OutputRange":
        """From an entry of a claim's `outputs`."""
        least, greatest = Between(*entry["min"]), Between(*entry["max"])
        return OutputRange(least, greatest, tuple(entry["argmin"]), tuple(entry["argmax"]))


@dataclass(frozen=True)
class GridExcursion:
    """Whether a hidden node can leave the grid of its edges, past which they were not trained.

    Attributes
    ----------
    node : int
        Its number in the model's file.
    grid : tuple of float
        The ends of the grid.
    status : str
        `stays` or `leaves`, both of which are proved, or `undecided`.
    x : tuple of float, or None
        An input at which it leaves.
    """

    node: int
    grid: tuple[float, ...]
    status: str
    x: tuple[float, ...] | None

    @staticmethod
    def of(entry: GridEntry) -> "GridExcursion":
        """From an entry of a claim's `grids`."""
        point = None if entry["x"] is None else tuple(entry["x"])
        return GridExcursion(entry["node"], tuple(entry["grid"]), entry["status"], point)


class Bounds(Result):
    """What `bounds` proved of a model on its domain."""

    _claim = typed_claim(BoundsClaim)

    @property
    def outputs(self) -> tuple[OutputRange, ...]:
        """The extremes of each output, or of each formula of `of`."""
        return tuple(map(OutputRange.of, self._claim["outputs"]))

    @property
    def slopes(self) -> Floats:
        """Enclosures of the partial derivatives: shape (outputs, inputs, 2), infinite where there may be a jump."""
        ends = np.array(self._claim["slopes"], dtype=float)
        return np.where(np.isnan(ends), [-np.inf, np.inf], ends)

    @property
    def lipschitz(self) -> tuple[float, ...]:
        """For each output, in the Euclidean norm of the inputs."""
        return tuple(np.inf if constant is None else constant for constant in self._claim["lipschitz"])

    @property
    def monotone(self) -> tuple[tuple[str, ...], ...]:
        """By output and input: increasing, decreasing, constant or unproved."""
        return tuple(map(tuple, self._claim["monotone"]))

    @property
    def grids(self) -> tuple[GridExcursion, ...]:
        """For each hidden node with a grid, whether it stays in it."""
        return tuple(map(GridExcursion.of, self._claim["grids"]))

    @property
    def requirements(self) -> tuple[JudgedRequirement, ...]:
        """What `require` asked for, each with its verdict."""
        return tuple(JudgedRequirement.of(entry, self.bundle.names) for entry in self._claim["requirements"])


def _compressed(result: Result) -> Model:
    """The compressed model that a result stands for when it is given in place of a model."""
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
    """Enclose each output's extremes, bound its slopes, and prove or refute requirements.

    Parameters
    ----------
    model : Model, path or Compression
        A model, a checkpoint or a native model file. A compression, or its folder, stands for its compressed model.
    box : str, array or mapping, optional
        The domain, such as "-1:1" or "flow=0:5". By default the model's own.
    box_from : path, data frame or array, optional
        Rows that give the sides that `box` leaves out, and the spans of which percentages are taken.
    target : str, sequence or array, optional
        Columns of `box_from`, or their values, to measure the `fit` on.
    extrapolate : bool
        Allow a box that lies largely outside the range that the model has seen.
    as_read : bool
        Accept the guesses that reading a model's file had to make.
    where : str or sequence of str, optional
        Conditions on the inputs and outputs that confine the domain.
    near : path, data frame or array, optional
        Confine the domain to a condition that is fitted to these rows.
    of : str or sequence of str, optional
        Formulas in the inputs and outputs, to bound in place of the outputs.
    gap : float or str, optional
        How wide the enclosure of an extreme may be, as a share of the span. It is 0.1% by default.
    require : str or sequence of str, optional
        Each is a condition, a trend such as "y0 increasing in x1", or the path of a VNN-LIB file.
    timeout : float
        In seconds. When it passes, the result is the best so far, and its bounds still hold.
    seed : int
        The seed of the searches.
    jobs : int
        How many cores to use; -1 for all.
    scheduler : str, optional
        The address of a Dask scheduler to spread the search over.
    progress : callable, optional
        Is told what is happening, and the share that is done.

    Returns
    -------
    Bounds
        The extremes, slopes and requirements. Its verdict is the requirements' worst, or else says if `gap` was met.

    Examples
    --------
    >>> from polyverify import Region, bounds
    >>> model = Region.implicit("x - x**3").model
    >>> result = bounds(model, box="0:1", require=["y0 <= 0.4", "y0 increasing in x"])
    >>> [required.verdict for required in result.requirements]
    ['proved', 'refuted']
    >>> highest = result.outputs[0].max
    >>> highest.lower <= 2 / 27**0.5 <= highest.upper < 0.4
    True
    """
    limits = Limits.of(timeout, jobs, scheduler)
    source = _compressed(model) if isinstance(model, Result) else model
    model = load_for_proof(source, as_read, takes_conditions=True)
    condition = parse_where(where, model)
    formulas = [parse_quantity(text, model.input_names, model.output_names) for text in each(of)]
    required = Specification.of(require, model)
    box = required.chosen_box(box, box_from)
    scope = Scope.of(model, box=box, box_from=box_from, target=target, extrapolate=extrapolate, near=near)
    scope = scope.confined(condition, seed=seed)
    required.require_free_inputs(scope.box, model)
    entries = [entry for part in required.requirements for entry in claim_entries(part, model, not formulas)]
    share = read_gap(gap)
    progress("Searching for extremes", 0)
    with np.errstate(all="ignore"):
        inquiry = Inquiry(scope.domain, entries, seed, limits, list(map(stored_formula, formulas)) or None)
        claim, proof, notes = search_bounds(inquiry, share, limits, progress)
    progress("Checking", 1)
    bundle = Bundle.seal("bounds", claim, proof, {"model.json": model}, notes)
    return scope.noted(Bounds(bundle))
