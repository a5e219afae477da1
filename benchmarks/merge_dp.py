"""CPU time of the dynamic programme: the batched exchange algorithm against one cvxpy LP for each test.

Both run the same programme on the same samples of a layer's edges, and must find the same numbers of pieces.
"""

import argparse
import time

import numpy as np

from polyverify.arrays import Floats
from polyverify.fitting.minimax import Fitter, exchange, linear_programme
from polyverify.fitting.piecewise import PieceGrid, fewest_pieces
from polyverify.model import BSpline, Function, Term

TARGET = 20


def layer(edges: int, intervals: int, degree: int) -> tuple[PieceGrid, list[Floats]]:
    """Cubic splines of noisy waves, plus SiLU."""
    rng, knots = np.random.default_rng(0), -1 + 2 * np.arange(-3, intervals + 4) / intervals
    rate, phase = rng.uniform([1, 0], [6, 6], (edges, 2)).T[:, :, None]
    waves = np.sin(rate * knots[2:-2] + phase) + 0.003 * rng.normal(size=(edges, intervals + 3))
    spline = Term(0, tuple(range(edges)), BSpline(3, tuple(knots)), waves)
    silu = Term(0, tuple(range(edges)), Function("silu"), rng.normal(size=(edges, 1)))
    grid = PieceGrid.over(knots[3:-3], degree)
    return grid, list((spline(grid.x) + silu(grid.x)).T)


def timed(
    grid: PieceGrid, values: list[Floats], degree: int, delta: float, fitter: Fitter
) -> tuple[list[int], float]:
    start = time.process_time()
    mergers = fewest_pieces([grid] * len(values), values, degree, np.full(len(values), delta), fitter)
    return [len(merger.coefficients) if merger else 0 for merger in mergers], time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=30)
    edges, held = parser.parse_args().edges, True
    for intervals, degree, delta in ((20, 3, 1e-2), (20, 3, 1e-3), (100, 3, 1e-2), (20, 1, 5e-2)):
        grid, values = layer(edges, intervals, degree)
        timed(grid, values[:1], degree, 10.0, linear_programme)  # imports cvxpy
        (ours, fast), (theirs, slow) = (
            timed(grid, values, degree, delta, f) for f in (exchange, linear_programme)
        )
        held &= ours == theirs and slow >= TARGET * fast
        print(
            f"{edges} edges of {intervals} intervals, degree {degree}, budget {delta}: {sum(ours)} pieces, "
            f"{'the same' if ours == theirs else 'OTHER'} counts; exchange {fast:.3f} s, cvxpy {slow:.2f} s, "
            f"{slow / fast:.0f}x (target {TARGET}x)"
        )
    return 0 if held else 1


if __name__ == "__main__":
    raise SystemExit(main())
