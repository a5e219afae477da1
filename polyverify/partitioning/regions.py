"""`regions`: where a model is one polynomial, and which."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.regions.claim import MARKS, MAX_BOX_SIDES, verdict
from polyverify.checker.claims.regions.patterns import PieceLayout
from polyverify.checker.network.graph import Network
from polyverify.checker.proof.stated_domain import StatedDomain
from polyverify.checker.proof.tree import ProofTree
from polyverify.claim_shapes import PolynomialKeys, RegionsClaim
from polyverify.errors import InputError
from polyverify.fitting.piecewise import require_degree
from polyverify.model import Model
from polyverify.model.boxes import BoxLike
from polyverify.model.points import PointLike, as_point
from polyverify.model.rational import refusing_overflow
from polyverify.partitioning.cells import Cells
from polyverify.partitioning.edge_polynomials import edge_polynomials
from polyverify.partitioning.local_polynomial import expand_around, expand_whole_cell, stated_polynomials
from polyverify.partitioning.refinement import refine_cells
from polyverify.progress import Deadline, Progress, Timer, silent
from polyverify.readers.load import ModelLike, load_for_proof
from polyverify.results import Bundle, Result, typed_claim
from polyverify.search.preparation import Preparation
from polyverify.search.sampling import edge_count, survey
from polyverify.search.trees import leaf_boxes
from polyverify.statements.scope import RowsLike, Scope
from polyverify.statements.tolerances import Tolerance

if TYPE_CHECKING:
    from polyverify.partitioning.symbolic import EdgeRegions

DEFAULT_REMAINDER = 1e-4  # of each output's span
_DEFAULT_BOXES = 20_000
_BOX_WORK = 1_000_000  # tuned: boxes times edges


def _symbolic() -> Any:
    """The module that makes SymPy expressions, which is loaded only when one is asked for."""
    return import_module("polyverify.partitioning.symbolic")  # SymPy takes half a second to import


class Regions(Result):
    """The cells of a model on a box and, where they were asked for, polynomials and one-pattern boxes."""

    _claim = typed_claim(RegionsClaim)

    @cached_property
    def model(self) -> Model:
        """The model that the claim is about."""
        return self.bundle.model("model.json")

    @cached_property
    def _layout(self) -> PieceLayout:
        """Where the model's edges change their pieces on the claim's box."""
        return PieceLayout(Network(self.model.content), Interval(*np.array(self._claim["box"]).T))

    @cached_property
    def cells(self) -> Cells:
        """The boxes into which the knots of the edges from the inputs cut the box."""
        return Cells(self._layout.borders)

    @property
    def count_bound(self) -> int:
        """The product of all edges' numbers of pieces. It bounds their patterns, not the connected regions."""
        return int(np.prod([pieces**edges for pieces, edges in self._layout.piece_counts], dtype=object))

    def adjacency(self) -> Any:
        """The cells as a networkx graph, in which neighbours share a face."""
        return self.cells.adjacency()

    def edges(self) -> Iterator["EdgeRegions"]:
        """Exact pieces or, if a `degree` was given, polynomials with a proved remainder."""
        if "edges" in self._claim:
            yield from _symbolic().polynomial_edges(self._claim["edges"])
        else:
            yield from _symbolic().exact_edges(self.model, self._layout)

    def boxes(self, mark: str = "one_pattern") -> Floats:
        """The boxes marked "one_pattern", "straddling" or "undecided": shape (boxes, inputs, 2)."""
        if mark not in MARKS:
            raise InputError(f"The mark {mark!r} is unknown; use one of {', '.join(MARKS)}.")
        tree = ProofTree(
            self._proof("boxes", "refine")["tree"], self._layout.box, most_nodes=2 * MAX_BOX_SIDES
        )
        return leaf_boxes(tree, MARKS[mark])

    @property
    def cell(self) -> Floats:
        """The box on which `polynomials` are within `remainder` of the outputs."""
        return np.array(self._local["cell"])

    @property
    def remainder(self) -> float:
        """How far any output can be from its polynomial on `cell`."""
        return self._local["remainder"]

    @property
    def one_pattern(self) -> bool:
        """Whether every edge provably keeps one piece on `cell`."""
        return self._local["one_pattern"]

    @cached_property
    def polynomials(self) -> tuple[Any, ...]:
        """A SymPy polynomial in x0, x1, ... for each output."""
        proof = self._proof("polynomial", "at or cell")
        return tuple(_symbolic().printed_polynomial(proof["centre"], terms) for terms in proof["terms"])

    @cached_property
    def expressions(self) -> tuple[Any, ...]:
        """The outputs with SiLU kept, in SymPy. They are exact on `cell` if it has `one_pattern`."""
        point = self.cell.mean(axis=1) if self.one_pattern else np.array(self._local["at"])
        return tuple(_symbolic().exact_expressions(self.model, self._layout, point))

    def _proof(self, key: str, option: str) -> Json:
        """One part of the proof, which exists only if `regions` was given the `option`."""
        if key not in self.bundle.certificate["proof"]:
            raise InputError(f"These regions have no {key}; call `regions` again with {option}.")
        return dict(self.bundle.certificate["proof"][key])

    @property
    def _local(self) -> RegionsClaim:
        """The claim, which must have a polynomial."""
        self._proof("polynomial", "at or cell")
        return self._claim


def _remainders(scope: Scope, point: Floats) -> Floats:
    """The remainder to aim at for each output: the one that was asked for, or a share of its span."""
    if scope.eps is not None:
        return scope.eps
    size = np.nan_to_num(np.abs(scope.model.evaluate(point[None])[0]))
    rounding = 1e-12 * size + 1e-200  # for a constant output
    return np.asarray(DEFAULT_REMAINDER * scope.spans.values + rounding)


def _box_budget(refine: int | None, model: Model, cells: Cells, wanted: bool) -> int:
    """Into how many boxes the cells are refined, or 0. Without `refine`, only if that is `wanted` and cheap."""
    most = MAX_BOX_SIDES // model.inputs
    if refine is None:
        budget = min(_DEFAULT_BOXES, _BOX_WORK // max(1, edge_count(model)), most)
        return budget if wanted and cells.count <= budget else 0
    if not 0 <= refine <= most:
        raise InputError(f"Cannot refine into {refine} boxes; give a number from 0 to the limit of {most}.")
    if 0 < refine < cells.count:
        raise InputError(
            f"The box has more than {refine} cells already; allow more boxes or give a smaller box."
        )
    return refine


def regions(
    model: ModelLike,
    *,
    box: BoxLike | None = None,
    box_from: RowsLike | None = None,
    extrapolate: bool = False,
    as_read: bool = False,
    at: PointLike | None = None,
    cell: Sequence[int] | None = None,
    remainder: Tolerance | None = None,
    refine: int | None = None,
    degree: int | None = None,
    timeout: float = 60,
    progress: Progress = silent,
) -> Regions:
    """Find where every edge of a model keeps one piece, and the polynomial that the model is there.

    Parameters
    ----------
    model
        A model, or its file.
    box
        The domain, by default the model's own.
    box_from
        A table, a frame or an array whose rows give the sides that `box` leaves out.
    extrapolate
        Allow a box that lies largely outside the range that the model has seen.
    as_read
        Accept the guesses that reading a model's file had to make.
    at
        Give the polynomials around this point, on a box that shrinks until `remainder` is met.
        It is a number for each input, in order or by name.
    cell
        Give the polynomials of a whole cell, by its index for each input.
    remainder
        With `at`, how far an output may be from its polynomial. By default 0.01% of its span.
    refine
        Halve the cells into at most this many boxes, and mark those that hold one pattern of pieces. 0 for none.
    degree
        Turn every piece of every edge into a polynomial of this degree, with a proved remainder.
    timeout
        In seconds. When it passes, there are fewer boxes or larger remainders, which still hold.
    progress
        Is told what is happening, and the share that is done.

    Returns
    -------
    Regions
        The cells, and the polynomials and boxes that were asked for, as the checker accepted them.

    Examples
    --------
    >>> from polyverify import regions
    >>> from polyverify.model import Function, Graph, Sum, Term
    >>> graph = Graph(1)
    >>> ramp = graph.model(graph.add(Sum(1, (Term(0, (0,), Function("relu"), [[2.0]]),))))
    >>> result = regions(ramp, box="-1:1", at=[0.5])
    >>> result.cells.count, result.cell.tolist(), result.polynomials
    (2, [[0.0, 1.0]], (2*x0,))
    """
    deadline = Deadline.after(timeout)
    network = load_for_proof(model, as_read)
    degree = None if degree is None else require_degree(degree)
    if at is not None and cell is not None:
        raise InputError("Both a point and a cell are given; keep one.")
    if remainder is not None and at is None:
        raise InputError("A remainder is given without a point; add --at, or leave it out.")
    scope = Scope.of(network, box=box, box_from=box_from, extrapolate=extrapolate)
    scope = scope.with_eps(remainder, "remainder")
    sides = scope.box
    layout = PieceLayout(Network(network.content), Interval(*sides.T))
    cells = Cells(layout.borders)
    claim = cast(RegionsClaim, {"verdict": "proved", "box": sides.tolist(), **layout.counts()})
    polynomials: PolynomialKeys = {}
    proof: Json = {}
    notes: Json = {"timed_out": False}
    budget = _box_budget(refine, network, cells, at is None and cell is None)
    with refusing_overflow():
        if at is not None:
            point = as_point(at, "--at", network, sides)
            progress("Expanding the model", 0)
            eps = _remainders(scope, point)
            expansion = expand_around(network, layout, point, eps, deadline.share(0.5))
            polynomials, proof["polynomial"] = stated_polynomials(expansion, point, eps)
        elif cell is not None:
            point = cells[cell].box.mean(axis=1)
            expansion = expand_whole_cell(network, layout, point)
            polynomials, proof["polynomial"] = stated_polynomials(expansion, point, None)
        if budget or degree is not None:
            points = survey([network], sides, np.random.default_rng(0))
        if degree is not None:
            progress("Fitting the pieces", 0)
            prepared = Preparation([network], sides, points).build()
            claim["edges"], proof["resolution"] = edge_polynomials(network, prepared, degree)
        if budget:
            written = StatedDomain({"box": sides.tolist()}, layout.network)
            prepared = Preparation([network], sides, points, stated=written).build()
            timer = Timer(deadline.share(0.25))
            claim["boxes"], proof["boxes"], notes = refine_cells(
                network, layout, prepared, budget, timer, progress
            )
    claim = {**claim, **polynomials, "verdict": verdict(polynomials)}
    progress("Checking", 1)
    return scope.noted(Regions(Bundle.seal("regions", claim, proof, {"model.json": network}, notes)))
