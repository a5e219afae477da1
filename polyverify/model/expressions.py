"""Formulas to and from text (docs/expressions.md). The text is parsed and never run."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache, reduce
from itertools import pairwise
from typing import Any, NoReturn

from polyverify.errors import InputError
from polyverify.model.formula import MAX_EXPONENT, Formula, Step, Steps, operands
from polyverify.model.functions import FUNCTIONS
from polyverify.model.names import find_name, identifiers

MAX_LENGTH = 100_000
MAX_DEPTH = 1000
MAX_DIGITS = 100
_SHOWN = 36  # characters on each side of a fault
_SAFE_DIGITS = 15  # every decimal of this length is the shortest form of its float

_SYMBOLS = str.maketrans({"≤": "<=", "≥": ">=", "−": "-", "×": "*", "·": "*", "²": "**2", "³": "**3"})
_CALLS = {name for name in FUNCTIONS if name.isidentifier() and name != "x"}
_ARITHMETIC: dict[type, tuple[str, Any]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("sub", operator.sub),
    ast.Mult: ("mul", operator.mul),
    ast.Div: ("div", operator.truediv),
}
_HINTS = (
    (r"\^", "^ is no power here; write x**2"),
    (r"&", "& is no operator here; write 'and'"),
    (r"\|", "| is no operator here; write 'or', or abs(x) for an absolute value"),
    (r"==|!=|=[<>]|(?<![<>])=", "only <=, >=, < and > compare; write a band such as abs(x - y) <= 0.01"),
    (r"~|!", "this is no operator here; write 'not'"),
    (r"\b(AND|OR|NOT|And|Or|Not)\b", "write 'and', 'or' and 'not' in lower case"),
    (r"[#\x00\ud800-\udfff]", "this character has no meaning; remove it"),
)
_PRODUCT = re.compile(r"(?<![\w.])[\d.]+(?![\d.]|[eE][-+]?\d) ?(?!(and|or)\b)[^\W\d]")


def _fail(text: str, column: int, problem: str) -> NoReturn:
    start = max(0, column - _SHOWN)
    shown = text[start : column + _SHOWN].encode(errors="replace").decode()
    raise InputError(
        f"Cannot read the expression at character {column + 1}: {problem}.\n"
        f"  {shown}\n  {' ' * (column - start)}^"
    )


def _syntax(original: str) -> tuple[str, list[ast.expr]]:
    """The tidied text and its nodes, each after its operands."""
    if len(original) > MAX_LENGTH:
        raise InputError(f"The expression is past the limit of {MAX_LENGTH} characters; shorten it.")
    text = re.sub(r"\s", " ", re.sub(r"\bπ\b", "pi", original.translate(_SYMBOLS))).strip()
    if not text:
        raise InputError("The expression is empty; write one such as x**2 + y**2 <= 1.")
    for pattern, hint in _HINTS:
        if found := re.search(pattern, text):
            _fail(text, found.start(), hint)
    too_deep = InputError(f"The expression is nested past the limit of {MAX_DEPTH} operations; flatten it.")
    try:
        with warnings.catch_warnings(action="ignore"):
            pending = [(ast.parse(text, mode="eval").body, 0)]
    except SyntaxError as error:
        if found := _PRODUCT.search(text):
            _fail(text, found.end() - 1, "an operator is missing; write a product as 2*x")
        column = min((error.offset or len(text) + 1) - 1, len(text))
        _fail(text, column, f"{error.msg.split('. ')[0].rstrip('.?')}; use Python's syntax")
    except (RecursionError, MemoryError):
        raise too_deep from None
    nodes = []
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise too_deep
        nodes.append(node)
        children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        pending += [(child, depth + 1) for child in children if isinstance(child, ast.expr)]
    return text, nodes[::-1]


def variables(text: str) -> tuple[str, ...]:
    """The variables of an expression, in order of first appearance."""
    names = (node.id for node in _syntax(text)[1] if isinstance(node, ast.Name) and node.id != "pi")
    return tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class _Value:
    place: int
    boolean: bool = False
    exact: Fraction | None = None  # known for small rational constants, which may serve as exponents


class _Parser:
    def __init__(self, text: str, names: Sequence[str], alpha: float) -> None:
        self.text, self.nodes = _syntax(text)
        self.encoded = self.text.encode()  # `ast` counts in bytes
        self.names, self.spellings = names, dict[int, str]()
        self._found = cache(lambda name: find_name(name, names))
        self.alpha = alpha
        self.steps = Steps()
        self.values: dict[ast.expr, _Value] = {}

    def parse(self, boolean: bool) -> Formula:
        for node in self.nodes:
            self.values[node] = self._convert(node)
        return self.steps.formula(self._place(self.nodes[-1], boolean))

    def _fail(self, node: ast.expr, problem: str) -> NoReturn:
        _fail(self.text, len(self.encoded[: node.col_offset].decode()), problem)

    def _place(self, node: ast.expr, boolean: bool = False) -> int:
        if self.values[node].boolean and not boolean:
            self._fail(node, "this is a condition where a number is needed; write arithmetic here")
        if boolean and not self.values[node].boolean:
            self._fail(node, "this is a number where a condition is needed; compare it, as in x <= 1")
        return self.values[node].place

    def _chain(self, operation: str, places: Sequence[int], *parameter: float) -> int:
        return reduce(lambda left, right: self.steps.add(operation, left, right, *parameter), places)

    def _convert(self, node: ast.expr) -> _Value:
        match node:
            case ast.Constant(value) if type(value) in (int, float):
                return self._literal(node)
            case ast.Name("pi") if "pi" not in self.names:
                return _Value(self.steps.add("pi"))
            case ast.Name(name):
                return _Value(self.steps.add("input", self._input(node, name)))
            case ast.UnaryOp(ast.Not(), x):
                return _Value(self.steps.add("not", self._place(x, True)), True)
            case ast.UnaryOp(ast.UAdd(), x):
                return _Value(self._place(x), exact=self.values[x].exact)
            case ast.UnaryOp(ast.USub(), x):
                exact = self.values[x].exact
                return _Value(self.steps.add("neg", self._place(x)), exact=exact and -exact)
            case ast.BinOp(x, ast.Pow(), y):
                return _Value(self._power(x, y))
            case ast.BinOp(x, sign, y) if type(sign) in _ARITHMETIC:
                return self._arithmetic(x, *_ARITHMETIC[type(sign)], y)
            case ast.BoolOp(sign, parts):
                places = [self._place(part, True) for part in parts]
                return _Value(self._chain(type(sign).__name__.lower(), places, self.alpha), True)
            case ast.Compare(first, signs, rest):
                pairs = zip(pairwise([first, *rest]), signs, strict=True)
                return _Value(self._chain("and", [self._compare(*p, s) for p, s in pairs], self.alpha), True)
            case ast.Call(ast.Name(name), arguments, []):
                return _Value(self._call(node, name, [self._place(x) for x in arguments]))
            case ast.Call(ast.Attribute(attr=name)):
                self._fail(node, f"a function takes no prefix; write {name}(x)")
            case ast.Call(function) if not isinstance(function, ast.Name):
                self._fail(node, "an operator is missing before the bracket; write a product as 2*(x + 1)")
            case ast.Tuple():
                self._fail(node, "a comma joins nothing; use 'and' for conditions and a point for decimals")
        self._fail(node, "this is not allowed; use numbers, variables, + - * / **, comparisons, and, or, not")

    def _input(self, node: ast.expr, name: str) -> int:
        if (place := self._found(name)) is None:
            self._fail(node, f"{name!r} is no variable; use {', '.join(identifiers(self.names)[:20])}")
        if (first := self.spellings.setdefault(place, name)) != name:
            self._fail(node, f"{name!r} and {first!r} are the same variable; spell it one way")
        return place

    def _literal(self, node: ast.Constant) -> _Value:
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

    def _arithmetic(self, x: ast.expr, operation: str, fold: Any, y: ast.expr) -> _Value:
        a, b = self.values[x].exact, self.values[y].exact
        if operation == "div" and b == 0:
            self._fail(y, "this divides by zero; change the divisor")
        small = all(v is not None and max(abs(v.numerator), v.denominator) < 2**64 for v in (a, b))
        place = self.steps.add(operation, self._place(x), self._place(y))
        return _Value(place, exact=fold(a, b) if small else None)

    def _power(self, x: ast.expr, y: ast.expr) -> int:
        base, exponent, add = self._place(x), self.values[y].exact, self.steps.add
        if exponent is None or exponent.denominator not in (1, 2, 4):
            return add("call", add("mul", self._place(y), add("call", base, "log")), "exp")
        if abs(exponent.numerator) > MAX_EXPONENT:
            self._fail(y, f"the exponent is past the limit of {MAX_EXPONENT}; use a smaller one")
        for _ in range(exponent.denominator // 2):
            base = add("call", base, "sqrt")
        return base if exponent.numerator == 1 else add("pow", base, exponent.numerator)

    def _compare(self, x: ast.expr, y: ast.expr, sign: ast.cmpop) -> int:
        if isinstance(sign, ast.Gt | ast.GtE):
            return self.steps.add("ge", self._place(x), self._place(y))
        if not isinstance(sign, ast.Lt | ast.LtE):
            self._fail(y, "only <=, >=, < and > compare; use one of them")
        return self.steps.add("ge", self._place(y), self._place(x))

    def _call(self, node: ast.expr, name: str, places: list[int]) -> int:
        if name in ("min", "max"):
            if len(places) < 2:
                self._fail(node, f"{name} takes two numbers or more; write {name}(x, y)")
            return self._chain(name, places)
        if name not in _CALLS:
            self._fail(node, f"{name!r} is no function; use abs, sqrt, exp, log, sin, cos, min or max")
        if len(places) != 1:
            self._fail(node, f"{name} takes one number; write {name}(x)")
        return self.steps.add("call", places[0], name)


def checked_alpha(alpha: float) -> float:
    if not -1 < alpha <= 1:
        raise InputError(f"α is {alpha}; give a number above -1 and at most 1.")
    return float(alpha) + 0.0


def parse_formula(text: str, names: Sequence[str]) -> Formula:
    """Arithmetic, in which the variable `names[i]` reads node i."""
    return _Parser(text, names, 0.0).parse(boolean=False)


def parse_region(text: str, names: Sequence[str], alpha: float = 0.0) -> Formula:
    """Boolean constraints, as the R-function that is positive where they hold."""
    return _Parser(text, names, checked_alpha(alpha)).parse(boolean=True)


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


def _step_text(step: Step, x: list[tuple[str, int]], names: Sequence[str]) -> tuple[str, int]:
    def wrapped(index: int, least: int) -> str:
        return x[index][0] if x[index][1] >= least else f"({x[index][0]})"

    match step[0]:
        case "input":
            return names[step[1]], _ATOM
        case "const":
            return repr(step[1]).removesuffix(".0"), _MINUS if math.copysign(1, step[1]) < 0 else _ATOM
        case "pi":
            return "pi", _ATOM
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
    texts: list[tuple[str, int]] = []
    names = identifiers(names)
    last_use = {i: place for place, step in enumerate(formula.steps) for i in operands(step)}
    for place, step in enumerate(formula.steps):
        text, strength = _step_text(step, [texts[i] for i in operands(step)], names)
        texts.append((text if len(text) <= most else text[:most] + "…", strength))
        for i in operands(step):
            if last_use[i] == place:
                texts[i] = "", _ATOM
    return texts[-1][0]
