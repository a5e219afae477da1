"""The PolyKAN paper's case study: a spline through sin 2πx at 0, 0.2, ..., 1, merged at ε = 0.1.

The paper keeps the knots 0, 0.4, 0.8 and 1, and names no kind of spline. For three kinds, this prints proved
bounds on the error of merging each run, then the fewest pieces with a checked proof that fewer cannot do.
"""

from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline, make_interp_spline

import polyverify
from polyverify.digits import above, enclosure

EPS = 0.1
KNOTS = np.linspace(0, 1, 6)
VALUES = np.sin(2 * np.pi * KNOTS)
SPLINES = {
    "linear": (make_interp_spline(KNOTS, VALUES, k=1), 1),
    "natural cubic": (CubicSpline(KNOTS, VALUES, bc_type="natural"), 3),
    "not-a-knot cubic": (CubicSpline(KNOTS, VALUES), 3),
}


def main() -> None:
    for name, (spline, degree) in SPLINES.items():
        print(f"{name} spline")
        longest = {}
        for start in range(5):
            for stop in range(start + 1, 6):
                fit = polyverify.mergeable(spline, KNOTS[start], KNOTS[stop], degree, EPS)
                if fit.verdict == "proved":
                    longest[start] = stop
                if (start, stop) in ((0, 2), (2, 4), (2, 5), (0, 4), (0, 5)):
                    run = f"[{KNOTS[start]:.1f}, {KNOTS[stop]:.1f}]"
                    print(f"  {run}: least error in {enclosure((fit.lower, fit.upper), 5)}, {fit.verdict}")
        borders = [0]
        while borders[-1] < 5:
            borders.append(longest[borders[-1]])
        print(f"  fewest pieces: {len(borders) - 1}, with the knots {KNOTS[borders].round(1).tolist()}")

        # The same spline as a model with one edge, through the whole method.
        model = replace(fit.bundle.model("edge.json"), box=np.array([[0.0, 1.0]]))
        result = polyverify.compress(model, EPS, method="merge", degree=degree)
        facts = result.to_json()
        status = {"p": "proved minimal", "u": "minimality undecided", "k": "kept"}[
            facts["minimality"]["status"]
        ]
        print(
            f"  compress: {facts['pieces_before']} -> {facts['pieces_after']} pieces ({status}), "
            f"{result.numbers_before} -> {result.numbers_after} numbers, error at most {above(result.bound)}\n"
        )


if __name__ == "__main__":
    main()
