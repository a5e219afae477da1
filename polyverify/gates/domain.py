"""Points at which a formula has no value."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from polyverify import digits
from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.gate import RationalPoint
from polyverify.errors import InputError
from polyverify.gates.probes import Probe
from polyverify.progress import Timer


def _undefined(probe: Probe, point: Floats, cause: str, exact: bool = True) -> InputError:
    """The refusal of a formula that has no value at the point or, unless that is `exact`, within rounding of it."""
    pairs = zip(probe.gate.axes, point, strict=True)
    place = ", ".join(f"{probe.names[axis]} = {digits.exact(x)}" for axis, x in pairs)
    return InputError(
        f"The formula is undefined {'at' if exact else 'next to'} {place}: {cause}; "
        "shrink the box or rewrite the formula."
    )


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
            divisor = terms.steps[step.operands[-1]]
            # A square does not change sign at its zeros, but its base does.
            factors = (
                divisor.operands if divisor.operation in ("mul", "pow") or divisor.parameter == "abs" else ()
            )
            for factor in (step.operands[-1], *factors):
                yield factor, "nonzero", "it divides by zero"
        elif name == "tan":
            yield terms.add("call", step.operands[0], parameter="cos"), "nonzero", "tan has a pole"


def require_values(probe: Probe, points: Floats, cause: str = "it has no finite value") -> None:
    """Raise InputError if R or G has no value at one of these points, in floats and in intervals alike."""
    gate = probe.gate
    finite = np.isfinite([probe.value(place, points) for place in (gate.region, gate.formula)]).all(axis=0)
    for point in points.T[~finite][:8]:
        for x in probe.roundings(point):
            if probe.within(x) and not gate.defined(RationalPoint.of(x).cell)[0]:
                raise _undefined(probe, x, cause)


def require_defined(probe: Probe, timer: Timer) -> None:
    """Raise InputError if a point is found at which R or G has no value. That none is found proves nothing."""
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
                    raise _undefined(probe, x, cause, exact=bool(size.hi == 0))
            pair = probe.clip(probe.beside(place, zero[:, None])[:, :, 4, 0])
            sides = gate.terms.values([place], Interval(pair))
            if sides.lo.max() > 0 > sides.hi.min():
                raise _undefined(probe, zero, cause, exact=False)
    require_values(probe, spread)
