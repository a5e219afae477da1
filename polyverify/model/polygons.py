"""A simple polygon as a Boolean formula that uses each edge's half-plane once.

The method is that of Dobkin, Guibas, Hershberger and Snoeyink: a chain of edges with its ends prolonged is
split at a vertex of its convex hull, so that the two new rays cross nothing. Unlike a union of triangles, the
formula has no seam.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations

from polyverify.errors import InputError

MAX_VERTICES = 500
Vector = tuple[Fraction, Fraction]


def _minus(a: Vector, b: Vector) -> Vector:
    """The vector from b to a."""
    return a[0] - b[0], a[1] - b[1]


def _dot(a: Vector, b: Vector) -> Fraction:
    """The scalar product of two vectors."""
    return a[0] * b[0] + a[1] * b[1]


def _left(a: Vector) -> Vector:
    """The vector turned anticlockwise by a right angle."""
    return -a[1], a[0]


def _turn(a: Vector, b: Vector, c: Vector) -> Fraction:
    """Twice the signed area of the triangle: positive if c lies to the left of the line from a to b."""
    return _dot(_left(_minus(b, a)), _minus(c, a))


def _meet(a: Vector, b: Vector, c: Vector, d: Vector) -> bool:
    """Whether the segment from a to b crosses or touches that from c to d."""
    if any(max(a[i], b[i]) < min(c[i], d[i]) or max(c[i], d[i]) < min(a[i], b[i]) for i in (0, 1)):
        return False
    return _turn(a, b, c) * _turn(a, b, d) <= 0 and _turn(c, d, a) * _turn(c, d, b) <= 0


def _corners(vertices: Sequence[Sequence[float]]) -> list[Vector]:
    """The vertices at which the outline turns, anticlockwise from the leftmost."""
    if len(vertices[0]) != 2 or len(vertices) > MAX_VERTICES:
        raise InputError(f"A polygon takes pairs (x, y), up to the limit of {MAX_VERTICES}; check them.")
    ring = [(Fraction(repr(x)), Fraction(repr(y))) for x, y in vertices]
    ring = [point for i, point in enumerate(ring) if point != ring[i - 1]]
    triples = zip(ring[-1:] + ring, ring, ring[1:] + ring[:1], strict=False)
    ring = [b for a, b, c in triples if _turn(a, b, c) or _dot(_minus(b, a), _minus(c, b)) < 0]
    count = len(ring)
    if count < 3 or not all(_turn(ring[i - 2], ring[i - 1], ring[i]) for i in range(count)):
        raise InputError("The polygon has no area, or doubles back on itself; check its vertices.")
    for i, j in combinations(range(count), 2):
        if 1 < j - i < count - 1 and _meet(ring[i - 1], ring[i], ring[j - 1], ring[j]):
            raise InputError("Two edges of the polygon cross or touch; list the vertices along its outline.")
    first = ring.index(min(ring))
    ring = ring[first:] + ring[:first]
    return ring if _turn(ring[-1], ring[0], ring[1]) > 0 else ring[:1] + ring[:0:-1]


def _half_plane(a: Vector, b: Vector) -> str:
    """The constraint that a point lies to the left of the line from a to b, as text.

    Its left side is about the signed distance from the line, and exactly zero at both vertices.
    """
    ax, ay, bx, by = (f"{float(value)!r}" for value in (*a, *b))
    length = math.hypot(*map(float, _minus(b, a)))
    text = f"(({bx} - {ax})*(x1 - {ay}) - ({by} - {ay})*(x0 - {ax}))/{length:.6g} >= 0"
    return text.replace("- -", "+ ")


def _hull_vertex(chain: list[Vector]) -> int:
    """The place of an inner vertex on the hull of the chain, whose first and last edges are rays."""
    back, ahead = _minus(chain[0], chain[1]), _minus(chain[-1], chain[-2])
    inner = range(1, len(chain) - 1)
    if _dot(_left(back), ahead):
        away = _left(_minus(back, ahead))
        away = away if _dot(away, back) < 0 else (-away[0], -away[1])
    elif _dot(back, ahead) > 0:
        away = -back[0], -back[1]
    else:  # the rays point opposite ways, and the hull is a strip
        away = _left(back)
        levels = [_dot(away, chain[i]) for i in inner]
        if max(levels) == levels[0] == levels[-1]:
            away, levels = _left(ahead), [-level for level in levels]
        ray = back if levels[0] > levels[-1] else ahead
        return max(inner, key=lambda i: (levels[i - 1], -_dot(ray, chain[i])))
    # Among tied vertices, the outermost are on the hull; the one nearer the middle keeps the tree shallow.
    ends = (
        max(inner, key=lambda i: (_dot(away, chain[i]), s * _dot(_left(away), chain[i]))) for s in (1, -1)
    )
    return min(ends, key=lambda i: abs(2 * i + 1 - len(chain)))


def _chain_text(chain: list[Vector]) -> str:
    """The formula for what lies to the left of a chain of edges."""
    if len(chain) == 2:
        return _half_plane(*chain)
    i = _hull_vertex(chain)
    operation = "and" if _turn(*chain[i - 1 : i + 2]) > 0 else "or"
    return f"({_chain_text(chain[: i + 1])} {operation} {_chain_text(chain[i:])})"


def polygon_text(vertices: Sequence[Sequence[float]]) -> str:
    """The constraints that hold exactly inside the polygon, as text over the variables x0 and x1."""
    ring = _corners(vertices)
    last = ring.index(max(ring))
    return f"{_chain_text(ring[: last + 1])} and {_chain_text(ring[last:] + ring[:1])}"
