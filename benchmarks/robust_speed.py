"""CPU time a row for `robust`, against one call of `bounds` for each row. Both include the checker.

The classifiers are those under the suite's `tabular/`, with their first rows. `bounds` gets a few of them only.
"""

import json
import time

import numpy as np
from suite import parser_for

import polyverify

ROWS, SINGLE_ROWS, RADIUS = 100, 5, 0.2
TARGET = 20  # times faster than `bounds`


def one_by_one(model: polyverify.Model, rows: np.ndarray) -> list[str]:
    verdicts = []
    for row, own in zip(rows, model(rows).argmax(axis=1), strict=True):
        names = model.output_names
        wanted = " and ".join(f"{names[own]} > {name}" for name in names if name != names[own])
        box = row[:, None] + [-RADIUS, RADIUS]
        verdicts.append(polyverify.bounds(model, box=box, require=wanted, extrapolate=True, jobs=1).verdict)
    return verdicts


def main() -> None:
    options = parser_for(__doc__).parse_args()
    print(f"model: proved, refuted, undecided; seconds a row; times faster than bounds (target {TARGET})")
    for path in sorted((options.suite / "tabular").glob("*/case.json")):
        case = json.loads(path.read_text(encoding="utf-8"))
        if "classes" not in case or (options.names and path.parent.name not in options.names):
            continue
        model = polyverify.load(path.with_name(case["file"]))
        rows = np.loadtxt(path.with_name("train.csv"), delimiter=",", skiprows=1)[:ROWS, :-1]
        polyverify.robust(model, rows, RADIUS, jobs=1)  # loads the compiled search
        start = time.process_time()
        verdicts = [row.verdict for row in polyverify.robust(model, rows, RADIUS, jobs=1).rows]
        together = (middle := time.process_time()) - start
        singles = one_by_one(model, rows[:SINGLE_ROWS])
        ratio = (time.process_time() - middle) / SINGLE_ROWS / (together / len(rows))
        assert all({*pair} != {"proved", "refuted"} for pair in zip(singles, verdicts, strict=False))
        counts = ", ".join(str(verdicts.count(word)) for word in ("proved", "refuted", "undecided"))
        print(f"{path.parent.name}: {counts}; {together / len(rows):.3f} s; {ratio:.0f}x")


if __name__ == "__main__":
    main()
