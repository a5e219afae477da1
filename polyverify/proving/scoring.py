"""A model as a classifier: its head, its threshold, and its scores in plain floats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.checker.network.graph import Network
from polyverify.checker.network.scores import MAX_CLASSES, Scores, head_of
from polyverify.claim_shapes import MarginKeys
from polyverify.errors import InputError, refusing
from polyverify.model import Model
from polyverify.model.decimals import exact_value, is_storable


def head_name(model: Model) -> str | None:
    """The final sigmoid, softmax or log_softmax that the checker recognises, if there is one."""
    head = head_of(Network(model.content))
    return None if head is None else head.name


def threshold_for(
    model: Model, typed: float | str | None, head: str | None, remedy: str = ""
) -> float | None:
    """The threshold of a model with one output, or None. `remedy` is a further way out of a missing one."""
    outputs = len(model.outputs)
    if outputs > MAX_CLASSES:
        raise InputError(f"The model has {outputs} outputs, past the limit of {MAX_CLASSES} classes.")
    if outputs > 1:
        if typed is not None:
            raise InputError(
                f"A threshold is for a model with one output. This one has {outputs}, and the greatest gives "
                "the class; leave --threshold out."
            )
        return None
    if typed is None:
        if head is None:
            raise InputError(
                "The model has one output and no final sigmoid, so it is not known where its class changes; "
                f"give --threshold (0 for a logit, as from `train`, and 0.5 for a probability){remedy}."
            )
        return 0.5
    with refusing(f"Cannot read {str(typed)[:40]!r} as the threshold; give a number."):
        value = exact_value(typed)
    if not np.isfinite(threshold := float(value)) or not is_storable(value):
        raise InputError(f"The threshold {value} is not finite or too long; give at most 15 digits.")
    if head is not None and not 0 < threshold < 1:
        raise InputError(f"The model ends in a sigmoid, which never is {value}; give a threshold in (0, 1).")
    return threshold


@dataclass(frozen=True)
class Classifier:
    """A `model` with the `scores` before its `head`, or with its outputs as the scores if that is None."""

    model: Model
    head: str | None
    threshold: float | None
    scores: Scores

    @staticmethod
    def of(model: Model, head: str | None, threshold: float | None) -> "Classifier":
        """A model whose scores are taken before the named head, with a threshold if it has one output."""
        return Classifier(model, head, threshold, Scores.of(Network(model.content), head, threshold))

    @cached_property
    def headless(self) -> Model:
        """The model whose outputs are the scores. Its nodes keep their numbers."""
        if self.head is None:
            return self.model
        layers = tuple(layer for layer, nodes in self.model.placed() if nodes.start < self.scores.end)
        return replace(self.model, layers=layers, outputs=self.scores.nodes)

    def _with_level(self, scores: Floats) -> Floats:
        """Put the threshold before a single score, as the constant score of class 0."""
        if self.scores.level is None:
            return scores
        return np.vstack([np.full_like(scores, float(self.scores.level[0])), scores])

    def at(self, points: Floats) -> Floats:
        """The scores at n points: shape (classes, n)."""
        return self._with_level(self.headless.evaluate(points).T)

    def advantages(self, points: Floats, chosen: Ints, other: Ints) -> tuple[Floats, Floats]:
        """At each point, the score of its `chosen` class minus that of its `other`, and the gradient of that."""
        values, columns = self.headless.values(points), np.arange(len(points))
        weights, nodes = np.zeros((self.scores.classes, len(points))), self.scores.nodes
        weights[chosen, columns], weights[other, columns] = 1, -1
        gradients = self.headless.weighted_adjoints(values, nodes, weights[-len(nodes) :])[
            : self.model.inputs
        ]
        return (weights * self._with_level(values[list(nodes)])).sum(axis=0), gradients.T


ClassifierPair = tuple[Classifier, Classifier]


def stated_scores(claim: MarginKeys, models: Sequence[Model], points: Floats) -> list[Floats]:
    """Both models' scores at some points, as a claim about their margin reads them."""
    pairs = zip(models, claim["heads"], strict=True)
    return [Classifier.of(model, head, claim["threshold"]).at(points) for model, head in pairs]


def rivals(scores: Floats, classes: Ints) -> tuple[Ints, Floats]:
    """For scores (classes, n) and a class at each point: the best other class, and the given one's lead over it."""
    columns = np.arange(len(classes))
    other = np.where(np.arange(len(scores))[:, None] == classes, -np.inf, scores).argmax(axis=0)
    return other, scores[classes, columns] - scores[other, columns]
