"""What a torch file or a live module holds, flattened to dotted names."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from polyverify.errors import InputError
from polyverify.readers.files import MAX_DEPTH
from polyverify.readers.pickles import Record, mapping
from polyverify.readers.tensors import Tensor

MAX_ENTRIES = 1_000_000
MAX_NAME = 1000


@dataclass(frozen=True)
class Module:
    """A torch module's class and plain attributes. A state dict shows only that the module exists."""

    kind: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass
class Checkpoint:
    """`tensors` by full name and `modules` by prefix, each in the order saved, if that is `ordered`."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    modules: dict[str, Module] = field(default_factory=dict)
    as_tensor: Callable[[Any], Tensor | None] = lambda value: None
    ordered: bool = True
    config: dict[str, Any] | None = None


def flatten(content: Any, as_tensor: Callable[[Any], Tensor | None]) -> Checkpoint:
    """Find the tensors and modules in any nesting of dicts, lists and modules."""
    found = Checkpoint(as_tensor=as_tensor)
    enclosing: set[int] = set()
    entries = 0

    def visit(value: Any, prefix: str) -> None:
        nonlocal entries
        if entries > MAX_ENTRIES or len(enclosing) > MAX_DEPTH or len(prefix) > MAX_NAME:
            raise InputError(
                f"The checkpoint is past the limit of {MAX_ENTRIES} entries, {MAX_DEPTH} levels or "
                f"{MAX_NAME} characters in a name; save the model's state dict alone."
            )
        if tensor := as_tensor(value):
            if found.tensors.setdefault(prefix[:-1], tensor) is not tensor:
                raise InputError(f"The checkpoint has two tensors named {prefix[:-1]}; save the model alone.")
        elif id(value) not in enclosing:
            enclosing.add(id(value))
            children, modules = _children(value), _modules(value)
            entries += len(children) + len(modules)
            found.modules |= {prefix + path: module for path, module in modules.items()}
            for key, child in children.items():
                if isinstance(key, str | int):
                    visit(child, f"{prefix}{key}.")
            enclosing.remove(id(value))

    visit(content, "")
    return found


def _state(value: Any) -> dict[Any, Any]:
    return mapping(value.state) if isinstance(value, Record) else {}


def _modules(value: Any) -> dict[str, Module]:
    """The module that a value is, or those that a state dict's metadata lists, by relative prefix."""
    if "_modules" in (state := _state(value)):
        return {"": Module(value.name, state)}
    names = mapping(state.get("_metadata"))
    return {f"{name[:MAX_NAME]}." if name else "": Module() for name in names}


def _children(value: Any) -> dict[Any, Any]:
    if isinstance(value, list):
        # A list that starts with a number is a history of losses or the like, and may be long.
        holds_state = any(isinstance(item, dict | Record) for item in value[:4])
        return dict(enumerate(value)) if holds_state else {}
    if "_modules" in (state := _state(value)):
        parts = (mapping(state.get(part)) for part in ("_parameters", "_buffers", "_modules"))
        return {key: child for part in parts for key, child in part.items()}
    return mapping(value) or state
