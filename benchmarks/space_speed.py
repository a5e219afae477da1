"""CPU time to enclose the volume of the two-input reactor's design space: `space` against codac's SIVIA.

SIVIA halves boxes down to a width, and leaves some volume undecided. `space` is then asked to leave no more, and is
charged for its box, nearest failure, region and checking too.

codac's expressions have no splines. As one expression of clamps the model takes most of a second for each box, so
SIVIA (`regular_pave`) gets an inclusion test in codac's intervals that visits only the pieces in reach. Like codac's
own, it intersects the natural and the centred form. Needs codac.
"""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np

import polyverify

WIDTHS, TARGET = (1 / 1000, 1 / 4000), 10
FAR = 1e6  # stands for the open ends of the outer pieces


def on_pieces(codac, pieces, x):
    """The hull of some polynomials, each (side, origin, powers), on their parts of x."""
    hull = codac.Interval.empty()
    for side, origin, powers in pieces:
        if not (part := x & side).is_empty():
            offset, value = part - origin, codac.Interval(powers[-1])
            for power in powers[-2::-1]:
                value = value * offset + power
            hull |= value
    return hull


def edges_of(codac, layer):
    """For each edge: its source, its target, and the pieces of its value and of its slope."""
    for term in layer.terms:
        sides = [codac.Interval(*ends) for ends in pairwise([-FAR, *term.basis.breaks, FAR])]
        slopes = np.polynomial.polynomial.polyder(term.powers)
        for row, target in enumerate(term.targets):
            values, derivatives = (
                list(zip(sides, term.basis.local.origins.tolist(), own[:, :, row].T.tolist(), strict=True))
                for own in (term.powers, slopes)
            )
            yield term.source, target, values, derivatives


def inclusion_function(codac, model):
    """From a part of the unit box to the outputs' intervals, for a standardisation and layers of splines."""
    scaling, *layers = model.layers
    starts, widths = (model.box[:, 0] - scaling.mean) / scaling.std, np.ptp(model.box, axis=1) / scaling.std
    edges = [list(edges_of(codac, layer)) for layer in layers]

    def forward(unit, with_slopes):
        inputs = range(model.inputs)
        values = [None] * model.inputs + [unit[i] * widths[i] + starts[i] for i in inputs]
        slopes = [None] * model.inputs + [list(map(codac.Interval, row)) for row in np.diag(widths)]
        for layer, own in zip(layers, edges, strict=True):
            first = len(values)
            values += map(codac.Interval, np.zeros(layer.width) if layer.bias is None else layer.bias)
            slopes += ([codac.Interval(0.0) for _ in inputs] for _ in range(layer.width))
            for source, target, pieces, derivatives in own:
                values[first + target] += on_pieces(codac, pieces, values[source])
                if with_slopes:
                    slope = on_pieces(codac, derivatives, values[source])
                    for i in inputs:
                        slopes[first + target][i] += slope * slopes[source][i]
        return [values[node] for node in model.outputs], [slopes[node] for node in model.outputs]

    def enclose(unit):
        centre = [codac.Interval(unit[i].mid()) for i in range(model.inputs)]
        (natural, slopes), (centred, _) = forward(unit, True), forward(centre, False)
        for output, i in np.ndindex(len(natural), model.inputs):
            centred[output] += slopes[output][i] * (unit[i] - centre[i])
        return [one & other for one, other in zip(natural, centred, strict=True)]

    return enclose


def sivia(path, leasts, width):
    """The shares of the inner and the outer set, and the seconds that they took."""
    import codac  # it changes the floating-point mode, in which the checker then refuses to work

    model = polyverify.load(path)
    enclose = inclusion_function(codac, model)

    def test(unit):
        pairs = list(zip(enclose(unit), leasts, strict=True))
        if any(value.ub() < least for value, least in pairs):
            return codac.BoolInterval.FALSE
        inside = all(value.lb() >= least for value, least in pairs)
        return codac.BoolInterval.TRUE if inside else codac.BoolInterval.UNKNOWN

    start = time.process_time()
    paving = codac.regular_pave(codac.IntervalVector([[0, 1]] * model.inputs), test, width)
    seconds = time.process_time() - start
    kinds = codac.PavingInOut.inner, codac.PavingInOut.outer
    return *(sum(box.volume() for box in paving.boxes(kind)) for kind in kinds), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder that holds spaces.json and data/")
    suite = parser.parse_args().suite
    case = next(own for own in json.loads((suite / "spaces.json").read_text()) if own["name"] == "reactor2")
    model = polyverify.load(path := suite / "data" / case["model"])
    required = [f"{name} >= {least}" for name, least in zip(model.output_names, case["least"], strict=True)]
    polyverify.space(model, required, jobs=1)  # neither side is charged for its imports

    print("| undecided share of the box: SIVIA | `space` | seconds: SIVIA | `space` | ratio |")
    print("|---|---|---|---|---|")
    for width in WIDTHS:
        with ProcessPoolExecutor(1) as apart:
            inner, outer, theirs = apart.submit(sivia, path, case["least"], width).result()
        start = time.process_time()
        lo, hi = polyverify.space(model, required, gap=(outer - inner) / outer, jobs=1).volume
        ours = time.process_time() - start
        assert hi - lo <= outer - inner and inner <= hi and lo <= outer, "the two enclosures disagree"
        print(
            f"| {outer - inner:.2g} | {hi - lo:.2g} | {theirs:.1f} | {ours:.2f} | {theirs / ours:.0f} |",
            flush=True,
        )
    print(f"The target is a ratio of {TARGET} in the last row.")


if __name__ == "__main__":
    main()
