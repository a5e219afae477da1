"""Size at an error of 1% and 0.1% of the span: `best`, `merge`, pykan's refine and prune, and FITPACK.

polyverify's errors are proved. Each peer gets the smallest of its settings whose *sampled* error is within eps,
and the size of the original if none is. pykan only takes its own checkpoints. Needs torch and pykan.

With --wide: `best` alone on the models of real tables, at 2% of each output's span on the training rows.
"""

import contextlib
import copy
import io
import itertools
import json
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from kan import KAN
from matplotlib.figure import Figure
from scipy.interpolate import splrep
from suite import cases, parser_for

import polyverify
from polyverify.model import Clamped, Sum, Term
from polyverify.search.sampling import random_points

SHARES = (1e-2, 1e-3)
METHODS = ("best", "merge", "pykan", "FITPACK")


def fitpack_models(model, x):
    """Every edge smoothed on its sampled range, all to one RMS."""
    values = model.values(x)

    def smoothed(layer, rms):
        terms = []
        for source, target in layer.pairs():
            grid = np.linspace(values[source].min(), values[source].max(), 400)
            knots, coefficients, degree = splrep(grid, layer.edge(source, target)(grid), s=len(grid) * rms**2)
            basis = Clamped(degree, tuple(knots[degree:-degree].tolist()))
            terms.append(Term(source, (target,), basis, [coefficients[: basis.size]]))
        return replace(layer, terms=tuple(terms))

    for rms in np.geomspace(1e-1, 1e-7, 25):
        layers = (smoothed(layer, rms) if isinstance(layer, Sum) else layer for layer in model.layers)
        yield replace(model, layers=tuple(layers))


def pykan_models(case, x):
    """Pruned at several thresholds and refined to several grids, with no further training."""
    state = torch.load(case["path"], map_location="cpu", weights_only=True)
    data, size = torch.tensor(x[:2000], dtype=torch.float32), state["act_fun.0.coef"].shape[2]
    degree = state["act_fun.0.grid"].shape[1] - size - 1
    for threshold, grid in itertools.product((None, 1e-3, 1e-2, 1e-1), (2, 3, 4, 5, 7, 10, 14, 20, 30)):
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            network = KAN(copy.deepcopy(case["widths"]), grid=size - degree, k=degree)
            network.load_state_dict(state)
            network(data)
            network = network if threshold is None else network.prune(threshold, threshold)
            network(data)
            network.refine(grid).saveckpt("smaller")
            try:
                model = polyverify.load("smaller")
            except polyverify.InputError:  # refine can leave NaN
                continue
        yield model


def measure(case):
    """By share and method: the size ratio, and the error as a share of eps."""
    model = polyverify.load(case["path"])
    x = random_points(np.array(case["box"]), 20_000, np.random.default_rng(0))
    peers = {"FITPACK": fitpack_models(model, x)}
    if case["format"].startswith("pykan"):
        peers["pykan"] = pykan_models(case, x)
    tried = {
        name: [(m.numbers, np.abs(m(x) - model(x)).max()) for m in models] for name, models in peers.items()
    }
    for share in SHARES:
        eps, row = share * case["span"], {}
        for method in METHODS[:2]:
            start = time.process_time()
            result = polyverify.compress(model, eps, box=case["box"], method=method)
            row[method] = result.numbers_after, result.bound, time.process_time() - start
        row |= {
            name: min([(case["numbers"], 0.0), *(p for p in own if p[1] <= eps)])
            for name, own in tried.items()
        }
        cells = (f"{row[m][0]:5d} at {row[m][1] / eps:.2f}" if m in row else " " * 13 for m in METHODS)
        print(
            f"{case['name']:14} {share:5.1%} {case['numbers']:6d}  {'  '.join(cells)}  {row['best'][2]:5.1f}",
            flush=True,
        )
        yield {method: case["numbers"] / found[0] for method, found in row.items()}


def measure_wide(suite: Path) -> None:
    """Sizes, and the share of eps that the witness takes."""
    ratios = []
    for path in sorted(suite.glob("tabular/*/case.json")):
        model = polyverify.load(path.with_name(json.loads(path.read_text())["file"]))
        rows = np.loadtxt(path.with_name("train.csv"), delimiter=",", skiprows=1)[:, :-1]
        eps = 0.02 * np.ptp(model(rows), axis=0)
        start = time.perf_counter()
        result = polyverify.compress(model, eps.tolist(), box=np.column_stack([rows.min(0), rows.max(0)]))
        seconds = time.perf_counter() - start
        ratios.append(result.numbers_before / result.numbers_after)
        used = result.witness.value / eps[result.bundle.claim["witness"]["output"]]
        print(f"{path.parent.name:12} {ratios[-1]:5.2f}x  {used:.2f} of eps  {seconds:3.0f} s", flush=True)
    print(f"geometric mean: {np.exp(np.log(ratios).mean()):.2f}x (target 3x)")


def plot(ratios, path):
    figure = Figure((9, 3.8), layout="constrained")
    for place, axes in enumerate(figure.subplots(1, len(SHARES), sharey=True, sharex=True)):
        for method, marker in zip(METHODS, "osD^", strict=True):
            axes.plot(
                [rows[place].get(method, np.nan) for rows in ratios.values()],
                list(ratios),
                marker,
                label=method,
                alpha=0.85,
            )
        axes.set(xscale="log", xlabel="times smaller", title=f"error {SHARES[place]:.1%} of the span")
        axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50], map(str, ticks))
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--plot", type=Path, help="where to write the picture")
    parser.add_argument("--wide", action="store_true", help="the models of real tables instead")
    options = parser.parse_args()
    options.suite = options.suite.resolve()
    if options.wide:
        measure_wide(options.suite)
        return
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    methods = "  ".join(f"{method:>13}" for method in METHODS)
    print(f"{'model':14} {'eps':>5} {'before':>6}  {methods}  best's CPU s; numbers at error/eps")
    ratios = {case["name"]: list(measure(case)) for case in cases(options, "shrink")}
    for place, share in enumerate(SHARES):
        for method in METHODS:
            if own := [rows[place][method] for rows in ratios.values() if method in rows[place]]:
                print(f"{share:.1%} {method}: {np.exp(np.log(own).mean()):.2f}x on {len(own)} models")
    if options.plot:
        plot(ratios, options.plot)


if __name__ == "__main__":
    main()
