"""The report of `space`: operating ranges, the map of the design space, and its explicit region."""

from collections.abc import Iterator

from polyverify.claim_shapes import SpaceClaim
from polyverify.claim_texts import piece_texts, specification_text, where_clause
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
from polyverify.spaces.result import DesignSpace
from polyverify.spaces.wording import (
    box_share_text,
    estimate_text,
    failing_distance_text,
    safe_distance_text,
    telling_estimate,
)

_LONGEST_QUOTE = 200  # characters of a specification that stands in the statement
_MOST_RANGES = 200


def _statement(result: DesignSpace) -> str:
    claim, names = result.bundle.claim_as(SpaceClaim), result.bundle.names
    text = specification_text(claim, names)
    required = f"“{text}”" if len(text) <= _LONGEST_QUOTE else "the specification"
    if result.largest_box is None:
        return f"No box was proved on which the model meets {required}{where_clause(claim, names)}."
    statement = f"The model meets {required} for every input within the operating ranges below."
    return statement if claim["verdict"] == "proved" else f"{sentence(missed_gap(claim))} {statement}"


def _ranges(result: DesignSpace) -> Iterator[Section]:
    """The largest box. Every end is exact."""
    if result.largest_box is None:
        return
    around = result.bundle.claim_as(SpaceClaim)["around"]
    rows: list[list[Cell]] = [
        [
            shortened(name),
            proved(f"≥ {exact(lo)}"),
            *([exact(around[side])] if around else []),
            proved(f"≤ {exact(hi)}"),
        ]
        for side, (name, (lo, hi)) in enumerate(
            zip(result.bundle.names.input_names, result.largest_box, strict=True)
        )
    ]
    head = ["Input", "Lowest", *(["Set point"] if around else []), "Highest"]
    table = TextTable.of(head, rows, len(rows), _MOST_RANGES)
    yield Section("Operating ranges", "proved", table=table, placement="first screen")


def _tiles(result: DesignSpace) -> Iterator[Tile]:
    yield Tile(
        "Design space",
        proved("{} to {}".format(*share_texts(result.bundle.claim_as(SpaceClaim)))),
        "of the box",
    )
    if estimate := telling_estimate(result):
        yield Tile(
            "Design space", MarkedText(estimate_text(estimate), "estimate"), "of the box, from random inputs"
        )
    if result.largest_box is not None:
        yield Tile("Operating ranges", proved(f"≥ {box_share_text(result)}"), "of the box")
    if coverage := result.estimated_coverage:
        yield Tile("Explicit region", MarkedText(estimate_text(coverage), "estimate"), "of the design space")


def _nearest(result: DesignSpace) -> Iterator[Section]:
    if (nearest := result.nearest_failure) is None:
        return
    names = result.bundle.names.input_names
    origin = (
        "The middle of the ranges"
        if result.bundle.claim_as(SpaceClaim)["around"] is None
        else "The set point"
    )
    rows = [(origin, located(nearest.origin, names, TABLE_COORDINATES), proved(safe_distance_text(nearest)))]
    if nearest.x is not None:
        distance = proved(failing_distance_text(nearest))
        rows.append(("A failure", located(nearest.x, names, TABLE_COORDINATES), distance))
    text = "A distance is the largest difference in one input, as a share of that input's side of the box."
    yield Section("The nearest failure", "proved", text, table=TextTable(("Point", "At", "Distance"), rows))


def _region(result: DesignSpace) -> Iterator[Section]:
    if texts := piece_texts(result.bundle.claim_as(SpaceClaim), result.bundle.names):
        subject = "this condition" if len(texts) == 1 else "any of these conditions"
        text = (
            f"Every input that meets {subject} meets the specification, with the numbers exactly as written."
        )
        yield Section(
            "An explicit region",
            "proved",
            text,
            table=TextTable(("Region",), [(Verbatim(own),) for own in texts]),
        )


def describe(bundle: Bundle) -> Report:
    """The report of a bundle of `space`."""
    result, model = DesignSpace(bundle), bundle.model("model.json")
    required = TextTable(("Required",), [(Verbatim(specification_text(bundle.claim_as(SpaceClaim), model)),)])
    return Report(
        "Design space",
        result.verdict,
        _statement(result),
        scope(bundle, bundle.claim_as(SpaceClaim)["box"], model.input_names, {"model.json": "Model"}),
        tiles=list(_tiles(result)),
        sections=[
            *_ranges(result),
            *attempted("The design space", lambda: space_maps(result, model)),
            *_nearest(result),
            *_region(result),
            Section("The specification", "given", table=required),
        ],
    )
