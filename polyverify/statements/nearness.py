"""`--near`: a condition that holds a table's rows and as little else of the box as a few comparisons allow.

Each comparison limits a *feature* from above: a hidden node, or a weighted sum of a few inputs, or the negative
of either. The fit is a heuristic. What is proved afterwards is about the condition as it is then written.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.digits import outward
from polyverify.errors import InputError
from polyverify.model import Formula, Model
from polyverify.model.boxes import rows_inside
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.conditions import Atom, Condition, all_of
from polyverify.model.formula import Steps
from polyverify.search.sampling import survey

# Tuned: each comparison is a row of the Lagrangian rule, and loses some new rows.
MOST_NODE_LIMITS = 48
MOST_SLAB_SIDES = 16
LEAST_ROWS = 10
_MOST_TERMS = 4  # inputs in one weighted sum
_MOST_NODES = 256
_MOST_PAIRED_INPUTS = 32
_MOST_FITTED_ROWS = 5000  # for the weights; the limits hold every row
_ROOM = 0.05  # of a feature's range on the rows, left on each side
_LEAST_CUT = 0.05  # the share of what is left of the box that a comparison must remove
_HELD_OUT = 0.2
_SAMPLE = 1500
_STEP_SCALES = 1, 0.5, 0.2, 1, 0.5, 0.2


@dataclass(frozen=True)
class Neighbourhood:
    """A fitted condition, or None if the rows fill the box, with estimates of how well it fits.

    Of `held_out` rows, `held_out_inside` met the condition as it was fitted to the others. It was then widened to
    hold all `rows`. `volume` is its share of the box.
    """

    where: Condition | None
    rows: int
    held_out: int
    held_out_inside: int
    volume: float

    @property
    def note(self) -> Json:
        """The figures of the fit, for a certificate's notes."""
        share = self.held_out_inside / self.held_out
        return {"rows": self.rows, "held_out": self.held_out, "held_out_share": share, "volume": self.volume}

    @property
    def remark(self) -> str:
        """What was fitted and how well, in a sentence or two for the user."""
        if self.where is None:
            return f"The {self.rows:,} rows of --near fill the box, so no condition was added for them."
        return (
            f"The fitted conditions hold all {self.rows:,} rows of --near, and about {100 * self.volume:.3g}% of "
            f"the box. Fitted without {self.held_out:,} held-out rows, they held "
            f"{100 * self.held_out_inside / self.held_out:.1f}% of those."
        )


def _regressions(rows: Floats) -> Iterator[Floats]:
    """For each input, the weights of its residual after regression on the few others that explain it best."""
    spreads = rows.std(axis=0)
    varying = np.flatnonzero(spreads > 0)
    if len(varying) < 2:
        return
    correlations = np.asarray(np.corrcoef(rows[:, varying], rowvar=False))
    for target in range(len(correlations)):
        chosen: list[int] = []
        left = correlations.copy()  # the covariances of what the chosen inputs leave unexplained
        for _ in range(_MOST_TERMS - 1):
            gains = np.where(np.diag(left) > 1e-6, left[target] ** 2 / np.maximum(np.diag(left), 1e-6), 0)
            gains[target] = 0
            if gains[best := int(gains.argmax())] <= 0.05 * max(left[target, target], 1e-9):
                break
            chosen.append(best)
            left = left - np.outer(left[best], left[best]) / left[best, best]
            slopes = np.linalg.solve(correlations[np.ix_(chosen, chosen)], correlations[chosen, target])
            weights = np.zeros(len(spreads))
            weights[varying[chosen]] = -slopes * spreads[varying[target]] / spreads[varying[chosen]]
            weights[varying[target]] = 1
            yield weights


def _diagonals(rows: Floats) -> Iterator[Floats]:
    """The sums and differences of two inputs, which cut the empty corners that a correlation does not show."""
    widths = np.ptp(rows, axis=0)
    varying = np.flatnonzero(widths > 0)
    if len(varying) > _MOST_PAIRED_INPUTS:
        return
    for first, second in combinations(varying, 2):
        for sign in (1, -1):
            weights = np.zeros(len(widths))
            weights[[first, second]] = 1, sign * widths[first] / widths[second]
            yield weights


def _hidden_nodes(model: Model) -> list[int]:
    """The nodes that may get limits, which feed trained edges. A limit on an output would assume what is asked."""
    terms = (term for term in model.terms() if term.basis.size > 1)
    bases = {model.views[term.source][0] for term in terms} - {model.views[node][0] for node in model.outputs}
    return sorted(node for node in bases if node >= model.inputs)[:_MOST_NODES]


class _Features:
    """What a comparison may limit: the weighted sums of inputs, the hidden nodes, and then their negatives."""

    def __init__(self, model: Model, rows: Floats, with_nodes: bool) -> None:
        weights = np.reshape([*_regressions(rows), *_diagonals(rows)], (-1, model.inputs))
        self._weights = np.vectorize(lambda weight: float(f"{weight:.4g}"), otypes=[float])(weights)
        self._model, self._nodes = model, _hidden_nodes(model) if with_nodes else []
        self.are_nodes = np.tile(np.arange(len(weights) + len(self._nodes)) >= len(weights), 2)

    def __call__(self, points: Floats) -> Floats:
        """Each feature at each point: shape (features, n)."""
        nodes = self._model.evaluate(points, self._nodes).T if self._nodes else np.zeros((0, len(points)))
        values = np.vstack([self._weights @ points.T, nodes])
        return np.vstack([values, -values])

    def limits(self, rows: Floats) -> Floats:
        """Each feature's greatest value on the rows, and some room. Rows in a plane get a slab around it."""
        batches = np.array_split(rows, len(rows) // 2048 + 1)
        highest = np.max([self(batch).max(axis=1) for batch in batches], axis=0)
        spans = np.tile(highest.reshape(2, -1).sum(axis=0), 2)
        sizes = np.append(np.abs(self._weights) @ np.ptp(rows, axis=0), np.zeros(len(self._nodes)))
        room = np.maximum(_ROOM * spans, 1e-3 * np.tile(sizes, 2))
        return np.asarray(highest + room + 1e-9 * np.abs(highest))

    def _formula(self, place: int) -> Formula:
        """A weighted sum or a node, as one side of a comparison."""
        model, steps = self._model, Steps()
        if place >= len(self._weights):
            node = self._nodes[place - len(self._weights)]
            return Formula((("input", model.inputs + len(model.outputs) + node),))
        weights = self._weights[place]
        first, *others = sorted(np.flatnonzero(weights).tolist(), key=lambda side: weights[side] != 1)
        total = steps.add("input", first)
        for side in others:
            term = steps.add("mul", steps.add("const", abs(float(weights[side]))), steps.add("input", side))
            total = steps.add("add" if weights[side] > 0 else "sub", total, term)
        return steps.formula(total)

    def condition(self, chosen: list[int], limits: Floats) -> Condition | None:
        """That the chosen features are at most their limits, which are rounded outwards to short decimals."""
        half, parts = len(limits) // 2, []
        for feature in sorted(chosen, key=lambda feature: feature % half):
            ends = [-float(limits[feature % half + half]), float(limits[feature % half])]
            rounded = outward(ends, 3, 0.01 * (ends[1] - ends[0]))
            lo, hi = (Formula((("const", float(end)),)) for end in rounded)
            formula = self._formula(feature % half)
            parts.append(Atom(formula, hi, False) if feature < half else Atom(lo, formula, False))
        return all_of(parts)


def _evened(domain: ConditionedBox, points: Floats, rng: np.random.Generator) -> Floats:
    """A whole sample from some points of the domain. Metropolis steps part them, and keep them uniform."""
    points = rng.choice(points, _SAMPLE)
    for scale in _STEP_SCALES:
        tried = points + scale / len(domain.box) ** 0.5 * (rng.permutation(points) - rng.permutation(points))
        points = np.where(domain.contains(tried)[:, None], tried, points)
    return points


def _node_limits(
    features: _Features, limits: Floats, whole: ConditionedBox, rng: np.random.Generator
) -> list[int]:
    """The limits on nodes that the box passes, the furthest first.

    They remove little volume, but that is where a model extrapolates, and where its extremes lie.
    """
    corners = np.where(rng.random((_SAMPLE, len(whole.box))) < 0.5, *whole.box.T)
    points = np.vstack([corners, survey([whole.model], whole.box, rng)])
    spans = np.tile(limits.reshape(2, -1).sum(axis=0), 2) + 1e-300
    beyond = np.where(features.are_nodes, (features(points).max(axis=1) - limits) / spans, 0)
    return [feature for feature in np.argsort(-beyond)[:MOST_NODE_LIMITS].tolist() if beyond[feature] > 0]


class _Remainder:
    """A uniform sample of what some `chosen` comparisons leave of a box, and an estimate of its `volume`."""

    def __init__(
        self,
        features: _Features,
        limits: Floats,
        whole: ConditionedBox,
        rng: np.random.Generator,
        chosen: list[int],
    ) -> None:
        self._features, self._limits = features, limits
        self._whole, self._rng = whole, rng
        self._points = rng.uniform(whole.box[:, 0], whole.box[:, 1], (_SAMPLE, len(whole.box)))
        self._failing = features(self._points) > limits[:, None]
        self.chosen: list[int] = []
        self.volume = 1.0
        for feature in chosen:
            self.add(feature)

    @property
    def cuts(self) -> Floats:
        """The share of what is left that each comparison would remove."""
        return np.asarray(self._failing.mean(axis=1))

    def add(self, feature: int) -> None:
        """Impose one more comparison, and fill the sample up again once it has lost half its points."""
        self.chosen.append(feature)
        kept = ~self._failing[feature]
        self.volume *= max(float(kept.mean()), 1 / _SAMPLE)
        if np.count_nonzero(kept) >= _SAMPLE / 2:
            self._points, self._failing = self._points[kept], self._failing[:, kept]
            return
        rest = replace(self._whole, where=self._features.condition(self.chosen, self._limits))
        # The rows serve as starts only where too few points are left to spread from.
        enough = np.count_nonzero(kept) > 10
        points = self._points[kept] if enough else rest.moved_inside(self._points, self._rng)
        self._points = _evened(rest, points, self._rng)
        self._failing = self._features(self._points) > self._limits[:, None]


def _choose(
    features: _Features, limits: Floats, whole: ConditionedBox, rng: np.random.Generator
) -> list[int]:
    """The limits on nodes, and then one at a time the comparison that removes the most of what is left."""
    remainder = _Remainder(features, limits, whole, rng, _node_limits(features, limits, whole, rng))
    for _ in range(MOST_SLAB_SIDES):
        if remainder.cuts.max(initial=0) < _LEAST_CUT:
            break
        remainder.add(int(remainder.cuts.argmax()))
    return remainder.chosen


def fit_neighbourhood(model: Model, box: Floats, rows: Floats, with_nodes: bool, seed: int) -> Neighbourhood:
    """A condition that holds the rows that lie in the box. Without `with_nodes` it reads only the inputs."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(rows_inside(rows, box))
    if len(rows) < LEAST_ROWS:
        raise InputError(
            f"--near needs at least {LEAST_ROWS} rows in the box, and has {len(rows)}; give more, or use --where."
        )
    held_out, fitted = np.split(rows, [round(_HELD_OUT * len(rows))])
    with np.errstate(all="ignore"):
        features = _Features(model, fitted[:_MOST_FITTED_ROWS], with_nodes)
        limits = features.limits(fitted)
        whole = ConditionedBox(model, box, known=fitted[:_SAMPLE])
        chosen = _choose(features, limits, whole, rng)
        inside = ConditionedBox(model, box, features.condition(chosen, limits)).contains(held_out)
        limits = features.limits(rows)
        remainder = _Remainder(features, limits, whole, rng, chosen)
    where = features.condition(chosen, limits)
    return Neighbourhood(where, len(rows), len(held_out), int(inside.sum()), remainder.volume)
