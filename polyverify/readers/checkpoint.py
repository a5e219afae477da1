"""What a torch file or a live module holds, flattened to dotted names."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from polyverify.arrays import Floats
from polyverify.data.files import MAX_DEPTH
from polyverify.errors import InputError
from polyverify.readers.pickles import Pickled, mapping
from polyverify.readers.tensors import Tensor

MAX_ENTRIES = 1_000_000
MAX_NAME = 1000


@dataclass(frozen=True)
class Module:
    """A torch module's class and plain attributes. A state dict shows only that the module exists."""

    kind: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def class_name(self) -> str:
        """The class's name without its package, or "" if the file does not record it."""
        return (self.kind or "").rpartition(".")[2]

    @property
    def remark(self) -> str:
        """The class in brackets, to follow the module's name in a message."""
        return f" ({self.class_name})" if self.kind else ""

    @property
    def is_torch(self) -> bool:
        """Whether the class is one of torch.nn's own, whose code is therefore known."""
        return (self.kind or "").startswith("torch.nn.")

    @property
    def is_pykan(self) -> bool:
        """Whether the class is pykan's own network or layer."""
        return self.kind in ("kan.MultKAN.MultKAN", "kan.KAN.KAN", "kan.KANLayer.KANLayer")

    @property
    def is_sequential(self) -> bool:
        """Whether this is torch's Sequential, which runs its children in order and does nothing else."""
        return self.is_torch and self.class_name == "Sequential"


@dataclass
class Checkpoint:
    """The content of a file or a live module, with every part under its dotted name.

    `tensors` are by full name and `modules` by prefix, each in the order saved, if that is `ordered`. `holders`
    gives for each tensor the prefix of the dict that holds it. `others` are the entries that are no tensors.
    `config` and `batch` come from the two files that pykan saves beside its state dict.
    """

    tensors: dict[str, Tensor] = field(default_factory=dict)
    modules: dict[str, Module] = field(default_factory=dict)
    as_tensor: Callable[[Any], Tensor | None] = lambda value: None
    ordered: bool = True
    holders: dict[str, str] = field(default_factory=dict)
    others: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] | None = None
    batch: Tensor | None = None


def flatten(content: Any, as_tensor: Callable[[Any], Tensor | None]) -> Checkpoint:
    """Find the tensors and modules in any nesting of dicts, lists and modules."""
    found = Checkpoint(as_tensor=as_tensor)
    enclosing: set[int] = set()
    entries = 0

    def visit(value: Any, prefix: str, holder: str) -> None:
        """Record the value under its `prefix`, and then its children. `holder` is its parent's prefix."""
        nonlocal entries
        if entries > MAX_ENTRIES or len(enclosing) > MAX_DEPTH or len(prefix) > MAX_NAME:
            raise InputError(
                f"The checkpoint is past the limit of {MAX_ENTRIES} entries, {MAX_DEPTH} levels or "
                f"{MAX_NAME} characters in a name; save the model's state dict alone."
            )
        if tensor := as_tensor(value):
            if found.tensors.setdefault(prefix[:-1], tensor) is not tensor:
                raise InputError(f"The checkpoint has two tensors named {prefix[:-1]}; save the model alone.")
            found.holders[prefix[:-1]] = holder
        elif isinstance(value, Pickled) and value.name.startswith("sklearn."):
            found.others[prefix[:-1]] = value
        elif id(value) not in enclosing:
            enclosing.add(id(value))
            children = _children(value)
            modules = _modules(value)
            entries += len(children) + len(modules)
            found.modules |= {prefix + path: module for path, module in modules.items()}
            if not children and not modules:
                found.others[prefix[:-1]] = value
            for key, child in children.items():
                if isinstance(key, str | int):
                    visit(child, f"{prefix}{key}.", prefix)
            enclosing.remove(id(value))

    visit(content, "", "")
    return with_masks_applied(found)


def with_masks_applied(checkpoint: Checkpoint) -> Checkpoint:
    """Undo `torch.nn.utils.prune`, which stores a tensor NAME as NAME_orig and a mask of 0s and 1s, NAME_mask."""
    tensors = checkpoint.tensors
    renamed = {}
    for stored, original in list(tensors.items()):
        name = stored.removesuffix("_orig")
        mask = tensors.get(name + "_mask")
        if name != stored and name not in tensors and mask and mask.shape == original.shape:
            tensors[stored] = Tensor(original.shape, partial(_masked, original, tensors.pop(name + "_mask")))
            checkpoint.holders[name] = checkpoint.holders.get(stored, "")
            renamed[stored] = name
    checkpoint.tensors = {renamed.get(stored, stored): tensor for stored, tensor in tensors.items()}
    return checkpoint


def _masked(original: Tensor, mask: Tensor) -> Floats:
    """The numbers of a pruned tensor, with 0 where its mask has 0."""
    return original.decode() * mask.decode()


def _state(value: Any) -> dict[Any, Any]:
    """The attributes of a recorded object; none for any other value."""
    return mapping(value.state) if isinstance(value, Pickled) else {}


def _modules(value: Any) -> dict[str, Module]:
    """The module that a value is, or those that a state dict's metadata lists, by relative prefix."""
    if "_modules" in (state := _state(value)):
        return {"": Module(value.name, state)}
    names = mapping(state.get("_metadata"))
    return {f"{name[:MAX_NAME]}." if name else "": Module() for name in names}


def _children(value: Any) -> dict[Any, Any]:
    """What a list, a dict or a module holds, by key."""
    if isinstance(value, list):
        # A list that starts with a number is a history of losses or the like, and may be long.
        holds_state = any(isinstance(item, dict | Pickled) for item in value[:4])
        return dict(enumerate(value)) if holds_state else {}
    if "_modules" in (state := _state(value)):
        parts = (mapping(state.get(part)) for part in ("_parameters", "_buffers", "_modules"))
        return {key: child for part in parts for key, child in part.items()}
    return mapping(value) or state
