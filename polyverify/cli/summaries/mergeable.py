"""What `polyverify check` prints of a bundle of `mergeable`, which has no command of its own."""

from polyverify.claim_shapes import MergeableClaim
from polyverify.cli.terminal import Lines
from polyverify.digits import exact, point_text
from polyverify.headlines import best_error_texts
from polyverify.results import Bundle


def lines(bundle: Bundle) -> Lines:
    """The question, the error of the best polynomial, and the one that was found."""
    claim = bundle.claim_as(MergeableClaim)
    yield "eps", exact(claim["eps"])
    yield "best error", "between {} and {}".format(*best_error_texts(claim))
    origin = exact(claim["origin"])
    yield "polynomial", f"{point_text(claim['coefficients'])} in powers of x − a, where a = {origin}"
    yield "interval", "{} to {}".format(*map(exact, claim["interval"]))
