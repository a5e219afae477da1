"""What `polyverify compress` prints."""

from fractions import Fraction

from polyverify.claim_shapes import CompressionClaim
from polyverify.claim_texts import required_text
from polyverify.cli.summaries import certify
from polyverify.cli.summaries.classes import margin_lines
from polyverify.cli.terminal import Lines
from polyverify.digits import above, below, percentage
from polyverify.results import Bundle


def _size_change(before: int, after: int) -> str:
    """How the size changed, with the factor rounded down."""
    if after < before:
        return f"{below(Fraction(before, max(after, 1)), 3)}x smaller"
    return "larger" if after > before else "the same"


def lines(bundle: Bundle) -> Lines:
    """The distance, what else is kept, and the sizes before and after."""
    claim, notes = bundle.claim_as(CompressionClaim), bundle.notes
    yield from certify.lines(bundle)
    for required in claim.get("requirements", ()):
        yield "required", f"{required_text(required, bundle.names)}: proved of the compressed model"
    if kept := claim.get("keep_class"):
        yield from margin_lines(bundle, kept, "the original", "the compressed model")
    if "bytes_after" in notes:
        before, after = notes["bytes_before"], notes["bytes_after"]
        yield "size", f"{before:,} bytes in float32 -> {after:,} in int16, {_size_change(before, after)}"
        yield "rounding", f"integer code adds {above(max(notes['integer_rounding']))}, which export proves"
    else:
        before, after = claim["numbers_before"], claim["numbers_after"]
        yield "size", f"{before:,} -> {after:,} numbers, {_size_change(before, after)}"
    if "unchanged" in notes:
        yield "note", notes["unchanged"]
    if counts := claim.get("minimality"):
        pieces = f"{claim['pieces_before']:,} -> {claim['pieces_after']:,}"
        yield "pieces", f"{pieces}, on the box for edges from inputs and on the whole line for the others"
        yield "edges", "{proved:,} proved minimal, {undecided:,} undecided, {kept:,} kept".format_map(counts)
    for point in notes.get("sweep", ()):
        share = percentage(point["share"])
        yield f"at {share}", f"{point['numbers']:,} numbers, bound {above(point['bound'])}"
