"""The bases of edges, as Taylor coefficients of their pieces (proofs/cells.md)."""

from abc import ABC, abstractmethod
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

    def piece(self, u: Floats) -> Ints:
        passed = np.searchsorted(self.breaks, u, "right") + np.searchsorted(self.strict_breaks, u, "left")
        return np.asarray(passed)


def _padded(x: Interval, axis: int, before: int, after: int) -> Interval:
    shape, place = list(x.lo.shape), [slice(None)] * x.lo.ndim
    shape[axis], place[axis] = shape[axis] + before + after, slice(before, before + shape[axis])
    padded = Interval(np.zeros(shape), np.zeros(shape))
    padded.lo[tuple(place)], padded.hi[tuple(place)] = x.lo, x.hi
    return padded


def _times_line(series: Interval, value: Interval) -> Interval:
    """The Taylor coefficients, along the first axis, of (value + t) times a series in t."""
    return series * value + _padded(series[:-1], 0, 1, 0) if len(series.lo) > 1 else series * value


def _one(order: int, *shape: int) -> Interval:
    return _padded(Interval(np.ones((1, *shape))), 0, 0, order)


def _cox_de_boor(
    knots: Floats, span: Ints, degree: int, u: Interval, order: int, drop: bool = False
) -> Interval:
    """The B-splines that are active on [knots[span], knots[span + 1]). `drop` zeroes any that divides by 0."""
    series = _one(order, len(span), 1)
    for level in range(1, degree + 1):
        index = span[:, None] + np.arange(1 - level, 1)
        start, end = knots[index], knots[index + level]
        scaled = series * (Interval(end) - start).reciprocal().where(end > start, 0.0)
        rising, falling = _times_line(scaled, u[:, None] - start), -_times_line(scaled, u[:, None] - end)
        series = _padded(rising, 2, 1, 0) + _padded(falling, 2, 0, 1)
        if drop:
            index = span[:, None] + np.arange(-level, 1)
            divides = (knots[index + level] > knots[index]) & (knots[index + level + 1] > knots[index + 1])
            series = series.where(divides, 0.0)
    return series


@dataclass(unsafe_hash=True)
class Clamped(Basis):
    degree: int
    knots: tuple[float, ...]

    def __post_init__(self) -> None:
        require(len(self.knots) >= 2 and all(a < b for a, b in pairwise(self.knots)), "knots do not increase")
        self.size, self.polynomial_degree = len(self.knots) - 1 + self.degree, self.degree
        self.breaks, self.may_jump = self.knots[1:-1], self.degree == 0
        self.may_kink = self.degree < 2

    def expand(self, piece: Ints, u: Interval, order: int) -> Expansion:
        knots = np.array(self.knots[:1] * self.degree + self.knots + self.knots[-1:] * self.degree)
        series = _cox_de_boor(knots, piece + self.degree, self.degree, u, order)
        return piece[:, None] + np.arange(self.degree + 1), series


@dataclass(unsafe_hash=True)
class BSpline(Basis):
    """As pykan computes it: zero beyond the knots, and zero wherever the recursion divides by 0."""

    degree: int
    knots: tuple[float, ...]

    def __post_init__(self) -> None:
        self.size, self.polynomial_degree, self.breaks = (
            len(self.knots) - self.degree - 1,
            self.degree,
            self.knots,
        )
        require(
            self.size >= 1 and all(a <= b for a, b in pairwise(self.knots)), "knots are unsorted or too few"
        )
        self.repeats = len(set(self.knots)) < len(self.knots)
        self.may_jump = self.degree == 0 or self.repeats
        self.may_kink = self.degree < 2 or self.repeats

    def expand(self, piece: Ints, u: Interval, order: int) -> Expansion:
        reach = self.degree + 1
        knots = np.array(self.knots[:1] * reach + self.knots + self.knots[-1:] * reach)
        series = _cox_de_boor(knots, piece + self.degree, self.degree, u, order, self.repeats)
        return piece[:, None] + np.arange(-reach, 0), series


@dataclass(unsafe_hash=True)
class Pieces(Basis):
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
    name: str
    a: float
    b: float

    def __post_init__(self) -> None:
        require(self.name in FUNCTIONS, "a function is unknown")
        self.size, self.argument = 1, (Fraction(self.a), Fraction(self.b))
        if self.name in KINKED:
            self.polynomial_degree, self.breaks, self.strict_breaks = 1, (0.0,), (0.0,)
            self.may_jump = self.name in ("step", "sgn")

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
