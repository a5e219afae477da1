"""The report of `certify --same-class`, and the part that `compress --keep-class` adds to its own."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from polyverify.arrays import Json
from polyverify.claim_shapes import AgreementClaim, DomainKeys, MarginEntry
from polyverify.claim_texts import where_clause
from polyverify.class_texts import (
    lead_meaning,
    margin_shortfall,
    margin_text,
    overturned_text,
    row_counts_text,
    witness_classes,
)
from polyverify.digits import above, exact
from polyverify.model import Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.proving.scoring import rivals, stated_scores
from polyverify.reports import styles
from polyverify.reports.charts import Axis, Chart, Dots, Mark, Polyline
from polyverify.reports.document import MarkedText, Report, Section, Standing, Tile, attempted, proved
from polyverify.reports.kinds.certify import FILES, OUTCOMES
from polyverify.reports.pictures.samples import scattered_inside
from polyverify.reports.scope import scope
from polyverify.reports.styles import Style
from polyverify.reports.wording import TABLE_COORDINATES, located, sentence
from polyverify.results import Bundle

_MOST_DOTS = 400
_SMALL_DOT = Style(styles.AMBER, 2)


def margin_sentence(claim: MarginEntry, domain: DomainKeys, model: Model, first: str, second: str) -> str:
    """What the margin means. `domain` is the claim with the box, and `first` and `second` name the models."""
    return (
        f"Wherever {first} leads by more than {margin_text(claim)} in the box{where_clause(domain, model)}, "
        f"{second} picks the same class. A lead is {lead_meaning(claim)}."
    )


def _statement(claim: AgreementClaim, model: Model) -> str:
    """The margin that holds, after the reason for any verdict but `proved`."""
    holds = margin_sentence(claim, claim, model, "model A", "model B")
    return holds if claim["verdict"] == "proved" else f"{sentence(margin_shortfall(claim))} {holds}"


def _tightness(claim: MarginEntry) -> str:
    """How far the margin as printed can be above the least one that holds."""
    if claim["witness"] is None:
        return "No input was found at which the classes differ."
    ratio = above(Fraction(margin_text(claim)) / Fraction(overturned_text(claim)), 3)
    return (
        f"A lead of at least {overturned_text(claim)} is overturned at the witness, given below. "
        f"So the margin is at most {ratio} times the least that holds."
    )


def _tiles(claim: AgreementClaim) -> list[Tile]:
    """The margin, the witness's lead, and the margin that was asked for."""
    tiles = [Tile("Class margin", proved(f"≤ {margin_text(claim)}"), "greater leads keep their class")]
    if claim["witness"] is not None:
        tiles.append(Tile("Witness", proved(f"≥ {overturned_text(claim)}"), "a lead that is overturned"))
    if claim["limit"] is not None:
        limit = MarkedText(exact(claim["limit"]), "given")
        tiles.append(Tile("Margin asked for", limit, OUTCOMES[claim["verdict"]]))
    return tiles


def _leads(
    claim: MarginEntry, domain: DomainKeys, models: Sequence[Model], roles: Sequence[str]
) -> Iterator[Section]:
    """A plot of each class's lead in the second model against that in the first, at sampled inputs near a tie."""
    witness = [] if claim["witness"] is None else [claim["witness"]["x"]]
    sample = scattered_inside(ConditionedBox.of(domain, models[0]), models, [])
    points = np.vstack([*witness, sample])
    first, second = stated_scores(claim, models, points)
    ours, theirs = (rivals(scores, first.argmax(axis=0))[1] for scores in (first, second))
    shown = len(witness) + np.argsort(ours[len(witness) :])[:_MOST_DOTS]
    margin = claim["margin"]
    x = Axis.over(f"a class's lead in {roles[0]}", ours[shown], [0, 2 * margin])
    y = Axis.over(f"its lead in {roles[1]}", theirs[shown], [-margin, margin])
    marks: list[Mark] = [
        Dots(ours[shown], theirs[shown], _SMALL_DOT, "sampled input"),
        Polyline([margin, margin, x.hi], [y.lo, 0, 0], styles.PROVED, "no input lies below and to the right"),
    ]
    if witness:
        marks.append(Dots(ours[:1], theirs[:1], styles.PROVED_DOT, "witness"))
    caption = "The models disagree below 0. The dots are the sampled inputs that lie nearest to a tie."
    yield Section("The leads of both models", "estimate", caption=caption, charts=[Chart("", x, y, marks)])


def _rows(notes: Json) -> Iterator[Section]:
    """How the known rows stand to the margin, if any were counted."""
    if counts := notes.get("row_counts"):
        text = sentence(row_counts_text(counts))
        yield Section("The known rows", "measured", text, placement="first screen")


def sections(
    claim: MarginEntry, domain: DomainKeys, notes: Json, models: Sequence[Model], roles: Sequence[str]
) -> Iterator[Section]:
    """How the known rows stand to the margin, the witness, and a picture."""
    yield from attempted("The known rows", lambda: _rows(notes))
    if claim["witness"] is not None:
        place = located(claim["witness"]["x"], models[0].input_names, TABLE_COORDINATES)
        text = f"{sentence(witness_classes(claim, models[0], *roles))} That is at {place}."
        standing: Standing = "refuted" if claim.get("verdict") == "refuted" else "proved"
        yield Section("Where the classes differ", standing, text)
    yield from attempted("The leads of both models", lambda: _leads(claim, domain, models, roles))


def describe(bundle: Bundle) -> Report:
    """The report of a bundle of `certify --same-class`."""
    claim = bundle.claim_as(AgreementClaim)
    models = [bundle.model(name) for name in FILES]
    return Report(
        "Agreement of two classifiers",
        _statement(claim, models[0]),
        scope(bundle, claim["box"], models[0].input_names, FILES),
        _tightness(claim),
        _tiles(claim),
        sections=list(sections(claim, claim, bundle.notes, models, ("model A", "model B"))),
    )
