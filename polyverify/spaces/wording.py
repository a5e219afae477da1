"""A design space's figures in the words that the terminal and the report share."""

from fractions import Fraction

from polyverify.digits import above, below
from polyverify.spaces.result import DesignSpace, NearestFailure, SampledShare


def estimate_text(estimate: SampledShare) -> str:
    """An estimated share as a percentage, give or take two standard errors."""
    return f"about {100 * estimate.share:.3g}% ± {200 * estimate.error:.2g}%"


def telling_estimate(result: DesignSpace) -> SampledShare | None:
    """The estimated volume, unless the proved bounds say about as much."""
    estimate = result.estimated_volume
    return estimate if estimate and 4 * estimate.error < result.volume.upper - result.volume.lower else None


def box_share_text(result: DesignSpace) -> str:
    """A lower bound on the largest box's share of the box."""
    return f"{below(100 * Fraction(result.largest_box_share), 3)}%"


def safe_distance_text(nearest: NearestFailure) -> str:
    """The proved distance to the nearest failure, in words that are to be followed by the point it is from."""
    return f"no input fails within {below(100 * Fraction(repr(nearest.distance.lower)), 4)}% of each side"


def failing_distance_text(nearest: NearestFailure) -> str:
    """How near the failure that was found is, rounded up."""
    return f"at most {above(100 * Fraction(nearest.distance.upper), 4)}% away"
