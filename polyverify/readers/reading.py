"""One KAN of a checkpoint while it is read: what was used, and what had to be assumed."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.readers.checkpoint import Checkpoint, Module
from polyverify.readers.edges import function_name
from polyverify.readers.paths import listing
from polyverify.readers.pickles import Record, mapping, scalar
from polyverify.readers.tensors import Tensor

MAX_NUMBERS = 20_000_000

# Modules that leave a batch of vectors as it is at inference, or that only score it.
_HARMLESS_CLASS = re.compile(r"(Alpha)?Dropout(\dd)?|Identity|Flatten|\w+Loss|ModuleList|Sequential")
_HARMLESS_NAME = re.compile(r"(^|[._])(drop|flat|loss|criterion)[^.]*\.$", re.IGNORECASE)


@dataclass(frozen=True)
class Options:
    """What the user says about the checkpoint. `tested` means that outputs will confirm the reading."""

    base: str | None = None
    squash: str | None = None
    columns: str | None = None
    tested: bool = False


class Reading:
    """All names are relative to the prefix."""

    def __init__(self, checkpoint: Checkpoint, prefix: str, options: Options) -> None:
        self.checkpoint, self.prefix, self.options = checkpoint, prefix, options
        self.tensors = {k[len(prefix) :]: v for k, v in checkpoint.tensors.items() if k.startswith(prefix)}
        self.modules = {k[len(prefix) :]: v for k, v in checkpoint.modules.items() if k.startswith(prefix)}
        self.assumptions: dict[str, None] = {}
        self._used: set[str] = set()
        self._numbers = 0

    def assume(self, text: str) -> None:
        self.assumptions[text] = None

    def doubt(self, cause: str, guess: str) -> None:
        """A guess that is too often wrong to make unless outputs will confirm it."""
        if not self.options.tested:
            raise InputError(f"{cause}; pass --samples to confirm that {guess}.")
        self.assume(guess)

    def module(self, path: str) -> Module:
        return self.modules.get(path, Module())

    def explain(self, name: str) -> None:
        """Note that a tensor, or a module without tensors, is accounted for."""
        self._used.add(name)

    def attribute(self, name: str, default: Any = None) -> Any:
        """A module's plain attribute, which only whole modules record."""
        path, dot, key = name.rpartition(".")
        return scalar(self.module(path + dot).attributes.get(key, default))

    def find(self, name: str) -> Tensor | None:
        return self.tensors.get(name) or self.checkpoint.as_tensor(self.attribute(name))

    def has(self, name: str, switch: str) -> bool:
        """Whether a tensor is there and not switched off, in which case it stays unexplained."""
        return name in self.tensors and self.attribute(switch) is not False

    def take(self, name: str, *shape: int | None) -> Floats:
        """A tensor's numbers. `None` in the shape allows any length."""
        return self.decode(name, self.find(name), *shape)

    def decode(self, name: str, tensor: Tensor | None, *shape: int | None) -> Floats:
        label = self.prefix + name
        if tensor is None:
            raise InputError(f"The tensor {label} is missing; save the model's whole state dict.")
        fits = all(size in (None, n) for size, n in zip(shape, tensor.shape, strict=False))
        self._numbers += math.prod(max(n, 1) for n in tensor.shape)
        if self._numbers > MAX_NUMBERS:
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

    def base(self, name: str, recorded: Any = None) -> str | None:
        """The base activation that the attribute `name` holds; `None` if it is zero."""
        if kind := self.module(name + ".").kind:
            recorded = Record(kind)
        elif recorded != "zero":  # pykan keeps a lambda for that name
            recorded = self.attribute(name, recorded)
        self.explain(name + ".")
        if self.options.base is not None:
            self.assume(f"the base activation is {self.options.base}, as given")
            return function_name(self.options.base)
        if recorded is None:
            self.assume("the base activation is SiLU, which the file does not record (--base)")
            return "silu"
        return function_name(recorded)

    def require_all_explained(self) -> None:
        if unknown := [name for name in self.tensors if name not in self._used]:
            raise InputError(
                f"The tensor {self.prefix}{unknown[0]} is unexplained, so this may be a fork that computes "
                "something else; give a plain KAN, or pick one inside the model with --prefix."
            )
        parents = {name[: dot.end()] for name in self._used for dot in re.finditer(r"\.", name)} | {""}
        for path, module in self.modules.items():
            label = f"{self.prefix}{path}"[:-1] or "at the top"
            if path not in parents and not is_harmless(path, module):
                kind = f" ({module.kind.rpartition('.')[2]})" if module.kind else ""
                self.doubt(
                    f"The module {label}{kind} is unexplained and may change the function",
                    f"the module {label} has no effect",
                )
            if any(mapping(module.attributes.get(key)) for key in ("_forward_hooks", "_forward_pre_hooks")):
                self.doubt(f"The module {label} has a forward hook", "its hooks have no effect")

    def note_surroundings(self) -> None:
        """Say that the model is only a part, and name what stands beside it."""
        if not self.prefix:
            return
        modules = (path for path, module in self.checkpoint.modules.items() if not is_harmless(path, module))
        beside: dict[str, None] = {}
        for name in (*(f"{name}." for name in self.checkpoint.tensors), *modules):
            if not name.startswith(self.prefix) and not self.prefix.startswith(name):
                heads = (name[: dot.end()] for dot in re.finditer(r"\.", name))
                beside[next(head for head in heads if not self.prefix.startswith(head))[:-1]] = None
        without = f", without {listing(list(beside), 4)}" if beside else ""
        self.assume(f"the model is the part {self.prefix[:-1]} alone{without}")

    def doubt_loose_tensors(self) -> None:
        """Tensors kept as plain attributes, as wrappers do with the mean and scale of their data."""
        for path, module in self.modules.items():
            for key, value in module.attributes.items():
                if f"{path}{key}" not in self._used and self.checkpoint.as_tensor(value):
                    label = f"{self.prefix}{path}{key}"
                    self.doubt(f"The tensor {label} is unexplained", f"{label} has no effect")


def is_harmless(path: str, module: Module) -> bool:
    if module.kind is None:
        return bool(_HARMLESS_NAME.search(path))
    return module.kind.startswith("torch.") and bool(_HARMLESS_CLASS.fullmatch(module.kind.split(".")[-1]))
