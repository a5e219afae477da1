"""scikit-learn's pipelines and estimators: the scalers, the network inside, and its own predictions."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Graph, Model, Origin
from polyverify.model.frames import as_floats
from polyverify.readers.activations import activate
from polyverify.readers.confirmation import settle
from polyverify.readers.reader import Options
from polyverify.readers.samples import Observed, probed
from polyverify.readers.scalers import Scaling, as_scalings, feature_names, is_sklearn
from polyverify.readers.units import UserUnits, in_units, with_chosen_after


def is_estimator(source: Any) -> bool:
    """Whether the object is of scikit-learn, or follows its conventions as skorch's do."""
    return is_sklearn(source) or (hasattr(source, "predict") and hasattr(source, "get_params"))


def read_estimator(estimator: Any, options: Options, read_network: Callable[[Any, Options], Model]) -> Model:
    """The model that an estimator or a pipeline computes. `read_network` reads the torch module or model inside."""
    estimator, units = _peeled(estimator)
    if units.inputs and options.scaled:
        raise InputError("The pipeline scales its inputs itself; leave out scaler= and scale_from=.")
    options = replace(options, inputs=max((step.size for step in units.inputs), default=options.inputs))
    if hasattr(estimator, "named_modules") or isinstance(estimator, Model):
        return in_units(read_network(estimator, options), units)
    network = read_network(_network(estimator), options)
    return in_units(settle(partial(with_chosen_after, network), partial(_predicted, estimator)), units)


def _peeled(estimator: Any) -> tuple[Any, UserUnits]:
    """The final estimator inside any pipelines and target transforms, and the scaling that those apply."""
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
    return estimator, UserUnits(inputs, outputs, names, notes=notes)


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
    """The model of an MLPRegressor or MLPClassifier. A classifier of two classes gives the second's probability."""
    graph = Graph(len(estimator.coefs_[0]))
    nodes = graph.inputs
    names = [estimator.activation] * (len(estimator.coefs_) - 1) + [estimator.out_activation_]
    for weights, bias, name in zip(estimator.coefs_, estimator.intercepts_, names, strict=True):
        nodes = graph.linear(nodes, as_floats(weights).T, as_floats(bias))
        nodes = activate(graph, nodes, "sigmoid" if name == "logistic" else name)
    return graph.model(nodes, origin=Origin("scikit-learn"))


def _predicted(estimator: Any, model: Model) -> Observed:
    """The oracle of an estimator's own predictions, which show any activation that it applies after its network."""
    # skorch's regressors have predict_proba too, which then gives the same as predict.
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "predict"

    def run(x: Floats) -> tuple[Floats, str]:
        with warnings.catch_warnings(action="ignore"):  # about the missing names of the columns
            try:
                predicted = getattr(estimator, method)(x)
            except RuntimeError:  # torch wants the type of its weights
                predicted = getattr(estimator, method)(x.astype(np.float32))
        y = as_floats(predicted).reshape(len(x), -1)
        is_binary = method == "predict_proba" and (y.shape[1], len(model.outputs)) == (2, 1)
        return y[:, 1:] if is_binary else y, "float32"

    return probed(model, run, "estimator", method, "give the network itself, with its scaler as scaler=")
