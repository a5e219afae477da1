"""scikit-learn estimators on `polyverify.train`. They need the extra `sklearn` (docs/notebooks.md)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from polyverify.arrays import Floats
from polyverify.model import Graph, Model
from polyverify.readers import activations
from polyverify.training.dataset import LEAST_ROWS
from polyverify.training.losses import probabilities
from polyverify.training.settings import Settings
from polyverify.training.train import train


def _clamped(model: Model) -> Model:
    """The model behind a layer that moves each input into its box."""
    assert model.box is not None
    graph = Graph(model.inputs)
    clamps = [activations.clamp(lo, hi) for lo, hi in model.box.tolist()]
    outputs = graph.embed(model, graph.curves(graph.inputs, clamps))
    return replace(model, layers=tuple(graph.layers), outputs=outputs)


@dataclass(eq=False, repr=False)
class _KANEstimator(BaseEstimator):  # type: ignore[misc]
    """What both estimators share. No rows are held out to test on, since scikit-learn makes its own splits."""

    hidden: Sequence[int] | None = None
    _: KW_ONLY
    grid: int | Sequence[int] | None = None
    starts: int | None = None
    monotone: str | Sequence[str] | None = None
    clamp: bool = True
    timeout: float = Settings.timeout
    random_state: Any = 0

    def _train(self, x: Floats, y: Any, outputs: int, classify: bool) -> None:
        """Set `result_` and `model_`, keeping a frame's column names."""
        names = getattr(self, "feature_names_in_", None)
        seed = self.random_state
        self.result_ = train(
            (x if names is None else dict(zip(names, x.T, strict=True)), y),
            width=None if self.hidden is None else (x.shape[1], *np.ravel(self.hidden).tolist(), outputs),
            grid=self.grid,
            starts=self.starts,
            monotone=self.monotone,
            classify=classify,
            test_share=0,
            timeout=self.timeout,
            seed=int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)),
        )
        self.model_ = self.result_.model

    def to_model(self) -> Model:
        """The function behind the predictions for every input, the clamping included. `load` takes this."""
        check_is_fitted(self)
        return _clamped(self.model_) if self.clamp else self.model_

    def _outputs(self, x: Any) -> Floats:
        """The fitted model's outputs on rows that scikit-learn has checked against the training columns."""
        check_is_fitted(self)
        return self.model_(validate_data(self, x, reset=False), clamp=self.clamp)


class KANRegressor(RegressorMixin, _KANEstimator):  # type: ignore[misc]
    """A KAN for one or more targets, as a scikit-learn regressor.

    Parameters
    ----------
    hidden
        The widths of the hidden layers. None leaves the size to the trainer.
    grid, starts, monotone, timeout
        As for `train`.
    clamp
        Before predicting, move each row into the range of the training rows, where the model's proofs hold.
    random_state
        The seed, or a generator to draw it from.

    Attributes
    ----------
    model_ : Model
        The fitted network, which goes into `bounds`, `compress` and the rest.
    result_ : Trained
        What `train` returned.

    Examples
    --------
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> KANRegressor().fit(X, 3 * X[:, 0] + 1).predict([[0.5]]).round(3).tolist()
    [2.5]
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the rows `X` and the targets `y`, of shape (n,) or (n, targets)."""
        x, y = validate_data(self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=LEAST_ROWS)
        self._is_one_column = y.ndim == 1
        self._train(x, y, 1 if y.ndim == 1 else y.shape[1], classify=False)
        return self

    def predict(self, X: Any) -> Floats:
        """The predictions, in the shape that the targets had."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._is_one_column else outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class KANClassifier(ClassifierMixin, _KANEstimator):  # type: ignore[misc]
    """A KAN whose outputs are logits, as a scikit-learn classifier.

    Parameters
    ----------
    hidden, grid, starts, monotone, clamp, timeout, random_state
        As for `KANRegressor`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    model_ : Model
        The fitted network: one logit for two classes, and else one for each class.
    result_ : Trained
        What `train` returned.

    Examples
    --------
    >>> X = np.linspace(0, 1, 60)[:, None]
    >>> labels = np.where(X[:, 0] > 0.5, "high", "low")
    >>> KANClassifier(hidden=(), grid=3, starts=1).fit(X, labels).predict([[0.1], [0.9]]).tolist()
    ['low', 'high']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the rows `X` and their labels `y`."""
        x, y = validate_data(self, X, y, ensure_min_samples=LEAST_ROWS)
        check_classification_targets(y)
        self.classes_, places = np.unique(y, return_inverse=True)
        count = len(self.classes_)
        column = "class"
        while column in getattr(self, "feature_names_in_", ()):
            column += "_"
        self._train(x, {column: places}, 1 if count == 2 else count, classify=True)
        return self

    def decision_function(self, X: Any) -> Floats:
        """The logits: shape (n,) for two classes, and else (n, classes)."""
        logits = self._outputs(X)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, in the order of `classes_`."""
        logits = self._outputs(X).T
        return probabilities(np.vstack([np.zeros_like(logits), logits]) if len(logits) == 1 else logits).T

    def predict(self, X: Any) -> Any:
        """Each row's likeliest class."""
        chances = self.predict_proba(X)
        return self.classes_[chances.argmax(axis=1)]
