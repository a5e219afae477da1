"""A claim's domain made ready for the searches: its program, its prover, and points that lie in it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Bools, Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import Link
from polyverify.checker.bounds.program import Program
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.network.graph import Network
from polyverify.checker.proof.inequality import Domain, Inequality, verify_inequalities
from polyverify.checker.proof.stated_domain import StatedDomain
from polyverify.claim_shapes import DomainKeys, domain_keys
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.boxes import rows_inside
from polyverify.model.conditioned_box import spread_inside
from polyverify.model.conditions import Condition
from polyverify.model.stored_conditions import stored_conditions
from polyverify.search.branch_and_bound import Limits
from polyverify.search.measure import Measure
from polyverify.search.preparation import Preparation, Prepared
from polyverify.search.prover import Aims, Proved, Prover
from polyverify.search.sampling import unbounded
from polyverify.search.witness import Climber, Record

_COARSE_CELLS = 48  # tuned: where the Lagrangian rule does the work, the program only gives it first ranges
_POINT_ROUNDING = 1e-9  # of the largest node
_PROVED_EMPTY = (
    "The domain is empty: it is proved that no input in the box meets the conditions; loosen them."
)
_SEEMS_EMPTY = (
    "No input was found that meets the conditions with any room to spare, so the domain is empty or has no "
    "inside; loosen them, or fix an input with --box in place of an equality."
)


class EmptyDomain(InputError):
    """No input was found that meets the condition at some `place` together with those before it.

    It may be `proved` that there is none. `nearest` is the point that came nearest.
    """

    def __init__(self, message: str, place: int = 0, nearest: ArrayLike = (), proved: bool = False) -> None:
        super().__init__(message)
        self.place, self.proved = place, proved
        self.nearest = np.asarray(nearest)


def stored_domain(box: Floats, where: Condition | None) -> DomainKeys:
    """The keys by which a claim states a box and any condition on it."""
    return domain_keys(box.tolist(), None if where is None else stored_conditions(where))


def stated_domain(model: Model, keys: DomainKeys) -> StatedDomain:
    """The checker's reading of a domain whose conditions speak of this model."""
    return StatedDomain(dict(keys), Network(model.content))


def require_values(what: str, undefined: Floats) -> None:
    """Nothing can be proved of a comparison where it has no value, so refuse it if there are such points."""
    if len(undefined):
        raise InputError(
            f"{what} has no value at the input {undefined[0].tolist()[:12]}; keep clear of it with --box or "
            "--where, or write it without the root, logarithm or division."
        )


class DomainProver:
    """One model, or two with `links`, on a `stated` domain: what every search for a claim's evidence starts from.

    `points` is a sample of the box, and after `move_inside` one of the domain. `model` is the first model with the
    nodes that the claim appends to it. `coarse` tables suit a search that will rely on the Lagrangian rule. A
    `resolution` sets about how many cells a node's table has, which otherwise falls as the edges grow in number.
    """

    def __init__(
        self,
        models: Sequence[Model],
        stated: StatedDomain,
        points: Floats,
        links: Mapping[int, Link] | None = None,
        coarse: bool = False,
        resolution: int | None = None,
    ) -> None:
        self.stated, self.points = stated, points
        self.box = np.column_stack([stated.sides.lo, stated.sides.hi])
        self.preparation = Preparation(models, self.box, points, links or {}, stated)
        self.model = self.preparation.models[0]
        self._use(self.preparation.build(resolution, finest=_COARSE_CELLS if coarse else None))

    def _use(self, prepared: Prepared) -> None:
        """Work with this program from now on."""
        self.prepared, self.program = prepared, prepared.program
        self.prover = Prover(prepared)
        self.domain = self.stated.on(self.program)

    def sharpen(self, enclose: Callable[[Program, Interval], Interval], margins: Floats) -> Floats:
        """Refine the tables until the enclosures at a point are well within `margins`, and give their widths."""
        prepared, widths = self.preparation.sharp_enough(self.prepared, enclose, margins)
        if prepared is not self.prepared:
            self._use(prepared)
        return widths

    def rounding_floor(self) -> float:
        """On a box that is one point, the width that is left of an enclosure: the rounding of the nodes there."""
        sizes = np.abs(np.vstack([model.values(self.points[:1]) for model in self.preparation.models]))
        return float(_POINT_ROUNDING * sizes.max(where=np.isfinite(sizes), initial=1e-200))

    def node(self, node: int) -> Quantity:
        """A node of the first model, as a quantity of the present program."""
        return Quantity.of_node(self.program, node)

    def climber(self, quantities: Mapping[str, Quantity]) -> Climber:
        """The search for witnesses of some quantities within the domain."""
        rows = [*quantities.values(), *self.domain.conditions]
        measure = Measure.of(self.preparation.models, self.program, rows)
        return Climber(measure, self.box, self.points, self.preparation.clearances)

    def require_bounded(self, proved: Proved, record: Record) -> None:
        """Refuse the models if a quantity has no finite bound, and name a point near the cause."""
        if not (proved.uppers < np.inf).all():
            near = record.at[proved.uppers.argmax()] if proved.singular is None else proved.singular
            raise unbounded(self.preparation.models, near[: len(self.box)])

    def _conditions_at(self, points: Floats) -> Floats:
        """Each condition's node, which is below 0 where it holds: shape (n, conditions)."""
        nodes = [condition.node for condition in self.stated.where]
        return self.model.evaluate(points, nodes) if nodes else np.zeros((len(points), 0))

    def contains(self, points: Floats, kept: Sequence[bool] | slice = slice(None)) -> Bools:
        """Which points clearly meet the conditions, or those of them that are `kept`."""
        return np.asarray((self._conditions_at(points) <= -self.preparation.clearances)[:, kept].all(axis=1))

    def move_inside(self, limits: Limits, known: Floats | None = None) -> None:
        """Move the `points` into the domain. An empty domain is an error.

        If neither they nor the `known` points have one inside, the conditions are taken one by one: each is made as
        small as it will go, on the part of the box that meets those before it.
        """
        if not self.stated.where:
            return
        starts = self.points if known is None else np.vstack([self.points, rows_inside(known, self.box)])
        values = self._conditions_at(starts)
        unbroken = ~(values > 0).any(axis=1)  # one condition may keep another from its pole
        require_values("A condition", starts[unbroken & ~np.isfinite(values).all(axis=1)])
        spreads = np.ptp(np.nan_to_num(values, posinf=0, neginf=0), axis=0)
        met = values <= -self.preparation.clearances
        for place, spread in enumerate(spreads.tolist()):
            if not met[:, : place + 1].all(axis=1).any():
                starts = np.vstack([self._point_meeting(place, starts, spread, limits), starts])
                met = self._conditions_at(starts) <= -self.preparation.clearances
        rng = np.random.default_rng(len(starts))
        self.points = spread_inside(self.contains, self.box, self.points, starts[met.all(axis=1)], rng)

    def _point_meeting(self, place: int, starts: Floats, spread: float, limits: Limits) -> Floats:
        """A point that clearly meets one condition and those before it. `spread` is how much that one varies."""
        room, earlier = -self.domain.conditions[place], self.domain.conditions[:place]
        clearances = self.preparation.clearances
        measure = Measure.of(self.preparation.models, self.program, [room, *earlier])
        record = Climber(measure, self.box, starts, clearances[:place])

        def goals() -> Floats:
            if record.best[0] >= clearances[place]:
                return np.array([np.inf])
            # Just short of 0 if the best point is clearly outside; and never so near it that the search cannot end.
            return np.asarray(np.maximum(0.01 * record.best, record.best + 1e-7 * spread))

        domain = Domain(self.program, self.program.box, earlier)
        aims = Aims(domain, {"room": room}, record, goals, np.array([spread or 1.0]))
        proved = self.prover.prove(aims, limits)
        if record.best[0] >= clearances[place]:
            return np.asarray(record.at)
        if (upper := float(proved.uppers[0])) < 0:
            with np.errstate(all="ignore"):
                verify_inequalities(self.program, {"room": Inequality(domain, room, upper)}, proved.trees)
        raise EmptyDomain(_PROVED_EMPTY if upper < 0 else _SEEMS_EMPTY, place, record.at[0], proved=upper < 0)
