"""The bracketed lists that SMT-LIB files are made of. Words stay text, so numbers keep all their digits."""

import re
from dataclasses import dataclass, field

from polyverify.errors import InputError

MAX_BRACKETS = 150
_TOKEN = re.compile(r';[^\n]*|"[^"]*"|\|[^|]*\||[^\s();"|]+|\S')


@dataclass(frozen=True)
class Form:
    """What stands between two brackets, and the line on which they open."""

    line: int
    items: list["Form | str"] = field(default_factory=list)


def refusal(name: str, line: int, problem: str) -> InputError:
    """The error for a problem at a line of the file `name`."""
    return InputError(f"Cannot read {name} at line {line}: {problem}.")


def read_forms(name: str, text: str) -> list[Form]:
    """The outermost forms of the file `name`, without its comments."""
    text = re.sub(r"\r\n?", "\n", text)
    forms = []
    opened: list[Form] = []
    line = 1
    counted = 0  # the characters whose line breaks `line` includes
    for token in _TOKEN.finditer(text):
        word = token[0]
        line += text.count("\n", counted, token.start())
        counted = token.start()
        if word.startswith(";"):
            continue
        if word == "(":
            if len(opened) == MAX_BRACKETS:
                raise refusal(name, line, f"brackets nest past the limit of {MAX_BRACKETS}; flatten them")
            opened.append(Form(line))
        elif not opened:
            raise refusal(name, line, f"{word[:40]!r} stands outside all brackets; a comment starts with ;")
        elif word != ")":
            opened[-1].items.append(word)
        elif len(opened) == 1:
            forms.append(opened.pop())
        else:
            inner = opened.pop()
            opened[-1].items.append(inner)
    if opened:
        raise refusal(name, opened[0].line, "this bracket is never closed; the file may be cut short")
    return forms
