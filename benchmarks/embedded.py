"""Flash, instructions and proved error on a Cortex-M0+: integer code, float code and plain 8-bit rounding.

python benchmarks/embedded.py SUITE [NAME ...] [--eps 2%]

SUITE/tabular has a folder for each model, with its `case.json` and `train.csv`. Needs what cortex_m0.py needs.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from cortex_m0 import measure
from suite import parser_for

import polyverify
from polyverify.exporters.export import Export
from polyverify.model import BSpline, Model, Sum, Term

TARGETS = {"flash": 4.0}  # how many times smaller than the original's numbers in float32
ROWS = 8


def on_device(result: Export, rows: np.ndarray) -> tuple[int, float]:
    """The bytes of flash, and the instructions of a call."""
    claim = result.bundle.claim
    if result.dtype == "int16":
        rows = np.rint((rows - claim["input_offset"]) / claim["input_scale"])
    with tempfile.TemporaryDirectory() as folder:
        for name, content in result.files.items():
            Path(folder, name).write_bytes(content)
        measured = measure(Path(folder), rows.astype(result.dtype), len(result.bounds))
    return measured.flash_bytes, measured.instructions


def in_eight_bits(model: Model) -> tuple[Model, int]:
    """Each edge's spline coefficients on 255 levels, and the bytes of data with all else in float32."""
    saved = 0

    def rounded(term: Term) -> Term:
        nonlocal saved
        if not isinstance(term.basis, BSpline):
            return term
        steps = np.maximum(np.abs(term.coefficients).max(axis=1, keepdims=True), 1e-300) / 127
        saved += 3 * term.coefficients.size  # a step merges with the scale that the edge has already
        return replace(term, coefficients=steps * np.rint(term.coefficients / steps))

    layers = tuple(
        replace(layer, terms=tuple(map(rounded, layer.terms))) if isinstance(layer, Sum) else layer
        for layer in model.layers
    )
    return replace(model, layers=layers), 4 * model.numbers - saved


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--eps", default="2%")
    parser.add_argument("--timeout", type=float, default=60, help="for each command")
    options = parser.parse_args()
    print("Errors are proved, as shares of the span on the rows. 8-bit rounding has only data, and no code.")
    print("model         float32 | code: bytes, instructions, error ...")
    ratios = []
    for path in sorted((options.suite / "tabular").glob("*/case.json")):
        if options.names and path.parent.name not in options.names:
            continue
        model = polyverify.load(path.with_name(json.loads(path.read_bytes())["file"]))
        rows = np.loadtxt(path.with_name("train.csv"), delimiter=",", skiprows=1)[:, :-1]
        spans, scope = np.ptp(model(rows), axis=0), {"box_from": rows, "timeout": options.timeout}
        cells = []
        for label, dtype in (("int16", "int16"), ("float", None)):
            try:
                result = polyverify.export(polyverify.compress(model, options.eps, dtype=dtype, **scope))
            except polyverify.InputError as error:
                cells.append(f"{label}: refused ({str(error)[:80]}...)")
                continue
            flash, instructions = on_device(result, rows[:ROWS])
            cells.append(f"{label}: {flash:6}, {instructions:7.0f}, {(result.bounds / spans).max():.2%}")
            ratios += [4 * model.numbers / flash] if dtype else []
        plain, data_bytes = in_eight_bits(model)
        distance = polyverify.certify(model, plain, gap=0.1, **scope)
        cells.append(f"8-bit: {data_bytes:6}, {(distance.bounds / spans).max():.2%}")
        print(f"{path.parent.name:13} {4 * model.numbers:7} | {' | '.join(cells)}", flush=True)
    if ratios:
        mean = np.exp(np.log(ratios).mean())
        print(f"int16 flash is {mean:.2f}x below float32 in geometric mean (target {TARGETS['flash']}x)")


if __name__ == "__main__":
    main()
