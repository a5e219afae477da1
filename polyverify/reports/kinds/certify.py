"""The report of `certify`, and the parts that every report of a distance shares."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from polyverify.arrays import Json
from polyverify.claim_shapes import DistanceClaim
from polyverify.claim_texts import where_clause
from polyverify.digits import above, exact
from polyverify.headlines import bound_text as bound_text
from polyverify.headlines import bound_texts, missed_gap, tolerances, witness_value_text
from polyverify.model import Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.expressions import formula_text
from polyverify.model.formula import Formula
from polyverify.reports.document import (
    Cell,
    MarkedText,
    Report,
    Section,
    Standing,
    TextTable,
    Tile,
    Verbatim,
    attempted,
    proved,
)
from polyverify.reports.pictures.maps import error_maps
from polyverify.reports.pictures.network import compared_networks, single_network
from polyverify.reports.pictures.samples import Sample, scattered_inside
from polyverify.reports.scope import scope
from polyverify.reports.wording import (
    LONGEST_FORMULA,
    located,
    output_table,
    sentence,
    shortened,
)
from polyverify.results import Bundle

FILES = {"a.json": "Model A", "b.json": "Model B"}
_MOST_INLINE = 3  # coordinates of a witness that stand in a sentence
OUTCOMES = {"proved": "met", "refuted": "exceeded", "undecided": "not shown to be met"}


def tolerance_tile(eps: Sequence[float], outcome: str) -> Tile:
    """The tolerance that was asked for, and what became of it."""
    text = exact(eps[0]) if len(set(eps)) == 1 else "by output"
    return Tile("Tolerance", MarkedText(text, "given"), outcome)


def statement(claim: DistanceClaim, model: Model, first: str, second: str) -> str:
    """A distance claim in a sentence, in which `first` and `second` name the models."""
    domain = f"the box{where_clause(claim, model)}"
    if claim["verdict"] == "refuted":
        name = shortened(model.output_names[claim["witness"]["output"]])
        return (
            f"At one input in {domain}, {second} differs from {first} by at least {witness_value_text(claim)}"
            f" in {name}. That is more than the tolerance."
        )
    if not claim["bound"]:
        return f"For every input in {domain}, {second} gives exactly what {first} gives."
    several = len(model.outputs) > 1
    name = shortened(model.output_names[0])
    # Outputs differ in their units, so one figure for several would mean nothing.
    amount = "each output's bound below" if several else f"{bound_text(claim)} in {name}"
    text = f"every input in {domain}, {second} differs from {first} by at most {amount}."
    if claim["verdict"] == "undecided":
        missed = "the tolerance was neither proved nor refuted" if claim["eps"] else missed_gap(claim)
        return f"{sentence(missed)} It is proved only that, for {text}"
    if not claim["eps"]:
        return f"For {text} No tolerance was given to judge that by."
    met = "Each output is within its tolerance" if several else "That is within the tolerance"
    return f"For {text} {met}."


def tightness(claim: DistanceClaim, model: Model) -> str:
    """The witness, and how far the bound as printed can be above the true worst case."""
    witness = claim["witness"]
    if not claim["bound"]:
        return ""
    if witness["value"] <= 0:
        return "No input was shown to have any difference, so the true worst case may be far below the bound."
    inline = model.inputs <= _MOST_INLINE
    place = located(witness["x"], model.input_names) if inline else "given below"
    if claim["verdict"] == "refuted":
        bound = bound_texts(claim)[witness["output"]]
        domain = f"the box{where_clause(claim, model)}"
        return f"That input, the witness, is {place}. Nowhere in {domain} is that difference above {bound}."
    least = witness_value_text(claim)
    several = len(model.outputs) > 1
    name = f" in {shortened(model.output_names[witness['output']])}" if several else ""
    subject = "that output's bound" if several else "the bound"
    ratio = Fraction(bound_texts(claim)[witness["output"]]) / Fraction(least)
    where = f"the witness: {place}" if inline else f"the witness, {place}"
    text = f"The difference{name} is at least {least} at {where}. So {subject} is at most"
    if ratio < 2:
        return f"{text} {above(max(100 * (ratio - 1), Fraction(1, 100)), 2)}% above the true worst case."
    return f"{text} {above(ratio, 2)} times the true worst case."


def whole_witness(claim: DistanceClaim, model: Model) -> Iterator[Section]:
    """The witness in full, where a sentence has no room for it."""
    if claim["witness"]["value"] > 0 and model.inputs > _MOST_INLINE:
        standing: Standing = "refuted" if claim["verdict"] == "refuted" else "proved"
        point = located(claim["witness"]["x"], model.input_names, model.inputs)
        yield Section("The witness", standing, point)


def tiles(claim: DistanceClaim) -> list[Tile]:
    """The figures of a distance in one output. Several outputs have `by_output` instead."""
    if len(claim["bounds"]) > 1:
        return []
    extent = "for every input" if claim.get("where") is None else "where the conditions hold"
    found = [
        Tile("Bound", proved(f"≤ {bound_text(claim)}"), extent),
        Tile("Witness", proved(f"≥ {witness_value_text(claim)}"), "at one input"),
    ]
    if eps := claim["eps"]:
        found.append(tolerance_tile(eps, OUTCOMES[claim["verdict"]]))
    return found


def by_output(claim: DistanceClaim, model: Model) -> Iterator[Section]:
    """Each output's bound beside its tolerance, if there are several."""
    if len(model.outputs) == 1 or not claim["bound"]:
        return
    head = ["Differs by", "Tolerance", "Verdict"] if claim["eps"] else ["Differs by"]
    rows = []
    for output, (bound, eps) in enumerate(zip(bound_texts(claim), tolerances(claim), strict=True)):
        row: list[Cell] = [proved(f"≤ {bound}")]
        if claim["eps"]:
            is_met = Fraction(bound) <= Fraction(exact(eps))
            verdict: Cell = proved(OUTCOMES["proved"]) if is_met else OUTCOMES["undecided"]
            if claim["verdict"] == "refuted" and output == claim["witness"]["output"]:
                verdict = MarkedText(OUTCOMES["refuted"], "refuted")
            row += [exact(eps), verdict]
        rows.append(row)
    table = output_table(model.output_names, head, rows)
    yield Section("Output by output", "proved", table=table, placement="first screen")


def comparison(
    claim: DistanceClaim, proof: Json, models: Sequence[Model], roles: Sequence[str]
) -> Iterator[Section]:
    """The pictures of two models: where they differ, their networks and their edges."""
    box = np.array(claim["box"])
    points = scattered_inside(ConditionedBox.of(claim, models[0]), models, [claim["witness"]["x"]])
    samples = [Sample(model, points, claim["witness"]["output"]) for model in models]
    if claim["bound"]:
        yield from attempted("Where the models differ", lambda: error_maps(samples, roles, claim))
    if not claim["bound"] or models[1].origin.format == "formula":
        yield from attempted("The network", lambda: single_network(samples[0], box))
    else:
        yield from attempted(
            "The networks", lambda: compared_networks(samples, roles, proof["choices"]["links"], box)
        )


def _formulas(model: Model, first: Model) -> Iterator[Section]:
    """Inputs are paired by position, so the formulas take the names of `first`, in which the box is given."""
    layers = {nodes.start: layer for layer, nodes in model.placed()}
    ends = [layers.get(node) for node in model.outputs]
    formulas = [
        end for end in ends if isinstance(end, Formula) and max(end.sources, default=0) < model.inputs
    ]
    if len(formulas) == len(ends):
        rows = (
            (shortened(name), Verbatim(formula_text(formula, first.input_names, LONGEST_FORMULA)))
            for name, formula in zip(first.output_names, formulas, strict=True)
        )
        table = TextTable.of(("Output", "Formula"), rows, len(ends))
        yield Section("The formula", "given", table=table, placement="first screen")


def describe(bundle: Bundle) -> Report:
    """The report of a bundle of `certify`."""
    claim = bundle.claim_as(DistanceClaim)
    models = [bundle.model(name) for name in FILES]
    formulas = list(_formulas(models[1], models[0]))
    roles = ("the model", "the formula") if formulas else ("model A", "model B")
    files = {"a.json": "Model", "b.json": "Formula"} if formulas else FILES
    return Report(
        "Distance to a formula" if formulas else "Distance between two models",
        statement(claim, models[0], *roles),
        scope(bundle, claim["box"], models[0].input_names, files),
        tightness(claim, models[0]),
        tiles(claim),
        sections=[
            *formulas,
            *by_output(claim, models[0]),
            *whole_witness(claim, models[0]),
            *comparison(claim, bundle.certificate["proof"], models, roles),
        ],
    )
