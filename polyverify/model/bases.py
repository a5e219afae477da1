"""The bases of edges. All edges that leave a node can share one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from polyverify.arrays import Floats, Ints
from polyverify.errors import InputError
from polyverify.model.functions import FUNCTIONS

MAX_DEGREE = 32
MAX_KNOTS = 20_000


@dataclass(frozen=True)
class Basis(ABC):
    """A finite family of univariate functions."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many functions the family has, and so how many coefficients an edge on it has."""
        ...

    @abstractmethod
    def matrix(self, x: Floats, slope: bool = False) -> Floats:
        """The functions, or their derivatives, at n points: shape (n, size)."""


def _validate(degree: int, knots: tuple[float, ...], least: int = 0, strict: bool = True) -> None:
    """Refuse a degree past the limit, fewer than `least` knots, or knots that do not rise (`strict`) or that fall."""
    if not 0 <= degree <= MAX_DEGREE:
        raise InputError(f"An edge has degree {degree}; use a degree from 0 to the limit of {MAX_DEGREE}.")
    if not least <= len(knots) <= MAX_KNOTS:
        raise InputError(f"An edge has {len(knots)} knots; use from {least} to the limit of {MAX_KNOTS}.")
    if not np.isfinite(knots).all():
        raise InputError("A knot is NaN or infinite; use a checkpoint from before training diverged.")
    if (np.diff(knots) <= 0 if strict else np.diff(knots) < 0).any():
        raise InputError("The knots of an edge are unsorted; give knots in increasing order.")


@dataclass(frozen=True)
class LocalForm:
    """A piecewise basis written as plain polynomials, piece by piece, for Horner's rule.

    On piece p, function `first[p] + w` is the sum over d of `powers[p, w, d] * (x - origins[p])**d`.
    """

    first: Ints
    powers: Floats
    origins: Floats


class Piecewise(Basis):
    """A polynomial basis on each piece. Piece p is [breaks[p-1], breaks[p]); the outer two are unbounded."""

    degree: int
    knots: tuple[float, ...]

    @property
    def breaks(self) -> tuple[float, ...]:
        """The knots at which one piece ends and the next begins."""
        return self.knots

    @cached_property
    @abstractmethod
    def local(self) -> LocalForm:
        """The polynomials of the functions that are active on each piece."""
        ...

    @property
    def active(self) -> Ints:
        """For each piece, the degree + 1 functions that can be nonzero on it. Past an end, the last repeats."""
        return np.asarray(np.clip(self.local.first[:, None] + np.arange(self.degree + 1), 0, self.size - 1))

    def polynomials(self, weights: Floats) -> Floats:
        """Multiply edges out into one polynomial a piece, in powers of x less the piece's origin.

        `weights` is (edges, size), and the result (degree + 1, pieces, edges).
        """
        result: Floats = np.einsum("pwd,epw->dpe", self.local.powers, weights[:, self.active], order="C")
        return result

    def horner(self, powers: Floats, x: Floats, slope: bool = False) -> Floats:
        """Evaluate (degree + 1, pieces, k) power coefficients at n points: shape (n, k)."""
        piece = self.piece(x)
        offset = (x - self.local.origins[piece])[:, None]
        if slope:
            powers = powers[1:] * np.arange(1, len(powers))[:, None, None] if self.degree else 0 * powers
        value: Floats = powers[-1].take(piece, axis=0)
        for row in powers[-2::-1]:
            value *= offset
            value += row.take(piece, axis=0)
        return value

    def piece(self, x: Floats) -> Ints:
        """The number of the piece that each point lies in."""
        return np.asarray(np.searchsorted(self.breaks, x, side="right"))

    def matrix(self, x: Floats, slope: bool = False) -> Floats:
        """All functions at n points, from the degree + 1 active ones. Padding takes those that lie past an end."""
        order = self.degree + 1
        padded = np.zeros((len(x), self.size + 2 * order))
        columns = order + self.local.first[self.piece(x), None] + np.arange(order)
        np.put_along_axis(padded, columns, self.horner(self.local.powers.transpose(2, 0, 1), x, slope), 1)
        return padded[:, order:-order]


def cox_de_boor(knots: NDArray[Any], spans: Ints, degree: int, drop_repeated: bool) -> NDArray[Any]:
    """Power coefficients, about each span's left knot, of the degree + 1 B-splines that are active on it.

    With w(i, k) = (x - t[i]) / (t[i+k] - t[i]), the recursion is B(i, k) = w(i, k) B(i, k-1) + (1 - w(i+1,
    k)) B(i+1, k-1). `drop_repeated` zeroes a B-spline that divides by 0, as pykan does. The arithmetic is that of the
    knots: floats, or exact rationals in an array of objects.
    """
    origin = knots[spans, None, None]
    powers = np.zeros((len(spans), 1, degree + 1), knots.dtype)
    powers[..., 0] = 1
    for level in range(1, degree + 1):
        index = spans[:, None] + np.arange(1 - level, 1)
        start, end = knots[index, None], knots[index + level, None]
        scaled = np.divide(powers, end - start, out=np.zeros_like(powers), where=end > start)
        rising = (origin - start) * scaled + np.roll(scaled, 1, axis=2)
        lower = powers
        powers = np.zeros((len(spans), level + 1, degree + 1), knots.dtype)
        powers[:, 1:] += rising
        powers[:, :-1] += lower - rising
        if drop_repeated:
            index = spans[:, None] + np.arange(-level, 1)
            starts_repeat = knots[index + level] == knots[index]
            ends_repeat = knots[index + level + 1] == knots[index + 1]
            powers[starts_repeat | ends_repeat] = 0
    return powers


@dataclass(frozen=True)
class BSpline(Piecewise):
    """B-splines as pykan computes them: zero beyond the knots, and zero where the recursion divides by 0."""

    degree: int
    knots: tuple[float, ...]

    def __post_init__(self) -> None:
        _validate(self.degree, self.knots, least=self.degree + 2, strict=False)

    @property
    def size(self) -> int:
        return len(self.knots) - self.degree - 1

    @property
    def grid_range(self) -> tuple[float, float]:
        """The un-extended grid, on which the basis sums to 1."""
        ends = self.knots[self.degree], self.knots[-self.degree - 1]
        return min(ends), max(ends)

    @cached_property
    def local(self) -> LocalForm:
        knots = np.pad(np.array(self.knots, float), self.degree + 1, mode="edge")
        spans = np.arange(-1, len(self.knots))
        powers = cox_de_boor(knots, spans + self.degree + 1, self.degree, drop_repeated=True)
        index = spans[:, None] + np.arange(-self.degree, 1)
        powers[(index < 0) | (index >= self.size)] = 0
        return LocalForm(spans - self.degree, powers, knots[spans + self.degree + 1])


@dataclass(frozen=True)
class Clamped(Piecewise):
    """The smoothest splines on distinct knots, end knots included. The end pieces extend beyond them."""

    degree: int
    knots: tuple[float, ...]

    def __post_init__(self) -> None:
        _validate(self.degree, self.knots, least=2)

    @staticmethod
    def uniform(degree: int, lo: float, hi: float, intervals: int) -> "Clamped":
        """The basis on evenly spaced knots from lo to hi, of which a file stores only the ends."""
        if not 1 <= intervals < MAX_KNOTS:
            raise InputError(
                f"An edge has {intervals} intervals; use from 1 to the limit of {MAX_KNOTS - 1}."
            )
        lo, hi = float(lo), float(hi)
        return Clamped(degree, (lo, *(lo + (hi - lo) * (i / intervals) for i in range(1, intervals)), hi))

    @property
    def size(self) -> int:
        return len(self.knots) - 1 + self.degree

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.knots[1:-1]

    @property
    def grid_range(self) -> tuple[float, float]:
        """The first and the last knot, beyond which the spline only extrapolates."""
        return self.knots[0], self.knots[-1]

    @cached_property
    def local(self) -> LocalForm:
        knots = np.pad(np.array(self.knots, float), self.degree, mode="edge")
        pieces = np.arange(len(self.knots) - 1)
        powers = cox_de_boor(knots, pieces + self.degree, self.degree, drop_repeated=False)
        return LocalForm(pieces, powers, np.array(self.knots[:-1]))


@dataclass(frozen=True)
class Pieces(Piecewise):
    """Independent polynomials, which may jump: piece by piece, ascending powers of x - origin.

    A piece's origin is the knot on its left, or on its right for the first. Without knots it is `origin`.
    """

    degree: int
    knots: tuple[float, ...] = ()
    origin: float = 0.0

    def __post_init__(self) -> None:
        _validate(self.degree, self.knots)
        _validate(self.degree, (self.origin,))

    @property
    def size(self) -> int:
        return (len(self.knots) + 1) * (self.degree + 1)

    @cached_property
    def local(self) -> LocalForm:
        origins = np.array((self.knots[0], *self.knots) if self.knots else (self.origin,))
        powers = np.tile(np.eye(self.degree + 1), (len(origins), 1, 1))
        return LocalForm(np.arange(len(origins)) * (self.degree + 1), powers, origins)


@dataclass(frozen=True)
class Function(Basis):
    """The single function f(a*x + b), with f from the table."""

    name: str
    a: float = 1.0
    b: float = 0.0

    def __post_init__(self) -> None:
        if self.name not in FUNCTIONS:
            raise InputError(f"The function {self.name!r} is unknown; use one of {', '.join(FUNCTIONS)}.")
        if not np.isfinite([self.a, self.b]).all():
            raise InputError(f"A parameter of {self.name} is NaN or infinite; use an earlier checkpoint.")

    size = 1

    def matrix(self, x: Floats, slope: bool = False) -> Floats:
        value = FUNCTIONS[self.name][slope](self.a * x + self.b)
        return (self.a * value if slope else value)[:, None]


@dataclass(frozen=True)
class Radial(Basis):
    """The Gaussians exp(-((x - knot) / width)**2)."""

    knots: tuple[float, ...]
    width: float

    def __post_init__(self) -> None:
        _validate(0, tuple(sorted(self.knots)), least=1, strict=False)
        if not 0 < self.width < np.inf:
            raise InputError(f"A Gaussian basis has width {self.width}; give a positive one.")

    @property
    def size(self) -> int:
        return len(self.knots)

    @property
    def grid_range(self) -> tuple[float, float]:
        """The range of the Gaussians' centres."""
        return min(self.knots), max(self.knots)

    def matrix(self, x: Floats, slope: bool = False) -> Floats:
        value = FUNCTIONS["gaussian"][slope]((x[:, None] - self.knots) / self.width)
        return value / self.width if slope else value


@dataclass(frozen=True)
class Chebyshev(Basis):
    """The polynomials T_0 to T_degree."""

    degree: int

    def __post_init__(self) -> None:
        _validate(self.degree, ())

    @property
    def size(self) -> int:
        return self.degree + 1

    def matrix(self, x: Floats, slope: bool = False) -> Floats:
        series = chebyshev.chebder(np.eye(self.size)) if slope else np.eye(self.size)
        return np.asarray(chebyshev.chebvander(x, len(series) - 1) @ series, dtype=float)
