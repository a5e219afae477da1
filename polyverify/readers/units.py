"""A network wrapped in its scaling, so that the model takes and gives the user's own units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Graph, Model
from polyverify.model.boxes import rows_box, with_rows
from polyverify.readers.activations import LIKELY_AFTER, activate
from polyverify.readers.guesses import ReadingChoices, assuming
from polyverify.readers.scalers import Scaling, add_scalings, inverses, scaled

_ROUNDING = 1e-6  # of a side: how far float32 moves a row that is scaled and scaled back


@dataclass(frozen=True, eq=False)
class UserUnits:
    """The scalings, names and training rows that lie between a user's data and a network.

    `inputs` and `outputs` each map the user's units to the network's. `notes` become assumptions of the
    model.
    """

    inputs: Sequence[Scaling] = ()
    outputs: Sequence[Scaling] = ()
    input_names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()
    rows: Floats | None = None
    notes: tuple[str, ...] = ()


def followed_by(model: Model, activation: str) -> Model:
    """The model with an activation on its outputs."""
    if activation == "identity":
        return model
    graph = Graph(model.inputs)
    outputs = activate(graph, graph.embed(model, graph.inputs), activation)
    model = replace(model, layers=tuple(graph.layers), outputs=outputs)
    return assuming(model, f"{activation} is applied after the layers")


def with_chosen_after(model: Model, choices: ReadingChoices) -> Model:
    """The model followed by the activation that this attempt at reading tries, by default none."""
    return followed_by(model, choices.choose("--after", LIKELY_AFTER))


def named(model: Model, names: Sequence[str]) -> Model:
    """The model with other names: those of the inputs, which may go on with those of the outputs."""
    if not names:
        return model
    if len(names) not in (model.inputs, model.inputs + len(model.outputs)):
        raise InputError(
            f"There are {len(names)} names for {model.inputs} inputs; give one for each input, "
            "and optionally one for each output after them."
        )
    output_names = tuple(names[model.inputs :]) or model.output_names
    return replace(model, input_names=tuple(names[: model.inputs]), output_names=output_names)


def in_units(model: Model, units: UserUnits) -> Model:
    """The model in the user's units and names. The scaling becomes layers, so that every proof and export has it."""
    if units.inputs and model.confined:
        raise InputError(
            "The model holds only on its box, in its own units; scale the original before compressing."
        )
    if units.inputs or units.outputs:
        graph = Graph(model.inputs)
        outputs = graph.embed(model, add_scalings(graph, graph.inputs, units.inputs))
        outputs = add_scalings(graph, outputs, inverses(units.outputs))
        back = inverses(units.inputs)
        model = replace(
            model,
            layers=tuple(graph.layers),
            outputs=outputs,
            box=None if model.box is None else rows_box(scaled(model.box.T, back)),
            rows=None if model.rows is None else scaled(model.rows, back),
        )
    if units.rows is not None:
        model = _on_training_rows(model, units.rows)
    if units.input_names or units.output_names:
        model = named(model, (*(units.input_names or model.input_names), *units.output_names))
    return assuming(model, *units.notes)


def _on_training_rows(model: Model, rows: Floats) -> Model:
    """The model with its default box around the training rows.

    They show the range of use better than a grid, which may reach to impossible values.
    """
    if model.confined:
        return with_rows(model, rows)
    cached = model.rows
    if cached is not None:
        lo, hi = rows_box(rows).T
        inside = np.clip(cached, lo, hi)
        cached = np.where(np.abs(cached - inside) <= _ROUNDING * (hi - lo), inside, cached)
    return with_rows(with_rows(replace(model, box=None, rows=None), rows), cached)
