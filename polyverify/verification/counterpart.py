"""What `certify` compares a model with: a second model or closed forms, under the first model's names."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, TypeAlias

from polyverify.errors import InputError, listing
from polyverify.model import Formula, Graph, Model, Origin
from polyverify.model.expressions import Expression, Parser
from polyverify.model.names import NUMBERED, are_positional, identifier, match_name
from polyverify.model.variables import Variables

FormulasLike: TypeAlias = "Expression | Formula | Sequence[Any]"
_MOST_SHOWN = 4  # pairs of names in a remark
_PRINTED_PAIR = re.compile(r"\(\s*(?P<formulas>\[[^][]*\])\s*,\s*\[(?P<variables>[^][]*)\]\s*\)")


def _numbers(names: Sequence[str]) -> list[int] | None:
    """The numbers in names such as x1 and x_2, or None unless all the names are of that form."""
    return [int(name[1:].lstrip("_")) for name in names] if all(map(NUMBERED.fullmatch, names)) else None


def _require_same_order(ours: Sequence[str], theirs: Sequence[str], letter: str) -> None:
    """Refuse two lists of names if a name stands in one column of the first and in another of the second."""
    for counted, other in ((ours, theirs), (theirs, ours)):
        # A checkpoint's x0, x1, ... only count its columns, and may well be a table's x1, x2, ...
        if are_positional(counted, letter) and (numbers := _numbers(other)) and numbers == sorted(numbers):
            return
    first, second = (
        [name.replace("_", "") if NUMBERED.fullmatch(name) else identifier(name) for name in names]
        for names in (ours, theirs)
    )
    for place, name in enumerate(second):
        if match_name(name, first, letter) not in (None, place) or (
            name == first[place] and theirs[place] != ours[place] and theirs[place] in ours
        ):
            raise InputError(
                f"The models order their columns differently, {tuple(ours[:20])} and {tuple(theirs[:20])}; "
                "train both in one order."
            )


def _pairs(pairs: Sequence[tuple[str, str]]) -> str:
    """The first few pairs of matched names, in words for a remark."""
    return listing([f"{theirs} is {ours}" for theirs, ours in pairs], _MOST_SHOWN)


def renamed_model(other: Model, like: Model) -> tuple[Model, list[str]]:
    """`other` with the names of `like`, so that a name means one column throughout, and a remark on that."""
    shapes = [(model.inputs, len(model.outputs)) for model in (like, other)]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"The models have (inputs, outputs) {shapes[0]} and {shapes[1]}; give two that agree."
        )
    _require_same_order(like.input_names, other.input_names, "x")
    _require_same_order(like.output_names, other.output_names, "y")
    names = zip(other.input_names + other.output_names, like.input_names + like.output_names, strict=True)
    if not (changed := [(f"B's {theirs}", f"A's {ours}") for theirs, ours in names if theirs != ours]):
        return other, []
    renamed = replace(other, input_names=like.input_names, output_names=like.output_names)
    return renamed, [f"Columns are matched by position, under A's names: {_pairs(changed)}."]


def _split(text: str) -> list[str]:
    """The separate formulas in a text that has semicolons between them, or that is a list as Python prints it."""
    text = text.strip()
    if not (text.startswith("[") and text.endswith("]")):
        return text.split(";")
    depths = accumulate(sign.count("(") - sign.count(")") for sign in text)
    marked = (";" if sign == "," and not depth else sign for sign, depth in zip(text, depths, strict=True))
    return "".join(marked)[1:-1].split(";")


def _listed(formulas: FormulasLike, like: Model) -> tuple[list[Any], Sequence[str]]:
    """One formula for each output, and the inputs' names in them."""
    if isinstance(formulas, str) and (pair := _PRINTED_PAIR.fullmatch(formulas.strip())):
        formulas = _split(pair["formulas"]), [name.strip() for name in pair["variables"].split(",")]
    if isinstance(formulas, str):
        return [part for part in _split(formulas) if part.strip()], like.input_names
    match formulas:
        case [list(parts), list(symbols)]:  # what pykan's symbolic_formula() returns
            names = list(map(str, symbols))
            if not len(names) == len(set(names)) == like.inputs:
                raise InputError(
                    f"The formulas list {len(set(names))} variables for {like.inputs} inputs; give one each."
                )
            _require_same_order(like.input_names, names, "x")
            return parts, names
        case [*parts]:
            return parts, like.input_names
    return [formulas], like.input_names


def formula_model(formulas: FormulasLike, like: Model) -> tuple[Model, list[str]]:
    """Closed forms in the inputs of `like`, one for each output, and a remark if they use pykan's names."""
    parts, names = _listed(formulas, like)
    if len(parts) != len(like.outputs):
        raise InputError(
            f"There are {len(parts)} formulas for {len(like.outputs)} outputs; give one each, separated by ';'."
        )
    graph = Graph(like.inputs)
    variables = Variables(names)
    outputs: list[int] = []
    other_names = {place: name for place, name in enumerate(names) if name != like.input_names[place]}
    for part in parts:
        layer = part
        if not isinstance(part, Formula):
            parser = Parser(part, variables)
            layer = parser.formula()
            other_names |= parser.pykan_names
        if any(source >= like.inputs for source in layer.sources):
            raise InputError(f"A formula reads more than the model's {like.inputs} inputs; check its names.")
        outputs += graph.add(layer)
    model = graph.model(
        outputs, input_names=like.input_names, output_names=like.output_names, origin=Origin("formula")
    )
    pairs = [(typed, like.input_names[place]) for place, typed in sorted(other_names.items())]
    remark = f"The formula's variables are matched by position, as in pykan: {_pairs(pairs)}."
    return model, [remark] if pairs else []
