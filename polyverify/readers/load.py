"""`load`: any supported checkpoint, live module or pipeline as a `Model`."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.readers.confirmation import settle
from polyverify.readers.estimators import is_estimator, read_estimator
from polyverify.readers.guesses import ReadingChoices, accepted, open_guesses, require_settled
from polyverify.readers.reader import Options
from polyverify.readers.samples import SamplesLike, count_sample_inputs, sampled
from polyverify.readers.saved import open_saved, require_no_layer_options
from polyverify.readers.scalers import as_scalings, feature_names
from polyverify.readers.training_table import TrainingTable
from polyverify.readers.units import UserUnits, followed_by, in_units, named, with_chosen_after
from polyverify.readers.unrecorded_activations import given_activation
from polyverify.storage import PathLike


class TorchModule(Protocol):
    """Any torch module, described without importing torch."""

    def state_dict(self) -> Any:
        """The module's parameters and buffers, by name."""
        ...


class Estimator(Protocol):
    """Any estimator or pipeline in the style of scikit-learn."""

    def get_params(self) -> Any:
        """The estimator's settings, by name."""
        ...


ModelLike = Model | PathLike | TorchModule | Estimator


def load(
    source: ModelLike,
    prefix: str | None = None,
    *,
    base: str | None = None,
    squash: str | None = None,
    columns: str | None = None,
    basis: str | None = None,
    between: str | None = None,
    after: str | None = None,
    samples: SamplesLike | None = None,
    as_read: bool = False,
    scaler: Any = None,
    output_scaler: Any = None,
    names: str | Sequence[str] | None = None,
    scale_from: PathLike | None = None,
    scaling: str | None = None,
    output_scaling: str | None = None,
) -> Model:
    """Read a checkpoint, a native model file, a live torch module or a scikit-learn pipeline.

    Nothing in a file is run. Where a file leaves something open, the reading guesses, and nothing is proved
    about it until `samples` confirm the guesses or `as_read` accepts them (docs/reading.md).

    Parameters
    ----------
    source
        A path, a torch module, a fitted estimator or pipeline, or a `Model`.
    prefix
        Read only the part with this name. By default the whole function is read.
    base
        The base activation, where the file does not record it.
    squash
        What a ChebyKAN applies to each layer's input.
    columns
        The columns that pykan's `prune_input` kept: "0,3/5" is columns 0 and 3 of 5.
    basis
        "gaussian" for FastKAN, or "switch" for FasterKAN.
    between, after
        The activations that the forward pass applies between the layers and after the last.
    samples
        A table or a pair (x, y) of the whole function's inputs and outputs. They choose among the known
        readings, and confirm the guesses.
    as_read
        Accept the guesses unconfirmed.
    scaler, output_scaler
        What the training data went through: a fitted scaler of scikit-learn, or a pair (mean, std).
    names
        The inputs' names in order, which may go on with the outputs'.
    scale_from
        The training table, from which to take the scaling and the names.
    scaling, output_scaling
        How that table was scaled: standard, standard-sample, minmax, minmax-symmetric or none.

    Returns
    -------
    Model
        In the user's units. `origin.assumptions` lists what the reading assumed.

    Examples
    --------
    >>> from polyverify import Region, load
    >>> Region.parse("x <= 2").model.save("network.json")
    >>> model = load("network.json", scaler=(20.0, 5.0), names=["temperature"])
    >>> model.input_names, model([[25.0]]).tolist()
    (('temperature',), [[1.0]])
    """
    labels = _labels(names) or feature_names(scaler)
    given = _given_units(scaler, output_scaler)
    if scale_from is None and (scaling, output_scaling) != (None, None):
        raise InputError("A scaling is taken from the training table; give that with --scale-from.")
    if scale_from is not None and given.inputs:
        raise InputError("scaler= and scale_from= would both scale the inputs; give one of them.")
    table = None if scale_from is None else TrainingTable(scale_from, scaling, output_scaling)
    widths = [step.size for step in given.inputs if step.size > 1]
    options = Options(
        prefix=prefix,
        base=base,
        squash=squash,
        columns=columns,
        basis=basis,
        between=between,
        after=after,
        as_read=as_read,
        tested=samples is not None,
        inputs=(widths[0] if widths else count_sample_inputs(samples)) or len(labels) or None,
        scaled=bool(given.inputs) or scale_from is not None,
    )
    read_network = _network_reader(source, options)

    def read(choices: ReadingChoices) -> Model:
        model = in_units(named(read_network(choices), labels), given)
        return in_units(model, table.units(model, choices, bool(given.outputs))) if table else model

    model = settle(read, None if samples is None else partial(sampled, samples))
    return accepted(model) if as_read else model


def load_for_proof(source: ModelLike, as_read: bool = False, takes_conditions: bool = False) -> Model:
    """A model to prove something about. It has no open guess: `as_read` accepts them, else they refuse it.

    Only an analysis that `takes_conditions` gets a model that holds on just a part of its box.
    """
    model = load(source, as_read=as_read)
    require_settled(model)
    if model.where is not None and not takes_conditions:
        raise InputError(
            "The model holds only where its conditions do, and this command speaks of whole boxes; "
            "use the original, or compress it without --where and --near."
        )
    return model


def _labels(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """The user's names, from a list or from text with commas."""
    if isinstance(names, str):
        return tuple(name.strip() for name in names.split(","))
    return () if names is None else tuple(map(str, names))


def _given_units(scaler: Any, output_scaler: Any) -> UserUnits:
    """The scalings and the outputs' names that the user's scalers hold."""
    inputs, outputs = as_scalings(scaler), as_scalings(output_scaler)
    sides = [side for side, scalings in (("inputs", inputs), ("outputs", outputs)) if scalings]
    notes = tuple(f"the {side} are scaled as given" for side in sides)
    return UserUnits(inputs, outputs, output_names=feature_names(output_scaler), notes=notes)


def _network_reader(source: ModelLike, options: Options) -> Callable[[ReadingChoices], Model]:
    """The network of any source, as a function of the answers to what the source leaves open."""
    if isinstance(source, str | os.PathLike):
        opened = open_saved(source, options)
        if not isinstance(opened, Model):
            return opened
        network = opened
    else:
        network = _from_memory(source, options)
    if options.between is not None:
        raise InputError("Only a checkpoint leaves open what is between its layers; leave out --between.")
    if options.after is not None:
        network = followed_by(network, given_activation(options.after, "--after"))
    elif open_guesses(network):  # it was saved from a checkpoint whose forward pass is still unknown
        return partial(with_chosen_after, network)
    return lambda choices: network


def _from_memory(source: Any, options: Options) -> Model:
    """The model of a `Model`, a torch module or an estimator."""
    if isinstance(source, Model):
        require_no_layer_options(options)
        return source
    if type(source).__module__ == "polyverify.model.torch_module":  # from `Model.to_torch`
        return _from_memory(source.to_model(), options)
    if hasattr(source, "named_modules"):
        from polyverify.readers.live import read_module

        return read_module(source, options)
    if not is_estimator(source):
        remedy = "its .model" if hasattr(source, "model") else "a path, a torch module or a pipeline"
        raise InputError(f"A {type(source).__name__} is no model; give {remedy}.")
    return read_estimator(source, options, _from_memory)
