"""Points at which to look at a model first, placed by its structure as well as by chance."""

from collections.abc import Callable, Sequence

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.errors import InputError
from polyverify.model import Function, Model, Piecewise
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.conditions import Condition
from polyverify.search.local_search import first_crossings

_NARROW = 2e-3  # tuned: a feature below this share of its node's range is easily missed by chance
_MOST_FEATURES = 96
_RISKY = "1/", "arc", "sqrt", "log", "x^1.5", "exp"  # how the names of functions that may have no value start
_SAMPLE_WORK = 4_000_000  # tuned: points times edges


def edge_count(model: Model) -> int:
    """How many edges a model has, which is the measure of what an evaluation costs."""
    return sum(len(list(layer.pairs())) for layer, _ in model.sums())


def random_points(box: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Points drawn uniformly from a box, with a share on its faces, where extremes and fitting errors gather."""
    lo, hi = box.T
    return np.asarray(np.clip(lo + (hi - lo) * rng.uniform(-0.06, 1.06, (count, len(box))), lo, hi))


def separable_extremes(model: Model, box: Floats) -> Floats:
    """Where each node that sums edges of the inputs is least and greatest, found one input at a time."""
    points = []
    for layer, _ in model.sums():
        if all(model.views[source][0] < model.inputs for source in layer.sources):
            ends = np.tile(box.mean(axis=1), (2, layer.width, 1))
            for source in layer.sources:
                base, a, b = model.views[source]
                x = np.linspace(box[base, 0], box[base, 1], 129)
                with np.errstate(all="ignore"):
                    shares = layer.fan(source, a * x + b)
                ends[:, :, base] = x[shares.argmin(axis=0)], x[shares.argmax(axis=0)]
            points.append(ends.reshape(-1, len(box)))
    return np.vstack([np.empty((0, len(box))), *points])


def survey(
    models: Sequence[Model], box: Floats, rng: np.random.Generator, where: Condition | None = None
) -> Floats:
    """A first sample of a box, of a size that the models' edges allow. A model without a value on it is refused.

    With a condition, the models need a value only `where` it holds, and other points without one are left out.
    """
    count = int(np.clip(_SAMPLE_WORK // max(1, *map(edge_count, models)), 256, 4096))
    extremes = [separable_extremes(model, box) for model in models]
    points = np.vstack([random_points(box, count, rng), *extremes])
    if where is not None and (defined := _have_values(models, points)).any():
        points = points[defined | ConditionedBox(models[0], box, where).contains(points)]
    require_defined(models, points)
    return points


def _have_values(models: Sequence[Model], points: Floats) -> Bools:
    """At which points every output of the models is finite."""
    return np.asarray(np.isfinite(np.hstack([model.evaluate(points) for model in models])).all(axis=1))


def require_defined(models: Sequence[Model], points: Floats) -> None:
    """Refuse models that have no value at one of the points."""
    if len(undefined := points[~_have_values(models, points)]):
        raise unbounded(models, undefined[0])


def unbounded(models: Sequence[Model], point: Floats) -> InputError:
    """The error for models that have no finite bound at or near a point, which names the likely cause."""
    names = {t.basis.name for model in models for t in model.terms() if isinstance(t.basis, Function)}
    risky = sorted(name for name in names if name.startswith(_RISKY) or name == "tan")
    cause = f"a symbolic edge ({', '.join(risky)})" if risky else "a formula or an edge"
    return InputError(
        f"No bound exists or can be proved, since {cause} has a pole, is undefined or overflows at or next to "
        f"the input {np.round(point, 9).tolist()[:12]}; give a box that keeps clear of it."
    )


def sign_changes(
    signs: Callable[[Floats], Bools], starts: Floats, ends: Floats, most: int
) -> tuple[Floats, Floats]:
    """Bisect the segments at whose ends one of k `signs`, shape (k, points), differs; at most `most` of them.

    Gives the points just before and just after each change, shape (2, n, inputs), and each segment as a vector.
    """
    at_start = signs(starts)
    segments, rows = (index[:most] for index in np.nonzero((at_start != signs(ends)).T))
    starts, ends = starts[segments], ends[segments]

    def is_past(points: Floats) -> Bools:
        return np.asarray(signs(points)[rows, np.arange(len(points))] != at_start[rows, segments])

    shares = first_crossings(is_past, starts, ends, 2, 52 if len(rows) else 0)
    points = starts + shares[:, :, None] * (ends - starts)
    return points.clip(np.minimum(starts, ends), np.maximum(starts, ends)), ends - starts


class Landmarks:
    """Node values at which an edge has a narrow feature, such as a spike between close knots."""

    def __init__(self, model: Model, points: Floats) -> None:
        values, found = model.values(points), {}
        for term in model.terms():
            lo, hi = values[term.source].min(), values[term.source].max()
            for width, place in _features(term.basis):
                if width < _NARROW * (hi - lo) and 2 * lo - hi <= place <= 2 * hi - lo:
                    found[term.source, place] = width / (hi - lo)
        narrowest = sorted(found, key=found.__getitem__)[:_MOST_FEATURES]
        self._model, self._nodes = model, np.array([node for node, _ in narrowest], dtype=int)
        self._places = np.array([place for _, place in narrowest])

    def between(self, starts: Floats, ends: Floats, most: int = 1024) -> Floats:
        """Points on the given segments at which a node meets one of its features, by bisection."""
        if not len(self._nodes):
            return starts[:0]
        places = self._places[:, None]
        pairs, _ = sign_changes(lambda x: self._model.values(x)[self._nodes] < places, starts, ends, most)
        return np.concatenate(pairs)


def _features(basis: object) -> list[tuple[float, float]]:
    """The places at which a basis changes character, each after the width over which it does."""
    if isinstance(basis, Function) and basis.a:
        return [(1 / abs(basis.a), (u - basis.b) / basis.a) for u in (-1.0, 0.0, 1.0)]
    if not isinstance(basis, Piecewise):
        return []
    knots = np.unique(basis.breaks)
    pieces = list(zip(np.diff(knots).tolist(), knots[:-1].tolist(), strict=True))
    return [(width, start + share * width) for width, start in pieces for share in (0, 0.5)]
