"""Formulas to and from text (docs/expressions.md). The text is parsed and never run."""

import ast
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cache, reduce
from typing import TYPE_CHECKING, NoReturn, TypeAlias

from polyverify.errors import InputError
from polyverify.model.formula import MAX_EXPONENT, Formula, Step, Steps, operands
from polyverify.model.functions import FUNCTIONS
from polyverify.model.lines import exact_line
from polyverify.model.notation import MAX_LENGTH, fail, syntax
from polyverify.model.variables import PI, Variables

if TYPE_CHECKING:
    import sympy

Expression: TypeAlias = "str | sympy.Basic"
MAX_DIGITS = 100
_SAFE_DIGITS = 15  # every decimal of this length is the shortest form of its float

_OTHER_NAMES = {"Abs": "abs", "Min": "min", "Max": "max", "sign": "sgn", "ln": "log"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tanh")
}
_CALLS = {name for name in FUNCTIONS if name.isidentifier() and name != "x"}
_ARITHMETIC: dict[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}


def variables(text: str) -> tuple[str, ...]:
    """The variables of an expression, in order of first appearance."""
    names = (node.id for node in syntax(text)[1] if isinstance(node, ast.Name) and node.id not in PI)
    return tuple(dict.fromkeys(names))


def _is_condition(node: ast.expr) -> bool:
    """Whether a syntax node is true or false, as opposed to a number."""
    return isinstance(node, ast.BoolOp | ast.Compare) or isinstance(getattr(node, "op", None), ast.Not)


class Parser:
    """Reads one expression into `steps`. A condition becomes the R-function with this `alpha`."""

    def __init__(self, expression: Expression, known: Variables, alpha: float = 0.0) -> None:
        if not isinstance(expression, str):
            from polyverify.model.sympy_text import sympy_text  # SymPy takes half a second to import

            expression = sympy_text(expression, known)
        self.text, self.nodes = syntax(expression)
        self.encoded = self.text.encode()  # `ast` counts in bytes
        self.variables = known
        self.alpha = alpha
        self.steps = Steps()
        self._places: dict[ast.expr, int] = {}  # of the step that holds each converted node's value
        self.pykan_names: dict[int, str] = {}  # the inputs that were named by counting from 1
        self._spellings: dict[int, str] = {}
        self._counts_from_zero = False
        self._meanings = cache(known.meanings)
        self._line_at = cache(lambda place: exact_line(self.steps.formula(place)))

    def formula(self, boolean: bool = False) -> Formula:
        """The whole expression, which must be a condition if `boolean`, and else a number."""
        for node in self.nodes:
            self._places[node] = self._convert(node)
        return self.steps.formula(self.place(self.nodes[-1], boolean))

    def _fail(self, node: ast.expr, problem: str) -> NoReturn:
        """Refuse the expression, pointing at the place where this node starts."""
        fail(self.text, len(self.encoded[: node.col_offset].decode()), problem)

    def place(self, node: ast.expr, boolean: bool = False) -> int:
        """The place of the step with a node's value. The node must be a condition if `boolean`, and else a number."""
        if _is_condition(node) and not boolean:
            self._fail(node, "this is a condition where a number is needed; write arithmetic here")
        if boolean and not _is_condition(node):
            self._fail(node, "this is a number where a condition is needed; compare it, as in x <= 1")
        return self._places[node]

    def _chain(self, operation: str, places: Sequence[int], *parameter: float) -> int:
        """The step that joins all the places by a binary operation, from the left."""
        return reduce(lambda left, right: self.steps.add(operation, left, right, *parameter), places)

    def _constant(self, node: ast.expr) -> Fraction | None:
        """The exact value of a converted node, if it is plain arithmetic on numbers alone."""
        has_names = any(isinstance(inner, ast.Name) for inner in ast.walk(node))
        line = None if has_names else self._line_at(self.place(node))
        return line.offset if line else None

    def _convert(self, node: ast.expr) -> int:
        """Add the steps of one syntax node, whose operands are converted already, and give its value's place."""
        match node:
            case ast.Constant(value) if type(value) in (int, float):
                return self._literal(node)
            case ast.Name(name) if name in PI and not self._meanings(name):
                return self.steps.add("pi")
            case ast.Name(name):
                return self.steps.add("input", self._input(node, name))
            case ast.UnaryOp(ast.Not(), x):
                return self.steps.add("not", self.place(x, True))
            case ast.UnaryOp(ast.UAdd(), x):
                return self.place(x)
            case ast.UnaryOp(ast.USub(), x):
                return self.steps.add("neg", self.place(x))
            case ast.BinOp(x, ast.Pow(), y):
                return self._power(x, y)
            case ast.BinOp(_, ast.Div(), y) if self._constant(y) == 0:
                self._fail(y, "this divides by zero; change the divisor")
            case ast.BinOp(x, sign, y) if type(sign) in _ARITHMETIC:
                return self.steps.add(_ARITHMETIC[type(sign)], self.place(x), self.place(y))
            case ast.BoolOp(sign, parts):
                places = [self.place(part, True) for part in parts]
                return self._chain(type(sign).__name__.lower(), places, self.alpha)
            case ast.Compare(first, signs, rest):
                return self._chain("and", [*map(self._compare, [first, *rest], rest, signs)], self.alpha)
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(node, _OTHER_NAMES.get(name, name), [self.place(x) for x in arguments])
            case ast.Call(ast.Attribute(attr=name)):
                self._fail(node, f"a function takes no prefix; write {name}(x)")
            case ast.Call(function) if not isinstance(function, ast.Name):
                self._fail(node, "an operator is missing before the bracket; write a product as 2*(x + 1)")
            case ast.Tuple():
                self._fail(node, "a comma joins nothing; use 'and' for conditions and a point for decimals")
        self._fail(node, "this is not allowed; use numbers, variables, + - * / **, comparisons, and, or, not")

    def _input(self, node: ast.expr, name: str) -> int:
        """The number of the one variable that a name means. A name with two meanings is refused."""
        words = self.variables.words
        if not (places := self._meanings(name)):
            self._fail(node, f"{name[:60]!r} is no variable; use {', '.join(words[:20])}")
        if len(places) > 1:
            spellings = " or ".join(words[place] for place in places)
            self._fail(node, f"{name!r} is an input and an output; write {spellings}")
        (place,) = places
        if name in PI and name != words[place]:
            remedy = f"write {words[place]}, or {self.variables.pi} for the number"
            self._fail(node, f"{name} can be read in two ways; {remedy}")
        if place not in self._spellings:
            self._note_counting(node, name, place)
        if (first := self._spellings.setdefault(place, name)) != name:
            self._fail(node, f"{name!r} and {first!r} are the same variable; spell it one way")
        return place

    def _note_counting(self, node: ast.expr, name: str, place: int) -> None:
        """Refuse a mix of names that count the inputs from 1 and from 0."""
        if self.variables.pykan_input(name) == place:
            self.pykan_names[place] = name
        elif name.lower() == f"x{place}":
            self._counts_from_zero = True
        if self.pykan_names and self._counts_from_zero:
            self._fail(node, "x_1 counts the inputs from 1, as pykan does, and x0 from 0; use one of the two")

    def _literal(self, node: ast.Constant) -> int:
        """A number, exactly as typed. One with more digits than a float holds becomes a sum of constants."""
        source = self.encoded[node.col_offset : node.end_col_offset].decode()
        if not re.fullmatch(rf"[\d._]{{1,{MAX_DIGITS}}}([eE][-+]?\d{{1,4}})?", source):
            self._fail(node, f"write this number as a decimal of at most {MAX_DIGITS} digits")
        _, digits, exponent = Decimal(source).as_tuple()
        parts = [Decimal(source)]
        if Decimal(repr(float(source))) != parts[0]:
            chunks = ((i, digits[i : i + _SAFE_DIGITS]) for i in range(0, len(digits), _SAFE_DIGITS))
            parts = [Decimal((0, d, int(exponent) + len(digits) - i - len(d))) for i, d in chunks if any(d)]
        if any(Decimal(repr(float(part))) != part for part in parts):
            self._fail(node, "this number is outside the range of floats; change the units")
        return self._chain("add", [self.steps.add("const", float(part)) for part in parts])

    def _power(self, x: ast.expr, y: ast.expr) -> int:
        """Add x**y: by square roots and a whole power if y is a multiple of ¼, and else as exp(y log x)."""
        base = self.place(x)
        exponent = self._constant(y)
        add = self.steps.add
        if exponent is None or exponent.denominator not in (1, 2, 4):
            return add("call", add("mul", self.place(y), add("call", base, "log")), "exp")
        if abs(exponent.numerator) > MAX_EXPONENT:
            self._fail(y, f"the exponent is past the limit of {MAX_EXPONENT}; use a smaller one")
        for _ in range(exponent.denominator // 2):
            base = add("call", base, "sqrt")
        return base if exponent.numerator == 1 else add("pow", base, exponent.numerator)

    def _compare(self, x: ast.expr, y: ast.expr, sign: ast.cmpop) -> int:
        """Add one comparison, as the step "ge" with the larger side first."""
        if isinstance(sign, ast.Gt | ast.GtE):
            return self.steps.add("ge", self.place(x), self.place(y))
        if not isinstance(sign, ast.Lt | ast.LtE):
            self._fail(y, "only <=, >=, < and > compare; use one of them")
        return self.steps.add("ge", self.place(y), self.place(x))

    def _call(self, node: ast.expr, name: str, places: list[int]) -> int:
        """Add the call of a named function on the values at these places."""
        if name in ("min", "max"):
            if len(places) < 2:
                self._fail(node, f"{name} takes two numbers or more; write {name}(x, y)")
            return self._chain(name, places)
        if name not in _CALLS:
            self._fail(node, f"{name[:60]!r} is no function; use abs, sqrt, exp, log, sin, cos, min or max")
        if len(places) != 1:
            self._fail(node, f"{name} takes one number; write {name}(x)")
        return self.steps.add("call", places[0], name)


def checked_alpha(alpha: float) -> float:
    """The α of an R-function as a float, if it lies in (-1, 1]."""
    if not -1 < alpha <= 1:
        raise InputError(f"α is {alpha}; give a number above -1 and at most 1.")
    return float(alpha) + 0.0


def parse_formula(text: Expression, names: Sequence[str]) -> Formula:
    """Read arithmetic as a formula, in which the variable `names[i]` reads node i."""
    return Parser(text, Variables(names)).formula()


def parse_region(text: str, names: Sequence[str], alpha: float = 0.0) -> Formula:
    """Read constraints joined by and, or and not, as the R-function that is positive where they hold."""
    return Parser(text, Variables(names), checked_alpha(alpha)).formula(boolean=True)


# Each operator's text, and how tightly it binds.
_INFIX = {
    "or": (" or ", 1),
    "and": (" and ", 2),
    "add": (" + ", 5),
    "sub": (" - ", 5),
    "mul": ("*", 6),
    "div": ("/", 6),
}
_NOT, _COMPARISON, _MINUS, _POWER, _ATOM = 3, 4, 7, 8, 9


def _step_text(step: Step, x: list[tuple[str, int]], known: Variables) -> tuple[str, int]:
    """A step's text and how tightly it binds, given the same pair for each operand in `x`."""

    def wrapped(index: int, least: int) -> str:
        return x[index][0] if x[index][1] >= least else f"({x[index][0]})"

    match step[0]:
        case "input":
            return known.words[step[1]], _ATOM
        case "const":
            return repr(step[1]).removesuffix(".0"), _MINUS if math.copysign(1, step[1]) < 0 else _ATOM
        case "pi":
            return known.pi, _ATOM
        case "neg":
            return f"-{wrapped(0, _MINUS)}", _MINUS
        case "not":
            return f"not {wrapped(0, _NOT)}", _NOT
        case "pow":
            return f"{wrapped(0, _ATOM)}**{step[2]}", _POWER
        case "call" if step[2] in _CALLS:
            return f"{step[2]}({x[0][0]})", _ATOM
        case "call":  # a name such as 1/x^2 is its own formula
            return step[2].replace("^", "**").replace("x", wrapped(0, _ATOM)), _INFIX["div"][1]
        case "min" | "max":
            return f"{step[0]}({x[0][0]}, {x[1][0]})", _ATOM
        case "ge":
            larger, smaller = wrapped(0, _COMPARISON + 1), wrapped(1, _COMPARISON + 1)
            bound = re.fullmatch(r"-?\d[\d.]*(e[-+]\d+)?", larger)
            return f"{smaller} <= {larger}" if bound else f"{larger} >= {smaller}", _COMPARISON
    sign, strength = _INFIX[step[0]]
    return wrapped(0, strength) + sign + wrapped(1, strength + 1), strength


def formula_text(formula: Formula, names: Sequence[str], most: int = MAX_LENGTH) -> str:
    """Text that parses to the same formula, α aside. Past `most` characters it ends in an ellipsis."""
    return spelled_formula(formula, Variables(names), most)


def spelled_formula(formula: Formula, known: Variables, most: int) -> str:
    """`formula_text` for variables that may include outputs."""
    texts: list[tuple[str, int]] = []
    last_use = {i: place for place, step in enumerate(formula.steps) for i in operands(step)}
    for place, step in enumerate(formula.steps):
        text, strength = _step_text(step, [texts[i] for i in operands(step)], known)
        texts.append((text if len(text) <= most else text[:most] + "…", strength))
        for i in operands(step):
            if last_use[i] == place:
                texts[i] = "", _ATOM
    return texts[-1][0]
