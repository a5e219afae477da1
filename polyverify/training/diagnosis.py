"""Whether a region adds to the target, multiplies it, does both or has no effect.

The branch weights cannot tell, since scale moves between a weight and its branch. The jump along the boundary
and the prediction outside the region can.
"""

from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.search.local_search import first_crossings
from polyverify.training.dataset import Dataset, rms
from polyverify.training.network import GatedNetwork, Rows

_BOUNDARY_POINTS = 400
_BISECTIONS = 40
_NEGLIGIBLE = 0.02  # tuned: of the target's spread
_EVEN = 0.05  # tuned: a jump that varies by less than this share of its mean is constant
_NOISE_FACTOR = 12  # tuned: the error of a jump, in standard errors of a mean over the smaller side


@dataclass(frozen=True)
class Structure:
    """One region's effect on one output, as measured, in the output's units.

    Attributes
    ----------
    region, output : str
        The region as text, and the output's name.
    kind : str
        smooth, additive, multiplicative or mixed.
    jump_mean, jump_sd : float
        The mean and the standard deviation of the jump along the region's boundary.
    rms_outside : float
        The output's RMS outside the region.
    tolerance : float
        Statistics below it count as zero.
    w_kan, w_add, w_mul : float
        The weights of branches scaled to an RMS of 1, the gated one with mean 0 inside the region.
    """

    region: str
    output: str
    kind: str
    jump_mean: float
    jump_sd: float
    rms_outside: float
    tolerance: float
    w_kan: float
    w_add: float
    w_mul: float


def _boundary(data: Dataset, rows: Rows, region: int) -> Floats:
    """Points where R changes sign, each between a row inside and one outside."""
    rng = np.random.default_rng(0)
    inside = rows.r[region] >= 0
    inner, outer = (
        rows.x.T[rng.choice(np.flatnonzero(side), _BOUNDARY_POINTS)] for side in (inside, ~inside)
    )
    contains = data.regions[region].contains
    shares = first_crossings(lambda x: ~contains(data.units.raw(x.T)), inner, outer, 2, _BISECTIONS)[0]
    return np.asarray(inner.T + shares * (outer - inner).T)


def _kind(jump: Floats, inside: Floats, rms_outside: float, tolerance: float) -> str:
    """Name a region's effect: smooth, additive, multiplicative or mixed.

    `jump` is the step along the boundary, and `inside` the prediction on the rows in the region.
    """
    interior = tolerance / 2  # a fit is surer away from the boundary
    if rms_outside <= interior < rms(inside):
        return "additive" if inside.std() <= interior else "multiplicative"
    if rms(jump) <= tolerance:
        return "smooth"
    return "additive" if jump.std() <= max(tolerance, _EVEN * abs(jump.mean())) else "mixed"


def diagnose(sharp: GatedNetwork, network: GatedNetwork, data: Dataset) -> tuple[Structure, ...]:
    """Measure what each region does to each output.

    The kind of effect is that of `sharp`, which has not seen the validation rows. The weights are those of
    `network`.
    """
    validation = data.rows[data.training_count :]
    errors = sharp.errors(validation)
    rows = data.rows
    found = []
    scale, offset = data.units.scale[:, None], data.units.offset[:, None]
    hardened = replace(sharp, kappas=np.full(len(data.regions), np.inf))
    predicted = offset + scale * (rows.y + hardened.errors(rows))
    base = offset + scale * network.branches[0].kan.trace(rows.x)[-1]
    nowhere = (rows.r < 0).all(axis=0)
    for place, region in enumerate(data.regions):
        inside = rows.r[place] >= 0
        outside = nowhere if nowhere.any() else ~inside
        jumps = scale * sharp.jump(place, _boundary(data, rows, place))
        gated = scale * network.jump(place, rows.x[:, inside])
        certainty = _NOISE_FACTOR / np.sqrt(min(inside.sum(), (~inside).sum()))
        sides = validation.r[place] >= 0, validation.r[place] < 0
        for output, name in enumerate(data.known.output_names):
            jump = jumps[output]
            noise = max(rms(errors[output, side]) for side in sides)
            tolerance = float(data.units.scale[output] * max(_NEGLIGIBLE, certainty * noise))
            rms_outside = rms(predicted[output, outside])
            found.append(
                Structure(
                    region=str(region),
                    output=name,
                    kind=_kind(jump, predicted[output, inside], rms_outside, tolerance),
                    jump_mean=float(jump.mean()),
                    jump_sd=float(jump.std()),
                    rms_outside=rms_outside,
                    tolerance=tolerance,
                    w_kan=rms(base[output]),
                    w_add=float(gated[output].mean()),
                    w_mul=float(gated[output].std()),
                )
            )
    return tuple(found)
