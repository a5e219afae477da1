"""Conditions and quantities over a model's inputs and outputs (docs/expressions.md).

In their formulas, input i of the model is node i, and output j is node `inputs + j`. Any of the model's
own nodes k, which only a fitted condition reads, is node `inputs + outputs + k`.
"""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.errors import InputError
from polyverify.model.expressions import Expression, Parser, spelled_formula
from polyverify.model.formula import Formula, Steps
from polyverify.model.notation import require_length
from polyverify.model.variables import Variables

MAX_NESTING = 50  # levels at which `and` and `or` alternate
_COMPARISON = re.compile(r"([<>]=?|[≤≥⩽⩾])")
_CONNECTIVE = re.compile(r"\b(and|or|not)\b")


@dataclass(frozen=True)
class Atom:
    """One comparison: `smaller < larger` if it is `strict`, and else `smaller <= larger`."""

    smaller: Formula
    larger: Formula
    strict: bool

    @cached_property
    def formula(self) -> Formula:
        """smaller - larger: the atom says that this is below 0, or at most 0."""
        steps = Steps()
        return steps.formula(steps.add("sub", steps.include(self.smaller), steps.include(self.larger)))


@dataclass(frozen=True)
class And:
    """The condition that all of two or more parts hold. No part is an `And` itself."""

    parts: tuple["Condition", ...]


@dataclass(frozen=True)
class Or:
    """The condition that any of two or more parts holds. No part is an `Or` itself."""

    parts: tuple["Condition", ...]


Condition = Atom | And | Or


def atoms(condition: Condition) -> Iterator[Atom]:
    """The comparisons in a condition, from left to right."""
    if isinstance(condition, Atom):
        yield condition
    else:
        for child in condition.parts:
            yield from atoms(child)


def variables_of(condition: Condition) -> set[int]:
    """The nodes that a condition's formulas read."""
    return {node for atom in atoms(condition) for node in (*atom.smaller.sources, *atom.larger.sources)}


def renumbered(condition: Condition, nodes: Sequence[int]) -> Condition:
    """The same condition, reading `nodes[i]` wherever it read node i."""
    if not isinstance(condition, Atom):
        return type(condition)(tuple(renumbered(child, nodes) for child in condition.parts))
    smaller, larger = (side.renumbered(nodes) for side in (condition.smaller, condition.larger))
    return Atom(smaller, larger, condition.strict)


def conjuncts(condition: Condition | None) -> tuple[Condition, ...]:
    """The parts that must all hold."""
    if condition is None:
        return ()
    return condition.parts if isinstance(condition, And) else (condition,)


def all_of(conditions: Iterable[Condition | None]) -> Condition | None:
    """The condition that all of these hold, each stated once; None if there are none."""
    parts = list(dict.fromkeys(child for condition in conditions for child in conjuncts(condition)))
    return joined(And, parts) if parts else None


def joined(kind: type[And] | type[Or], parts: Iterable[Condition]) -> Condition:
    """The `And` or the `Or` of one or more parts, with parts of the same kind flattened into it."""
    flat = [inner for child in parts for inner in (child.parts if isinstance(child, kind) else [child])]
    return kind(tuple(flat)) if len(flat) > 1 else flat[0]


def negation(condition: Condition) -> Condition:
    """The condition that holds exactly where this one fails, wherever its formulas are defined."""
    if isinstance(condition, Atom):
        return Atom(condition.larger, condition.smaller, not condition.strict)
    return (Or if isinstance(condition, And) else And)(tuple(map(negation, condition.parts)))


def holds(condition: Condition, values: Floats) -> Bools:
    """Test a condition in floats at n points, given `values` of shape (variables, n). An undefined atom is false."""
    if isinstance(condition, Atom):
        with np.errstate(all="ignore"):
            smaller, larger = (side.forward(values)[0] for side in (condition.smaller, condition.larger))
        return np.asarray(smaller < larger if condition.strict else smaller <= larger)
    join = np.all if isinstance(condition, And) else np.any
    return np.asarray(join([holds(child, values) for child in condition.parts], axis=0))


def excess(condition: Condition, values: Floats) -> Floats:
    """By how much a condition fails at n points, in floats, as for `holds`. It is negative where there is room."""
    if isinstance(condition, Atom):
        with np.errstate(all="ignore"):
            return np.asarray(condition.formula.forward(values)[0])
    join = np.max if isinstance(condition, And) else np.min
    return np.asarray(join([excess(child, values) for child in condition.parts], axis=0))


def _atom(left: Formula, sign: ast.cmpop, right: Formula) -> Atom:
    """The comparison of two sides by one of <, <=, > and >=."""
    smaller, larger = (left, right) if isinstance(sign, ast.Lt | ast.LtE) else (right, left)
    return Atom(smaller, larger, strict=isinstance(sign, ast.Lt | ast.Gt))


def _tree(parser: Parser, node: ast.expr, depth: int = 0) -> Condition:
    """The condition of a syntax node that the parser has read, with `not` pushed down to the atoms."""
    if depth > MAX_NESTING:
        raise InputError(f"The condition is nested past the limit of {MAX_NESTING} levels; flatten it.")
    negated = False
    while isinstance(node, ast.UnaryOp):
        node, negated = node.operand, not negated
    if isinstance(node, ast.BoolOp):
        parts = [_tree(parser, child, depth + 1) for child in node.values]
        tree = joined(And if isinstance(node.op, ast.And) else Or, parts)
    else:
        assert isinstance(node, ast.Compare)  # the parser has refused anything else
        sides = [parser.steps.formula(parser.place(side)) for side in (node.left, *node.comparators)]
        tree = joined(And, map(_atom, sides, node.ops, sides[1:]))
    return negation(tree) if negated else tree


def _formula_or_none(text: str, variables: Variables) -> Formula | None:
    """The formula that a text spells, or None if it is no arithmetic over these variables."""
    try:
        return Parser(text, variables).formula()
    except InputError:
        return None


def _as_word(side: str, variables: Variables) -> str | None:
    """The identifier for a side of a comparison that is a column's name as it stands, such as `Yield (%)`."""
    typed = side.strip()
    if not typed or len(places := variables.meanings(typed)) != 1:
        return None
    word = variables.words[places[0]]
    pieces = [piece for piece in _CONNECTIVE.split(typed)[::2] if piece.strip()]
    formulas = [formula for piece in pieces if (formula := _formula_or_none(piece, variables))]
    if len(formulas) < len(pieces):
        return f" {word} "
    if any(formula.sources and formula.steps != (("input", places[0]),) for formula in formulas):
        raise InputError(
            f"{typed!r} is both a name and an expression; write {word} for the name, or add brackets."
        )
    return None  # a number stays a number, even beside a column that is named 0


def _with_words(expression: Expression, variables: Variables) -> Expression:
    """The text with each column name that is no identifier replaced by the identifier for it."""
    if not isinstance(expression, str):
        return expression
    require_length(expression)

    def respelled(side: str) -> str:
        pieces = _CONNECTIVE.split(side)
        if len(pieces) > 1:
            pieces[::2] = [_as_word(piece, variables) or piece for piece in pieces[::2]]
        return _as_word(side, variables) or "".join(pieces)

    sides = _COMPARISON.split(expression)
    sides[::2] = map(respelled, sides[::2])
    return "".join(sides)


def parse_condition(text: Expression, input_names: Sequence[str], output_names: Sequence[str]) -> Condition:
    """Read comparisons joined by and, or and not, as a tree of `And` and `Or` over atoms. Strictness is kept."""
    variables = Variables(input_names, output_names)
    parser = Parser(_with_words(text, variables), variables)
    if not parser.formula(boolean=True).sources:
        raise InputError(f"The condition has no variable; use {', '.join(variables.words[:20])}.")
    return _tree(parser, parser.nodes[-1])


def parse_quantity(text: Expression, input_names: Sequence[str], output_names: Sequence[str]) -> Formula:
    """Read arithmetic over a model's inputs and outputs as a formula."""
    variables = Variables(input_names, output_names)
    return Parser(_with_words(text, variables), variables).formula()


def quantity_text(quantity: Formula, input_names: Sequence[str], output_names: Sequence[str]) -> str:
    """Text that `parse_quantity` reads with exactly the same meaning. It is never shortened."""
    return spelled_formula(quantity, Variables(input_names, output_names), sys.maxsize)


def condition_text(condition: Condition, input_names: Sequence[str], output_names: Sequence[str]) -> str:
    """Text that `parse_condition` reads with exactly the same meaning. It is never shortened."""
    variables = Variables(input_names, output_names)

    def text(branch: Condition) -> str:
        if isinstance(branch, Or):
            return " or ".join(map(text, branch.parts))
        if isinstance(branch, And):
            return " and ".join(f"({text(p)})" if isinstance(p, Or) else text(p) for p in branch.parts)
        smaller = spelled_formula(branch.smaller, variables, sys.maxsize)
        larger = spelled_formula(branch.larger, variables, sys.maxsize)
        equals = "" if branch.strict else "="
        return f"{smaller} <{equals} {larger}" if branch.smaller.sources else f"{larger} >{equals} {smaller}"

    return text(condition)
