"""What `polyverify compress` prints."""

from fractions import Fraction

from polyverify.cli.summaries.certify import distance_lines
from polyverify.cli.summaries.classes import margin_lines
from polyverify.cli.terminal import Lines
from polyverify.compression.outcome import Compression
from polyverify.digits import above, below, percentage


def _size_change(before: int, after: int) -> str:
    if after < before:
        return f"{below(Fraction(before, max(after, 1)), 3)}x smaller"
    return "larger" if after > before else "the same"


def compression_lines(result: Compression) -> Lines:
    facts, before, after = result.to_json(), result.numbers_before, result.numbers_after
    yield from distance_lines(result)
    for required in result.requirements:
        yield "required", f"{required.text}: proved of the compressed model"
    if "keep_class" in facts:
        yield from margin_lines(result, facts["keep_class"], "the original", "the compressed model")
    if "bytes_after" in facts:
        before, after = facts["bytes_before"], facts["bytes_after"]
        yield "size", f"{before:,} bytes in float32 -> {after:,} in int16, {_size_change(before, after)}"
        yield "rounding", f"integer code adds {above(max(facts['integer_rounding']))}, which export proves"
    else:
        yield "size", f"{before:,} -> {after:,} numbers, {_size_change(before, after)}"
    if "unchanged" in facts:
        yield "note", facts["unchanged"]
    if "minimality" in facts:
        counts = facts["minimality"]
        pieces = f"{facts['pieces_before']:,} -> {facts['pieces_after']:,}"
        yield "pieces", f"{pieces}, on the box for edges from inputs and on the whole line for the others"
        yield (
            "edges",
            f"{counts['proved']:,} proved minimal, {counts['undecided']:,} undecided, {counts['kept']:,} kept",
        )
    for point in facts.get("sweep", ()):
        yield (
            f"at {percentage(point['share'])}",
            f"{point['numbers']:,} numbers, bound {above(point['bound'])}",
        )
