"""A checkpoint while it is read: what was used, and what had to be assumed."""

import copy
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Graph, Model, Nodes, Origin
from polyverify.model.boxes import with_rows
from polyverify.readers import activations
from polyverify.readers.checkpoint import Checkpoint, Module
from polyverify.readers.guesses import OPEN, ReadingChoices
from polyverify.readers.pickles import Pickled, mapping, scalar
from polyverify.readers.tensors import MAX_NUMBERS, Tensor

# Modules that leave a batch of vectors as it is at inference, or that only score it.
_HARMLESS_CLASS = re.compile(r"(Alpha)?Dropout(\dd)?|Identity|Flatten|\w+Loss|Module(List|Dict)|Sequential")
_HARMLESS_NAME = re.compile(r"(^|[._])(drop|flat|loss|criterion)[^.]*\.$", re.IGNORECASE)
_LIKELY_BASES = ("silu", "gelu", "relu", "tanh", "identity", "zero", "sigmoid", "sin", "leaky_relu", "elu")


@dataclass(frozen=True)
class Options:
    """What the user says about the checkpoint.

    `tested` means that outputs will confirm the reading. `inputs` is the number of inputs, where names, a
    scaler or samples show it. `scaled` means that the user gives the inputs' scaling.
    """

    prefix: str | None = None
    base: str | None = None
    squash: str | None = None
    columns: str | None = None
    basis: str | None = None
    between: str | None = None
    after: str | None = None
    as_read: bool = False
    tested: bool = False
    inputs: int | None = None
    scaled: bool = False

    def require_no_columns(self) -> None:
        """Refuse `--columns`, which the caller has found no pykan network to apply to."""
        if self.columns is not None:
            raise InputError(
                "Only pykan selects columns, and this model is not pykan's; leave out --columns."
            )


@dataclass
class _Ledger:
    """What all parts of one reading share. `batch` is some nodes with values that they were seen to take."""

    assumptions: dict[str, None] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    numbers: int = 0
    batch: tuple[Nodes, Floats] = (), np.empty((0, 0))


class Reader:
    """Hands out the tensors of one part of a checkpoint, and notes what was used and what was assumed.

    All names are relative to its `prefix`. A tensor or a module is *explained* once a layer has accounted for
    it. One that stays unexplained may change the function, so it is never passed over.
    """

    def __init__(self, checkpoint: Checkpoint, options: Options, choices: ReadingChoices) -> None:
        self.checkpoint = checkpoint
        self.options = options
        self.choices = choices
        self.prefix = ""
        self.tensors = checkpoint.tensors
        self.modules = checkpoint.modules
        self._ledger = _Ledger()

    def within(self, path: str) -> "Reader":
        """The same reader, narrowed to the module at `path`."""
        part = copy.copy(self)
        part.prefix = self.prefix + path
        part.tensors = {k[len(path) :]: v for k, v in self.tensors.items() if k.startswith(path)}
        part.modules = {k[len(path) :]: v for k, v in self.modules.items() if k.startswith(path)}
        return part

    def label(self, name: str = "") -> str:
        """The full name of a tensor or module, for messages."""
        return (self.prefix + name).removesuffix(".") or "at the top"

    def assume(self, text: str) -> None:
        """Note an assumption for the model's origin."""
        self._ledger.assumptions[text] = None

    def guess(self, text: str) -> None:
        """Note an assumption that could change the function, so that a proof needs it confirmed or accepted."""
        self.assume(OPEN + text)

    def doubt(self, cause: str, guess: str, remedy: str = "", acceptable: bool = False) -> None:
        """Note a guess that is too often wrong to make unchecked, or refuse the file with its `cause`.

        The guess is made only if outputs will test it, or if it is `acceptable` and the user passed `--as-
        read`.
        """
        if not (self.options.tested or (acceptable and self.options.as_read)):
            remedy = "pass --as-read to accept that" if acceptable else remedy
            alternative = f", or {remedy}" if remedy else ""
            raise InputError(f"{cause}; pass --samples to test whether {guess}{alternative}.")
        self.guess(guess)

    def doubt_unexplained(self, what: str, guess: str, remedy: str = "") -> None:
        """The `doubt` about something that the file holds and that no layer accounts for."""
        self.doubt(f"The {what} is unexplained and may change the function", guess, remedy)

    def choose(self, question: str, answers: Sequence[str], has_default: bool = True) -> str:
        """Pick one of several known readings. It is the first, unless this attempt tries another."""
        return self.choices.choose(question, answers, has_default)

    def module(self, path: str = "") -> Module:
        """The module at `path`, or one of unknown class if the file does not list it."""
        return self.modules.get(path, Module())

    def explain(self, name: str) -> None:
        """Note that a tensor, an attribute or a module without tensors is accounted for."""
        self._ledger.used.add(self.prefix + name)

    def is_explained(self, name: str) -> bool:
        """Whether some layer has accounted for this tensor, attribute or module."""
        return self.prefix + name in self._ledger.used

    def attribute(self, name: str, default: Any = None) -> Any:
        """A module's plain attribute, which only whole modules record."""
        path, dot, key = name.rpartition(".")
        return scalar(self.module(path + dot).attributes.get(key, default))

    def find(self, name: str) -> Tensor | None:
        """The tensor of this name, which a whole module may also hold as a plain attribute."""
        return self.tensors.get(name) or self.checkpoint.as_tensor(self.attribute(name))

    def has(self, name: str, switch: str) -> bool:
        """Whether a tensor is there and not switched off, in which case it stays unexplained."""
        return name in self.tensors and self.attribute(switch) is not False

    def take(self, name: str, *shape: int | None) -> Floats:
        """A tensor's numbers, which must be finite and have this shape. `None` in the shape allows any length."""
        return self.decode(name, self.find(name), *shape)

    def decode(self, name: str, tensor: Tensor | None, *shape: int | None) -> Floats:
        """Like `take`, for a tensor that was found in another way. It becomes explained."""
        label = self.label(name)
        if tensor is None:
            raise InputError(f"The tensor {label} is missing; save the model's whole state dict.")
        fits = all(size in (None, n) for size, n in zip(shape, tensor.shape, strict=False))
        self._ledger.numbers += math.prod(max(n, 1) for n in tensor.shape)
        if self._ledger.numbers > MAX_NUMBERS:
            raise InputError(f"The model is past the limit of {MAX_NUMBERS} numbers; give a smaller one.")
        values = tensor.decode() if all(tensor.shape) else np.empty(tensor.shape)
        if len(shape) != len(tensor.shape) or not fits:
            needed = ", ".join("any" if size is None else str(size) for size in shape)
            raise InputError(
                f"The tensor {label} has shape {tensor.shape} where ({needed}) is needed; "
                "give a checkpoint of the unmodified library."
            )
        if not np.isfinite(values).all():
            raise InputError(
                f"The tensor {label} holds NaN or infinity; use a checkpoint from before training diverged."
            )
        self.explain(name)
        return values

    def base(self, name: str, recorded: Any = None) -> str:
        """The base activation that the attribute `name` holds."""
        module = self.module(name + ".")
        if module.kind:
            recorded = Pickled(module.kind, state=module.attributes)
        elif recorded != "zero":  # pykan keeps a lambda for that name
            recorded = self.attribute(name, recorded)
        self.explain(name)
        self.explain(name + ".")
        if self.options.base is not None:
            self.assume(f"the base activation is {self.options.base}, as given")
            return activations.required(self.options.base)
        if recorded is not None and (activations.recognise(recorded) or not self.options.tested):
            return activations.required(recorded)
        base = self.choose("--base", _LIKELY_BASES)
        shown = "SiLU" if base == "silu" else base
        self.guess(f"the base activation is {shown}, which the file does not record (--base)")
        return base

    def saw_batch(self, nodes: Nodes, batch: Tensor | None) -> None:
        """Note values that the nodes took on the user's data."""
        fits = batch and batch.shape[1:] == (len(nodes),) and 0 < math.prod(batch.shape) <= MAX_NUMBERS
        if batch and fits and not self._ledger.batch[0]:
            self._ledger.batch = nodes, batch.decode()

    def require_all_explained(self) -> None:
        """Refuse an unexplained tensor, and doubt an unexplained module or a hook."""
        if unknown := [name for name in self.tensors if not self.is_explained(name)]:
            raise InputError(
                f"The tensor {self.label(unknown[0])} is unexplained, so this may be a fork that computes "
                "something else; give a plain KAN, or pick one inside the model with --prefix."
            )
        parents = {name[: dot.end()] for name in self._ledger.used for dot in re.finditer(r"\.", name)}
        for path, module in self.modules.items():
            label = self.label(path)
            if path and self.prefix + path not in parents and not is_harmless(path, module):
                self.doubt_unexplained(f"module {label}{module.remark}", f"the module {label} has no effect")
            if _has_hooks(module):
                self.doubt(f"The module {label} has a forward hook", "its hooks have no effect")

    def model(self, graph: Graph, outputs: Nodes, formats: Sequence[str]) -> Model:
        """The finished model. Its default box holds the first layer's grid and any batch that was seen."""
        name = " + ".join(dict.fromkeys(filter(None, formats))) or "torch"
        model = graph.model(outputs, origin=Origin(name, (), tuple(self._ledger.assumptions)))
        nodes, values = self._ledger.batch
        rows = model.inputs_behind(dict(zip(nodes, values.T, strict=True)), len(values))
        return with_rows(replace(model, box=model.grid_box()), rows[np.isfinite(rows).all(axis=1)])


def _has_hooks(module: Module) -> bool:
    """Whether a hook may change the module's result. Pruning's does not count, since its mask is read."""
    tables = (mapping(module.attributes.get(key)) for key in ("_forward_hooks", "_forward_pre_hooks"))
    hooks = (hook for table in tables for hook in table.values())
    return any(
        not (isinstance(hook, Pickled) and hook.name.startswith("torch.nn.utils.prune.")) for hook in hooks
    )


def is_harmless(path: str, module: Module) -> bool:
    """Whether the module leaves values alone at inference: by its class, or without one by its name."""
    if module.kind is None:
        return bool(_HARMLESS_NAME.search(path))
    return module.kind.startswith("torch.") and bool(_HARMLESS_CLASS.fullmatch(module.kind.split(".")[-1]))
