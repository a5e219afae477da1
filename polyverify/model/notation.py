"""From an expression as people paste it to Python's syntax tree, which is never run (docs/expressions.md)."""

import ast
import re
import unicodedata
import warnings
from typing import NoReturn

from polyverify.errors import InputError

MAX_LENGTH = 100_000
MAX_DEPTH = 1000
_SHOWN = 36  # characters on each side of a fault

# The spaces keep two signs from joining into ** or //.
_SYMBOLS = str.maketrans(
    {"−": "-", "÷": " / ", "∧": " and ", "∨": " or ", "¬": " not "}
    | dict.fromkeys("\u200b\ufeff", " ")  # spaces of no width, which come along from web pages
    | dict.fromkeys("≤⩽", "<=")
    | dict.fromkeys("≥⩾", ">=")
    | dict.fromkeys("×·⋅∗", " * ")
)
_SCRIPTS = str.maketrans("⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉", "+-01234567890123456789")
_EXPONENT = re.compile("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_SECOND_POWER = re.compile(r"[⁰¹²³⁴⁵⁶⁷⁸⁹](?: +(?=[⁰¹²³⁴⁵⁶⁷⁸⁹])| *(?=\*\*|[⁺⁻]))")
_SUBSCRIPTED = re.compile(r"\bx([₀-₉]+)")
_TOKEN = re.compile(r"[\w.]+|\S")
_HINTS = (
    (r"\^", "^ is no power here; write x**2"),
    (r"&", "& is no operator here; write 'and'"),
    (r"==|!=|=[<>]|(?<![<>])=", "only <=, >=, < and > compare; write a band such as abs(x - y) <= 0.01"),
    ("%", "% has no meaning here; write 0.8 or 80, in the variable's own units"),
    ("[–—]", "a dash may be a minus or a range; write - for a minus, and a range as 1 <= x <= 2"),
    ("√", "it is unclear where this root ends; write sqrt(x)"),
    (r"~|!", "this is no operator here; write 'not'"),
    (r"[#\\\x00\ud800-\udfff]", "this character has no meaning; remove it"),
)
_SYNTAX_HINTS = (
    (r"\b(?=(AND|OR|NOT|And|Or|Not)\b)", "write 'and', 'or' and 'not' in lower case"),
    (
        r"(?<![\w.])[\d.]+(?![\d.]|[eE][-+]?\d) ?(?!(and|or)\b)(?=[^\W\d])",
        "an operator is missing; write a product as 2*x",
    ),
)


def fail(text: str, column: int, problem: str) -> NoReturn:
    """Refuse an expression, with a caret under the fault."""
    start = max(0, column - _SHOWN)
    shown = text[start : column + _SHOWN].encode(errors="replace").decode()
    raise InputError(
        f"Cannot read the expression at character {column + 1}: {problem}.\n"
        f"  {shown}\n  {' ' * (column - start)}^"
    )


def require_length(text: str) -> None:
    """Refuse a text that is too long to be read quickly."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"The expression is past the limit of {MAX_LENGTH} characters; shorten it.")


def _with_powers(text: str) -> str:
    """The text with each run of superscripts, and its sign, respelled as one exponent."""
    if found := _SECOND_POWER.search(text):
        fail(text, found.end(), "a power of a power can be read in two ways; add brackets")
    text = _EXPONENT.sub(lambda run: f"**({run[0].translate(_SCRIPTS)})", text)
    # Python would take a raised letter for a plain one, and read aᵇ as the name ab.
    raised = [sign for sign in set(text) if unicodedata.decomposition(sign).startswith("<super>")]
    if raised:
        fail(text, min(map(text.index, raised)), "only whole numbers may be superscripts; write x**y")
    return text


def _with_abs(text: str) -> str:
    """The text with bars respelled as abs. A bar closes where an operand has just ended, and opens anywhere else."""
    if "|" not in text:
        return text
    problem = "this | has no partner; write 'or' between conditions, or abs(x) for an absolute value"
    characters = list(text)
    opened: list[int] = []  # the columns of the brackets and bars that are still open
    after_operand = False
    for token in _TOKEN.finditer(text):
        sign, column = token[0], token.start()
        in_bars = bool(opened) and text[opened[-1]] == "|"
        if sign == "|" and after_operand:
            if not in_bars:
                fail(text, column, problem)
            opened.pop()
            characters[column] = ")"
            continue
        if sign == "|":
            characters[column] = " abs("
        if sign in ("|", "("):
            opened.append(column)
        elif sign == ")" and opened:
            if in_bars:
                fail(text, opened[-1], problem)
            opened.pop()
        is_word = sign[0].isalnum() or sign[0] in "._"
        after_operand = sign == ")" or (is_word and sign not in ("and", "or", "not"))
    if unclosed := [column for column in opened if text[column] == "|"]:
        fail(text, unclosed[-1], problem)
    return "".join(characters)


def _in_python_syntax(original: str) -> str:
    """The text with its mathematical signs respelled. A sign that could mean two things is refused."""
    require_length(original)
    text = re.sub(r"\s", " ", original.translate(_SYMBOLS)).strip()
    if not text:
        raise InputError("The expression is empty; write one such as x**2 + y**2 <= 1.")
    for pattern, hint in _HINTS:
        if found := re.search(pattern, text):
            fail(text, found.start(), hint)
    text = _SUBSCRIPTED.sub(lambda name: "x_" + name[1].translate(_SCRIPTS), text)
    return _with_abs(_with_powers(text)).strip()


def syntax(original: str) -> tuple[str, list[ast.expr]]:
    """Parse an expression. It gives the text in Python's syntax, and its syntax nodes, each after its operands."""
    text = _in_python_syntax(original)
    too_deep = InputError(f"The expression is nested past the limit of {MAX_DEPTH} operations; flatten it.")
    try:
        with warnings.catch_warnings(action="ignore"):
            pending = [(ast.parse(text, mode="eval").body, 0)]
    except SyntaxError as error:
        for pattern, hint in _SYNTAX_HINTS:
            if found := re.search(pattern, text):
                fail(text, found.end(), hint)
        column = min((error.offset or len(text) + 1) - 1, len(text))
        fail(text, column, f"{error.msg.split('. ')[0].rstrip('.?')}; use Python's syntax")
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
