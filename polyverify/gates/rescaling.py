"""The remedy for an unsaturated gate: the same region with constraints of like slope, and a κ that is enough."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from polyverify import digits
from polyverify.arrays import Json
from polyverify.gates.probes import Probe
from polyverify.gates.saturation import Peak
from polyverify.model import Formula
from polyverify.model.boxes import box_text
from polyverify.model.expressions import formula_text
from polyverify.model.formula import Steps, operands, part
from polyverify.model.names import identifiers
from polyverify.model.notation import MAX_LENGTH
from polyverify.model.region import DEFAULT_KAPPA

_STEP = 2.0**-7  # of the box's sides: the distance over which a constraint's slope is measured


def _factor(probe: Probe, place: int) -> float:
    """A round number that gives a constraint a slope of about 1 at its zeros, with the box's sides as units."""
    starts = probe.samples[:, :32]
    zeros = probe.kept(probe.solve([place], starts))
    points = zeros if zeros.size else starts
    ahead = points + _STEP * probe.normal(place, points)
    slopes = np.abs(probe.value(place, ahead) - probe.value(place, points)) / _STEP
    slopes = slopes[(slopes > 1e-300) & (slopes < 1e300)]
    return float(f"{1 / np.median(slopes):.0e}") if slopes.size else 1.0


def _scaled(probe: Probe, region: Formula, alpha: float) -> Formula:
    """The region with each constraint multiplied by its factor, which changes no sign."""
    steps = Steps()
    zero = steps.add("const", 0.0)
    new: dict[int, int] = {}  # the place in `steps` of each Boolean step of the region

    @cache
    def constraint(number: int) -> int:
        """The place of a constraint, written as factor·value >= 0."""
        step = region.steps[number]
        if step[0] == "ge":
            left, right = (steps.include(part(region.steps, i)) for i in operands(step))
            value = left if right == zero else steps.add("sub", left, right)
        else:
            value = steps.include(part(region.steps, number))
        factor = steps.add("const", _factor(probe, probe.gate.identities.places[number]))
        return steps.add("ge", steps.add("mul", factor, value), zero)

    for number, step in enumerate(region.steps):
        if step[0] in ("and", "or", "not"):
            parts = [new.get(i) or constraint(i) for i in operands(step)]
            new[number] = steps.add("not", *parts) if step[0] == "not" else steps.add(step[0], *parts, alpha)
    root = len(region.steps) - 1
    return steps.formula(new.get(root) or constraint(root))


def _sufficient_kappa(heights: Sequence[float], tolerance: float) -> float:
    """A round κ that saturates a gate twice over at each of these values of |G|. Infinite if there is none."""
    least = 2 * math.log(1 / tolerance - 1) / max(min(heights), 1e-320)
    return float(digits.above(least, 1))


def remedy(probe: Probe, region: Formula, peaks: Sequence[Peak], tolerance: float) -> tuple[str, Json | None]:
    """The advice, and the options that it suggests. `peaks` are those of G, one for each sign that it takes."""
    plain = f"Raise κ to {digits.exact(_sufficient_kappa([peak.lower for peak in peaks], tolerance))}"
    alphas = [step[3] for step in region.steps if step[0] in ("and", "or")]
    alpha = alphas[-1] if alphas else 0.0
    scaled = _scaled(probe, region, alpha)

    points = np.column_stack([probe.samples[:, :256], *(peak.point for peak in peaks)])
    values = np.nan_to_num(scaled.forward(probe.inputs(points))[0])
    text = formula_text(scaled, probe.names)
    if values.max() <= 0 or len(text) > MAX_LENGTH:
        return f"{plain}.", None
    heights = [height for height in (values.max(), -values.min()) if height > 0]
    kappa = max(DEFAULT_KAPPA, _sufficient_kappa(heights, tolerance))

    box = probe.box[np.searchsorted(probe.gate.axes, scaled.sources)]
    sides = box_text(box, [identifiers(probe.names)[i] for i in scaled.sources])
    options = f'--region "{text}" --box={sides} --kappa {digits.exact(kappa)}'
    if alpha:
        options += f" --alpha={digits.exact(alpha)}"
    suggestion = {"region": text, "box": sides, "kappa": kappa if kappa < math.inf else None, "alpha": alpha}
    if probe.gate.region == probe.gate.formula:
        return f"Scale the constraints, which keeps the region: {options}", suggestion
    return f"{plain}, or leave out the gate's own formula and use: {options}", suggestion
