"""The modules of a saved model, in the order in which they run."""

import re
from dataclasses import dataclass
from itertools import chain, islice, permutations, zip_longest

from polyverify.readers.kinds import kan_kind
from polyverify.readers.reader import Reader, is_harmless
from polyverify.readers.torch_layers import ACTIVATION, LayerKind, torch_kind

_MAX_ORDERS = 24
_CHILD = re.compile(r"[^.]+\.")
_NUMBER = re.compile(r"(\d{1,9})\.$")
_NORM_NAME = re.compile(r"ln|bn|norm", re.IGNORECASE)


@dataclass(frozen=True)
class ChainStep:
    """One module of a chain. Without a `kind`, it has no tensors and the file does not say what it does."""

    reader: Reader
    kind: LayerKind | None


class Outline:
    """The structure of a saved model: its `steps` in order, the `containers` that hold them, and its `loose`
    modules.

    A loose module has no tensors and is a named attribute, so nothing shows where the forward pass uses it.
    """

    def __init__(self, reader: Reader) -> None:
        self.containers: list[Reader] = []
        self.loose: list[ChainStep] = []
        self.steps = self._steps(reader)
        self.is_sequential = all(container.module().is_sequential for container in self.containers)

    def _steps(self, reader: Reader) -> list[ChainStep]:
        """The steps of one module: itself if it is a layer, and else those of its children."""
        if kind := kan_kind(reader) or torch_kind(reader):
            return [] if is_harmless("", reader.module()) else [ChainStep(reader, kind)]
        names = chain(reader.modules, reader.tensors)
        children = list(dict.fromkeys(match[0] for name in names if (match := _CHILD.match(name))))
        if not children and not reader.tensors:
            return [] if is_harmless(reader.prefix, reader.module()) else [ChainStep(reader, None)]
        self.containers.append(reader)
        if reader.module().is_sequential:
            return [step for child in children for step in self._steps(reader.within(child))]
        if all(child[:-1].isdecimal() and len(child) < 10 for child in children):
            return self._numbered(reader, sorted(int(child[:-1]) for child in children))
        return self._named(reader, children)

    def _numbered(self, reader: Reader, numbers: list[int]) -> list[ChainStep]:
        """The steps of children named 0, 1, 2, ... A gap in the numbers is a module that left no tensor."""
        steps = []
        for before, number in zip([-1, *numbers], numbers, strict=False):
            if number > before + 1:
                steps.append(ChainStep(reader.within(f"{before + 1}."), None))
            steps += self._steps(reader.within(f"{number}."))
        return steps

    def _named(self, reader: Reader, children: list[str]) -> list[ChainStep]:
        """The steps of children that are named attributes, in a chosen order.

        They run in whatever order the forward pass says. Only names such as layer1, ln1, layer2 show it.
        """
        numbers = {child: int(match[1]) if (match := _NUMBER.search(child)) else -1 for child in children}
        if not reader.checkpoint.ordered:
            children.sort(key=lambda child: (numbers[child], bool(_NORM_NAME.search(child))))
        parts: dict[str, list[ChainStep]] = {}
        for child in children:
            steps = self._steps(reader.within(child))
            if all(step.kind in (None, ACTIVATION) for step in steps):
                self.loose += steps
            else:
                parts[child] = steps
        listed = list(chain(*parts.values()))
        if len(parts) < 2:
            return listed
        orders = _orders(list(parts.values()))
        order = reader.choose(f"the order in {reader.prefix or 'the model'}", list(orders))
        places = [numbers[child] for child in parts]
        only_kans = all(step.kind and step.kind.name for step in listed)
        if -1 in places or places != sorted(places) or not (reader.checkpoint.ordered or only_kans):
            reader.doubt(
                "The file does not give the order of the layers", f"they run as {order}", acceptable=True
            )
        return orders[order]


def _orders(parts: list[list[ChainStep]]) -> dict[str, list[ChainStep]]:
    """Likely orders by their names: one part after another, or lists of layers and of norms in turns."""
    orders = []
    for turn in islice(permutations(parts), _MAX_ORDERS):
        orders.append(list(chain(*turn)))
        orders.append([step for steps in zip_longest(*turn) for step in steps if step])
    return {", ".join(step.reader.label() for step in order): order for order in orders}
