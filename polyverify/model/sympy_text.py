"""A SymPy expression as text for the one parser, by a walk of its tree. Nothing is evaluated."""

from functools import cache
from typing import Any

import sympy

from polyverify.errors import InputError, refusing
from polyverify.model.notation import require_length
from polyverify.model.symbolic import FUNCTIONS
from polyverify.model.variables import Variables

_FLOAT_BITS = 53
# The functions that SymPy has as classes of its own, with the parser's name for each.
_CALLS = {function: name for name, function in FUNCTIONS.items() if isinstance(function, sympy.FunctionClass)}
_CALLS |= {sympy.Min: "min", sympy.Max: "max"}
_OPERATORS = {
    sympy.Add: " + ",
    sympy.Mul: "*",
    sympy.Pow: "**",
    sympy.And: " and ",
    sympy.Or: " or ",
    sympy.LessThan: " <= ",
    sympy.StrictLessThan: " < ",
    sympy.GreaterThan: " >= ",
    sympy.StrictGreaterThan: " > ",
}


def _symbol(name: str, variables: Variables) -> str:
    """The parser's spelling of the variable that a SymPy symbol's name means."""
    if len(places := variables.meanings(name)) != 1:
        raise InputError(
            f"The symbol {name[:60]!r} is no single variable; use {', '.join(variables.words[:20])}."
        )
    # pykan's names stay as they are, so that the parser sees how the inputs are counted.
    return name if variables.pykan_input(name) == places[0] else variables.words[places[0]]


def _atom(node: Any, variables: Variables) -> str | None:
    """The text of a symbol or a number. None for a node that has operands."""
    if isinstance(node, sympy.Symbol):
        return _symbol(node.name, variables)
    if isinstance(node, sympy.Rational):
        return f"({node.p}/{node.q})" if node.q > 1 else f"({node.p})"
    if isinstance(node, sympy.Float):
        # A rounded Float means the digits that it prints, and a Python float its shortest decimal form.
        is_float = node._prec == _FLOAT_BITS and node == sympy.Float(float(node))
        return f"({float(node)!r})" if is_float else f"({node})"
    return variables.pi if node is sympy.pi else "exp(1)" if node is sympy.E else None


def sympy_text(expression: Any, variables: Variables) -> str:
    """Text with the meaning of `expression`, which may be arithmetic or a condition."""
    if not isinstance(expression, sympy.Basic):
        raise InputError(f"A {type(expression).__name__} is no expression; give text or a SymPy expression.")

    @cache
    def text(node: Any) -> str:
        """The text of one node of SymPy's tree, in brackets unless it is a call or a symbol."""
        if (atom := _atom(node, variables)) is not None:
            return atom
        if node.func in _OPERATORS:
            whole = f"({_OPERATORS[node.func].join(map(text, node.args))})"
        elif node.func in _CALLS:
            whole = f"{_CALLS[node.func]}({', '.join(map(text, node.args))})"
        elif node.func is sympy.Not:
            whole = f"(not {text(node.args[0])})"
        elif node.func is sympy.Heaviside and node.args[1] == 1:
            whole = f"step({text(node.args[0])})"
        else:
            raise InputError(
                f"The expression uses SymPy's {type(node).__name__}, which has no counterpart here; "
                "write it with arithmetic and functions such as exp, log, sin and Abs."
            )
        require_length(whole)
        return whole

    try:
        with refusing("A number in the expression is past the limit of 100 digits; round it."):
            return text(expression)
    except RecursionError:
        raise InputError("The expression is nested past the limit of 200 brackets; flatten it.") from None
