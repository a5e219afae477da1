"""scikit-learn's pipelines and estimators: the scalers, the network inside, and its own predictions."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyverify.errors import InputError
from polyverify.model import Graph, Model, Origin
from polyverify.model.frames import as_floats
from polyverify.readers import operations
from polyverify.readers.activations import activate
from polyverify.readers.samples import Observed, Oracle, probe_points
from polyverify.readers.scalers import Scaling, as_scalings, feature_names, is_sklearn
from polyverify.readers.units import UserUnits


@dataclass(frozen=True)
class Unpacked:
    """`network` is a torch module or a model. `oracle` gives the final estimator's own predictions."""

    network: Any
    units: UserUnits
    oracle: Oracle | None


def is_estimator(source: Any) -> bool:
    return is_sklearn(source) or (hasattr(source, "predict") and hasattr(source, "get_params"))


def unpack(estimator: Any) -> Unpacked:
    """Peel the pipelines and target transforms off an estimator, down to its network."""
    names = feature_names(estimator)
    inputs: list[Scaling] = []
    outputs: list[Scaling] = []
    while True:
        if is_sklearn(estimator, "Pipeline"):
            *scalers, estimator = (step for _, step in estimator.steps)
            inputs += [scaling for scaler in scalers for scaling in as_scalings(scaler)]
        elif is_sklearn(estimator, "TransformedTargetRegressor") and hasattr(estimator, "regressor_"):
            outputs += as_scalings(estimator.transformer_)
            estimator = estimator.regressor_
        elif type(estimator).__module__ == "polyverify.estimators" and hasattr(estimator, "model_"):
            estimator = estimator.to_model()
        else:
            break
    notes = ("the scaling is the pipeline's",) if inputs or outputs else ()
    units = UserUnits(inputs, outputs, names, notes=notes)
    if hasattr(estimator, "named_modules") or isinstance(estimator, Model):
        return Unpacked(estimator, units, None)
    return Unpacked(_network(estimator), units, _prediction_oracle(estimator))


def _network(estimator: Any) -> Any:
    """The one fitted network that an estimator holds."""
    if is_sklearn(estimator) and hasattr(estimator, "coefs_"):
        return _perceptron(estimator)
    # skorch keeps the module that it was given, and under a name with an underscore the one that it trained.
    held = {
        name: value
        for name, value in getattr(estimator, "__dict__", {}).items()
        if isinstance(value, Model) or (hasattr(value, "_parameters") and list(value.parameters()))
    }
    networks = [value for name, value in held.items() if name.endswith("_")] or list(held.values())
    if len(networks) != 1:
        raise InputError(
            f"The {type(estimator).__name__} holds {len(networks) or 'no'} fitted networks; fit it, "
            "or give the network itself, with its scaler as scaler=."
        )
    return networks[0]


def _perceptron(estimator: Any) -> Model:
    """An MLPRegressor or MLPClassifier. A classifier of two classes gives the second's probability."""
    graph = Graph(len(estimator.coefs_[0]))
    nodes = graph.inputs
    names = [estimator.activation] * (len(estimator.coefs_) - 1) + [estimator.out_activation_]
    for weights, bias, name in zip(estimator.coefs_, estimator.intercepts_, names, strict=True):
        nodes = operations.linear(graph, nodes, as_floats(weights).T, as_floats(bias))
        nodes = activate(graph, nodes, "sigmoid" if name == "logistic" else name)
    return graph.model(nodes, origin=Origin("scikit-learn"))


def _prediction_oracle(estimator: Any) -> Oracle:
    """The estimator's own predictions, which show any activation that it applies after its network."""
    # skorch's regressors have predict_proba too, which then gives the same as predict.
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "predict"

    def observe(model: Model) -> Observed:
        x = probe_points(model)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about the missing names of the columns
                try:
                    predicted = getattr(estimator, method)(x)
                except RuntimeError:  # torch wants the type of its weights
                    predicted = getattr(estimator, method)(x.astype(np.float32))
            y = as_floats(predicted).reshape(len(x), -1)
        except Exception as error:
            raise InputError(
                f"The estimator's {method} fails on a batch of shape {x.shape} ({str(error)[:120]}); "
                "give the network itself, with its scaler as scaler=."
            ) from error
        if method == "predict_proba" and (y.shape[1], len(model.outputs)) == (2, 1):
            y = y[:, 1:]
        if y.shape[1] != len(model.outputs):
            raise InputError(
                f"The estimator's {method} gives {y.shape[1]} outputs and its network {len(model.outputs)}; "
                "give the network itself, with its scaler as scaler=."
            )
        return Observed(x, y, f"the estimator's own {method}")

    return observe
