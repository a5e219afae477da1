"""Property files of VNN-LIB 1, as an input box and a requirement (docs/expressions.md).

A file asserts what is *unsafe*: the property holds if no input, with the model's outputs there, meets all
of its assertions. So the requirement is their negation.

The `vnnlib` package does not serve. From release 1.0 it reads only VNN-LIB 2, and earlier releases round
each decimal to a float.
"""

import json
import os
import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import NoReturn

from polyverify.data.files import decompressed, parsing, read_bytes
from polyverify.errors import InputError
from polyverify.model import Formula, Model
from polyverify.model.boxes import MAX_COORDINATE
from polyverify.model.condition_boxes import UNLIMITED, Sides, enclosing_box, on_box
from polyverify.model.conditions import MAX_NESTING, And, Atom, Condition, Or, joined, negation, variables_of
from polyverify.model.expressions import Parser
from polyverify.model.names import positional_names
from polyverify.model.variables import Variables
from polyverify.readers.s_expressions import Form, read_forms, refusal
from polyverify.storage import PathLike

MAX_BYTES = 2 << 20
_VARIABLE = re.compile(r"([xy])_(0|[1-9][0-9]{0,8})", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")
_COMPARISONS = ("<=", "<", ">=", ">", "=")
_WITHOUT_MEANING = ("set-logic", "set-info", "set-option", "get-model", "get-value")
_LAST_COMMANDS = ("check-sat", "exit")
_VERSION_2 = ("vnnlib-version", "declare-network")


@dataclass(frozen=True)
class SafetyProperty:
    """A file's property holds exactly if `requirement` holds at every input in `box`.

    The box has each input's (low, high), exactly as written, and goes wherever a `box=` does.
    """

    box: tuple[tuple[Fraction, Fraction], ...]
    requirement: Condition


def is_vnnlib_path(requirement: object) -> bool:
    """Whether a requirement names a property file, and so is no expression."""
    if isinstance(requirement, str):
        return requirement.strip().lower().endswith((".vnnlib", ".vnnlib.gz"))
    return isinstance(requirement, os.PathLike)


def read_vnnlib(path: PathLike, model: Model) -> SafetyProperty:
    """The property that a file states of the model. X_i is input i and Y_j is output j, both from 0."""
    path = Path(path)
    unsafe = _Script(path.name, model).unsafe_set(read_forms(path.name, _text(path)))
    box = enclosing_box(unsafe, model.inputs)
    if box is None or (remaining := on_box(unsafe, box, model.inputs)) is False:
        raise InputError(f"No input meets the limits in {path.name}; look for a low end above a high one.")
    sides = tuple(_side(box, source, path.name) for source in range(model.inputs))
    if remaining is True or max(variables_of(remaining), default=0) < model.inputs:
        raise InputError(
            f"{path.name} says nothing of the outputs; assert what is unsafe, as in (assert (>= Y_0 1))."
        )
    return SafetyProperty(sides, negation(remaining))


def _text(path: Path) -> str:
    """The text of a property file, which may be compressed."""
    with parsing(path.name, "gzip file"):
        data = decompressed(path.name, read_bytes(path, MAX_BYTES), MAX_BYTES)
    # Only comments may hold more than ASCII, so a byte that is replaced there changes nothing.
    return data.decode(json.detect_encoding(data), errors="replace").replace("−", "-")


def _side(box: Sides, source: int, name: str) -> tuple[Fraction, Fraction]:
    """An input's side of the box, which must be finite."""
    lo, hi = box.get(source, UNLIMITED)
    for end, word, sign in ((lo, "lower", ">="), (hi, "upper", "<=")):
        if not -MAX_COORDINATE <= end <= MAX_COORDINATE:
            raise InputError(
                f"{name} gives X_{source} no {word} limit within ±{MAX_COORDINATE}, and a proof needs a box; "
                f"add one such as (assert ({sign} X_{source} 0))."
            )
    return Fraction(lo), Fraction(hi)


def _levels(condition: Condition) -> int:
    """How deeply `and` and `or` are nested."""
    return 0 if isinstance(condition, Atom) else 1 + max(map(_levels, condition.parts))


class _Script:
    """Reads a file's commands. Arithmetic is respelled for the expression parser, which keeps it exact."""

    def __init__(self, name: str, model: Model) -> None:
        self._name = name
        self._counts = {"x": model.inputs, "y": len(model.outputs)}
        self._variables = Variables(positional_names(model.inputs), positional_names(len(model.outputs), "y"))
        self._declared: dict[str, set[int]] = {"x": set(), "y": set()}
        self._formulas: dict[str, Formula] = {}

    def unsafe_set(self, commands: list[Form]) -> Condition:
        """Run through the commands, and give the condition that all assertions hold: what the file calls unsafe."""
        assertions = []
        finished = False
        for command in commands:
            word, arguments = self._split(command)
            if word in ("declare-const", "declare-fun"):
                self._declare(command, arguments)
            elif word == "assert":
                if len(arguments) != 1:
                    self._fail(command, "assert takes one condition; join several with (and ...)")
                if finished:
                    self._fail(command, "an assertion follows the end of the query; keep one query a file")
                assertions.append((arguments[0], command))
            elif word in _LAST_COMMANDS:
                finished = True
            elif word in _VERSION_2:
                self._fail(command, "this is VNN-LIB 2; give version 1, with (declare-const X_0 Real)")
            elif word not in _WITHOUT_MEANING:
                self._fail(command, f"the command {word[:40]!r} is not read; use declare-const and assert")
        if not assertions:
            raise InputError(f"{self._name} asserts nothing; give a VNN-LIB 1 property.")
        self._require_the_models_variables()
        unsafe = joined(And, [self._condition(*assertion) for assertion in assertions])
        if _levels(unsafe) >= MAX_NESTING:
            raise InputError(f"{self._name} nests and and or past the limit of {MAX_NESTING}; flatten it.")
        return unsafe

    def _fail(self, form: Form, problem: str) -> NoReturn:
        """Refuse the file, naming the line on which this form opens."""
        raise refusal(self._name, form.line, problem)

    def _split(self, form: Form) -> tuple[str, list[Form | str]]:
        """A form's operator, and its arguments."""
        if not form.items or not isinstance(form.items[0], str):
            self._fail(form, "an operator must follow the bracket, as in (<= X_0 1)")
        return form.items[0].lower(), form.items[1:]

    def _declare(self, command: Form, arguments: list[Form | str]) -> None:
        """Note the declaration of an input X_i or an output Y_j."""
        match arguments:
            case [str(name), str(sort)] | [str(name), Form(items=[]), str(sort)] if sort.lower() == "real":
                variable = _VARIABLE.fullmatch(name)
            case _:
                self._fail(command, "only real variables are read; write (declare-const X_0 Real)")
        if variable is None:
            self._fail(command, f"{name[:40]!r} is no input or output; name them X_0, X_1, … and Y_0, Y_1, …")
        declared = self._declared[variable[1].lower()]
        if int(variable[2]) in declared:
            self._fail(command, f"{name} is declared twice; keep one query a file")
        declared.add(int(variable[2]))

    def _require_the_models_variables(self) -> None:
        """Refuse a file that does not declare exactly the model's inputs and outputs."""
        for letter, what in (("x", "inputs"), ("y", "outputs")):
            declared, count = self._declared[letter], self._counts[letter]
            if len(declared) != count:
                raise InputError(
                    f"{self._name} declares {len(declared)} {what}, and the model has {count}; "
                    "give the property that belongs to this model."
                )
            if missing := set(range(count)) - declared:
                raise InputError(
                    f"{self._name} does not declare {letter.upper()}_{min(missing)}; number the {what} from 0."
                )

    def _condition(self, item: Form | str, parent: Form) -> Condition:
        """The condition that a Boolean term states. `parent` gives the line for a message."""
        if isinstance(item, str):
            self._fail(parent, f"{item[:40]!r} stands where a condition is needed, such as (<= X_0 1)")
        word, arguments = self._split(item)
        if word in _COMPARISONS:
            return self._comparison(item, word, arguments)
        if word not in ("and", "or", "not", "=>"):
            self._fail(
                item, f"{word[:40]!r} makes no condition; start with <=, >=, <, >, =, and, or, not or =>"
            )
        parts = [self._condition(argument, item) for argument in arguments]
        match word, parts:
            case "and" | "or", [_, *_]:
                return joined(And if word == "and" else Or, parts)
            case "not", [only]:
                return negation(only)
            case "=>", [*premises, conclusion] if premises:
                return joined(Or, [*map(negation, premises), conclusion])
        self._fail(item, f"{word!r} cannot take {len(parts)} conditions; check the brackets")

    def _comparison(self, form: Form, sign: str, arguments: list[Form | str]) -> Condition:
        """The atoms of a chain such as (<= a b c). An equation becomes two inequalities."""
        if len(arguments) < 2:
            self._fail(form, f"{sign} compares two numbers or more; check the brackets")
        sides = [self._formula(argument, form) for argument in arguments]
        ascending = list(pairwise(sides))
        descending = [(right, left) for left, right in ascending]
        pairs = {"<": ascending, ">": descending, "=": ascending + descending}[sign[0]]
        return joined(And, [Atom(smaller, larger, strict="=" not in sign) for smaller, larger in pairs])

    def _formula(self, item: Form | str, parent: Form) -> Formula:
        """The formula of an arithmetic term. Files repeat their terms, so each is parsed once."""
        text = self._arithmetic(item, parent)
        if text not in self._formulas:
            try:
                self._formulas[text] = Parser(text, self._variables).formula()
            except InputError as error:
                raise InputError(f"{self._name}, line {parent.line}: {error}") from None
        return self._formulas[text]

    def _arithmetic(self, item: Form | str, parent: Form) -> str:
        """A term in the syntax of expressions."""
        if isinstance(item, str):
            return self._operand(item, parent)
        word, arguments = self._split(item)
        if word not in ("+", "-", "*", "/"):
            self._fail(item, f"{word[:40]!r} makes no number; start with +, -, * or /")
        if len(arguments) < (2 if word == "/" else 1):
            self._fail(item, f"{word} has too few numbers; check the brackets")
        operands = [self._arithmetic(argument, item) for argument in arguments]
        if word == "-" and len(operands) == 1:
            return f"(-{operands[0]})"
        return "(" + f" {word} ".join(operands) + ")"

    def _operand(self, word: str, parent: Form) -> str:
        """A number or a declared variable, in the syntax of expressions."""
        if _NUMBER.fullmatch(word):
            return str(Decimal(word))
        variable = _VARIABLE.fullmatch(word)
        if variable is None or int(variable[2]) not in self._declared[variable[1].lower()]:
            self._fail(parent, f"{word[:40]!r} is neither a declared variable nor a number such as -0.5")
        return variable[1].lower() + variable[2]
