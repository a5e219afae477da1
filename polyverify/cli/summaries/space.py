"""What `polyverify space` prints."""

from polyverify.claim_shapes import SpaceClaim
from polyverify.claim_texts import specification_text
from polyverify.cli.terminal import Lines
from polyverify.digits import point_text
from polyverify.model.boxes import box_text
from polyverify.results import Bundle
from polyverify.spaces import wording
from polyverify.spaces.result import DesignSpace


def lines(bundle: Bundle) -> Lines:
    """The specification, the safe box, the nearest failure and the region, none of them shortened."""
    result = DesignSpace(bundle)
    yield "required", specification_text(bundle.claim_as(SpaceClaim), bundle.names)
    if estimate := wording.telling_estimate(result):
        share = wording.estimate_text(estimate)
        yield "volume", f"{share} (an estimate from {estimate.samples:,} random inputs)"
    if result.largest_box is not None:
        yield "ranges", box_text(result.largest_box, bundle.names.input_names)
        yield "", f"the largest safe box found, with at least {wording.box_share_text(result)} of the volume"
    if (nearest := result.nearest_failure) is not None:
        yield "margin", f"{wording.safe_distance_text(nearest)} from {point_text(nearest.origin)}"
        if nearest.x is not None:
            yield "nearest failure", f"{point_text(nearest.x)}, {wording.failing_distance_text(nearest)}"
    if result.region_text is not None:
        yield "region", result.region_text
        if (coverage := result.estimated_coverage) is not None:
            yield "", f"covers {wording.estimate_text(coverage)} of the design space (an estimate)"
