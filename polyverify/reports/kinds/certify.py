"""The distance between two models."""

from collections.abc import Iterator, Sequence

import numpy as np

from polyverify.arrays import Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.digits import above
from polyverify.model import Model
from polyverify.model.expressions import formula_text
from polyverify.model.formula import Formula
from polyverify.reports.document import Code, Report, Section, Table, Tile, Value, attempted, proved
from polyverify.reports.pictures.maps import error_maps
from polyverify.reports.pictures.network import compared_networks, own_network
from polyverify.reports.pictures.samples import Sample, scattered
from polyverify.reports.scope import scope
from polyverify.reports.wording import at_least, at_most, eps_text, located, shortened
from polyverify.results import Bundle

_OUTCOMES = {"proved": "met", "refuted": "exceeded", "undecided": "not shown to be met"}


def _limits(claim: Json) -> list[float]:
    return claim.get("eps") or [np.inf] * len(claim["bounds"])


def bound_text(claim: Json) -> str:
    return at_most(claim["bound"], max(_limits(claim)))


def _witness_text(claim: Json) -> str:
    return at_least(max(claim["witness"]["value"], 0), _limits(claim)[claim["witness"]["output"]])


def tolerance_tile(eps: Sequence[float], outcome: str) -> Tile:
    return Tile("Tolerance", Value(eps_text(eps[0]) if len(set(eps)) == 1 else "by output", "given"), outcome)


def statement(claim: Json, model: Model, first: str, second: str) -> str:
    """For a distance claim; `first` and `second` name the models in a sentence."""
    output = claim["witness"]["output"]
    if claim["verdict"] == "refuted":
        name = shortened(model.output_names[output])
        return (
            f"At one input in the box, {second} differs from {first} by at least {_witness_text(claim)}"
            f" in {name}. That is more than the tolerance."
        )
    if not claim["bound"]:
        return f"For every input in the box, {second} gives exactly what {first} gives."
    several = len(model.outputs) > 1
    where = "any output" if several else shortened(model.output_names[0])
    text = f"every input in the box, {second} differs from {first} by at most {bound_text(claim)} in {where}."
    if claim["verdict"] == "undecided":
        return f"The tolerance was neither proved nor refuted. It is proved only that, for {text}"
    within = " Each output is within its tolerance." if several else " That is within the tolerance."
    return f"For {text}" + within * bool(claim.get("eps"))


def tightness(claim: Json, model: Model) -> str:
    witness, bound = claim["witness"], claim["bounds"][claim["witness"]["output"]]
    if not claim["bound"]:
        return ""
    if witness["value"] <= 0:
        return "No input was shown to have any difference, so the true worst case may be far below the bound."
    ratio, place = Interval(bound) / Interval(witness["value"]), located(witness["x"], model.input_names)
    name = f" in {shortened(model.output_names[witness['output']])}" * (len(model.outputs) > 1)
    if claim["verdict"] == "refuted":
        return f"That input, the witness, is {place}. Nowhere in the box is the difference above {bound_text(claim)}."
    text = f"The difference{name} is at least {_witness_text(claim)} at the witness: {place}."
    text += " So that output's bound" if name else " So the bound"
    if ratio.hi < 2:
        percent = max(float((100 * (ratio - 1)).hi), 0.01)
        return f"{text} is at most {above(percent, 2)}% above the true worst case."
    return f"{text} is at most {above(float(ratio.hi), 2)} times the true worst case."


def tiles(claim: Json) -> list[Tile]:
    found = [
        Tile("Bound", proved(f"≤ {bound_text(claim)}"), "for every input"),
        Tile("Witness", proved(f"≥ {_witness_text(claim)}"), "at one input"),
    ]
    if claim.get("eps"):
        found.append(tolerance_tile(claim["eps"], _OUTCOMES[claim["verdict"]]))
    return found


def by_output(claim: Json, model: Model) -> Iterator[Section]:
    if len(model.outputs) > 1 and claim["bound"]:
        rows = (
            (shortened(name), proved(f"≤ {at_most(bound, eps)}"), eps_text(eps) if eps < np.inf else "none")
            for name, bound, eps in zip(model.output_names, claim["bounds"], _limits(claim), strict=True)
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


def _formulas(model: Model) -> Iterator[Section]:
    layers = {nodes.start: layer for layer, nodes in model.placed()}
    ends = [layers.get(node) for node in model.outputs]
    formulas = [
        own for own in ends if isinstance(own, Formula) and max(own.sources, default=0) < model.inputs
    ]
    if len(formulas) == len(ends):
        rows = (
            (shortened(name), Code(formula_text(formula, model.input_names, 2000)))
            for name, formula in zip(model.output_names, formulas, strict=True)
        )
        yield Section("The formula", "given", table=Table.of(("Output", "Formula"), rows, len(ends)))


def describe(bundle: Bundle) -> Report:
    claim, models = bundle.claim, [bundle.model("a.json"), bundle.model("b.json")]
    formulas = list(_formulas(models[1]))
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
            *comparison(claim, bundle.certificate["proof"], models, roles),
        ],
    )
