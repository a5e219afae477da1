"""CPU time to enclose the global minimum and maximum to 0.1% of the span: `bounds` against SCIP.

SCIP gets a MINLP of the same network, with one basis for all edges from a node and with proved ranges for every
node, free of charge. `recursion` writes the B-spline recursion as bilinear constraints on interval indicators,
as Karia, Lastrucci and Schweidtmann do. `pieces` is a tighter disjunction over the polynomial pieces.
`bounds` is charged for its slopes, grids and checking too. A time-out counts as the limit. Needs PySCIPOpt.
"""

import time

import numpy as np
import pyscipopt as scip
from suite import cases, parser_for

import polyverify
from polyverify.compression.shrinking.edge_budget import proved_effects
from polyverify.model import Affine, Piecewise, Standardise

GAP, LIMIT, TARGET = 1e-3, 60.0, 100


def indicators(problem, x, knots, reach):
    """For each piece that x can reach: its number, its ends, a binary, and x's share of the convex hull."""
    ends = np.clip([-np.inf, *knots, np.inf], *reach)
    pieces = [
        (p, ends[p], ends[p + 1], problem.addVar(vtype="B"), problem.addVar(ub=1))
        for p in np.flatnonzero(np.diff(ends))
    ]
    problem.addCons(scip.quicksum(on for *_, on, _ in pieces) == 1)
    problem.addCons(scip.quicksum(lo * on + (hi - lo) * u for _, lo, hi, on, u in pieces) == x)
    for *_, on, u in pieces:
        problem.addCons(u <= on)
    return pieces


def by_recursion(problem, x, term, reach):
    t, lower = (
        term.basis.knots,
        {p - 1: on for p, _, _, on, _ in indicators(problem, x, term.basis.knots, reach)},
    )
    for d in range(1, term.basis.degree + 1):
        level = {j: problem.addVar(ub=1) for j in range(len(t) - d - 1) if j in lower or j + 1 in lower}
        for j, function in level.items():
            left, right = lower.get(j, 0), lower.get(j + 1, 0)
            rising, falling = (x - t[j]) / (t[j + d] - t[j]), (t[j + d + 1] - x) / (t[j + d + 1] - t[j + 1])
            problem.addCons(function == rising * left + falling * right)
            problem.addCons(function <= left + right)
        total, (lo, hi) = scip.quicksum(level.values()), term.basis.grid_range
        problem.addCons(total == 1 if lo - 1e-9 <= reach[0] and reach[1] <= hi + 1e-9 else total <= 1)
        lower = level
    return [scip.quicksum(row[j] * function for j, function in lower.items()) for row in term.weights]


def by_pieces(problem, x, term, reach):
    shares = [0] * len(term.targets)
    for p, lo, hi, on, u in indicators(problem, x, term.basis.breaks, reach):
        powers = [on, u, *(problem.addVar(ub=1) for _ in range(term.basis.degree - 1))]
        for d in range(2, len(powers)):
            problem.addCons(powers[d] == u**d)
        line = np.polynomial.Polynomial([lo - term.basis.local.origins[p], hi - lo])
        for row in range(len(shares)):
            local = np.polynomial.Polynomial(term.powers[:, p, row])(line).coef
            shares[row] += scip.quicksum(c * power for c, power in zip(local, powers, strict=False))
    return shares


def by_silu(problem, x, term, _):
    problem.addCons((silu := problem.addVar(lb=-0.2785)) == x / (1 + scip.exp(-x)))
    return [weight * silu for weight in term.weights[:, 0]]


def minlp(model, reach, spline):
    problem = scip.Model()
    problem.hideOutput()
    nodes = [problem.addVar(lb=lo, ub=hi) for lo, hi in reach]
    for layer, own in model.placed():
        if isinstance(layer, Standardise):
            values = [
                (nodes[n] - mean) / std
                for n, mean, std in zip(layer.sources, layer.mean, layer.std, strict=True)
            ]
        elif isinstance(layer, Affine):
            values = [
                a * nodes[n] + b for n, a, b in zip(layer.sources, layer.scale, layer.bias, strict=True)
            ]
        else:
            values = [0.0] * layer.width if layer.bias is None else layer.bias.tolist()
            for term in layer.terms:
                write = spline if isinstance(term.basis, Piecewise) else by_silu
                for j, share in zip(
                    term.targets, write(problem, nodes[term.source], term, reach[term.source]), strict=True
                ):
                    values[j] += share
        for node, value in zip(own, values, strict=True):
            problem.addCons(nodes[node] == value)
    return problem, nodes[model.outputs[0]]


def scip_seconds(model, case, spline, ours):
    box, spent = np.array(case["box"]), 0.0
    reach = proved_effects(model, box, box.T, np.ones(1)).ranges
    for sense, (lo, hi) in (("minimize", ours.min), ("maximize", ours.max)):
        problem, output = minlp(model, reach, spline)
        problem.setObjective(output, sense)
        problem.setParams(
            {"timing/clocktype": 1, "limits/time": LIMIT - spent, "limits/absgap": GAP * case["span"]}
        )
        problem.optimize()
        if (spent := spent + problem.getSolvingTime()) >= LIMIT or problem.getStatus() == "timelimit":
            return LIMIT
        if not lo - 2 * GAP * case["span"] <= problem.getObjVal() <= hi + 2 * GAP * case["span"]:
            print(f"  SCIP's {sense} gave {problem.getObjVal():.6g}, outside the proved [{lo:.6g}, {hi:.6g}]")
    return spent


def main() -> None:
    parser, ratios = parser_for(__doc__), []
    parser.add_argument("--recursion", action="store_true", help="time the slower formulation too")
    options = parser.parse_args()
    splines = [by_pieces, by_recursion] if options.recursion else [by_pieces]
    print(f"{'model':16} {'bounds':>8} {'pieces':>8} {'recursion' * options.recursion}   CPU seconds")
    for case in cases(options, "bounds"):
        if case["format"] == "Pyomo-KAN JSON":
            model = polyverify.load(case["path"])
            for _ in range(2):  # the first run loads the compiled search
                start = time.process_time()
                result = polyverify.bounds(model, box=case["box"], gap=GAP, timeout=LIMIT, jobs=1)
                ours = time.process_time() - start if result else LIMIT
            theirs = [scip_seconds(model, case, spline, result.outputs[0]) for spline in splines]
            ratios.append(min(theirs) / ours)
            print(f"{case['name']:16} {ours:8.2f}", *(f"{own:8.1f}" for own in theirs), flush=True)
    mean = np.exp(np.log(ratios).mean())
    print(f"geometric mean: {mean:.0f}x faster than SCIP's better formulation (target {TARGET}x)")


if __name__ == "__main__":
    main()
