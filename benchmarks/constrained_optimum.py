"""CPU time for the least and the greatest value of an output under a condition: `bounds --where` against SCIP.

Both close to 0.1% of that constrained range. SCIP gets the tighter of the two MINLPs of `bounds_speed`, with proved
ranges for every node free of charge, and `bounds` is charged for its slopes, grids and checking too. The reactors
maximise their profit at a least purity; the other models keep to a ball, less a half-space. A time-out counts as
the limit. Needs PySCIPOpt.
"""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyscipopt as scip
from bounds_speed import by_pieces, minlp
from suite import cases, parser_for

import polyverify
from polyverify.arrays import Floats
from polyverify.compression.shrinking.edge_budget import proved_effects
from polyverify.verification.bounds import Bounds

GAP, LIMIT, TARGET = 1e-3, 60.0, 50


@dataclass(frozen=True)
class Problem:
    """The range of the last output where the first is at least `least`, or without that on a part of the box."""

    name: str
    model: polyverify.Model
    box: Floats
    least: float | None = None

    def where(self) -> str:
        if self.least is not None:
            return f"y0 >= {self.least}"
        sides = zip(self.box.mean(axis=1).tolist(), (np.ptp(self.box, axis=1) / 2).tolist(), strict=True)
        units = [f"((x{i} - {middle!r}) / {radius!r})" for i, (middle, radius) in enumerate(sides)]
        return f"{' + '.join(f'{u}**2' for u in units)} <= {len(units) / 3} and {' + '.join(units)} <= 0.3"

    def constrain(self, problem: scip.Model, nodes: list[scip.Variable]) -> None:
        """The same condition, for SCIP."""
        if self.least is not None:
            problem.addCons(nodes[self.model.outputs[0]] >= self.least)
            return
        units = [(2 * x - lo - hi) / (hi - lo) for x, (lo, hi) in zip(nodes, self.box.tolist(), strict=False)]
        problem.addCons(scip.quicksum(u * u for u in units) <= len(units) / 3)
        problem.addCons(scip.quicksum(units) <= 0.3)


def problems(options) -> Iterator[Problem]:
    for case in json.loads((options.suite / "spaces.json").read_text(encoding="utf-8")):
        if not options.names or case["name"] in options.names:
            model = polyverify.load(options.suite / "data" / case["model"])
            yield Problem(case["name"], model, model.box, case["least"][0])
    for case in cases(options, "bounds"):
        if case["format"] == "Pyomo-KAN JSON":
            yield Problem(case["name"], polyverify.load(case["path"]), np.array(case["box"]))


def solved(case: Problem, timeout: float) -> Bounds:
    last = case.model.output_names[-1]
    return polyverify.bounds(
        case.model, box=case.box, where=case.where(), of=last, gap=GAP, timeout=timeout, jobs=1
    )


def scip_seconds(case: Problem, ours) -> float:
    model, spent, width = case.model, 0.0, GAP * (ours.max[0] - ours.min[1])
    reach = proved_effects(model, case.box, case.box.T, np.ones(len(model.outputs))).ranges
    for sense, (lo, hi) in (("minimize", ours.min), ("maximize", ours.max)):
        problem, _ = minlp(model, reach, by_pieces)
        nodes = sorted(problem.getVars(), key=lambda variable: variable.getIndex())[: model.nodes]
        case.constrain(problem, nodes)
        problem.setObjective(nodes[model.outputs[-1]], sense)
        problem.setParams({"timing/clocktype": 1, "limits/time": LIMIT - spent, "limits/absgap": width})
        problem.optimize()
        if (spent := spent + problem.getSolvingTime()) >= LIMIT or problem.getStatus() == "timelimit":
            return LIMIT
        if not lo - 2 * width <= problem.getObjVal() <= hi + 2 * width:
            print(f"  SCIP's {sense} gave {problem.getObjVal():.6g}, outside the proved [{lo:.6g}, {hi:.6g}]")
    return spent


def main() -> None:
    ratios = []
    print(f"{'model':16} {'bounds':>8} {'SCIP':>8} {'ratio':>8}   CPU seconds")
    for case in problems(parser_for(__doc__).parse_args()):
        if not ratios:
            solved(case, 5.0)  # loading the libraries is charged to neither side
        start = time.process_time()
        result = solved(case, LIMIT)
        ours = time.process_time() - start if result else LIMIT
        ratios.append((theirs := scip_seconds(case, result.outputs[0])) / ours)
        print(f"{case.name:16} {ours:8.2f} {theirs:8.1f} {ratios[-1]:8.1f}", flush=True)
    print(f"geometric mean: {np.exp(np.log(ratios).mean()):.1f}x faster than SCIP (target {TARGET}x)")


if __name__ == "__main__":
    main()
