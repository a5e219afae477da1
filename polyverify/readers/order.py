"""The modules of a saved model, in the order in which they run."""

import re
from dataclasses import dataclass
from itertools import chain, islice, permutations, zip_longest

from polyverify.readers.kinds import kan_kind
from polyverify.readers.reading import Reading, is_harmless
from polyverify.readers.torch_layers import ACTIVATION, Kind, torch_kind

_MAX_ORDERS = 24
_CHILD = re.compile(r"[^.]+\.")
_NUMBER = re.compile(r"(\d{1,9})\.$")
_NORM_NAME = re.compile(r"ln|bn|norm", re.IGNORECASE)


@dataclass(frozen=True)
class Step:
    """A module. Without a `kind`, it has no tensors and the file does not say what it does."""

    reading: Reading
    kind: Kind | None


class Outline:
    """The `steps` in order, the `containers` that hold them, and the `loose` modules.

    A loose module has no tensors and is a named attribute, so nothing shows where the forward pass uses it.
    """

    def __init__(self, reading: Reading) -> None:
        self.containers: list[Reading] = []
        self.loose: list[Step] = []
        self.steps = self._steps(reading)
        self.is_sequential = all(container.module().is_sequential for container in self.containers)

    def _steps(self, reading: Reading) -> list[Step]:
        if kind := kan_kind(reading) or torch_kind(reading):
            return [] if is_harmless("", reading.module()) else [Step(reading, kind)]
        names = chain(reading.modules, reading.tensors)
        children = list(dict.fromkeys(match[0] for name in names if (match := _CHILD.match(name))))
        if not children and not reading.tensors:
            return [] if is_harmless(reading.prefix, reading.module()) else [Step(reading, None)]
        self.containers.append(reading)
        if reading.module().is_sequential:
            return [step for child in children for step in self._steps(reading.within(child))]
        if all(child[:-1].isdecimal() and len(child) < 10 for child in children):
            return self._numbered(reading, sorted(int(child[:-1]) for child in children))
        return self._named(reading, children)

    def _numbered(self, reading: Reading, numbers: list[int]) -> list[Step]:
        """A gap in the numbers is a module that left no tensor."""
        steps = []
        for before, number in zip([-1, *numbers], numbers, strict=False):
            if number > before + 1:
                steps.append(Step(reading.within(f"{before + 1}."), None))
            steps += self._steps(reading.within(f"{number}."))
        return steps

    def _named(self, reading: Reading, children: list[str]) -> list[Step]:
        """Attributes run in whatever order the forward pass says. Only layer1, ln1, layer2, ... shows it."""
        numbers = {child: int(match[1]) if (match := _NUMBER.search(child)) else -1 for child in children}
        if not reading.checkpoint.ordered:
            children.sort(key=lambda child: (numbers[child], bool(_NORM_NAME.search(child))))
        parts: dict[str, list[Step]] = {}
        for child in children:
            steps = self._steps(reading.within(child))
            if all(step.kind in (None, ACTIVATION) for step in steps):
                self.loose += steps
            else:
                parts[child] = steps
        listed = list(chain(*parts.values()))
        if len(parts) < 2:
            return listed
        orders = _orders(list(parts.values()))
        order = reading.choose(f"the order in {reading.prefix or 'the model'}", list(orders))
        places = [numbers[child] for child in parts]
        only_kans = all(step.kind and step.kind.name for step in listed)
        if -1 in places or places != sorted(places) or not (reading.checkpoint.ordered or only_kans):
            reading.doubt(
                "The file does not give the order of the layers", f"they run as {order}", acceptable=True
            )
        return orders[order]


def _orders(parts: list[list[Step]]) -> dict[str, list[Step]]:
    """Likely orders by their names: one part after another, or lists of layers and of norms in turns."""
    orders = []
    for turn in islice(permutations(parts), _MAX_ORDERS):
        orders.append(list(chain(*turn)))
        orders.append([step for steps in zip_longest(*turn) for step in steps if step])
    return {", ".join(step.reading.label() for step in order): order for order in orders}
