"""Points at which a formula has no value."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.subject import around, decimals
from polyverify.gates.probes import Probe, tidied
from polyverify.gates.timer import Timer


class Undefined(Exception):
    """The formula has no value at the point or, unless that is `exact`, within rounding of it."""

    def __init__(self, point: Floats, cause: str, exact: bool = True) -> None:
        super().__init__(cause)
        self.point = point
        self.exact = exact


def _factors(probe: Probe, place: int) -> list[int]:
    """A square does not change sign at its zeros, but its base does."""
    step = probe.subject.terms.steps[place]
    return [place, *(step.operands if step.operation in ("mul", "pow") or step.parameter == "abs" else ())]


def _hazards(probe: Probe) -> Iterator[tuple[int, bool, str]]:
    """Steps that must not be negative or, if the flag is set, zero; with what happens otherwise."""
    subject, terms = probe.subject, probe.subject.terms
    for place in terms.needed([subject.region, subject.gate]):
        step = terms.steps[place]
        name = step.parameter if isinstance(step.parameter, str) else ""
        if step.operation == "guard" and place not in terms.clipped:
            yield step.operands[0], False, "it takes a root of a negative number"
        elif name == "log":
            yield step.operands[0], True, "it takes the logarithm of a number that is not positive"
        elif (
            step.operation == "div"
            or (step.operation == "pow" and step.parameter < 0)
            or name.startswith("1/")
        ):
            yield from ((factor, True, "it divides by zero") for factor in _factors(probe, step.operands[-1]))
        elif name == "tan":
            yield terms.add("call", step.operands[0], parameter="cos"), True, "tan has a pole"


def require_values(probe: Probe, points: Floats, cause: str = "it has no finite value") -> None:
    """Raise `Undefined` if R or G has no value at one of these points, in floats and in intervals alike."""
    subject = probe.subject
    finite = np.isfinite([probe.value(place, points) for place in (subject.region, subject.gate)]).all(axis=0)
    for point in points.T[~finite][:8]:
        for x in tidied(point, probe.widths):
            if probe.within(x[:, None])[0] and not subject.defined(around(decimals(x)))[0]:
                raise Undefined(x, cause)


def require_defined(probe: Probe, timer: Timer) -> None:
    """Raise `Undefined` if a point is found. That none is found proves nothing."""
    subject = probe.subject
    if subject.defined(subject.box)[0]:
        return
    vertices = np.array(list(product(*np.hstack([probe.lo, probe.hi])))).T
    spread = np.hstack([probe.samples, vertices])
    for place, strict, cause in _hazards(probe):
        if not timer.allows(probe.pass_seconds):
            break
        zeros = probe.solve([place], probe.samples[:, :128])
        zeros = probe.clip(zeros[:, probe.within(zeros)])
        beside = probe.clip(probe.beside(place, zeros).reshape(len(zeros), -1))
        points = np.hstack([spread, beside])
        suspect = probe.value(place, points)
        require_values(
            probe, points[:, suspect == 0 if "zero" in cause or "pole" in cause else suspect <= 0], cause
        )
        for zero in zeros.T[:8] if strict else ():
            for x in tidied(zero, probe.widths):
                size = abs(subject.terms.values([place], around(decimals(x))))
                if probe.within(x[:, None])[0] and not size.lo > 0:
                    raise Undefined(x, cause, exact=bool(size.hi == 0))
            sides = subject.terms.values(
                [place], Interval(probe.clip(probe.beside(place, zero[:, None])[:, :, 4, 0]))
            )
            if sides.lo.max() > 0 > sides.hi.min():
                raise Undefined(zero, cause, exact=False)
    require_values(probe, spread)
