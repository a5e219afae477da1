"""Dense Levenberg-Marquardt with geodesic acceleration (Transtrum and Sethna)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from polyverify.arrays import Floats
from polyverify.progress import NEVER, Deadline

VectorMap = Callable[[Floats], Floats]

FIRST_DAMPING = 1e-3
_LEAST_DAMPING = 1e-15  # below this, rounding in JᵀJ outweighs it
_MOST_DAMPING = 1e8
_PROBE = 0.1  # the share of a step at which the residuals' curvature is measured
_MOST_BEND = 0.75  # tuned: the longest second-order correction, relative to the step
_PATIENCE = 5  # tuned: steps over which progress is judged


@dataclass(frozen=True)
class Solution:
    """Where a run ended: `cost` is the sum of squared residuals plus the penalty, after so many accepted `steps`."""

    parameters: Floats
    cost: float
    steps: int
    damping: float


def levenberg_marquardt(
    residuals: VectorMap,
    jacobian: VectorMap,
    start: Floats,
    *,
    steps: int,
    penalty: Floats | None = None,
    tolerance: float = 1e-4,
    deadline: Deadline = NEVER,
    damping: float = FIRST_DAMPING,
) -> Solution:
    """Minimise |residuals(p)|² + pᵀ·penalty·p. The result is never worse than `start`.

    It stops early when the cost falls by less than the share `tolerance` a step. To resume a run,
    pass its `damping`.
    """

    def evaluate(point: Floats) -> tuple[Floats, float]:
        errors = residuals(point)
        cost = float(errors @ errors + (0.0 if penalty is None else point @ penalty @ point))
        return errors, cost if np.isfinite(cost) else np.inf

    point = np.array(start, dtype=float)
    with np.errstate(all="ignore"):
        errors, cost = evaluate(point)
        costs = [cost]
        while len(costs) <= steps and len(point) and 0 < cost < np.inf and not deadline.passed:
            slopes = jacobian(point)
            normal, gradient = slopes.T @ slopes, slopes.T @ errors
            lengths = _lengths(np.diag(normal))
            if penalty is not None:
                normal, gradient = normal + penalty, gradient + penalty @ point
            growth = 2.0
            while damping < _MOST_DAMPING and not deadline.passed:
                damped = normal.copy()
                damped.flat[:: len(point) + 1] += damping * lengths
                factor, failed = dpotrf(damped.T, lower=1, clean=0, overwrite_a=1)
                step = -dpotrs(factor, gradient, lower=1)[0]
                if not failed and np.isfinite(step).all():
                    # The second derivative along the step, so that it can follow a curved valley.
                    secant = (residuals(point + _PROBE * step) - errors) / _PROBE
                    curve = 2 / _PROBE * (secant - slopes @ step)
                    bend = -dpotrs(factor, slopes.T @ curve, lower=1)[0] / 2
                    trusted = lengths @ bend**2 <= _MOST_BEND**2 * (lengths @ step**2)
                    trial = point + step + bend if trusted else point + step
                    trial_errors, trial_cost = evaluate(trial)
                    if trial_cost < cost:
                        break
                damping *= growth
                growth *= 2
            else:
                break
            gain = (cost - trial_cost) / -(step @ (2 * gradient + normal @ step))
            damping = max(damping * max(0.2, 1 - (2 * np.clip(gain, 0, 1) - 1) ** 3), _LEAST_DAMPING)
            point, errors, cost = trial, trial_errors, trial_cost
            costs.append(cost)
            if len(costs) > _PATIENCE and costs[-1 - _PATIENCE] - cost < _PATIENCE * tolerance * cost:
                break
    return Solution(point, cost, len(costs) - 1, float(min(damping, FIRST_DAMPING)))


def _lengths(columns: Floats) -> Floats:
    """The squared length of a unit step in each parameter, from the diagonal of JᵀJ."""
    # The floor holds back a parameter that the data hardly see, such as a spline's outermost coefficient.
    return columns + 1e-3 * float(np.median(columns) or columns.mean() or 1.0)
