"""What each edge could be given: estimated errors and sizes, by degree and number of pieces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from polyverify.arrays import Floats, Ints
from polyverify.fitting.outgoing_edges import Fan
from polyverify.fitting.piecewise import lobatto

_WORK = 12_000_000  # tuned: edges times runs times samples
_MOST_PIECES = 40
_KNOT_COST = 0.7  # tuned: edges that leave one node often choose the same knot, which is stored once


@dataclass(frozen=True)
class MergeOptions:
    """What each edge could be given, with the estimated `errors` and `sizes`.

    Option 0 keeps the edge. Any other has `degrees[option]` and at most `pieces[option]` pieces.
    """

    degrees: Ints
    pieces: Ints
    errors: Floats  # (edges, options)
    sizes: Floats


def merged_size(degree: Ints | int, pieces: Ints | int) -> Floats:
    """The numbers that a merged edge stores, with its share of the knots."""
    return np.asarray(pieces * (degree + 1) + _KNOT_COST * (pieces - 1))


def most_pieces(edges: int) -> int:
    """How many stretches of an edge the estimates can afford to tell apart."""
    return int(np.clip(np.sqrt(2 * _WORK / (48 * max(edges, 1))), 2, _MOST_PIECES))


def _run_errors(fan: Fan, rows: Ints, borders: Floats, steps: int, degrees: Sequence[int]) -> Floats:
    """The error of one polynomial on each run of pieces: shape (rows, degrees, start, stop).

    It is that of a truncated Chebyshev series, which is a little worse than minimax.
    """
    start, stop = np.triu_indices(len(borders), 1)
    x = lobatto(borders[start], borders[stop], borders[-1], steps)
    rest = np.ascontiguousarray(fan.values(rows, x.T.ravel()).reshape(len(rows), *x.T.shape).swapaxes(0, 1))
    rest, weights = rest.reshape(steps + 1, -1), np.r_[0.5, np.ones(steps - 1), 0.5]
    basis = chebvander(-np.cos(np.pi * np.arange(steps + 1) / steps), max(degrees))
    series = (basis.T * weights) @ rest / (weights @ basis**2)[:, None]
    noise = 2.0**-40 * np.abs(series).sum(axis=0)  # the checker's rounding
    table = np.full((len(rows), len(degrees), len(borders), len(borders)), np.inf)
    for place, degree in enumerate(degrees):
        misfit = rest - basis[:, : degree + 1] @ series[: degree + 1]
        table[:, place, start, stop] = (0.5 * np.ptp(misfit, axis=0) + noise).reshape(len(rows), -1)
    return np.where(np.isnan(table), np.inf, table)


def fan_errors(fan: Fan, ends: Floats, degrees: Sequence[int], most: int) -> Floats:
    """The least error of each edge, by degree and by number of pieces: shape (edges, degrees * most)."""
    errors = np.full((len(fan.targets), len(degrees), most), np.inf)
    groups = fan.groups(*ends) if np.isfinite(ends).all() else []
    for borders, rows in groups:
        steps = max(int(np.clip(2 * len(borders), 24, 128)), 4 * max(degrees))
        chosen = np.linspace(0, len(borders) - 1, min(most + 1, len(borders))).round().astype(int)
        table = _run_errors(fan, rows, borders[chosen], steps, degrees)
        best = table[:, :, 0]  # by the end of the last piece
        for pieces in range(len(chosen) - 1):
            errors[rows, :, pieces] = best[..., -1]
            best = np.maximum(best[..., None], table).min(axis=2)
    return errors.reshape(len(errors), -1)


def merge_options(
    fans: Sequence[Fan], errors: Sequence[Floats], degrees: Sequence[int], most: int
) -> MergeOptions:
    """The table of options, from each fan's `fan_errors`, without those that would make an edge larger."""
    degree, pieces = np.repeat(degrees, most), np.tile(np.arange(1, most + 1), len(degrees))
    kept, merged = np.concatenate([fan.sizes for fan in fans])[:, None], merged_size(degree, pieces)
    estimates = np.where(merged <= kept, np.vstack(errors), np.inf)
    useful = np.isfinite(estimates).any(axis=0)
    return MergeOptions(
        np.r_[0, degree[useful]],
        np.r_[0, pieces[useful]],
        np.hstack([0 * kept, estimates[:, useful]]),
        np.hstack([kept, np.tile(merged[useful], (len(kept), 1))]),
    )
