"""How tight and how soon `bounds` and `certify` are on wide and on deep networks, checking included.

The tabular models are compared with a copy whose spline coefficients are rounded to 8 bits. The models of Schwartz
and others stand beside the best mean width that they published. The deep networks have random smooth edges.
"""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from suite import parser_for

import polyverify
from polyverify.model import BSpline, Sum

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests.networks import smooth_kan

DEEP = [8, 4, 4, 4, 1], [6, 3, 3, 3, 3, 1], [10, 5, 5, 5, 5, 1], [4, 3, 3, 3, 3, 3, 1]


def folders(options, kind):
    for path in sorted((options.suite / kind).glob("*/case.json")):
        if not options.names or path.parent.name in options.names:
            case = json.loads(path.read_text(encoding="utf-8"))
            yield path.parent.name, path.with_name(case["file"]), case


def rounded(model):
    def term_of(term):
        step = np.abs(term.coefficients).max(axis=1, keepdims=True) / 127 + 1e-300
        coarse = np.round(term.coefficients / step) * step
        return replace(term, coefficients=coarse) if isinstance(term.basis, BSpline) else term

    layers = (
        replace(own, terms=tuple(map(term_of, own.terms))) if isinstance(own, Sum) else own
        for own in model.layers
    )
    return replace(model, layers=tuple(layers))


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - start


def widest_gap(result):
    return max(max(np.ptp(own.min), np.ptp(own.max)) / (own.max[0] - own.min[1]) for own in result.outputs)


def report(name, model, **scope):
    extremes, first = timed(polyverify.bounds, model, **scope)
    distance, second = timed(polyverify.certify, model, rounded(model), **scope)
    ratio, branches = distance.bound / distance.witness.value, distance.bundle.notes["boxes"]
    print(
        f"{name:12} {model.widths!s:24} gap {widest_gap(extremes):.2%} in {first:5.2f} s;"
        f" distance {ratio:.3f}x its witness in {second:5.2f} s, {branches:,} branches",
        flush=True,
    )


def main() -> None:
    options = parser_for(__doc__).parse_args()
    polyverify.bounds(smooth_kan([8, 4, 1], reach=0.3))  # loads the compiled search
    for name, path, _ in folders(options, "tabular"):
        report(name, polyverify.load(path), box_from=path.with_name("train.csv"))
    for widths in DEEP if not options.names or "deep" in options.names else ():
        report("deep", smooth_kan(widths, grid=5, reach=1.0))
    for name, path, case in folders(options, "schwartz"):
        model = polyverify.load(path, samples=path.with_name("reference.npz"))
        model = replace(model, outputs=model.outputs[:5], output_names=())
        result, seconds = timed(polyverify.bounds, model, box="-2.5:2.5")
        proved, attained = np.mean(
            [[o.max[1] - o.min[0], o.max[0] - o.min[1]] for o in result.outputs], axis=0
        )
        print(
            f"{name:12} mean width {proved:.3f} in {seconds:.1f} s; {attained:.3f} is attained;"
            f" published {case['published']}, which is {case['published'] / proved:.2f}x as wide",
            flush=True,
        )


if __name__ == "__main__":
    main()
