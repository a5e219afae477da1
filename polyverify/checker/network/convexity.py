"""What a formula's form shows about its curvature in one input, with the others held fixed (proofs/guards.md)."""

from collections.abc import Sequence
from enum import Flag

from polyverify.checker.network.formula import Step


class Curvature(Flag):
    """What is known of a step. One that is both convex and concave is affine."""

    UNKNOWN = 0
    CONVEX = 1
    CONCAVE = 2
    AFFINE = 3
    FIXED = 7  # it does not depend on the input


def _negated(known: Curvature) -> Curvature:
    """What is known of a step's negative."""
    swapped = {Curvature.CONVEX: Curvature.CONCAVE, Curvature.CONCAVE: Curvature.CONVEX}
    return swapped.get(known, known)


def _scaled(known: Curvature, steps: Sequence[Step], place: int) -> Curvature:
    """Times the fixed step at `place`, or divided by it. Only a plain constant has a known sign."""
    while steps[place].operation == "neg":
        known, place = _negated(known), steps[place].operands[0]
    if steps[place].operation == "const":
        return known if steps[place].parameter >= 0 else _negated(known)
    return known if known == Curvature.AFFINE else Curvature.UNKNOWN


def _of_moving_step(step: Step, x: Sequence[Curvature], steps: Sequence[Step]) -> Curvature:
    """The curvature of a step that depends on the input, from those of its operands, `x`."""
    match step.operation:
        case "neg":
            return _negated(x[0])
        case "add":
            return x[0] & x[1]
        case "sub":
            return x[0] & _negated(x[1])
        case "mul" | "div" if x[1] == Curvature.FIXED:
            return _scaled(x[0], steps, step.operands[1])
        case "mul" if x[0] == Curvature.FIXED:
            return _scaled(x[1], steps, step.operands[0])
        case "mul" if x[0] == Curvature.AFFINE and step.operands[0] == step.operands[1]:
            return Curvature.CONVEX
        case "pow" if x[0] == Curvature.AFFINE and step.parameter > 0 and step.parameter % 2 == 0:
            return Curvature.CONVEX
        case "call" if x[0] == Curvature.AFFINE and step.parameter in ("abs", "exp"):
            return Curvature.CONVEX
        case "max":
            return x[0] & x[1] & Curvature.CONVEX
        case "min":
            return x[0] & x[1] & Curvature.CONCAVE
    return Curvature.UNKNOWN


def curvature(steps: Sequence[Step], side: int) -> Curvature:
    """What is known of a formula that reads only inputs, as a function of the input `side`."""
    known: list[Curvature] = []
    for step in steps:
        x = [known[operand] for operand in step.operands]
        if step.operation == "input" and step.parameter == side:
            known.append(Curvature.AFFINE)
        elif all(operand == Curvature.FIXED for operand in x):
            known.append(Curvature.FIXED)
        else:
            known.append(_of_moving_step(step, x, steps))
    return known[-1]
