"""Numbers and users' words in C."""

import re
from collections.abc import Iterator

from polyverify.checker.network.strict_json import Json


def literal(value: float, single: bool) -> str:
    """A C constant for a float, if `single`, or a double. It is hexadecimal, which C converts exactly."""
    digits, _, exponent = float(value).hex().partition("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}{'f' if single else ''}"


def comment(text: str, unsafe: str = r"[^\w .,()\[\]+-]") -> str:
    """A user's text with its `unsafe` characters spelt out, so that it cannot end a C comment or a line."""
    return re.sub(unsafe, lambda found: f"<U+{ord(found[0]):04X}>", text, flags=re.ASCII)


def reading_assumptions(original: Json) -> list[str]:
    """What reading the original had to assume. The file's record of its training is no assumption."""
    return [text for text in original["origin"]["assumptions"] if not text.startswith("training: ")]


def assumed_lines(original: Json) -> Iterator[str]:
    """A header's lines on how the original was read."""
    if assumptions := reading_assumptions(original):
        yield " *\n * The bound is about the original as it was read, which assumes that:"
        yield from (" *   - " + comment(text, r"[^ -~]|[*?\\]") for text in assumptions)


def condition_lines(claim: Json) -> Iterator[str]:
    """A header's lines on a domain that is less than the box."""
    if claim.get("where"):
        yield " *\n * The model holds only where the conditions in certificate.json do; report.html spells them out."
        yield " * The status has OUTSIDE for every input that fails one, and for some within rounding of failing."


def unsigned_type(largest: int) -> tuple[str, int]:
    """The narrowest type that holds the number, and its bytes."""
    size = 1 if largest < 1 << 8 else 2 if largest < 1 << 16 else 4
    return f"uint{8 * size}_t", size


def struct_table(name: str, rows: list[dict[str, int]]) -> tuple[str, int]:
    """A constant array of structures with unsigned members, and its bytes. Wide members come first, to pack."""
    types = {key: unsigned_type(max(row[key] for row in rows)) for key in rows[0]}
    keys = sorted(types, key=lambda key: -types[key][1])
    members = " ".join(f"{types[key][0]} {key};" for key in keys)
    entries = ["{" + ", ".join(str(row[key]) for key in keys) + "}" for row in rows]
    alignment = types[keys[0]][1]
    size = -(-sum(size for _, size in types.values()) // alignment) * alignment
    return array(f"struct {name} {{ {members} }}", f"{name}s", entries, 5), size * len(rows)


def array(kind: str, name: str, entries: list[str], per_line: int = 12) -> str:
    """The definition of a constant array of the type `kind`."""
    lines = (", ".join(entries[start : start + per_line]) for start in range(0, len(entries), per_line))
    return f"static const {kind} {name}[{len(entries)}] = {{\n    " + ",\n    ".join(lines) + "\n};\n"
