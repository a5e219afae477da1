"""What training minimises, written as a sum of squared residuals so that one optimiser serves every loss.

Scores and targets have one row per output and one column per point.
"""

import numpy as np

from polyverify.arrays import Floats
from polyverify.model.functions import sigmoid

LOGIT_SCALE = 4.0  # tuned: the logits per unit of a score, which gives scores the spread of a scaled target
_LARGEST_LOGIT = 300.0  # keeps every probability above 0


def each_output(outputs: int, points: int) -> Floats:
    """The derivatives of the outputs by themselves, with shape (outputs, outputs, points)."""
    return np.broadcast_to(np.eye(outputs)[..., None], (outputs, outputs, points))


def probabilities(logits: Floats) -> Floats:
    """Each class's probability. A single logit is that of the second of two classes."""
    if len(logits) == 1:
        return sigmoid(logits)
    odds = np.exp(np.maximum(logits - logits.max(axis=0), -_LARGEST_LOGIT))
    return np.asarray(odds / odds.sum(axis=0))


def _chances(scores: Floats, labels: Floats) -> tuple[Floats, Floats]:
    """The probabilities and the labels, with a row for each class even if there are only two."""
    if len(scores) == 1:
        scores = np.vstack([np.zeros_like(scores), scores])
        labels = np.vstack([1 - labels, labels])
    return probabilities(LOGIT_SCALE * scores), labels


def _deviances(chances: Floats, labels: Floats) -> Floats:
    """Each class's signed deviance residual. Their squares add up to twice the cross-entropy."""
    missed = np.maximum(chances - 1 - np.log(chances), 0)
    return np.where(labels > 0, -np.sqrt(2 * missed), np.sqrt(2 * chances))


def class_residuals(scores: Floats, labels: Floats) -> Floats:
    """Residuals whose squares add up to twice the cross-entropy of the one-hot `labels`."""
    return _deviances(*_chances(scores, labels))


def class_slopes(scores: Floats, labels: Floats) -> Floats:
    """The derivatives of `class_residuals` by the scores, with shape (outputs, classes, points)."""
    chances, labels = _chances(scores, labels)
    residuals = _deviances(chances, labels)
    # By the log of a class's probability, the slope is (p - label) / residual, which tends to 1 at p = 1.
    by_log = np.divide(chances - labels, residuals, out=labels.copy(), where=np.abs(residuals) > 1e-5)
    by_logit = (np.eye(len(chances))[..., None] - chances[:, None]) * by_log
    return np.asarray(LOGIT_SCALE * by_logit[-len(scores) :])
