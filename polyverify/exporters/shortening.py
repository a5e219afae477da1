"""Rounding a table's coefficients to few bits, within the error that each edge may have.

The coefficients of an edge become whole multiples of one power of two, which packed C stores as short integers.
They stay numbers of the type, so the checker bounds the result like any other table.
"""

from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.claims.export.edges import SourceRange
from polyverify.checker.claims.export.packing import MOST_BITS
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.claims.export.program import Table
from polyverify.checker.claims.export.splines import SplineTable
from polyverify.model.bases import BSpline, Clamped

_SCALE_BITS = 13  # about what it takes to store a table's scale
_SAMPLES = np.linspace(0, 1, 9)  # of each piece of a spline
_POLYNOMIAL_SAMPLES = np.cos(np.linspace(0, np.pi, 41))
_STEPS_TRIED = 12


def shortened_splines(table: SplineTable, domain: SourceRange, tolerances: Floats) -> SplineTable:
    """The table with short coefficients, which moves the edge into each node by about its entry of `tolerances`."""
    ends = np.unique(np.clip([domain.lo, *table.knots, domain.hi], domain.lo, domain.hi))
    x = np.append((ends[:-1, None] + np.diff(ends)[:, None] * _SAMPLES).ravel(), domain.hi)
    basis = (Clamped if table.clamped else BSpline)(table.degree, tuple(table.knots.tolist())).matrix(x)
    return replace(table, coefficients=_rounded(table.coefficients, basis, tolerances[table.targets]))


def shortened_polynomials(
    table: Table, domain: SourceRange, tolerances: Floats, precision: Precision
) -> Table:
    """As `shortened_splines`, for a table of polynomials."""
    table = _balanced(table, domain, precision)
    t = _radii(table, domain)[:, None] * _POLYNOMIAL_SAMPLES
    basis = t[..., None] ** np.arange(table.coefficients.shape[1])
    return replace(table, coefficients=_rounded(table.coefficients, basis, tolerances[table.targets]))


def shortened_biases(biases: Floats, tolerances: Floats) -> Floats:
    """A sum's biases on one step, which moves none by more than any node's tolerance."""
    allowed = tolerances[: len(biases)].min(keepdims=True)
    return _rounded(biases[:, None], np.eye(len(biases)), allowed)[:, 0]


def _rounded(coefficients: Floats, basis: Floats, allowed: Floats) -> Floats:
    """Each edge's coefficients as multiples of the largest step whose error is allowed. Edges run along the last axis.

    `basis` @ `coefficients` gives the edges at sample points. An edge stays as it is if its integers would be too
    long to pack.
    """

    def largest(values: Floats) -> Floats:
        return np.asarray(np.abs(values).reshape(-1, len(allowed)).max(axis=0))

    best = coefficients
    coarsest = np.frexp(allowed)[1] + 2
    for halvings in reversed(range(_STEPS_TRIED)):
        steps = np.ldexp(1.0, coarsest - halvings)
        integers = np.round(coefficients / steps) + 0.0  # without -0
        is_near = largest(basis @ (integers * steps - coefficients)) <= allowed
        best = np.where(is_near & (largest(integers) < 1 << (MOST_BITS - 1)), integers * steps, best)
    return best


def _radii(table: Table, domain: SourceRange) -> Floats:
    """The largest |t| on each piece."""
    ends = np.array([domain.lo, *table.breaks, domain.hi])
    return np.asarray(np.abs([ends[:-1], ends[1:]] - table.centres).max(axis=0) * table.scales)


def _balanced(table: Table, domain: SourceRange, precision: Precision) -> Table:
    """The same polynomials in a t that stays near 1 in size, if that saves bits.

    Otherwise the power with the smallest coefficient would set the step, and the others be needlessly long.
    """
    exponents = np.round(np.log2(_radii(table, domain)))
    powers = np.flatnonzero(table.coefficients.any(axis=(0, 2)))
    if len(powers) < 2 or not np.isfinite(exponents).all():
        return table
    saved = np.abs(exponents).max() * np.ptp(powers) / 2 * table.coefficients[:, powers].size
    factors = 2 ** (exponents[:, None] * np.arange(table.coefficients.shape[1]))
    coefficients, scales = table.coefficients * factors[..., None], table.scales / 2**exponents
    numbers = np.append(coefficients, scales)
    fits = np.isfinite(numbers).all() and (precision.nearest(numbers) == numbers).all()
    return replace(table, scales=scales, coefficients=coefficients) if fits and saved > _SCALE_BITS else table
