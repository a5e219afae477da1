"""What `polyverify space` prints."""

from polyverify.claim_shapes import SpaceClaim
from polyverify.claim_texts import specification_text
from polyverify.cli.terminal import Lines
from polyverify.digits import point_text
from polyverify.model.boxes import box_text
from polyverify.results import Bundle
from polyverify.spaces.result import DesignSpace
from polyverify.spaces.wording import (
    box_share_text,
    estimate_text,
    failing_distance_text,
    safe_distance_text,
    telling_estimate,
)


def lines(bundle: Bundle) -> Lines:
    """The specification, the safe box, the nearest failure and the region, none of them shortened."""
    result = DesignSpace(bundle)
    yield "required", specification_text(bundle.claim_as(SpaceClaim), bundle.names)
    if estimate := telling_estimate(result):
        yield "volume", f"{estimate_text(estimate)} (an estimate from {estimate.samples:,} random inputs)"
    if result.largest_box is not None:
        yield "ranges", box_text(result.largest_box, bundle.names.input_names)
        yield "", f"the largest safe box found, with at least {box_share_text(result)} of the volume"
    if (nearest := result.nearest_failure) is not None:
        yield "margin", f"{safe_distance_text(nearest)} from {point_text(nearest.origin)}"
        if nearest.x is not None:
            yield "nearest failure", f"{point_text(nearest.x)}, {failing_distance_text(nearest)}"
    if result.region_text is not None:
        yield "region", result.region_text
        if (coverage := result.estimated_coverage) is not None:
            yield "", f"covers {estimate_text(coverage)} of the design space (an estimate)"
