"""Activations that a file does not place: before the first layer, between the layers or after the last.

They exist only in code, or as modules whose class or place the file does not give.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle

from polyverify.errors import InputError
from polyverify.readers import activations
from polyverify.readers.order import ChainStep, Outline
from polyverify.readers.pickles import Pickled
from polyverify.readers.reader import Reader
from polyverify.readers.torch_layers import LINEAR, recorded_activation

_LIKELY_BETWEEN = ("identity", "tanh", "relu", "silu", "gelu", "sigmoid", "leaky_relu", "elu")
_REMEDY = "say what it does with --after or --between (identity, if nothing)"


def given_activation(text: str, option: str) -> str:
    """The activation that the user typed for an option, where "none" is the identity."""
    return "identity" if text.strip().lower() == "none" else activations.required(text, "function", option)


@dataclass(frozen=True)
class _Clue:
    """A trace of something that may act on the values, with its activation if the file records one."""

    label: str
    activation: str | None


def _function_attributes(container: Reader) -> list[_Clue]:
    """Functions that a module keeps as attributes, such as `self.tail = torch.sigmoid`."""
    makers = ("getattr", "partial", "_create_function", "_make_function")
    return [
        _Clue(f"function {container.label(key)}", activations.recognise(value))
        for key, value in container.module().attributes.items()
        if isinstance(value, Pickled) and (value.args is None or value.short_name in makers)
        if value.name.rpartition(".")[0] != "torch" or activations.recognise(value)  # not a dtype
    ]


def _module_clue(step: ChainStep) -> _Clue:
    """The clue that a module without tensors gives. From then on the module counts as explained."""
    step.reader.explain("")
    label = f"module {step.reader.label()}{step.reader.module().remark}"
    return _Clue(label, recorded_activation(step.reader))


def _edge_layers(steps: list[ChainStep]) -> list[int]:
    """The places of the steps that are layers of edges, as opposed to norms and activations."""
    return [i for i, step in enumerate(steps) if step.kind is LINEAR or (step.kind and step.kind.name)]


def _inner_places(steps: list[ChainStep]) -> tuple[list[int], list[int]]:
    """Where `between` may act, as the steps that follow it: at unknown modules, and before each layer."""
    layers = _edge_layers(steps)
    unknown = [i for i in range(layers[0] + 1, layers[-1]) if steps[i].kind is None and steps[i - 1].kind]
    return unknown, layers[1:]


def _listed(text: str) -> list[str]:
    """The activations in the text of `--between`. Commas separate them, and may also stand between parameters."""
    return [given_activation(part, "--between") for part in re.split(r",(?![^(]*\))", text[:10_000])]


def _placements(steps: list[ChainStep], places: list[int]) -> dict[str, list[int]]:
    """The likely subsets of the places for one activation to act at, all of them first."""
    layers = _edge_layers(steps)
    previous = {place: steps[max(i for i in layers if i < place)] for place in places}
    subsets = [
        places,
        [place for place in places if previous[place].kind is LINEAR],
        [place for place in places if previous[place].kind is not steps[place].kind],
        *([place] for place in places),
    ]
    return {", ".join(steps[i].reader.label() for i in subset): subset for subset in subsets if subset}


def _between(reader: Reader, steps: list[ChainStep], places: list[int], likely: list[str]) -> dict[int, str]:
    """The activation at each place between the layers."""
    given = reader.options.between
    if given is None:
        activation = reader.choose("--between", likely) if places else "identity"
        if activation == "identity":
            return dict.fromkeys(places, activation)
        placements = _placements(steps, places)
        acting = placements[reader.choose("the activation ahead of", list(placements), has_default=False)]
        return {place: activation if place in acting else "identity" for place in places}
    if not places:
        raise InputError("The model has no two layers for --between to act between; leave it out.")
    if len(listed := _listed(given)) not in (1, len(places)):
        raise InputError(
            f"--between names {len(listed)} activations for {len(places)} places (ahead of "
            f"{', '.join(steps[i].reader.label() for i in places)}); name one for all, or one for each."
        )
    return dict(zip(places, cycle(listed)))


def place_activations(reader: Reader, outline: Outline) -> dict[int, str]:
    """The activation to apply before each step, by its number; one past the last step is the end."""
    steps = outline.steps
    options = reader.options
    if not _edge_layers(steps):
        raise InputError(f"The module {reader.label()} holds no known KAN; pick one with --prefix.")
    loose = [_module_clue(step) for step in outline.loose]
    loose += [clue for container in outline.containers for clue in _function_attributes(container)]
    recorded = [clue.activation for clue in loose if clue.activation]
    unknown, boundaries = _inner_places(steps)
    between = _between(reader, steps, unknown or boundaries, [*_LIKELY_BETWEEN, *recorded])
    if options.after is None:
        after = reader.choose("--after", [*activations.LIKELY_AFTER, *recorded])
    else:
        after = given_activation(options.after, "--after")
    before = "identity" if steps[0].kind else reader.choose("a first module", _LIKELY_BETWEEN)
    placed = {0: before, **between, len(steps): after}
    _note(reader, steps, placed)

    given = [] if options.between is None else _distinct(between.values())
    given += [] if options.after is None else [after]
    for clue in _unanswered(loose, given) + _unanswered_steps(reader, steps):
        reader.choices.suspicious = True
        reader.doubt_unexplained(
            clue.label, f"the {clue.label} does no more than the activations named", _REMEDY
        )
    has_bare_pair = any(steps[i - 1].kind is steps[i].kind is LINEAR for i in boundaries)
    if has_bare_pair and not outline.is_sequential and options.between is None:
        reader.doubt(
            "The file does not record the activation between its Linear layers",
            f"it is {', '.join(dict.fromkeys(between.values()))}",
            "name it with --between",
        )
    return placed


def _distinct(names: Iterable[str]) -> list[str]:
    """The activations that an option names, each once. Beside a real one, `identity` only marks an empty place."""
    return [name for name in dict.fromkeys(names) if name != "identity"] or ["identity"]


def _note(reader: Reader, steps: list[ChainStep], placed: dict[int, str]) -> None:
    """Record among the assumptions where each activation acts."""
    for activation in dict.fromkeys(placed.values()):
        places = [place for place in placed if placed[place] == activation and place < len(steps)]
        if places and activation != "identity":
            labels = ", ".join(steps[place].reader.label() for place in places)
            reader.assume(f"{activation} is applied ahead of {labels}")
    if placed[len(steps)] != "identity":
        reader.assume(f"{placed[len(steps)]} is applied after the layers")


def _unanswered(loose: list[_Clue], given: list[str]) -> list[_Clue]:
    """The clues that the `given` activations leave unexplained.

    Each of those accounts for the clues that record it, or else for one other clue.
    """
    remaining = [clue for clue in loose if clue.activation not in given]
    for activation in given:
        if all(clue.activation != activation for clue in loose):
            fitting = (clue for clue in remaining if clue.activation is None or activation == "identity")
            answered = next(fitting, None)
            remaining = [clue for clue in remaining if clue is not answered]
    return remaining


def _unanswered_steps(reader: Reader, steps: list[ChainStep]) -> list[_Clue]:
    """The unknown modules in a list for whose place no option was given."""
    layers = _edge_layers(steps)
    clues = []
    for i, step in enumerate(steps):
        if step.kind is None:
            clue = _module_clue(step)
            option = reader.options.after if i > layers[-1] else reader.options.between
            if option is None or i < layers[0]:
                clues.append(clue)
    return clues
