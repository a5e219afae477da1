"""Fits of least largest error to samples.

`exchange` finds minimax polynomials exactly, in batches, and `linear_programme` is the reference that it must
match. Splines have no alternation theorem to exchange points by, so `lawson` comes near their minimax fit
by reweighted least squares.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebval, chebvander

from polyverify.arrays import Floats, Ints
from polyverify.fitting.least_squares import least_squares

_ROUNDS = 40  # tuned: smooth problems take 3 to 6
_GAP = 1e-7
_NOISE = 2.0**-46


@dataclass(frozen=True)
class Problems:
    """A batch of functions to fit, one a row, with the values `y` at rising points `u` in [-1, 1].

    Row n has `counts[n]` samples, and then repeats its last.
    """

    u: Floats
    y: Floats
    counts: Ints


@dataclass(frozen=True)
class Fits:
    """A polynomial for each row, and on the samples an enclosure of the minimax error from `lower` to `upper`.

    `series` holds Chebyshev coefficients, and attains `upper`. `reference` holds the degree + 2 samples that
    show `lower`.
    """

    series: Floats
    lower: Floats
    upper: Floats
    reference: Ints

    @staticmethod
    def blank(count: int, degree: int) -> "Fits":
        """The fits of `count` rows about which nothing is known yet, for `improve` to fill in."""
        reference = np.zeros((count, degree + 2), dtype=np.int64)
        return Fits(np.zeros((count, degree + 1)), np.zeros(count), np.full(count, np.inf), reference)

    def improve(self, rows: Ints, other: "Fits") -> None:
        """Take over, in place, whichever bounds `other` has better for these rows."""
        higher = other.lower >= self.lower[rows]
        self.lower[rows[higher]], self.reference[rows[higher]] = other.lower[higher], other.reference[higher]
        closer = other.upper < self.upper[rows]
        self.upper[rows[closer]], self.series[rows[closer]] = other.upper[closer], other.series[closer]


# With goals, a fitter may stop as soon as it knows on which side of its goal each error lies.
Fitter = Callable[[Problems, int, Floats | None], Fits]


def _first_reference(problems: Problems, degree: int) -> Ints:
    """The points from which Remez's algorithm starts: distinct samples near the extrema of the Chebyshev
    polynomial.
    """
    count, length = problems.u.shape
    order = np.arange(degree + 2)
    rows = np.arange(count)[:, None]  # row r is shifted by 4r, so that one sorted search serves all
    wanted = 4 * rows - np.cos(np.pi * order / (degree + 1)) - 1e-9
    near = np.searchsorted((problems.u + 4 * rows).ravel(), wanted) - length * rows
    spaced = np.minimum(np.maximum.accumulate(near - order, axis=1), problems.counts[:, None] - degree - 2)
    return np.asarray(np.maximum(spaced + order, 0))


def _levelled(u: Floats, y: Floats) -> Floats:
    """Solve y - p(u) = +h, -h, +h, ... at a reference. It gives p's Chebyshev coefficients, and last the level h."""
    system = chebvander(u, u.shape[-1] - 1)
    system[..., -1] = (-1.0) ** np.arange(u.shape[-1])
    try:
        return np.asarray(np.linalg.solve(system, y[..., None])[..., 0], dtype=float)
    except np.linalg.LinAlgError:  # a piece so short that its samples coincide
        return np.asarray((np.linalg.pinv(system) @ y[..., None])[..., 0], dtype=float)


def _exchanged(reference: Ints, residuals: Floats, signs: Floats) -> Ints:
    """Remez's exchange: move each point to the peak of its own sign nearby, then bring in the highest peak of all."""
    count, length = residuals.shape
    rows = np.arange(count)
    starts = np.column_stack([0 * rows, (reference[:, :-1] + reference[:, 1:]) // 2 + 1])
    starts = (starts + length * rows[:, None]).ravel()
    widths = np.diff(starts, append=residuals.size)
    signed = residuals.ravel() * np.repeat(signs, widths)
    peaks = np.flatnonzero(signed == np.repeat(np.maximum.reduceat(signed, starts), widths))
    moved = peaks[np.searchsorted(peaks, starts)].reshape(count, -1) - length * rows[:, None]

    worst = np.abs(residuals).argmax(axis=1)
    last = reference.shape[1] - 1
    left = (moved <= worst[:, None]).sum(axis=1) - 1
    agrees = signs[rows, np.maximum(left, 0)] * residuals[rows, worst] > 0
    # Beyond an end point of the other sign, the peak pushes out the point at the far end.
    for beyond, shift in ((left < 0, 1), (left == last, -1)):
        moved[beyond & ~agrees] = np.roll(moved[beyond & ~agrees], shift, axis=1)
    moved[rows, np.clip(np.where(agrees, left, left + 1), 0, last)] = worst
    return np.sort(moved, axis=1)


def _constants(problems: Problems, degree: int) -> Fits:
    """The best constant for each row, from which every fit starts.

    It stays if a row has so few samples that a curve could swing between them.
    """
    fits = Fits.blank(len(problems.u), degree)
    top, bottom = problems.y.max(axis=1), problems.y.min(axis=1)
    fits.series[:, 0] = 0.5 * top + 0.5 * bottom
    fits.upper[:] = 0.5 * top - 0.5 * bottom
    return fits


def exchange(problems: Problems, degree: int, goals: Floats | None = None) -> Fits:
    """Remez's algorithm on all rows at once. A row on which it stalls goes to the linear programme."""
    fits = _constants(problems, degree)
    rows = np.flatnonzero(problems.counts > degree + 1)
    u, y = problems.u[rows], problems.y[rows]
    reference = _first_reference(problems, degree)[rows]
    noise = _NOISE * (degree + 1) * np.abs(problems.y).max(axis=1)
    for _ in range(_ROUNDS):
        places = np.arange(len(rows))[:, None], reference
        solved = _levelled(u[places], y[places])
        residuals = y - chebval(u, solved.T[:-1, :, None], tensor=False)
        lower, upper = np.abs(solved[:, -1]), np.abs(residuals).max(axis=1)
        fits.improve(rows, Fits(solved[:, :-1], lower, upper, reference))
        unsettled = upper > lower * (1 + _GAP) + noise[rows]
        unsettled &= np.isfinite(upper) if goals is None else (lower <= goals[rows]) & (goals[rows] < upper)
        if not unsettled.any():
            return fits
        rows, u, y = rows[unsettled], u[unsettled], y[unsettled]
        sides = np.where(solved[unsettled, -1:] < 0, -1.0, 1.0) * (-1.0) ** np.arange(degree + 2)
        reference = _exchanged(reference[unsettled], residuals[unsettled], sides)
    if len(rows := rows[fits.upper[rows] > 1.001 * fits.lower[rows] + 1e3 * noise[rows]]):
        stalled = Problems(problems.u[rows], problems.y[rows], problems.counts[rows])
        fits.improve(rows, linear_programme(stalled, degree))
    return fits


def linear_programme(problems: Problems, degree: int, goals: Floats | None = None) -> Fits:
    """Minimax fits by one cvxpy programme a row. Both bounds are measured afterwards; the objective is not
    believed.
    """
    import cvxpy

    fits = _constants(problems, degree)
    for row in np.flatnonzero((problems.counts > degree + 1) & np.isfinite(fits.upper)):
        u, y = problems.u[row, : problems.counts[row]], problems.y[row, : problems.counts[row]]
        basis = chebvander(u, degree)
        # Solvers have absolute tolerances, so they get the least-squares residual at unit size.
        fits.series[row] = np.linalg.lstsq(basis, y)[0]
        rest = y - basis @ fits.series[row]
        scale = np.abs(rest).max() or 1.0
        step, level = cvxpy.Variable(degree + 1), cvxpy.Variable()
        sides = [rest / scale - basis @ step <= level, basis @ step - rest / scale <= level]
        cvxpy.Problem(cvxpy.Minimize(level), sides).solve(solver=cvxpy.SCIPY)
        if step.value is not None:
            fits.series[row] += scale * step.value
            # The simplex method's dual solution has its weight on the alternation points.
            weights = np.abs(sides[0].dual_value - sides[1].dual_value)
            points = fits.reference[row] = np.sort(np.argsort(-weights)[: degree + 2])
            fits.lower[row] = abs(_levelled(u[points], y[points])[-1])
        fits.upper[row] = np.abs(y - basis @ fits.series[row]).max()
    return fits


def lawson(basis: Floats, values: Floats, importance: Floats, density: Floats, rounds: int) -> Floats:
    """For each column y of `values`, coefficients c that come near the least max of importance·|y - basis·c|.

    It starts from least squares with the samples' `density`, and each round multiplies a sample's weight by
    its error. `basis` is (n, size), `values` and `importance` are (n, m), and the result is (m, size).
    """
    weights = density * importance**2
    best = least_squares(basis, values, weights)
    errors = importance * np.abs(values - basis @ best.T)
    for _ in range(rounds):
        largest = errors.max(axis=0)
        weights = weights * (errors / (largest + 1e-300) + 1e-2)
        trial = least_squares(basis, values, weights / weights.sum(axis=0))
        trial_errors = importance * np.abs(values - basis @ trial.T)
        better = trial_errors.max(axis=0) < largest
        best = np.where(better[:, None], trial, best)
        errors = np.where(better, trial_errors, errors)
    return best


def power_series(series: Floats, shift: Floats, scale: Floats) -> Floats:
    """Chebyshev series in u = shift + scale * t, row by row, as ascending powers of t."""
    powers = np.zeros(series.shape)
    before, current = np.zeros((2, *series.shape))  # T(order - 1) and T(order), in powers of t
    current[:, 0] = 1
    for order in range(series.shape[1]):
        powers += series[:, order, None] * current
        times_u = shift[:, None] * current + scale[:, None] * np.roll(current, 1, axis=1)
        before, current = current, 2 * times_u - before if order else times_u
    return powers
