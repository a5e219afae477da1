"""Making the choices from which the checker builds its program, and recording them for the certificate."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import Choices, Link, lower
from polyverify.checker.bounds.program import Program
from polyverify.checker.network.graph import Closed, Network
from polyverify.checker.network.strict_json import Rejected
from polyverify.checker.proof.stated_domain import StatedDomain
from polyverify.errors import InputError
from polyverify.model import Formula, Model, Radial
from polyverify.model.boxes import rows_box
from polyverify.search.sampling import edge_count

FEW_INPUTS = 3  # tuned: up to here Taylor models go first, and mostly finish before numba could load
MOST_VARIABLES = 12  # tuned: beyond it boxes stay too wide for finer tables to pay
_FREE_PASSES = 100
_CELL_WORK = 1 << 17  # tuned: cells times edges
_FINEST_WORK = 1 << 20


@dataclass(frozen=True)
class Prepared:
    """A program with the `choices` that a certificate needs to build it again, and what it costs to run."""

    program: Program
    networks: Sequence[Network]
    choices: Json
    importance: Floats  # of each input, for the choice of splits
    seconds: float  # to build, which the checker will need again
    edges: int
    dimension: int  # how many inputs the box leaves free

    @cached_property
    def batch(self) -> int:
        """How many boxes to bound in one pass."""
        return self.program.batch_size

    def work(self, boxes: int) -> float:
        """Tuned: the nominal seconds that the program takes on this many boxes."""
        return -(-boxes // self.batch) * self._pass_work + boxes * self._box_work

    def allowance(self, boxes: int) -> float:
        """The nominal seconds of a search through this many boxes, whose first rounds are small."""
        return (
            min(boxes, 5 * math.log2(max(boxes, 1)), _FREE_PASSES) * self._pass_work + boxes * self._box_work
        )

    def boxes_for(self, work: float) -> float:
        """The inverse of `allowance`, for a long search."""
        return (work - _FREE_PASSES * self._pass_work) / self._box_work

    @property
    def _pass_work(self) -> float:
        """Tuned: the nominal seconds of one batch, however few boxes it has."""
        return 4e-4 * (len(self.program.root.values) + 2 * len(self.program.root.gaps))

    @property
    def _box_work(self) -> float:
        """Tuned: the nominal seconds that each box adds to a batch."""
        return 1e-7 * (20 + self.edges) * (2 if self.program.root.gaps else 1) * max(1, self.dimension / 6)


def with_claims_nodes(model: Model, network: Network) -> Model:
    """The model with the formula nodes that a claim's conditions and quantities appended to its network."""
    layers = []
    for node in range(model.nodes, network.nodes):
        formula = network.blocks[node]
        assert isinstance(formula, Closed)
        steps = ((step.operation, *step.operands, step.parameter) for step in formula.steps)
        plain = (
            tuple(float(x) if isinstance(x, Fraction) else x for x in step if x is not None) for step in steps
        )
        layers.append(Formula(tuple(plain)))
    return replace(model, layers=(*model.layers, *layers)) if layers else model


@dataclass
class Preparation:
    """One model, or two with links, on a box. `points` is a sample of the box.

    A claim with a `stated` domain has read the first network already, and is proved on its box as written.
    """

    models: Sequence[Model]
    box: Floats
    points: Floats
    links: Mapping[int, Link] = field(default_factory=dict)
    stated: StatedDomain | None = None

    def __post_init__(self) -> None:
        if self.stated is None:
            self._networks = [Network(model.content) for model in self.models]
        else:
            self._networks = [self.stated.network, *(Network(model.content) for model in self.models[1:])]
            self.models = [with_claims_nodes(self.models[0], self.stated.network), *self.models[1:]]
        values = [model.values(self.points) for model in self.models]
        self.edges = max(1, sum(map(edge_count, self.models)))
        self._importance = np.zeros(len(self.box))
        for model, own in zip(self.models, values, strict=True):
            outputs = np.resize(model.outputs, min(own.shape[1], 256))  # one for each point, in turn
            slopes = np.abs(model.adjoints(own[:, : len(outputs)], outputs)[: model.inputs])
            self._importance += np.nan_to_num(slopes, posinf=0).mean(axis=1)
        self._seen = np.vstack([rows_box(own.T) for own in values])
        offset = 0
        for model in self.models:
            _focus_on_gaussians(model, self._seen[offset : offset + model.nodes])
            offset += model.nodes
        for node, link in self.links.items():
            row = self._seen[self.models[0].nodes + node]
            row[:] = np.sort((row - link.shift) / link.scale)

    def sharp_enough(
        self, prepared: Prepared, enclose: Callable[[Program, Interval], Interval], margins: Floats
    ) -> tuple[Prepared, Floats]:
        """Refine the tables until a point's enclosures are well within `margins`; give their widths too."""
        while True:
            with np.errstate(all="ignore"):
                at_points = enclose(prepared.program, Interval(self.points[:33].T))
                blur = np.nan_to_num(np.median(at_points.hi - at_points.lo, axis=1), posinf=0)
            finer = 4 * prepared.choices["resolution"]
            if (
                (8 * blur <= margins).all()
                or finer * max(self.edges, 32) > _FINEST_WORK
                or not 0 < len(prepared.choices["variables"]) <= MOST_VARIABLES
            ):
                return prepared, blur
            prepared = self.build(finer)

    @cached_property
    def clearances(self) -> Floats:
        """How far below 0 each of the stated conditions must be, in floats, for the checker to see it met."""
        assert self.stated is not None
        if not self.stated.where:
            return np.zeros(0)
        with np.errstate(all="ignore"):
            values, _ = self.stated.values_at(self.points[:15])
        widths = [np.nanmedian(values[own.node].hi - values[own.node].lo) for own in self.stated.where]
        return np.asarray(16 * np.nan_to_num(widths) + 1e-300)

    def build(self, resolution: int | None = None, finest: int | None = None) -> Prepared:
        """Have the checker lower the models. Without a `resolution`, it suits their size and is at most `finest`."""
        start, free = time.perf_counter(), np.flatnonzero(self.box[:, 0] < self.box[:, 1]).tolist()
        # With many inputs the tables serve only for the nodes' first ranges.
        finest = finest or (256 if len(free) <= MOST_VARIABLES else 64)
        resolution = resolution or int(np.clip(_CELL_WORK // self.edges, 16, finest))
        ranges: dict[str, list[float]] = {}

        def domain(node: int, proved: Interval) -> list[float]:
            return ranges.setdefault(
                str(node), _domain(self._seen[node], float(proved.lo[0]), float(proved.hi[0]))
            )

        choices = Choices(resolution, free, self.links, domain)
        try:
            with np.errstate(all="ignore"):
                program = lower(
                    self._networks, Interval(*self.box.T) if self.stated is None else self.stated.box, choices
                )
        except Rejected as error:
            raise InputError(
                f"The checker cannot take this model ({error}); use a smaller model or box."
            ) from error
        links = [[node, link.partner, link.scale, link.shift] for node, link in self.links.items()]
        content = {"resolution": resolution, "variables": choices.variables, "links": links, "ranges": ranges}
        seconds = time.perf_counter() - start
        return Prepared(program, self._networks, content, self._importance, seconds, self.edges, len(free))


def _focus_on_gaussians(model: Model, seen: Floats) -> None:
    """Gaussians have no knots to draw cells to them, so a node's range is cut to where they are not flat."""
    for term in model.terms():
        base, a, b = model.views[term.source]
        if isinstance(term.basis, Radial) and a:
            lo, hi = sorted((end - b) / a for end in term.basis.grid_range)
            if np.ptp(curved := np.clip(seen[base], 1.25 * lo - 0.25 * hi, 1.25 * hi - 0.25 * lo)) > 0:
                seen[base] = curved


def _domain(seen: Floats, lo: float, hi: float) -> list[float]:
    """The proved range, with finer cells on the sampled one if that is much narrower."""
    seen_lo, seen_hi = seen.tolist() if np.isfinite(np.ptp(seen)) else (0.0, 0.0)

    width = seen_hi - seen_lo
    if not np.isfinite(hi - lo):
        # The whole box at once gives no range. Small boxes may, and the checker believes none of this.
        lo, hi = seen_lo - 4 * width - 1, seen_hi + 4 * width + 1
    # Enclosures on small boxes round differently. An end at exactly 0 stays, for the sake of roots.
    lo, hi = (end + sign * 1e-11 * (hi - lo + abs(end)) * (end != 0) for end, sign in ((lo, -1), (hi, 1)))
    focus = np.clip([seen_lo - width / 8, seen_hi + width / 8], lo, hi).tolist()
    return [lo, *focus, hi] if 2 * width < hi - lo else [lo, hi]
