"""Formulas to and from text (docs/expressions.md). The text is parsed and never run."""

import ast
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache, reduce
from itertools import pairwise
from typing import TYPE_CHECKING, NoReturn, TypeAlias

from polyverify.errors import InputError
from polyverify.model.formula import MAX_EXPONENT, OPERATORS, Formula, Step, Steps, operands
from polyverify.model.functions import FUNCTIONS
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


@dataclass(frozen=True)
class _Value:
    """A parsed node: the place of its step, and whether it is a condition."""

    place: int
    boolean: bool = False
    exact: Fraction | None = None  # known for small rational constants, which may serve as exponents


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
        self.values: dict[ast.expr, _Value] = {}
        self.pykan_names: dict[int, str] = {}  # the inputs that were named by counting from 1
        self._spellings: dict[int, str] = {}
        self._counts_from_zero = False
        self._meanings = cache(known.meanings)

    def formula(self, boolean: bool = False) -> Formula:
        """The whole expression, which must be a condition if `boolean`, and else a number."""
        for node in self.nodes:
            self.values[node] = self._convert(node)
        return self.steps.formula(self.place(self.nodes[-1], boolean))

    def _fail(self, node: ast.expr, problem: str) -> NoReturn:
        fail(self.text, len(self.encoded[: node.col_offset].decode()), problem)

    def place(self, node: ast.expr, boolean: bool = False) -> int:
        """The step that holds a node's value."""
        if self.values[node].boolean and not boolean:
            self._fail(node, "this is a condition where a number is needed; write arithmetic here")
        if boolean and not self.values[node].boolean:
            self._fail(node, "this is a number where a condition is needed; compare it, as in x <= 1")
        return self.values[node].place

    def _chain(self, operation: str, places: Sequence[int], *parameter: float) -> int:
        """The step that joins all the places by a binary operation, from the left."""
        return reduce(lambda left, right: self.steps.add(operation, left, right, *parameter), places)

    def _convert(self, node: ast.expr) -> _Value:
        """Add the steps of one syntax node, whose operands are converted already."""
        match node:
            case ast.Constant(value) if type(value) in (int, float):
                return self._literal(node)
            case ast.Name(name) if name in PI and not self._meanings(name):
                return _Value(self.steps.add("pi"))
            case ast.Name(name):
                return _Value(self.steps.add("input", self._input(node, name)))
            case ast.UnaryOp(ast.Not(), x):
                return _Value(self.steps.add("not", self.place(x, True)), True)
            case ast.UnaryOp(ast.UAdd(), x):
                return _Value(self.place(x), exact=self.values[x].exact)
            case ast.UnaryOp(ast.USub(), x):
                exact = self.values[x].exact
                return _Value(self.steps.add("neg", self.place(x)), exact=exact and -exact)
            case ast.BinOp(x, ast.Pow(), y):
                return _Value(self._power(x, y))
            case ast.BinOp(x, sign, y) if type(sign) in _ARITHMETIC:
                return self._arithmetic(x, _ARITHMETIC[type(sign)], y)
            case ast.BoolOp(sign, parts):
                places = [self.place(part, True) for part in parts]
                return _Value(self._chain(type(sign).__name__.lower(), places, self.alpha), True)
            case ast.Compare(first, signs, rest):
                pairs = zip(pairwise([first, *rest]), signs, strict=True)
                return _Value(self._chain("and", [self._compare(*p, s) for p, s in pairs], self.alpha), True)
            case ast.Call(ast.Name(name), arguments, []):
                places = [self.place(x) for x in arguments]
                return _Value(self._call(node, _OTHER_NAMES.get(name, name), places))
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
            self._fail(
                node, f"{name!r} is an input and an output; write {words[places[0]]} or {words[places[1]]}"
            )
        (place,) = places
        if name in PI and name != words[place]:
            self._fail(
                node,
                f"{name} can be read in two ways; write {words[place]}, or {self.variables.pi} for the number",
            )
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

    def _literal(self, node: ast.Constant) -> _Value:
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
        places = [self.steps.add("const", float(part)) for part in parts]
        return _Value(self._chain("add", places), exact=Fraction(Decimal(source)))

    def _arithmetic(self, x: ast.expr, operation: str, y: ast.expr) -> _Value:
        a, b = self.values[x].exact, self.values[y].exact
        if operation == "div" and b == 0:
            self._fail(y, "this divides by zero; change the divisor")
        small = all(v is not None and max(abs(v.numerator), v.denominator) < 2**64 for v in (a, b))
        place = self.steps.add(operation, self.place(x), self.place(y))
        return _Value(place, exact=OPERATORS[operation](a, b) if small else None)

    def _power(self, x: ast.expr, y: ast.expr) -> int:
        """x**y by square roots and a whole power if y is a multiple of ¼, and else as exp(y log x)."""
        base = self.place(x)
        exponent = self.values[y].exact
        add = self.steps.add
        if exponent is None or exponent.denominator not in (1, 2, 4):
            return add("call", add("mul", self.place(y), add("call", base, "log")), "exp")
        if abs(exponent.numerator) > MAX_EXPONENT:
            self._fail(y, f"the exponent is past the limit of {MAX_EXPONENT}; use a smaller one")
        for _ in range(exponent.denominator // 2):
            base = add("call", base, "sqrt")
        return base if exponent.numerator == 1 else add("pow", base, exponent.numerator)

    def _compare(self, x: ast.expr, y: ast.expr, sign: ast.cmpop) -> int:
        if isinstance(sign, ast.Gt | ast.GtE):
            return self.steps.add("ge", self.place(x), self.place(y))
        if not isinstance(sign, ast.Lt | ast.LtE):
            self._fail(y, "only <=, >=, < and > compare; use one of them")
        return self.steps.add("ge", self.place(y), self.place(x))

    def _call(self, node: ast.expr, name: str, places: list[int]) -> int:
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
    """Arithmetic, in which the variable `names[i]` reads node i."""
    return Parser(text, Variables(names)).formula()


def parse_region(text: str, names: Sequence[str], alpha: float = 0.0) -> Formula:
    """Boolean constraints, as the R-function that is positive where they hold."""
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
