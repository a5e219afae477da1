"""What `polyverify compress` prints."""

from polyverify.cli.summaries.certify import distance_lines
from polyverify.cli.terminal import Lines
from polyverify.compression.outcome import Compression
from polyverify.digits import above


def compression_lines(result: Compression) -> Lines:
    facts, before, after = result.to_json(), result.numbers_before, result.numbers_after
    yield from distance_lines(result)
    change = (
        f"{before / max(after, 1):.3g}x smaller"
        if after < before
        else "larger"
        if after > before
        else "the same"
    )
    yield "size", f"{before:,} -> {after:,} numbers, {change}"
    if "unchanged" in facts:
        yield "note", facts["unchanged"]
    if "minimality" in facts:
        counts = facts["minimality"]
        yield "pieces", f"{facts['pieces_before']:,} -> {facts['pieces_after']:,}"
        yield (
            "edges",
            f"{counts['proved']:,} proved minimal, {counts['undecided']:,} undecided, {counts['kept']:,} kept",
        )
    for point in facts.get("sweep", ()):
        yield f"at {100 * point['share']:g}%", f"{point['numbers']:,} numbers, bound {above(point['bound'])}"
