"""The report of `space`: operating ranges, the map of the design space, and its explicit region."""

from collections.abc import Iterator, Sequence

from polyverify.claim_shapes import SpaceClaim
from polyverify.claim_texts import Named, piece_texts, specification_text, where_clause
from polyverify.digits import exact
from polyverify.headlines import missed_gap, share_texts
from polyverify.reports.document import (
    Cell,
    MarkedText,
    Report,
    Section,
    TextTable,
    Tile,
    Verbatim,
    attempted,
    proved,
)
from polyverify.reports.pictures.spaces import space_maps
from polyverify.reports.scope import scope
from polyverify.reports.wording import TABLE_COORDINATES, located, sentence, shortened
from polyverify.results import Bundle
from polyverify.spaces import wording
from polyverify.spaces.result import DesignSpace

_LONGEST_QUOTE = 200  # characters of a specification that stands in the statement
_MOST_RANGES = 200


def _statement(claim: SpaceClaim, names: Named) -> str:
    """Whether a box of safe operating ranges was proved, with the specification if it is short."""
    text = specification_text(claim, names)
    required = f"“{text}”" if len(text) <= _LONGEST_QUOTE else "the specification"
    if claim["largest_box"] is None:
        return f"No box was proved on which the model meets {required}{where_clause(claim, names)}."
    statement = f"The model meets {required} for every input within the operating ranges below."
    return statement if claim["verdict"] == "proved" else f"{sentence(missed_gap(claim))} {statement}"


def _ranges(claim: SpaceClaim, names: Sequence[str]) -> Section:
    """The largest safe box, with any set point between its ends. Every end is exact."""
    around = claim["around"]
    rows: list[list[Cell]] = []
    for side, (lo, hi) in enumerate(claim["largest_box"] or ()):
        middle = [exact(around[side])] if around else []
        rows.append([shortened(names[side]), proved(f"≥ {exact(lo)}"), *middle, proved(f"≤ {exact(hi)}")])
    head = ["Input", "Lowest", "Set point", "Highest"] if around else ["Input", "Lowest", "Highest"]
    table = TextTable.of(head, rows, most=_MOST_RANGES)
    return Section("Operating ranges", "proved", table=table, placement="first screen")


def _tiles(result: DesignSpace, claim: SpaceClaim) -> Iterator[Tile]:
    """The sizes of the design space, the safe box and the explicit region."""
    yield Tile("Design space", proved("{} to {}".format(*share_texts(claim))), "of the box")
    if estimate := wording.telling_estimate(result):
        share = MarkedText(wording.estimate_text(estimate), "estimate")
        yield Tile("Design space", share, "of the box, from random inputs")
    if result.largest_box is not None:
        yield Tile("Operating ranges", proved(f"≥ {wording.box_share_text(result)}"), "of the box")
    if coverage := result.estimated_coverage:
        share = MarkedText(wording.estimate_text(coverage), "estimate")
        yield Tile("Explicit region", share, "of the design space")


def _nearest(result: DesignSpace, claim: SpaceClaim, names: Sequence[str]) -> Iterator[Section]:
    """How far the inputs may stray from the set point before one fails, and an input that does."""
    if (nearest := result.nearest_failure) is None:
        return
    origin = "The middle of the ranges" if claim["around"] is None else "The set point"
    distance = proved(wording.safe_distance_text(nearest))
    rows = [(origin, located(nearest.origin, names, TABLE_COORDINATES), distance)]
    if nearest.x is not None:
        distance = proved(wording.failing_distance_text(nearest))
        rows.append(("A failure", located(nearest.x, names, TABLE_COORDINATES), distance))
    text = "A distance is the largest difference in one input, as a share of that input's side of the box."
    yield Section("The nearest failure", "proved", text, table=TextTable(("Point", "At", "Distance"), rows))


def _region(claim: SpaceClaim, names: Named) -> Section:
    """The pieces of the explicit region, each as a condition on the inputs."""
    rows = [[Verbatim(text)] for text in piece_texts(claim, names)]
    subject = "this condition" if len(rows) == 1 else "any of these conditions"
    text = f"Every input that meets {subject} meets the specification, with the numbers exactly as written."
    return Section("An explicit region", "proved", text, table=TextTable(("Region",), rows))


def describe(bundle: Bundle) -> Report:
    """The report of a bundle of `space`."""
    claim = bundle.claim_as(SpaceClaim)
    result = DesignSpace(bundle)
    model = bundle.model("model.json")
    required = TextTable(("Required",), [[Verbatim(specification_text(claim, model))]])
    return Report(
        "Design space",
        _statement(claim, model),
        scope(bundle, claim["box"], model.input_names, {"model.json": "Model"}),
        tiles=list(_tiles(result, claim)),
        sections=[
            _ranges(claim, model.input_names),
            *attempted("The design space", lambda: space_maps(result, model)),
            *_nearest(result, claim, model.input_names),
            _region(claim, model),
            Section("The specification", "given", table=required),
        ],
    )
