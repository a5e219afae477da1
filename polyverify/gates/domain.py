"""Points at which a formula has no value."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.gate import RationalPoint
from polyverify.gates.probes import Probe
from polyverify.search.timer import Timer


class Undefined(Exception):
    """The formula has no value at the point or, unless that is `exact`, within rounding of it."""

    def __init__(self, point: Floats, cause: str, exact: bool = True) -> None:
        super().__init__(cause)
        self.point = point
        self.exact = exact


def _factors(probe: Probe, place: int) -> list[int]:
    """A square does not change sign at its zeros, but its base does."""
    step = probe.gate.terms.steps[place]
    return [place, *step.operands] if step.operation in ("mul", "pow") or step.parameter == "abs" else [place]


def _hazards(probe: Probe) -> Iterator[tuple[int, str, str]]:
    """Each step that the formulas need to be "nonnegative", "positive" or "nonzero", and what happens otherwise."""
    gate, terms = probe.gate, probe.gate.terms
    for place in terms.needed([gate.region, gate.formula]):
        step = terms.steps[place]
        name = step.parameter if isinstance(step.parameter, str) else ""
        if step.operation == "guard" and place not in terms.clipped:
            yield step.operands[0], "nonnegative", "it takes a root of a negative number"
        elif name == "log":
            yield step.operands[0], "positive", "it takes the logarithm of a number that is not positive"
        elif name.startswith("1/") or (step.operation in ("div", "pow") and not step.total):
            yield from (
                (factor, "nonzero", "it divides by zero") for factor in _factors(probe, step.operands[-1])
            )
        elif name == "tan":
            yield terms.add("call", step.operands[0], parameter="cos"), "nonzero", "tan has a pole"


def require_values(probe: Probe, points: Floats, cause: str = "it has no finite value") -> None:
    """Raise `Undefined` if R or G has no value at one of these points, in floats and in intervals alike."""
    gate = probe.gate
    finite = np.isfinite([probe.value(place, points) for place in (gate.region, gate.formula)]).all(axis=0)
    for point in points.T[~finite][:8]:
        for x in probe.roundings(point):
            if probe.within(x) and not gate.defined(RationalPoint.of(x).cell)[0]:
                raise Undefined(x, cause)


def require_defined(probe: Probe, timer: Timer) -> None:
    """Raise `Undefined` if a point is found. That none is found proves nothing."""
    gate = probe.gate
    if gate.defined(gate.box)[0]:
        return
    vertices = np.array(list(product(*probe.box))).T
    spread = np.hstack([probe.samples, vertices])
    for place, need, cause in _hazards(probe):
        if not timer.allows(probe.pass_seconds):
            break
        zeros = probe.kept(probe.solve([place], probe.samples[:, :128]))
        points = np.hstack([spread, probe.clip(probe.beside(place, zeros).reshape(len(zeros), -1))])
        values = probe.value(place, points)
        require_values(probe, points[:, values == 0 if need == "nonzero" else values <= 0], cause)
        if need == "nonnegative":
            continue
        for zero in zeros.T[:8]:
            for x in probe.roundings(zero):
                size = abs(gate.terms.values([place], RationalPoint.of(x).cell))
                if probe.within(x) and not size.lo > 0:
                    raise Undefined(x, cause, exact=bool(size.hi == 0))
            pair = probe.clip(probe.beside(place, zero[:, None])[:, :, 4, 0])
            sides = gate.terms.values([place], Interval(pair))
            if sides.lo.max() > 0 > sides.hi.min():
                raise Undefined(zero, cause, exact=False)
    require_values(probe, spread)
