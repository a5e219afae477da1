"""The distance between two models."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from polyverify.arrays import Json
from polyverify.digits import above, at_most, exact
from polyverify.headlines import bound_text as bound_text
from polyverify.headlines import bound_texts, missed_gap, tolerances, witness_value_text
from polyverify.model import Model
from polyverify.model.expressions import formula_text
from polyverify.model.formula import Formula
from polyverify.reports.document import Code, Report, Section, Table, Tile, Value, attempted, proved
from polyverify.reports.pictures.maps import error_maps
from polyverify.reports.pictures.network import compared_networks, own_network
from polyverify.reports.pictures.samples import Sample, scattered
from polyverify.reports.scope import scope
from polyverify.reports.wording import SENTENCE_COORDINATES, located, sentence, shortened
from polyverify.results import Bundle

_OUTCOMES = {"proved": "met", "refuted": "exceeded", "undecided": "not shown to be met"}


def tolerance_tile(eps: Sequence[float], outcome: str) -> Tile:
    return Tile("Tolerance", Value(exact(eps[0]) if len(set(eps)) == 1 else "by output", "given"), outcome)


def statement(claim: Json, model: Model, first: str, second: str) -> str:
    """For a distance claim; `first` and `second` name the models in a sentence."""
    output = claim["witness"]["output"]
    if claim["verdict"] == "refuted":
        name = shortened(model.output_names[output])
        return (
            f"At one input in the box, {second} differs from {first} by at least {witness_value_text(claim)}"
            f" in {name}. That is more than the tolerance."
        )
    if not claim["bound"]:
        return f"For every input in the box, {second} gives exactly what {first} gives."
    several = len(model.outputs) > 1
    where = "any output" if several else shortened(model.output_names[0])
    text = f"every input in the box, {second} differs from {first} by at most {bound_text(claim)} in {where}."
    if claim["verdict"] == "undecided":
        missed = "the tolerance was neither proved nor refuted" if claim.get("eps") else missed_gap(claim)
        return f"{sentence(missed)} It is proved only that, for {text}"
    if not claim.get("eps"):
        return f"For {text} No tolerance was given to judge that by." if "eps" in claim else f"For {text}"
    return (
        f"For {text} {'Each output is within its tolerance' if several else 'That is within the tolerance'}."
    )


def tightness(claim: Json, model: Model) -> str:
    """The witness, and how far the bound as printed can be above the true worst case."""
    witness = claim["witness"]
    if not claim["bound"]:
        return ""
    if witness["value"] <= 0:
        return "No input was shown to have any difference, so the true worst case may be far below the bound."
    place = located(witness["x"], model.input_names)
    if claim["verdict"] == "refuted":
        return f"That input, the witness, is {place}. Nowhere in the box is the difference above {bound_text(claim)}."
    least = witness_value_text(claim)
    if len(model.outputs) > 1:
        name, subject = f" in {shortened(model.output_names[witness['output']])}", "that output's bound"
    else:
        name, subject = "", "the bound"
    ratio = Fraction(bound_texts(claim)[witness["output"]]) / Fraction(least)
    text = f"The difference{name} is at least {least} at the witness: {place}. So {subject} is at most"
    if ratio < 2:
        return f"{text} {above(max(100 * (ratio - 1), Fraction(1, 100)), 2)}% above the true worst case."
    return f"{text} {above(ratio, 2)} times the true worst case."


def whole_witness(claim: Json, model: Model) -> Iterator[Section]:
    """The witness in full, where a sentence has no room for it."""
    if claim["witness"]["value"] > 0 and model.inputs > SENTENCE_COORDINATES:
        yield Section(
            "The witness", "proved", located(claim["witness"]["x"], model.input_names, model.inputs)
        )


def tiles(claim: Json) -> list[Tile]:
    found = [
        Tile("Bound", proved(f"≤ {bound_text(claim)}"), "for every input"),
        Tile("Witness", proved(f"≥ {witness_value_text(claim)}"), "at one input"),
    ]
    if claim.get("eps"):
        found.append(tolerance_tile(claim["eps"], _OUTCOMES[claim["verdict"]]))
    return found


def by_output(claim: Json, model: Model) -> Iterator[Section]:
    if len(model.outputs) > 1 and claim["bound"]:
        rows = (
            (shortened(name), proved(f"≤ {at_most(bound, eps)}"), exact(eps) if eps < np.inf else "none")
            for name, bound, eps in zip(model.output_names, claim["bounds"], tolerances(claim), strict=True)
        )
        yield Section(
            "Output by output",
            "proved",
            table=Table.of(("Output", "Difference", "Tolerance"), rows, len(model.outputs)),
        )


def comparison(claim: Json, proof: Json, models: Sequence[Model], roles: Sequence[str]) -> Iterator[Section]:
    box = np.array(claim["box"])
    points = scattered(box, models)
    samples = [Sample(model, points, claim["witness"]["output"]) for model in models]
    if claim["bound"]:
        yield from attempted("Where the models differ", lambda: error_maps(samples, roles, claim))
    if not claim["bound"] or models[1].origin.format == "formula":
        yield from attempted("The network", lambda: own_network(samples[0], box))
    else:
        yield from attempted(
            "The networks", lambda: compared_networks(samples, roles, proof["choices"]["links"], box)
        )


def _formulas(model: Model, first: Model) -> Iterator[Section]:
    """Inputs are paired by position, so the formulas take the names of `first`, in which the box is given."""
    layers = {nodes.start: layer for layer, nodes in model.placed()}
    ends = [layers.get(node) for node in model.outputs]
    formulas = [
        own for own in ends if isinstance(own, Formula) and max(own.sources, default=0) < model.inputs
    ]
    if len(formulas) == len(ends):
        rows = (
            (shortened(name), Code(formula_text(formula, first.input_names, 2000)))
            for name, formula in zip(first.output_names, formulas, strict=True)
        )
        yield Section("The formula", "given", table=Table.of(("Output", "Formula"), rows, len(ends)))


def describe(bundle: Bundle) -> Report:
    claim, models = bundle.claim, [bundle.model("a.json"), bundle.model("b.json")]
    formulas = list(_formulas(models[1], models[0]))
    roles = ("the model", "the formula") if formulas else ("model A", "model B")
    files = (
        {"a.json": "Model", "b.json": "Formula"} if formulas else {"a.json": "Model A", "b.json": "Model B"}
    )
    return Report(
        "Distance to a formula" if formulas else "Distance between two models",
        claim["verdict"],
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
