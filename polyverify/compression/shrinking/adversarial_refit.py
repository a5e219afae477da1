"""Lowering a draft's largest error by moving all its edges together, at any number of inputs.

Each step minimises a smooth maximum of the errors e at the adversary's points, and an anchor:

    log Σ exp(β·|e|) / β  +  Σ over the edges of anchor · effect² · |coefficients - first coefficients|²

Errors of different edges learn to cancel. The anchor keeps the hidden nodes near the original's, since a
proof's work grows steeply with their offsets. Sources vary almost independently, so the Gauss-Newton matrix
is nearly block diagonal, with one small block for the edges that leave each node. A step solves only those.
"""

from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.adversary import Adversary, Attack
from polyverify.compression.shrinking.draft import DraftModel, Key
from polyverify.compression.shrinking.shapes import Curve
from polyverify.fitting.spline_network import LinearisedEdges, jacobian
from polyverify.progress import Deadline

_SHARPNESS = 14.0  # tuned: β times the largest error
_ANCHOR = 0.7  # tuned
_DAMPING = 0.005  # tuned: in units of effect², for coefficients that no point sees
_LONGEST_STEP = 0.04  # tuned: the mean change of the errors, against the largest
_STEP_LENGTHS = np.geomspace(0.02, 1.5, 14)
_LEAST_GAIN = 0.95  # a refit that has not got this far in a third of its steps is given up


@dataclass(frozen=True)
class _Direction:
    """A change of the coefficients and biases, with its first-order effect on the errors and on the anchor.

    At a step length s the anchor rises by s·anchor_slope + s²·anchor_curvature.
    """

    coefficients: dict[Key, Floats]
    bias: Floats
    errors: Floats
    anchor_slope: float
    anchor_curvature: float


def _direction(draft: DraftModel, first: DraftModel, attack: Attack, effects: Floats) -> _Direction:
    """The block Gauss-Newton step."""
    sharpness = _SHARPNESS / attack.largest
    softmax = np.exp(sharpness * (np.abs(attack.errors) - attack.largest))
    softmax /= softmax.sum()
    by_errors = softmax * np.sign(attack.errors)
    weights = 0.5 * softmax + 0.5 / len(softmax)  # the lower peaks count too, or they would be the next
    pulls = draft.pulls(attack.values, attack.seeds)[:, 0]

    def solved(slopes: Floats, stiffness: Floats, offsets: Floats) -> Floats:
        """One block's step, from the errors' slopes by its numbers and their offsets from the first draft's."""
        matrix = sharpness * (slopes.T * weights) @ slopes
        anchor = _ANCHOR / attack.largest * stiffness
        matrix += np.diag(0.05 * np.diag(matrix) + sharpness * _DAMPING * stiffness + anchor + 1e-300)
        return np.asarray(-np.linalg.solve(matrix, by_errors @ slopes + anchor * offsets))

    bias = np.zeros(len(draft.bias))
    nodes = draft.biased_nodes
    bias[nodes] = solved(pulls[nodes].T, effects[nodes] ** 2, bias[nodes])
    errors = bias[nodes] @ pulls[nodes]
    steps: dict[Key, Floats] = {}
    for source, fan in draft.curves_by_source.items():
        u = draft.unit(source, attack.values[source])
        bases = {shape: shape.rows(u).T for shape in {curve.shape for _, curve in fan}}
        # Without their means, the blocks do not all try to move the same bias.
        means = {shape: weights @ basis for shape, basis in bases.items()}
        centred = {shape: basis - means[shape] for shape, basis in bases.items()}
        edges = (LinearisedEdges(centred[curve.shape], pulls[target, None, None]) for target, curve in fan)
        sizes = [curve.size for _, curve in fan]
        slopes = jacobian(edges, sum(sizes), (1, len(u)))
        stiffness = np.repeat(effects[[target for target, _ in fan]] ** 2, sizes)
        offsets = np.concatenate([_offset(draft, first, (source, target)) for target, _ in fan])
        step = solved(slopes, stiffness, offsets)
        errors += slopes @ step
        for (target, curve), part in zip(fan, np.split(step, np.cumsum(sizes)[:-1]), strict=True):
            steps[source, target] = part
            bias[target] -= part @ means[curve.shape]
    anchors = {key: _ANCHOR / attack.largest * effects[key[1]] ** 2 for key in steps}
    slope = sum(anchors[key] * step @ _offset(draft, first, key) for key, step in steps.items())
    curvature = sum(0.5 * anchors[key] * step @ step for key, step in steps.items())
    return _Direction(steps, bias, errors, float(slope), float(curvature))


def _offset(draft: DraftModel, first: DraftModel, key: Key) -> Floats:
    """How far an edge's coefficients have moved from the first draft's."""
    return draft.curves[key].coefficients - first.curves[key].coefficients


def _step_length(direction: _Direction, attack: Attack) -> float:
    """Short of the best length for these points, since the peaks will move."""
    sharpness = _SHARPNESS / attack.largest
    errors = np.abs(attack.errors + _STEP_LENGTHS[:, None] * direction.errors)
    smooth_maxima = np.logaddexp.reduce(sharpness * errors, axis=1) / sharpness
    anchors = _STEP_LENGTHS * (direction.anchor_slope + _STEP_LENGTHS * direction.anchor_curvature)
    best = _STEP_LENGTHS[np.argmin(smooth_maxima + anchors)]
    return float(min(0.6 * best, _LONGEST_STEP * attack.largest / (direction.errors.std() + 1e-300)))


def refitted(
    draft: DraftModel, adversary: Adversary, effects: Floats, steps: int, deadline: Deadline
) -> tuple[DraftModel, float]:
    """The draft after at most so many steps, or as it was if that is better; with its largest error.

    `effects` is the cost of a unit error in each node.
    """
    first = draft
    attack = adversary.attack(draft)
    first_error = least_error = attack.largest
    for step in range(steps if 0 < first_error < 1e9 else 0):
        if deadline.passed or (step > max(5, steps / 3) and least_error > _LEAST_GAIN * first_error):
            break
        direction = _direction(draft, first, attack, effects)
        cooling = min(1, 2.5 * (steps - step) / steps)
        length = cooling * _step_length(direction, attack)
        moved = {
            key: Curve(curve.shape, curve.coefficients + length * direction.coefficients[key])
            for key, curve in draft.curves.items()
        }
        draft = replace(draft, edges={**draft.edges, **moved}, bias=draft.bias + length * direction.bias)
        attack = adversary.attack(draft, 2)
        least_error = min(least_error, attack.largest)
    error = adversary.attack(draft, 4).largest
    return (draft, error) if error < first_error else (first, first_error)
