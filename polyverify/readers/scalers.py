"""Scalings between the user's units and the network's, from scikit-learn's scalers or from arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError, refusing
from polyverify.model import Graph, Nodes
from polyverify.model.frames import as_floats
from polyverify.readers import activations

SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")


@dataclass(frozen=True, eq=False)
class Scaling:
    """One step of a scaler: (x - offset) / scale or, without `divides`, scale * x + offset; then cut to any
    `clip`.

    Both forms are kept, as each is the other's exact inverse. An array of one number serves all columns.
    """

    offset: Floats
    scale: Floats
    divides: bool = True
    clip: tuple[float, float] | None = None

    @property
    def size(self) -> int:
        """How many columns the scaling is for; 1 if it serves any number."""
        return max(self.offset.size, self.scale.size)


def add_scalings(graph: Graph, nodes: Nodes, scalings: Sequence[Scaling]) -> Nodes:
    """Add the scalings of these nodes to the graph as layers, one after another, and give the new nodes."""
    for scaling in scalings:
        if not {scaling.offset.size, scaling.scale.size} <= {1, len(nodes)}:
            raise InputError(
                f"A scaler has {scaling.size} columns where the model has {len(nodes)}; "
                "give the scaler that the model was trained with."
            )
        nodes = (graph.divide if scaling.divides else graph.affine)(nodes, scaling.scale, scaling.offset)
        if scaling.clip is not None:
            nodes = graph.curves(nodes, [activations.clamp(*scaling.clip)] * len(nodes))
    return nodes


def inverses(scalings: Sequence[Scaling]) -> list[Scaling]:
    """The scalings that undo these, in the order in which to apply them."""
    return [replace(scaling, divides=not scaling.divides, clip=None) for scaling in reversed(scalings)]


def scaled(rows: Floats, scalings: Sequence[Scaling]) -> Floats:
    """The rows after the scalings, one after another, in floats."""
    for step in scalings:
        rows = (rows - step.offset) / step.scale if step.divides else step.scale * rows + step.offset
        rows = rows if step.clip is None else np.clip(rows, *step.clip)
    return rows


def min_max(lo: Floats, hi: Floats, symmetric: bool) -> list[Scaling]:
    """The scalings that map lo to hi onto [0, 1], or if `symmetric` onto [-1, 1].

    A constant column is only shifted, as scikit-learn does.
    """
    onto_unit = Scaling(lo, np.where(hi > lo, hi - lo, 1.0))
    return [onto_unit, Scaling(np.array([-1.0]), np.array([2.0]), False)] if symmetric else [onto_unit]


def _checked(offset: Any, scale: Any, divides: bool = True, clip: Any = None) -> Scaling:
    """A scaling from a scaler's arrays, of which a missing one has no effect."""
    offset = as_floats(0.0 if offset is None else offset).ravel()
    scale = as_floats(1.0 if scale is None else scale).ravel()
    if not (np.isfinite(offset).all() and np.isfinite(scale).all() and scale.all()):
        raise InputError("A scaler holds NaN, infinity or a scale of 0; fit it on finite data that vary.")
    return Scaling(offset, scale, divides, None if clip is None else (float(clip[0]), float(clip[1])))


def from_fitted(name: str, fields: dict[str, Any]) -> Scaling:
    """A scaler of scikit-learn, from the name of its class and its attributes."""
    if name not in SCALERS:
        raise InputError(f"{name[:60]} is no scaler that polyverify reads; use one of {', '.join(SCALERS)}.")
    if "scale_" not in fields:
        raise InputError(f"The {name} is not fitted; fit it on the training data first.")
    clips = fields.get("clip", False)
    match name:
        case "StandardScaler":  # it keeps the mean even where it does not subtract it
            return _checked(fields["mean_"] if fields["with_mean"] else None, fields["scale_"])
        case "MinMaxScaler":
            clip = fields["feature_range"] if clips else None
            return _checked(fields["min_"], fields["scale_"], divides=False, clip=clip)
    return _checked(fields.get("center_"), fields["scale_"], clip=(-1, 1) if clips else None)


def is_sklearn(value: Any, name: str | None = None) -> bool:
    """Whether the value is of a class of scikit-learn, or of the one `name`d. A subclass may compute something
    else.
    """
    return type(value).__module__.startswith("sklearn.") and name in (None, type(value).__name__)


def as_scalings(scaler: Any) -> list[Scaling]:
    """The scalings of a fitted scaler of scikit-learn, a pipeline of them, or a pair (mean, std)."""
    if scaler is None or (isinstance(scaler, str) and scaler == "passthrough"):
        return []
    if is_sklearn(scaler, "Pipeline"):
        return [scaling for _, step in scaler.steps for scaling in as_scalings(step)]
    if is_sklearn(scaler):
        return [from_fitted(type(scaler).__name__, vars(scaler))]
    with refusing(
        f"A {type(scaler).__name__} is no scaler; give a pair (mean, std) or a fitted "
        f"{', '.join(SCALERS)} of scikit-learn."
    ):
        mean, std = (as_floats(part) for part in scaler)
    return [_checked(mean, std)]


def feature_names(scaler: Any) -> tuple[str, ...]:
    """The names of the columns that a scaler was fitted on, or of the series in a pair."""
    if isinstance(scaler, tuple | list) and scaler and hasattr(scaler[0], "iloc"):
        labels = tuple(scaler[0].index)
        return labels if all(isinstance(label, str) for label in labels) else ()
    return tuple(map(str, getattr(scaler, "feature_names_in_", ())))
