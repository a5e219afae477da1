"""An edge's polynomial pieces in short decimals, with a remainder that covers their rounding."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from polyverify.claim_shapes import EdgesEntry
from polyverify.digits import above, below, exact

# The coefficients of the powers of x - origin, the origin, and the ends of the piece.
StatedPiece = tuple[list[float], float, tuple[float, float]]


@dataclass(frozen=True)
class PrintedEdge:
    """An edge as the terminal lists it.

    Each of `pieces` is (low, high, polynomial in x). From low up to high, the edge is within `remainder` of it.
    """

    source: int
    target: int
    pieces: list[tuple[str, str, str]]
    remainder: Fraction


def _term(coefficient: float, offset: str, power: int) -> str:
    """One term of a polynomial as text, with its sign in front."""
    factor = "" if power == 0 else f"*{offset}" if power == 1 else f"*{offset}**{power}"
    return f"{'-' if coefficient < 0 else '+'} {exact(abs(coefficient))}{factor}"


def _polynomial(row: Sequence[float], origin: float, ends: Sequence[float]) -> tuple[str, Fraction]:
    """The text of Σ row[k]·(x − origin)^k, and how far its decimals move it between the ends."""
    centre = Fraction(exact(origin))
    shift = centre - Fraction(origin)
    radius = max(abs(Fraction(end) - centre) for end in ends)
    offset = f"(x {'+' if origin < 0 else '-'} {exact(abs(origin))})" if origin else "x"
    terms = []
    moved = Fraction(0)
    for k in range(len(row)):
        # The exact coefficient of (x − centre)^k, by the binomial theorem.
        wanted = sum(Fraction(row[j]) * math.comb(j, k) * shift ** (j - k) for j in range(k, len(row)))
        moved += abs(wanted - Fraction(exact(float(wanted)))) * radius**k
        if float(wanted):
            terms.append(_term(float(wanted), offset, k))
    return " ".join(terms).removeprefix("+ ") or "0", moved


def inward(lo: float, hi: float) -> tuple[str, str]:
    """Decimals that lie between two knots, so that what holds between the knots holds between them."""
    return above(lo, 17), below(hi, 17)


def stated_edges(entries: Sequence[EdgesEntry]) -> Iterator[tuple[int, int, list[StatedPiece], float]]:
    """Each edge among the `edges` of a claim of `regions`: its source, its target, its pieces and its remainder."""
    for entry in entries:
        (lo, hi), knots = entry["interval"], entry["knots"]
        origins = [knots[0], *knots] if knots else [entry["origin"]]
        edges = zip(entry["targets"], entry["coefficients"], entry["remainders"], strict=True)
        for target, rows, remainder in edges:
            pieces = list(zip(rows, origins, pairwise([lo, *knots, hi]), strict=True))
            yield entry["source"], entry["layer"] + target, pieces, remainder


def printed_edges(entries: Sequence[EdgesEntry]) -> Iterator[PrintedEdge]:
    """Each of the `stated_edges` as it is printed."""
    for source, target, pieces, remainder in stated_edges(entries):
        texts, moves = zip(*(_polynomial(*piece) for piece in pieces), strict=True)
        printed = [(*inward(*ends), text) for (*_, ends), text in zip(pieces, texts, strict=True)]
        yield PrintedEdge(source, target, printed, Fraction(remainder) + max(moves))
