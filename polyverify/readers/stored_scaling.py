"""The scaling that a checkpoint stores beside its layers: a mean and std, a min and max, or a scaler."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Graph, Nodes
from polyverify.readers.order import Outline
from polyverify.readers.pickles import Pickled, mapping, scalar
from polyverify.readers.reader import Reader
from polyverify.readers.roots import is_bookkeeping
from polyverify.readers.scalers import Scaling, add_scalings, from_fitted, inverses, min_max
from polyverify.readers.tensors import Tensor, numpy_tensor

_STATISTICS = {
    **dict.fromkeys(("mean", "means", "mu", "center", "centre"), "mean"),
    **dict.fromkeys(("std", "stds", "sigma", "sd", "stdev", "stddev", "scale"), "std"),
    **dict.fromkeys(("min", "mins", "minimum"), "min"),
    **dict.fromkeys(("max", "maxs", "maximum"), "max"),
}
_SIDES = {
    **dict.fromkeys(("x", "in", "input", "inputs", "feat", "feature", "features"), "inputs"),
    **dict.fromkeys(("y", "out", "output", "outputs", "target", "targets", "label", "labels"), "outputs"),
}
_FILLERS = {"data", "train", "norm", "normalize", "normalizer", "normalization", "scaler", "stats"}
# Among hyperparameters, a lone `sigma` or `scale` is usual and says nothing about the data.
_SETTINGS = re.compile(r"config|cfg|args|param", re.IGNORECASE)


def _words(name: str) -> list[str]:
    """The lower-case words of a name such as `inputMean` or `x_std`."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _side(words: list[str]) -> str | None:
    """Whether the words of a name speak of the inputs or of the outputs. The last such word decides."""
    return next((_SIDES[word] for word in reversed(words) if word in _SIDES), None)


@dataclass
class _Group:
    """Statistics that belong together, or one fitted `scaler`, and the `side` of the model that their names give.

    `names` are their full names, and `parts` their numbers under "mean", "std", "min" or "max".
    """

    side: str | None
    names: list[str] = field(default_factory=list)
    parts: dict[str, Floats] = field(default_factory=dict)
    scaler: Pickled | None = None

    @property
    def label(self) -> str:
        """The statistics' names, for messages."""
        return " and ".join(self.names)


def _numbers(reader: Reader, value: Any) -> Tensor | None:
    """The value as a tensor, if it is one, a NumPy array, a list of numbers or a number."""
    if isinstance(value, Tensor):
        return value
    items = [scalar(item) for item in (value if isinstance(value, list) else [value])]
    if items and all(type(item) in (int, float) for item in items):
        return Tensor((len(items),), lambda: np.array(items, dtype=float))
    return reader.checkpoint.as_tensor(value) or numpy_tensor(value)


def _entries(whole: Reader, outline: Outline, root: str | None) -> dict[str, Any]:
    """What the containers hold themselves and, unless the user picked a part, what lies beside the root."""
    entries: dict[str, Any] = {}
    for container in outline.containers:
        held = container.module().attributes | {k: v for k, v in container.tensors.items() if "." not in k}
        entries |= {f"{container.prefix}{key}": value for key, value in held.items()}
    if root is not None:
        others = whole.checkpoint.others
        entries |= {name: value for name, value in others.items() if not is_bookkeeping(name)}
        outside = (name for name in whole.tensors if not name.startswith(root))
        entries |= {name: whole.tensors[name] for name in outside if not is_bookkeeping(name)}
    return entries


def _groups(whole: Reader, entries: dict[str, Any]) -> list[_Group]:
    """The entries that look like statistics of the data, grouped by where they lie and by their side."""
    groups: dict[tuple[str, str | None], _Group] = {}
    for name, value in entries.items():
        holder, _, key = name.rpartition(".")
        words = _words(key)
        side = _side(_words(holder.rpartition(".")[2]) + words)
        if isinstance(value, Pickled) and value.name.startswith("sklearn.preprocessing."):
            if "Label" not in value.short_name:  # an encoder of class names leaves the scores alone
                groups[name, None] = _Group(side, [name], scaler=value)
            continue
        stated = [word for word in words if word not in _SIDES and word not in _FILLERS]
        if len(stated) == 1 and stated[0] in _STATISTICS and (tensor := _numbers(whole, value)):
            group = groups.setdefault((holder, side), _Group(side))
            group.names.append(name)
            group.parts[_STATISTICS[stated[0]]] = whole.decode(name, tensor, *tensor.shape).ravel()
    return [
        group
        for (holder, _), group in groups.items()
        if group.scaler or group.side or {"mean", "std"} <= group.parts.keys() or not _SETTINGS.search(holder)
    ]


class StoredScaling:
    """Adds a checkpoint's stored statistics to its model, as the scaling of the inputs or the outputs.

    Only the forward code says what they are for, so their use is a guess from their names.
    """

    def __init__(self, whole: Reader, outline: Outline, root: str | None) -> None:
        self._reader = whole
        self._pending = _groups(whole, _entries(whole, outline, root))
        self._inputs_unscaled = False

    def scale_inputs(self, graph: Graph, nodes: Nodes) -> Nodes:
        """Scale the inputs by the first group that is named for them, or else is named for neither side and fits."""
        named = [group for group in self._pending if group.side == "inputs"]
        unnamed = (group for group in self._pending if group.side is None)
        fitting = [group for group in unnamed if all(p.size in (1, len(nodes)) for p in group.parts.values())]
        if not named and not fitting:
            return nodes
        group = (named or fitting)[0]
        uses = ["inputs", "nothing"] if group.side else ["inputs", "outputs", "nothing"]
        if self._reader.options.scaled:
            if not self._reader.options.tested:
                raise InputError(
                    f"The checkpoint stores a scaling of its own ({group.label}), so the inputs would be "
                    "scaled twice; leave out yours, or pick the KAN alone with --prefix."
                )
            uses.reverse()
        use = self._reader.choose(f"{group.label} as the scaling of", uses)
        if use == "outputs":
            group.side = use
            return nodes
        self._inputs_unscaled = use == "nothing" and not self._reader.options.scaled
        self._pending = [other for other in self._pending if other is not group]
        return add_scalings(graph, nodes, self._scalings(group, use))

    def unscale_outputs(self, graph: Graph, nodes: Nodes) -> Nodes:
        """Undo the scaling of the outputs. Every group that the inputs left over must be accounted for here."""
        for number, group in enumerate(self._pending):
            uses = ["nothing"] if group.side == "inputs" or number else ["outputs", "nothing"]
            if self._inputs_unscaled:  # a network that takes scaled inputs mostly gives scaled outputs
                uses.sort(key=lambda use: use != "nothing")
            use = self._reader.choose(f"{group.label} on the way out, as the scaling of", uses)
            if group.side != "outputs" or number:
                self._doubt(group, f"{group.label} is the scaling of {use}")
            nodes = add_scalings(graph, nodes, inverses(self._scalings(group, use)))
        return nodes

    def _doubt(self, group: _Group, guess: str) -> None:
        """Make a guess at a group's use, if outputs will test it, and else refuse the file."""
        self._reader.doubt_unexplained(f"use of {group.label}", guess, "pick the KAN alone with --prefix")

    def _scalings(self, group: _Group, use: str) -> list[Scaling]:
        """The scalings that a group stands for if it scales `use`: the inputs, the outputs or nothing."""
        reader = self._reader
        parts = group.parts
        if use != "nothing" and group.scaler:
            reader.guess(f"the {use} are scaled by the {group.scaler.short_name} {group.label}")
            return [from_fitted(group.scaler.short_name, _fields(reader, group.scaler))]
        if use != "nothing" and len(group.names) == 2:
            if parts.keys() == {"mean", "std"}:
                reader.guess(f"the {use} are standardised by {group.label}")
                return [Scaling(parts["mean"], parts["std"])]
            if parts.keys() == {"min", "max"}:
                onto = reader.choose(f"{group.label} onto", ["[0, 1]", "[-1, 1]"], has_default=False)
                self._doubt(group, f"{group.label} map the {use} onto {onto}")
                return min_max(parts["min"], parts["max"], onto == "[-1, 1]")
        self._doubt(group, f"the model makes no use of {group.label}")
        return []


def _fields(reader: Reader, scaler: Pickled) -> dict[str, Any]:
    """A recorded scaler's attributes, with its arrays decoded."""
    fields = dict(mapping(scaler.state))
    for key in ("mean_", "scale_", "min_", "center_"):
        if tensor := numpy_tensor(fields.get(key)):
            fields[key] = reader.decode(f"{scaler.short_name}.{key}", tensor, None)
    return fields
