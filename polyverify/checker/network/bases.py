"""The bases of edges, as Taylor coefficients of their pieces (proofs/cells.md)."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.functions import FUNCTIONS, KINKED, taylor
from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.network.strict_json import Json, Rejected, fields, indices, integer, real, require

MAX_DEGREE = 32
MAX_KNOTS = 20_000
Expansion = tuple[Ints, Interval]


class Basis(ABC):
    """Functions of u = a*x + b. The piece number at u counts the `breaks` <= u and the `strict_breaks` < u."""

    size: int
    polynomial_degree: int | None = None
    breaks: tuple[float, ...] = ()
    strict_breaks: tuple[float, ...] = ()
    may_jump = False  # whether the functions may jump from one piece to the next
    may_kink = True  # whether they or their first derivatives may
    argument = Fraction(1), Fraction(0)

    @abstractmethod
    def expand(self, piece: Ints, u: Interval, order: int) -> Expansion:
        """Which w functions are active at each of n places, (n, w), and their f^(k)/k!, (order + 1, n, w).

        Each piece's formula is continued beyond the piece. An index outside the basis stands for weight 0.
        """

    @property
    def family(self) -> Hashable:
        """Bases of one family can be expanded in one pass."""
        return self

    def expand_family(self, members: Sequence[tuple["Basis", Ints]], u: Interval, order: int) -> Expansion:
        """As `expand`, for some bases of the family with their pieces. `u` has all their places, in order."""
        return self.expand(np.concatenate([piece for _, piece in members]), u, order)

    def piece(self, u: Floats) -> Ints:
        """The number of the piece at each u."""
        passed = np.searchsorted(self.breaks, u, "right") + np.searchsorted(self.strict_breaks, u, "left")
        return np.asarray(passed)


def _padded(x: Interval, axis: int, before: int, after: int) -> Interval:
    """With zeros before and after it along an axis."""
    shape, place = list(x.lo.shape), [slice(None)] * x.lo.ndim
    shape[axis], place[axis] = shape[axis] + before + after, slice(before, before + shape[axis])
    padded = Interval(np.zeros(shape), np.zeros(shape))
    padded.lo[tuple(place)], padded.hi[tuple(place)] = x.lo, x.hi
    return padded


def _times_line(series: Interval, value: Interval) -> Interval:
    """The Taylor coefficients, along the first axis, of (value + t) times a series in t."""
    return series * value + _padded(series[:-1], 0, 1, 0) if len(series.lo) > 1 else series * value


def _one(order: int, *shape: int) -> Interval:
    """The Taylor coefficients of the constant 1."""
    return _padded(Interval(np.ones((1, *shape))), 0, 0, order)


class _Spline(Basis):
    """B-splines. Piece p is that between the `padded` knots p + degree and p + degree + 1."""

    degree: int
    padded: Floats
    first_active = 0  # on piece 0
    drops = False  # whether a B-spline counts as 0 if its recursion divides by 0

    @property
    def family(self) -> Hashable:
        return type(self), self.degree, self.drops

    def expand(self, piece: Ints, u: Interval, order: int) -> Expansion:
        return self.expand_family([(self, piece)], u, order)

    def expand_family(self, members: Sequence[tuple[Any, Ints]], u: Interval, order: int) -> Expansion:
        """The recursion of Cox and de Boor, on series of shape (order + 1, level + 1, n)."""
        degree, nearby = self.degree, np.arange(2 * self.degree + 2)[:, None]
        knots = np.hstack([basis.padded[piece + nearby] for basis, piece in members])
        series = _one(order, 1, knots.shape[1])
        for level in range(1, degree + 1):
            start, end = knots[degree + 1 - level : degree + 1], knots[degree + 1 : degree + 1 + level]
            scaled = series * (Interval(end) - start).reciprocal().where(end > start, 0.0)
            rising, falling = _times_line(scaled, u - start), -_times_line(scaled, u - end)
            series = _padded(rising, 1, 1, 0) + _padded(falling, 1, 0, 1)
            if self.drops:
                apart = knots[degree : degree + level + 2] > knots[degree - level : degree + 2]
                series = series.where(apart[:-1] & apart[1:], 0.0)
        first = np.concatenate([piece for _, piece in members]) + self.first_active
        active = first[:, None] + np.arange(degree + 1)
        return active, Interval(series.lo.swapaxes(1, 2), series.hi.swapaxes(1, 2))


@dataclass(unsafe_hash=True)
class Clamped(_Spline):
    """B-splines whose end knots are repeated. The first and the last piece continue beyond them."""

    degree: int
    knots: tuple[float, ...]

    def __post_init__(self) -> None:
        require(len(self.knots) >= 2 and all(a < b for a, b in pairwise(self.knots)), "knots do not increase")
        self.size = len(self.knots) - 1 + self.degree
        self.polynomial_degree = self.degree
        self.breaks = self.knots[1:-1]
        self.padded = np.array(self.knots[:1] * self.degree + self.knots + self.knots[-1:] * self.degree)
        self.may_jump, self.may_kink = self.degree < 1, self.degree < 2


@dataclass(unsafe_hash=True)
class BSpline(_Spline):
    """As pykan computes it: zero beyond the knots, and zero wherever the recursion divides by 0."""

    degree: int
    knots: tuple[float, ...]

    def __post_init__(self) -> None:
        knots, order = self.knots, self.degree + 1
        are_sorted = all(a <= b for a, b in pairwise(knots))
        require(len(knots) > order and are_sorted, "knots are unsorted or too few")
        self.size = len(knots) - order
        self.polynomial_degree = self.degree
        self.breaks = knots
        self.padded = np.array(knots[:1] * order + knots + knots[-1:] * order)
        self.first_active = -order
        self.drops = len(set(knots)) < len(knots)
        self.may_jump, self.may_kink = self.degree < 1 or self.drops, self.degree < 2 or self.drops


@dataclass(unsafe_hash=True)
class Pieces(Basis):
    """On each piece, the powers of the distance from its left knot. The first piece uses its right one."""

    degree: int
    knots: tuple[float, ...]
    origin: float

    def __post_init__(self) -> None:
        require(all(a < b for a, b in pairwise(self.knots)), "knots do not increase")
        self.size, self.polynomial_degree = (len(self.knots) + 1) * (self.degree + 1), self.degree
        self.breaks, self.may_jump = self.knots, True

    def expand(self, piece: Ints, u: Interval, order: int) -> Expansion:
        offset = u - np.array((self.knots[0], *self.knots) if self.knots else (self.origin,))[piece]
        powers = [_one(order, len(piece))]
        for _ in range(self.degree):
            powers.append(_times_line(powers[-1], offset))
        return piece[:, None] * (self.degree + 1) + np.arange(self.degree + 1), Interval.stack(powers, 2)


@dataclass(unsafe_hash=True)
class Chebyshev(Basis):
    """The Chebyshev polynomials T₀ to T_degree."""

    degree: int

    def __post_init__(self) -> None:
        self.size, self.polynomial_degree = self.degree + 1, self.degree

    def expand(self, piece: Ints, u: Interval, order: int) -> Expansion:
        series = [one := _one(order, len(piece)), _times_line(one, u)]
        while len(series) < self.size:
            series.append(2 * _times_line(series[-1], u) - series[-2])
        return np.tile(np.arange(self.size), (len(piece), 1)), Interval.stack(series[: self.size], 2)


@dataclass(unsafe_hash=True)
class Radial(Basis):
    """The Gaussians exp(-((u - knot) / width)²)."""

    knots: tuple[float, ...]
    width: float

    def __post_init__(self) -> None:
        require(self.knots != () and self.width > 0, "a Gaussian basis is empty or has no width")
        self.size = len(self.knots)

    def expand(self, piece: Ints, u: Interval, order: int) -> Expansion:
        series = taylor("gaussian", (u[:, None] - np.array(self.knots)) / self.width, order)
        scaled = Interval.stack(term / Interval(self.width) ** k for k, term in enumerate(series))
        return np.tile(np.arange(self.size), (len(piece), 1)), scaled


@dataclass(unsafe_hash=True)
class Function(Basis):
    """One named function, of the argument a·x + b."""

    name: str
    a: float
    b: float

    def __post_init__(self) -> None:
        require(self.name in FUNCTIONS, "a function is unknown")
        self.size, self.argument = 1, (Fraction(self.a), Fraction(self.b))
        if self.name in KINKED:
            self.polynomial_degree = 1
            self.breaks, self.strict_breaks = (0.0,), (0.0,)
            self.may_jump = self.name in ("step", "sgn")

    @property
    def family(self) -> Hashable:
        return self.name

    def expand(self, piece: Ints, u: Interval, order: int) -> Expansion:
        if self.name in KINKED:
            constant, slope = np.array(KINKED[self.name])[piece].T
            series = [u * slope + constant, Interval(slope), *[Interval(0.0)] * 3][: order + 1]
        else:
            series = taylor(self.name, u, order)
        return np.zeros((len(piece), 1), dtype=np.int64), Interval.stack(series)[:, :, None]


def read_basis(term: Json, stored_knots: Floats) -> Basis:
    """`term` holds the keys that describe the basis, and no others."""

    def knots() -> tuple[float, ...]:
        require(len(term["knots"]) <= MAX_KNOTS, "an edge has too many knots")
        return tuple(stored_knots[indices(term["knots"], len(stored_knots))].tolist())

    def degree(required: str, optional: str = "") -> int:
        return integer(fields(term, f"basis degree {required}", optional)["degree"], 0, MAX_DEGREE)

    match term["basis"]:
        case "bspline":
            return BSpline(degree("knots"), knots())
        case "clamped" if "intervals" in term:
            return Clamped(degree("knots intervals"), _uniform(knots(), term["intervals"]))
        case "clamped":
            return Clamped(degree("knots"), knots())
        case "pieces":
            return Pieces(degree("knots", "origin"), knots(), real(term.get("origin", 0.0)))
        case "chebyshev":
            return Chebyshev(degree(""))
        case "radial":
            return Radial(knots(), real(fields(term, "basis knots width")["width"]))
        case "function":
            fields(term, "basis name", "a b")
            return Function(term["name"], real(term.get("a", 1.0)), real(term.get("b", 0.0)))
    raise Rejected("a basis is unknown")


def _uniform(ends: tuple[float, ...], intervals: Any) -> tuple[float, ...]:
    """The format defines these knots as the floats that this expression gives."""
    (lo, hi), count = ends, integer(intervals, 1, MAX_KNOTS - 1)
    return (lo, *(lo + (hi - lo) * (i / count) for i in range(1, count)), hi)
