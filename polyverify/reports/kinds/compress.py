"""The report of `compress`."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from polyverify.arrays import Json
from polyverify.claim_shapes import CompressionClaim
from polyverify.digits import below
from polyverify.model import Model
from polyverify.reports.document import Report, Section, TextTable, Tile, attempted, estimate, proved
from polyverify.reports.kinds import bounds, certify, classes
from polyverify.reports.pictures.search import budgets, size_curve
from polyverify.reports.scope import scope
from polyverify.results import Bundle

FILES = {"original.json": "Original", "compressed.json": "Compressed"}
_ROLES = "the original", "the compressed model"


def _size_tile(claim: CompressionClaim) -> Tile:
    """The count of stored numbers before and after."""
    before, after = claim["numbers_before"], claim["numbers_after"]
    if after == before:
        return Tile("Size", proved(f"{after:,}"), "numbers, as before")
    if 0 < 1.05 * after < before:
        change = f"{below(Fraction(before, after), 3)}× fewer"
    else:
        change = "fewer" if after < before else "more"
    return Tile("Size", proved(f"{before:,} → {after:,}"), f"numbers, {change}")


def _bytes_tile(notes: Json) -> Tile:
    """The size of integer code, in bytes."""
    remark = f"bytes of data in int16, from {notes['bytes_before']:,} in float32"
    return Tile("Size", estimate(notes["bytes_after"], ","), remark)


def _minimality(claim: CompressionClaim) -> Iterator[Section]:
    """For a merge: how many edges are proved to have the fewest pieces."""
    if counts := claim.get("minimality"):
        text = (
            f"Merging took the edges from {claim['pieces_before']:,} to {claim['pieces_after']:,} pieces."
            " Edges from inputs count on the box, and the others on the whole line. An edge is minimal if,"
            " at its degree and on the original's knots, fewer pieces miss its budget on its range."
            " Both are in certificate.json."
        )
        edges = {
            "Merged, and minimal": counts["proved"],
            "Merged, not shown to be minimal": counts["undecided"],
            "Kept as they were": counts["kept"],
        }
        rows = [(label, proved(f"{count:,}")) for label, count in edges.items()]
        yield Section("Fewest pieces", "proved", text, table=TextTable(("Edges", "Count"), rows))


def _kept_class(claim: CompressionClaim, notes: Json, models: Sequence[Model]) -> Iterator[Section]:
    """For `--keep-class`: the margin, with its witness and its picture."""
    if kept := claim.get("keep_class"):
        text = classes.margin_sentence(kept, claim, models[0], *_ROLES)
        yield Section("The class", "proved", text, placement="first screen")
        yield from classes.sections(kept, claim, notes, models, _ROLES)


def sections(claim: CompressionClaim, proof: Json, notes: Json, models: Sequence[Model]) -> Iterator[Section]:
    """The later sections on a compression, which the report of its export repeats."""
    yield from certify.comparison(claim, proof, models, ("the original", "the compressed"))
    yield from _minimality(claim)
    yield from attempted("Budget and use, layer by layer", lambda: budgets(notes))
    yield from attempted("Error against size", lambda: size_curve(claim, notes))


def describe(bundle: Bundle) -> Report:
    """The report of a bundle of `compress`."""
    claim, notes = bundle.claim_as(CompressionClaim), bundle.notes
    models = [bundle.model(name) for name in FILES]
    return Report(
        "Compression of a model",
        certify.statement(claim, models[0], *_ROLES),
        scope(bundle, claim["box"], models[0].input_names, FILES),
        certify.tightness(claim, models[0]),
        [*certify.tiles(claim), _bytes_tile(notes) if "bytes_after" in notes else _size_tile(claim)],
        [str(notes["unchanged"])] if "unchanged" in notes else [],
        [
            bounds.requirements(claim.get("requirements", ()), models[1], "Of the compressed model"),
            *_kept_class(claim, notes, models),
            *certify.by_output(claim, models[0]),
            *certify.whole_witness(claim, models[0]),
            *sections(claim, bundle.certificate["proof"], notes, models),
        ],
    )
