"""CPU time of proved bounds on sup |edge - polynomial|: the checker against Sollya's `supnorm`.

Each edge is a cubic spline plus SiLU. Sollya gets one call for each interval between knots, with the spline's exact
piece already subtracted, and is asked for 1% accuracy only; its start-up is not charged. The checker does the edges
that leave a node together, as it does in a model, so the ratio is given for a node with many edges and with one.
Needs `sollya` on the path.
"""

import argparse
import re
import resource
import subprocess
import time
from fractions import Fraction
from itertools import pairwise

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.claims.edge_fit import deviations, edges_of, polynomial_term
from polyverify.checker.network.graph import Network
from polyverify.fitting.piecewise import PieceGrid, fewest_pieces
from polyverify.model import BSpline, Function, Model, Sum, Term
from polyverify.model.rational import exact_piece

TARGET = 100
RESOLUTION = 64  # cells, which is enough for 1%
REPEATS = 20


def polynomial_text(origin: float, powers: list[Fraction]) -> str:
    return " + ".join(f"({value}) * (x - ({Fraction(origin)}))^{k}" for k, value in enumerate(powers))


def run_sollya(calls: list[str]) -> tuple[list[float], float]:
    script = "verbosity = 0!;\n" + "".join(f"sup({call});\n" for call in calls) + "quit;\n"
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    text = subprocess.run(["sollya"], input=script, capture_output=True, text=True, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    bounds = list(map(float, re.findall(r"^[\d.]+(?:e-?\d+)?$", text, re.MULTILINE)))
    if len(bounds) != len(calls):
        raise SystemExit(f"Sollya gave no bound:\n{text[:500]}")
    return bounds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def sollya_bounds(spline: Term, silu: Term, powers: Floats) -> tuple[Floats, float]:
    calls = []
    for weights, (scale,), own in zip(spline.coefficients.tolist(), silu.coefficients, powers, strict=True):
        merged, smooth = (
            polynomial_text(0.0, list(map(Fraction, own))),
            f"({Fraction(scale)}) * x / (1 + exp(-x))",
        )
        for piece, (lo, hi) in enumerate(pairwise(map(Fraction, spline.basis.knots[3:-3])), start=4):
            rest = f"horner({merged} - ({polynomial_text(*exact_piece(spline.basis, weights, piece))}))"
            calls.append(f"supnorm({rest}, {smooth}, [{lo}; {hi}], absolute, 2^-7)")
    bounds, seconds = run_sollya(calls)
    return np.reshape(bounds, (len(powers), -1)).max(axis=1), seconds - run_sollya([])[1]


def checker_bounds(spline: Term, silu: Term, powers: Floats) -> tuple[Floats, float]:
    """From the model file's JSON on, so that nothing is kept from one repeat to the next."""
    content, start = Model(1, (Sum(len(powers), (spline, silu)),), (1,)).content, time.process_time()
    for _ in range(REPEATS):
        polynomials = polynomial_term(spline.targets, (), 0.0, powers[:, None])
        with np.errstate(all="ignore"):
            terms = edges_of(Network(content))[1, 0].terms
            bounds = deviations(terms, [polynomials], polynomials.targets, (-1, 1), RESOLUTION)
    return bounds, (time.process_time() - start) / REPEATS


def compare(edges: int, intervals: int, degree: int) -> bool:
    rng, knots = np.random.default_rng(0), -1 + 2 * np.arange(-3, intervals + 4) / intervals
    rate, phase = rng.uniform([1, 0], [4, 6], (edges, 2)).T[:, :, None]
    spline = Term(
        0, tuple(range(edges)), BSpline(3, tuple(knots.tolist())), np.sin(rate * knots[2:-2] + phase)
    )
    silu, grid = (
        Term(0, spline.targets, Function("silu"), rng.normal(size=(edges, 1))),
        PieceGrid.over(knots[3:-3], degree),
    )
    mergers = fewest_pieces(
        [grid] * edges, list((spline(grid.x) + silu(grid.x)).T), degree, np.full(edges, 10.0)
    )
    powers = np.vstack([merger.coefficients for merger in mergers])

    (ours, fast), (theirs, slow) = checker_bounds(spline, silu, powers), sollya_bounds(spline, silu, powers)
    alone = checker_bounds(spline.select([0]), silu.select([0]), powers[:1])[1]
    apart = np.abs(ours / theirs - 1).max()
    print(
        f"{edges} edges of {intervals} intervals, degree {degree}: an edge takes {1e3 * fast / edges:.3f} ms, and "
        f"{1e3 * slow / edges:.0f} ms in Sollya: {slow / fast:.0f}x (target {TARGET}x), values within {apart:.2%}; "
        f"a lone edge takes {1e3 * alone:.1f} ms: {slow / edges / alone:.0f}x"
    )
    return bool(apart <= 0.01 and slow >= TARGET * fast)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=64, help="how many leave the node")
    held = [compare(parser.parse_args().edges, *shape) for shape in ((20, 3), (20, 5), (100, 5))]
    return 0 if all(held) else 1


if __name__ == "__main__":
    raise SystemExit(main())
