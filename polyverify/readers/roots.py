"""Which part of a checkpoint is the model: all that surrounds a KAN, unless the user picks a part."""

import re
from collections.abc import Iterable

from polyverify.errors import InputError, listing
from polyverify.readers.checkpoint import Checkpoint
from polyverify.readers.kinds import LIBRARIES, kan_prefixes
from polyverify.readers.reader import Reader, is_harmless

_BOOKKEEPING = re.compile(r"optim|schedul|loss|metric|history|rng_state", re.IGNORECASE)


def is_bookkeeping(name: str) -> bool:
    """Whether an entry of a training checkpoint is, by its name, a record of the training."""
    return bool(_BOOKKEEPING.search(name))


def _ancestors(name: str) -> list[str]:
    """The prefixes of a dotted name, shortest first."""
    return ["", *(name[: dot.end()] for dot in re.finditer(r"\.", name))]


def _choices(checkpoint: Checkpoint) -> str:
    """For a message: the prefixes of the KANs in a checkpoint."""
    return listing([repr(prefix) for prefix in kan_prefixes(checkpoint)], 20) or "none"


def picked_root(checkpoint: Checkpoint, prefix: str) -> str:
    """The user's prefix with its final dot, if any tensor lies under it."""
    root = prefix.removesuffix(".") + "." if prefix.strip(".") else ""
    if not any(name.startswith(root) for name in checkpoint.tensors):
        raise InputError(f"No KAN has the prefix {root!r}; choose from: {_choices(checkpoint)}.")
    return root


def whole_root(checkpoint: Checkpoint) -> str:
    """The outermost module or state dict around the KAN. A training checkpoint holds more than that."""
    found = kan_prefixes(checkpoint)
    if len(found) > 1:
        shared = [path for path in _ancestors(min(found)) if all(p.startswith(path) for p in found)][-1]
        if not (shared in checkpoint.modules and checkpoint.modules[shared].is_sequential):
            raise InputError(
                f"The checkpoint holds several KANs; choose one with --prefix: {_choices(checkpoint)}."
            )
    names = list(checkpoint.tensors)
    others = {name: name for name in names if name.endswith(("weight", "wavelet_weights"))}
    if not found and not others:
        held = f"its tensors are {listing(names, 3)}" if names else "no tensor"
        raise InputError(f"The checkpoint holds no known KAN ({held}); give one of {LIBRARIES}.")
    prefix, tensor = next(iter((found or others).items()))
    enclosing = (prefix, checkpoint.holders.get(tensor, ""))
    return next(path for path in _ancestors(tensor) if path in checkpoint.modules or path in enclosing)


def _beside(root: str, names: Iterable[str]) -> list[str]:
    """The outermost parts with these names that neither lie in the root nor enclose it."""
    outside = (name for name in names if not name.startswith(root) and not root.startswith(name))
    heads = (next(path for path in _ancestors(name) if not root.startswith(path)) for name in outside)
    return [head[:-1] for head in dict.fromkeys(heads)]


def note_part(reader: Reader, root: str) -> None:
    """Say that the model is only the part that the user picked, and name what stands beside it."""
    if root:
        modules = (path for path, module in reader.modules.items() if not is_harmless(path, module))
        beside = _beside(root, (*(f"{name}." for name in reader.tensors), *modules))
        without = f", without {listing(beside, 4)}" if beside else ""
        reader.assume(f"the model is the part {root[:-1]} alone{without}")


def require_nothing_beside(reader: Reader, root: str) -> None:
    """Refuse another module's weights beside the model, which may be a part of it, and doubt other tensors there.

    An optimiser's state may lie there freely.
    """
    unused = [f"{name}." for name in reader.tensors if not reader.is_explained(name)]
    if modules := _beside(root, (name for name in unused if name.endswith(".weight."))):
        raise InputError(
            f"The checkpoint holds the weights of {listing(modules, 4)} beside the KAN, and not how they "
            f"connect; load the live module, or read the KAN alone with --prefix {root[:-1]}."
        )
    if beside := _beside(root, (name for name in unused if not is_bookkeeping(name))):
        reader.guess(f"what the file holds beside {root[:-1]} ({listing(beside, 4)}) has no effect")
