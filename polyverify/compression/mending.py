"""The least change to a candidate's coefficients that makes it meet some constraints at sampled points.

Each round linearises the outputs in the coefficients and solves a least-distance problem. Nothing is proved here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.model import Layer, Model, Pieces, Sum, Term

_MOST_NUMBERS = 1500  # tuned: beyond it, the dense algebra takes longer than another candidate
_MOST_ROWS = 400  # constraints of one kind that a round takes: the worst
_CLOSENESS_POINTS = 600
_ROUNDS = 6
_MARGINS = 0.1, 0.02, 0.002  # in units of the allowed error: the room that a proof gets, if it can be had


@dataclass(frozen=True)
class Excesses:
    """n constraints, each of which says that its value is at most 0, in units of the allowed error.

    A value depends on the outputs at k `points`, shape (k, n, inputs), with the slopes `weights` (k, n, outputs).
    """

    values: Floats
    points: Floats
    weights: Floats

    def worst(self, floor: float) -> "Excesses":
        """Those above `floor`. Of too many, the highest and an even choice of the others."""
        order = np.argsort(-self.values, kind="stable")[: np.count_nonzero(self.values > floor)]
        if len(order) > _MOST_ROWS:
            order = order[np.unique(np.geomspace(1, len(order), 2 * _MOST_ROWS).astype(int)) - 1]
        return Excesses(self.values[order], self.points[:, order], self.weights[:, order])

    def jacobian(self, model: Model) -> Floats:
        """Each value's derivatives by the model's movable coefficients and its biases."""
        return np.asarray(sum(map(partial(_jacobian, model), self.points, self.weights)))


def _movable(term: Term) -> Bools:
    """Which coefficients may change. One of 0 may not be stored, and pieces that move apart would jump."""
    return np.asarray((term.coefficients != 0) & (not isinstance(term.basis, Pieces) or not term.basis.knots))


def _jacobian(model: Model, points: Floats, weights: Floats) -> Floats:
    """At each point, the weighted outputs' derivatives by the movable coefficients and the biases."""
    values = model.values(points)
    adjoints = model.weighted_adjoints(values, model.outputs, weights.T)
    columns = [np.zeros((len(points), 0))]
    for layer, nodes in model.sums():
        own = adjoints[nodes.start : nodes.stop].T
        for term in layer.terms:
            scaled = own[:, list(term.targets)] * np.prod([np.ones(len(term.targets)), *term.factors], axis=0)
            edges, places = np.nonzero(_movable(term))
            columns.append(scaled[:, edges] * term.basis.matrix(values[term.source], False)[:, places])
        if layer.bias is not None:
            columns.append(own)
    return np.nan_to_num(np.hstack(columns), posinf=0, neginf=0)


def _moved(model: Model, step: Floats) -> Model:
    """The model after a step, whose entries are in the order of `_jacobian`'s columns."""
    layers: list[Layer] = []
    for layer in model.layers:
        if isinstance(layer, Sum):
            terms, bias = [], layer.bias
            for term in layer.terms:
                coefficients, movable = term.coefficients.copy(), _movable(term)
                own, step = np.split(step, [np.count_nonzero(movable)])
                coefficients[movable] += own
                terms.append(replace(term, coefficients=coefficients))
            if bias is not None:
                own, step = np.split(step, [layer.width])
                bias = bias + own
            layer = Sum(layer.width, tuple(terms), bias)
        layers.append(layer)
    return replace(model, layers=tuple(layers))


def _least_distance(rows: Floats, limits: Floats) -> Floats | None:
    """The shortest z with rows @ z <= limits, by Lawson and Hanson's reduction to nonnegative least squares."""
    from scipy.optimize import nnls  # slow to load

    system = -np.vstack([rows.T, limits])
    system /= np.linalg.norm(system, axis=0) + 1e-300
    target = np.append(np.zeros(rows.shape[1]), 1)
    try:
        residual = system @ nnls(system, target, maxiter=20 * len(rows))[0] - target
    except RuntimeError:  # it did not converge
        return None
    is_near = residual[-1] < -1e-3  # a longer step would leave the range in which the linearisation holds
    return -residual[:-1] / residual[-1] if is_near else None


class Mender:
    """Mends one candidate. Its errors at `points` stay within `allowed`, or within what they already are."""

    def __init__(self, original: Model, candidate: Model, points: Floats, allowed: Floats) -> None:
        self._candidate, self._points = candidate, points
        self._wanted = original.evaluate(points)
        self._allowed = np.maximum(allowed, np.abs(candidate.evaluate(points) - self._wanted).max(axis=0))

    def _errors(self, model: Model) -> Excesses:
        """The constraints that keep a model near the original: at each point, that on its worst output."""
        errors = (model.evaluate(self._points) - self._wanted) / self._allowed
        outputs = np.abs(errors).argmax(axis=1)
        weights = np.eye(len(self._allowed))[outputs] * np.sign(errors) / self._allowed
        return Excesses(np.abs(errors).max(axis=1) - 1, self._points[None], weights[None])

    def _metric(self) -> Floats:
        """A triangular R for which |R @ step| is the root mean square by which a step moves the outputs."""
        points = self._points[-_CLOSENESS_POINTS:]
        parts = [
            _jacobian(self._candidate, points, np.tile(weights, (len(points), 1)))
            for weights in np.diag(1 / self._allowed)
        ]
        gram = sum(part.T @ part for part in parts) / len(points)
        damping = 1e-4 * np.diag(gram) + 1e-12 * np.trace(gram) + 1e-300
        return np.asarray(np.linalg.cholesky(gram + np.diag(damping)).T)

    def mended(self, excesses_of: Callable[[Model], Sequence[Excesses]]) -> Model:
        """A model with no excess above 0, or else the candidate as it is."""
        from scipy.linalg import solve_triangular

        model = self._candidate
        if model.numbers > _MOST_NUMBERS or not model.sums() or not len(metric := self._metric()):
            return model
        margins = list(_MARGINS)
        for _ in range(_ROUNDS):
            excesses, errors = excesses_of(model), self._errors(model)
            has_room = all((own.values <= -0.3 * margins[0]).all() for own in excesses)
            if has_room and errors.values.max() < 0.01:
                return model
            near, large_errors = [own.worst(-1.0) for own in excesses], errors.worst(-0.5)
            rows = np.vstack([own.jacobian(model) for own in (*near, large_errors)])
            rows = solve_triangular(metric, rows.T, trans="T").T
            values, room = np.concatenate([own.values for own in near]), -large_errors.values
            while (step := _least_distance(rows, np.append(-values - margins[0], room))) is None:
                if not (margins := margins[1:]):
                    return self._candidate
            model = _moved(model, solve_triangular(metric, step))
        return model if all((own.values <= 0).all() for own in excesses_of(model)) else self._candidate
