"""An edge's polynomial pieces in short decimals, with a remainder that covers their rounding."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from polyverify.claim_shapes import EdgesEntry
from polyverify.digits import above, below, exact


@dataclass(frozen=True)
class PrintedEdge:
    """Each of `pieces` is (low, high, polynomial in x). From low up to high, the edge is within `remainder` of it."""

    source: int
    target: int
    pieces: list[tuple[str, str, str]]
    remainder: Fraction


def _term(coefficient: float, offset: str, power: int) -> str:
    factor = "" if power == 0 else f"*{offset}" if power == 1 else f"*{offset}**{power}"
    return f"{'-' if coefficient < 0 else '+'} {exact(abs(coefficient))}{factor}"


def _polynomial(row: Sequence[float], origin: float, ends: Sequence[float]) -> tuple[str, Fraction]:
    """The text of Σ row[k]·(x − origin)^k, and how far its decimals move it between the ends."""
    centre = Fraction(exact(origin))
    shift, reach = centre - Fraction(origin), max(abs(Fraction(end) - centre) for end in ends)
    offset = f"(x {'+' if origin < 0 else '-'} {exact(abs(origin))})" if origin else "x"
    terms, moved = [], Fraction(0)
    for k in range(len(row)):
        # The exact coefficient of (x − centre)^k, by the binomial theorem.
        wanted = sum(Fraction(row[j]) * math.comb(j, k) * shift ** (j - k) for j in range(k, len(row)))
        moved += abs(wanted - Fraction(exact(float(wanted)))) * reach**k
        if float(wanted):
            terms.append(_term(float(wanted), offset, k))
    return " ".join(terms).removeprefix("+ ") or "0", moved


def inward(lo: float, hi: float) -> tuple[str, str]:
    """Decimals that lie between two knots, so that what holds between the knots holds between them."""
    return above(lo, 17), below(hi, 17)


def printed_edges(entries: Sequence[EdgesEntry]) -> Iterator[PrintedEdge]:
    """Each edge among the `edges` of a claim of `regions`, as it is printed."""
    for entry in entries:
        (lo, hi), knots = entry["interval"], entry["knots"]
        origins = [knots[0], *knots] if knots else [entry["origin"]]
        intervals = list(pairwise([lo, *knots, hi]))
        for target, rows, remainder in zip(
            entry["targets"], entry["coefficients"], entry["remainders"], strict=True
        ):
            found = list(map(_polynomial, rows, origins, intervals))
            pieces = [(*inward(*ends), text) for ends, (text, _) in zip(intervals, found, strict=True)]
            total = Fraction(remainder) + max(moved for _, moved in found)
            yield PrintedEdge(entry["source"], entry["layer"] + target, pieces, total)
