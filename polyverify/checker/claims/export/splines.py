"""Edges that code stores as B-spline coefficients: their value bit for bit, and its rounding (proofs/code.md)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.claims.export.precision import Precision, Rounded, inverse_error
from polyverify.checker.network.bases import MAX_DEGREE, MAX_KNOTS, BSpline, Clamped
from polyverify.checker.network.strict_json import Json, fields, integer, require


def de_boor(window: Sequence[Any], one: Any, split: Callable[[Any, Any, Any], tuple[Any, Any]]) -> list[Any]:
    """The B-splines that are not 0 on a piece, from the 2 * degree knots around it, in any arithmetic.

    `split(weight, lo, hi)` divides the weight by hi - lo, and gives that times hi - x and times x - lo.
    """
    degree = len(window) // 2
    weights = [one]
    for level in range(1, degree + 1):
        parts = [split(weights[r], window[degree - level + r], window[degree + r]) for r in range(level)]
        weights = [parts[0][0], *(parts[r - 1][1] + parts[r][0] for r in range(1, level)), parts[-1][1]]
    return weights


@dataclass(frozen=True, eq=False)
class ComputedKnots:
    """Knots that code computes as origin + position * spacing.

    Without `positions` the knots are even, and `spacing` is the distance from the first to the last.
    """

    origin: float
    spacing: float
    positions: Floats | None

    def knots(self, pieces: int, precision: Precision) -> Floats:
        """The knots of so many pieces, bit for bit as code computes them."""
        if self.positions is not None:
            return precision.on_grid(self.origin, self.spacing, self.positions)
        gap = precision.dtype(self.spacing) / precision.dtype(pieces)
        return precision.on_grid(self.origin, gap, range(pieces + 1))


@dataclass(frozen=True, eq=False)
class SplineTable:
    """Splines of the step `source`, each added to one of a sum's `targets`.

    They are `clamped`, or else 0 beyond their knots. `coefficients` has a row for each of the basis's splines,
    and a column for each target. Code need not store the knots if they are knots[0] + i * `spacing`, or those of
    a `grid`.
    """

    source: int
    targets: Ints
    degree: int
    clamped: bool
    knots: Floats
    spacing: float
    coefficients: Floats
    grid: ComputedKnots | None = None

    @property
    def basis(self) -> BSpline | Clamped:
        """The exact basis that the coefficients weigh."""
        return (Clamped if self.clamped else BSpline)(self.degree, tuple(self.knots.tolist()))

    def _around(self, piece: Ints) -> tuple[Floats, Floats, Any]:
        """For n of the basis's piece numbers: the knots and coefficients that code reads, and whether it does."""
        pieces, degree = len(self.knots) - 1, self.degree
        piece = piece if self.clamped else piece - 1
        inner = np.clip(piece, 0, pieces - 1)
        window = self.knots[np.clip(inner + np.arange(1 - degree, degree + 1)[:, None], 0, pieces)]
        rows = np.pad(self.coefficients, [(0, 0) if self.clamped else (degree, degree), (0, 0)])
        return window[..., None], rows[inner + np.arange(degree + 1)[:, None]], (inner == piece)[:, None]

    def values(self, x: Any) -> Any:
        """The table at n points, bit for bit as code computes it in the type of x: shape (n, targets)."""
        window, rows, inside = self._around(self.basis.piece(x))
        x = x[:, None]

        def split(weight: Any, lo: Any, hi: Any) -> tuple[Any, Any]:
            share = weight / (hi - lo)
            return (hi - x) * share, (x - lo) * share

        weights = de_boor(list(window.astype(x.dtype)), np.ones_like(x), split)
        return np.where(inside, sum(w * row for w, row in zip(weights, rows.astype(x.dtype), strict=True)), 0)

    def rounded(self, piece: Ints, x: Interval, precision: Precision) -> Rounded:
        """The size and the rounding error of de Boor's rule on n intervals, each with one piece: shape (n,
        targets).
        """
        window, rows, inside = self._around(piece)
        x = x[:, None].where(inside, window[0])
        zero = np.zeros(1)

        def split(weight: Rounded, lo: Floats, hi: Floats) -> tuple[Rounded, Rounded]:
            span = Interval(hi) - lo
            error = precision.rounded(span.hi, zero).error
            share = weight * Rounded(precision, span.reciprocal().hi, inverse_error(span, error))
            right, left = (precision.rounded((x - end).magnitude, zero) for end in (hi, lo))
            return right * share, left * share

        weights = de_boor(list(window), Rounded(precision, np.ones(1), zero), split)
        products = [w * Rounded(precision, np.abs(row), zero) for w, row in zip(weights, rows, strict=True)]
        total = sum(products[1:], products[0])
        return Rounded(precision, np.where(inside, total.size, 0), np.where(inside, total.error, 0))


def read_spline(content: Json, source: int, targets: Ints, precision: Precision) -> SplineTable:
    """A certificate's table of splines, whose source and targets are read already."""
    fields(content, "source targets degree clamped knots spacing coefficients", "grid")
    knots = precision.read(content["knots"], None)
    (spacing,) = precision.read([content["spacing"]], 1)
    degree = integer(content["degree"], 1, MAX_DEGREE)
    pieces = integer(len(knots) - 1, 1, MAX_KNOTS)
    require(type(content["clamped"]) is bool, "a spline is malformed")
    require(np.diff(knots) > 0, "a spline's knots do not increase")
    if spacing:
        require(knots == precision.on_grid(knots[0], spacing, range(len(knots))), "knots are uneven")
    size = pieces + degree if content["clamped"] else pieces - degree
    coefficients = precision.read(content["coefficients"], size, len(targets))
    grid = _read_grid(content["grid"], knots, precision) if "grid" in content else None
    return SplineTable(source, targets, degree, content["clamped"], knots, float(spacing), coefficients, grid)


def _read_grid(content: Json, knots: Floats, precision: Precision) -> ComputedKnots:
    """A certificate's grid, from which code must get exactly these knots."""
    fields(content, "origin spacing", "positions")
    origin, spacing = precision.read([content["origin"], content["spacing"]], 2).tolist()
    positions = precision.read(content["positions"], len(knots)) if "positions" in content else None
    grid = ComputedKnots(origin, spacing, positions)
    require(knots == grid.knots(len(knots) - 1, precision), "knots are off their grid")
    return grid
