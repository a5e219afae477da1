"""The variables that an expression may use: a model's inputs, and for a condition its outputs too."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from polyverify.model import names

PI = ("pi", "π")
_PYKAN = re.compile(r"x_([1-9][0-9]{0,8})")


class Variables:
    """The names that an expression may use, with the ways to spell them. Inputs are numbered first, then outputs."""

    def __init__(self, inputs: Sequence[str], outputs: Sequence[str] = ()) -> None:
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)

    @cached_property
    def words(self) -> list[str]:
        """For each variable, an identifier that means it and no other."""
        words = names.identifiers(self.inputs) + names.identifiers(self.outputs, "y")
        counts = Counter(words)
        for place, word in enumerate(words):
            if counts[word] > 1:
                output = place - len(self.inputs)
                words[place] = f"x{place}" if output < 0 else f"y{output}"
                while words[place] in counts:
                    words[place] += "_"
        return words

    @cached_property
    def _places(self) -> dict[str, int]:
        """The number of the variable that each of the `words` means."""
        return {word: place for place, word in enumerate(self.words)}

    @cached_property
    def pi(self) -> str:
        """A spelling of the number π that no variable has taken."""
        return next((word for word in PI if not self.meanings(word)), "arccos(-1)")

    def pykan_input(self, typed: str) -> int | None:
        """The input that pykan prints as `typed`: x_1 is the first. None if the names say otherwise."""
        numbered = _PYKAN.fullmatch(typed)
        if not numbered or names.match_name(typed, self.inputs) is not None:
            return None
        if (number := int(numbered[1])) > len(self.inputs):
            return None
        is_so_named = names.identifier(self.inputs[number - 1]).lower() == f"x{number}"
        return number - 1 if self._lacks_numbering or is_so_named else None

    @cached_property
    def _lacks_numbering(self) -> bool:
        """Whether the inputs' names carry no numbering of the user's own."""
        return names.are_positional(self.inputs) or not names.has_numbered_name(self.inputs)

    def find_input(self, typed: str) -> int | None:
        """The input that `typed` means, by its name, its position or pykan's name for it."""
        place = names.find_name(typed, self.inputs)
        return self.pykan_input(typed) if place is None else place

    def find_output(self, typed: str) -> int | None:
        """The output that `typed` means, by its name or its position, counted among the outputs."""
        return names.find_name(typed, self.outputs, "y")

    def meanings(self, typed: str) -> list[int]:
        """The variables that `typed` may mean: none, one, or an input and an output."""
        if typed in self._places:
            return [self._places[typed]]
        source, output = self.find_input(typed), self.find_output(typed)
        places = [] if source is None else [source]
        places += [] if output is None else [len(self.inputs) + output]
        if not places and typed.lower() == "y" and len(self.outputs) == 1:
            return [len(self.inputs)]
        if not places and typed.lower() == "x" and len(self.inputs) == 1 and self.outputs:
            return [0]
        return places
