"""`compress --require` and `--where`: what the compressed model keeps, where it holds, and forgeries of both."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import polyverify
from polyverify import InputError
from polyverify.compression.kept_requirements import KeptRequirements
from polyverify.model import Clamped, Graph, Sum, Term
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.conditions import parse_condition
from polyverify.model.stored_conditions import stored_conditions
from polyverify.reports import render
from polyverify.statements.requirements import parse_requirement
from tests.forgery import forged

TREND = "y0 increasing in x0"
GRID = np.stack(np.meshgrid(np.linspace(0, 1, 41), np.linspace(0, 1, 2001))[::-1], axis=-1)


def response(curve=lambda x: np.tanh(9 * x - 4.5) + 0.02 * x, pieces=30):
    """A curve in x0 that saturates at both ends, where a small model ripples, plus a wave in x1."""
    basis, x = Clamped.uniform(3, 0.0, 1.0, pieces), np.linspace(0, 1, 400)
    fits = (np.linalg.lstsq(basis.matrix(x), y, rcond=None)[0] for y in (curve(x), 0.3 * np.sin(3 * x)))
    graph = Graph(2)
    outputs = graph.add(Sum(1, tuple(Term(side, (0,), basis, own[None]) for side, own in enumerate(fits))))
    return graph.model(outputs, box=np.array([[0.0, 1.0], [0.0, 1.0]]))


MODEL = response()


def on_grid(model):
    return model.evaluate(GRID.reshape(-1, 2)).reshape(GRID.shape[:2])


def stored(text):
    return stored_conditions(parse_condition(text, MODEL.input_names, MODEL.output_names))


@cache
def kept():
    return polyverify.compress(MODEL, 0.03, require=[TREND, "y0 >= -1.001 and y0 - x1 <= 1.021"], effort=0.05)


@cache
def confined():
    return polyverify.compress(MODEL, 0.01, where="x0 + 0.1*x1 <= 0.25", effort=0.05)


@pytest.mark.slow
def test_a_compression_keeps_a_trend_and_limits_that_the_plain_one_breaks():
    assert np.diff(on_grid(polyverify.compress(MODEL, 0.03, effort=0.05).model), axis=0).min() < 0
    result, values = kept(), on_grid(kept().model)
    assert result and 3 * result.numbers_after <= result.numbers_before
    assert np.diff(values, axis=0).min() >= 0
    assert values.min() >= -1.001 and (values - GRID[..., 1]).max() <= 1.021
    assert np.abs(values - on_grid(MODEL)).max() <= result.bound <= 0.03
    assert [own.text for own in result.requirements] == [TREND, "y0 >= -1.001 and y0 - x1 <= 1.021"]


def test_mending_makes_a_rippling_model_monotone_within_the_error_allowed():
    rippling, allowed = response(pieces=10), np.array([0.03])
    keeper = KeptRequirements([parse_requirement(TREND, MODEL)], ConditionedBox(MODEL, MODEL.box), 0)
    mended = keeper.mended(rippling, allowed, np.zeros((0, 2)))
    assert np.diff(on_grid(rippling), axis=0).min() < 0 <= np.diff(on_grid(mended), axis=0).min()
    assert mended.numbers == rippling.numbers and np.abs(on_grid(mended) - on_grid(MODEL)).max() <= 0.031
    assert keeper.mended(MODEL, allowed, np.zeros((0, 2))) is MODEL


def test_noise_within_eps_need_not_cost_the_trend():
    noisy = response(lambda x: x + 0.02 * np.sin(60 * x), pieces=60)
    assert polyverify.bounds(noisy, require=TREND).verdict == "refuted"
    assert (
        np.diff(on_grid(polyverify.compress(noisy, 0.04, require=TREND, effort=0.05).model), axis=0).min()
        >= 0
    )


@pytest.mark.parametrize(
    "options",
    [{"method": "merge"}, {"dtype": "int16"}, {"form": "pykan"}, {"eps": None, "max_size": 24}],
    ids=str,
)
def test_every_method_keeps_requirements_on_its_domain(options):
    options = {"eps": 0.03, "effort": 0.05} | options
    result = polyverify.compress(MODEL, require=[TREND, "y0 <= 1.33"], where="x0 + x1 >= 0.2", **options)
    assert result and len(result.requirements) == 2 and result.model.where is not None
    values = np.where(GRID.sum(axis=-1) >= 0.2, on_grid(result.model), np.nan)
    assert np.nanmin(np.diff(values, axis=0)) >= 0 and np.nanmax(values) <= 1.33


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"require": "y0 decreasing in x0"}, "more than eps can make up"),
        ({"require": "y0 <= 1"}, "more than eps can make up"),
        ({"require": "x0 <= 0.5"}, "breaks x0 <= 0.5"),
        ({"require": "y0 <= 1.31", "method": "merge"}, "nearest breaks y0 <= 1.31"),
        ({"require": TREND, "box": "x0=0.5:0.5"}, "fixes x0"),
        ({"where": "x0 + x1 >= 3"}, "domain is empty"),
    ],
)
def test_what_cannot_be_kept_is_refused_with_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        polyverify.compress(MODEL, 0.01, effort=0.05, **options)


def test_an_alternative_that_eps_can_reach_is_not_refused_for_one_that_it_cannot():
    requirement = parse_requirement("1e-6*y0 <= 0 or y0 <= 1.31", MODEL)
    KeptRequirements([requirement], ConditionedBox(MODEL, MODEL.box), 0, np.array([0.02]))


def test_the_bundle_says_what_is_kept_and_stands_for_the_compressed_model(cli, tmp_path):
    kept().save(tmp_path / "out")
    assert f"{TREND}: proved of the compressed model" in cli("check", tmp_path / "out").out
    assert f"| {TREND} | **holds** |" in render.markdown(kept().bundle)
    answer = cli("bounds", tmp_path / "out", "--require", TREND)
    assert answer.status == 0
    assert polyverify.bounds(tmp_path / "out").bundle.files["model.json"] == kept().model.to_bytes()
    assert polyverify.bounds(kept()).bundle.files["model.json"] == kept().model.to_bytes()


@pytest.mark.parametrize(
    "change",
    [
        lambda c: c["requirements"][0].update(relation="decreasing"),
        lambda c: c["requirements"][0].update(input=1),
        lambda c: c["requirements"][0].update(verdict="undecided"),
        lambda c: c["requirements"][1].update(condition=stored("y0 >= -0.9 and y0 - x1 <= 1.021")),
        lambda c: c["requirements"].append(
            {"condition": stored("y0 <= 1"), "points": [], "verdict": "proved"}
        ),
        lambda c: c["requirements"].append(
            {"output": 0, "relation": "<=", "limit": 1.0, "points": [], "verdict": "proved"}
        ),
        lambda c: c["proof"].pop("requirements"),
        lambda c: c["proof"]["requirements"].update(trees=[]),
    ],
)
def test_a_forged_requirement_is_rejected(change):
    assert forged(kept().bundle)
    assert forged(kept().bundle, change).verdict == "rejected"


@pytest.mark.slow
def test_a_small_domain_gives_a_smaller_model_that_refuses_the_rest(tmp_path):
    result, inside = confined(), GRID @ [1, 0.1] <= 0.25
    assert 1.5 * result.numbers_after <= polyverify.compress(MODEL, 0.01, effort=0.05).numbers_after
    errors = np.abs(on_grid(result.model) - on_grid(MODEL))
    assert errors[inside].max() <= result.bound <= 0.01 < errors.max()
    result.model.save(tmp_path / "small.json")
    model = polyverify.load(tmp_path / "small.json")
    assert model([[0.1, 0.5]]) == pytest.approx(MODEL([[0.1, 0.5]]), abs=0.01)
    for clamp in (False, True):
        with pytest.raises(InputError, match=r"Point 2 .* fails x0 \+ 0.1\*x1 <= 0.25"):
            model([[0.1, 0.5], [0.22, 0.5]], clamp=clamp)


def test_later_claims_about_the_model_keep_its_conditions():
    model, where = confined().model, confined().bundle.claim["where"]
    later = (
        polyverify.bounds(model),
        polyverify.certify(MODEL, model, eps=0.01),
        polyverify.compress(model, 0.2),
    )
    for result in later:
        assert result and result.bundle.claim["where"] == where
        assert forged(result.bundle, where=None).verdict == "rejected"
    with pytest.raises(InputError, match="holds only where"):
        polyverify.regions(model)


def test_a_compression_cannot_drop_or_change_its_conditions():
    bundle, wider = confined().bundle, stored("x0 + 0.1*x1 <= 0.6")
    assert (
        "carry the conditions" in forged(bundle, files={"compressed.json": lambda c: c.pop("where")}).reason
    )
    assert "carry the conditions" in forged(bundle, where=wider).reason
    widened = forged(bundle, where=wider, files={"compressed.json": lambda c: c.update(where=wider)})
    assert "does not hold" in widened.reason


def test_a_condition_on_the_outputs_is_left_out_and_the_result_says_so():
    result = polyverify.compress(MODEL, 0.2, where="y0 >= 0 and x1 <= 0.5", effort=0.05)
    assert result.bundle.claim["where"] == stored("x1 <= 0.5")
    assert any("without the condition y0 >= 0" in remark for remark in result.remarks)
    with pytest.raises(InputError, match="only on its inputs"):
        replace(result.model, where=parse_condition("y0 >= 0", MODEL.input_names, MODEL.output_names))
