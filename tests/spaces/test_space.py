"""Design spaces whose volume, largest box and nearest failure are known in closed form."""

import math
from dataclasses import replace

import numpy as np
import pytest

import polyverify
from polyverify import InputError, Region
from polyverify.model.conditions import parse_condition
from polyverify.spaces.result import SampledShare
from polyverify.spaces.space import space
from tests.reports.examples import network


def formula(text):
    return Region.implicit(text).model


DISC = formula("x**2 + y**2")


def assert_sound(result, meets, least_coverage):
    """Every set against a sample, which reaches beyond the box for the region."""
    box, rng = np.array(result.bundle.claim["box"]), np.random.default_rng(1)
    assert meets(rng.uniform(*result.largest_box.T, (5000, len(box)))).all()
    points = rng.uniform(*(box + np.ptp(box, axis=1, keepdims=True) * [-0.05, 0.05]).T, (40_000, len(box)))
    good = meets(points) & ((box[:, 0] <= points) & (points <= box[:, 1])).all(axis=1)
    covered = result.region.contains(points)
    assert good[covered].all()
    assert covered.sum() >= least_coverage * good.sum()


@pytest.fixture(scope="module")
def disc():
    return space(DISC, "y0 <= 1", box="-2:2")


def test_a_disc_is_enclosed_soundly(disc):
    assert disc and disc.volume.lower <= math.pi / 16 <= disc.volume.upper
    assert (np.abs(disc.largest_box).max(axis=1) ** 2).sum() <= 1
    nearest = disc.nearest_failure
    assert np.sum(np.square(nearest.x)) > 1
    assert ((np.abs(nearest.origin) + 4 * nearest.distance.lower) ** 2).sum() <= 1
    assert_sound(disc, lambda x: (x**2).sum(axis=1) <= 1, 0)


def test_a_disc_is_enclosed_tightly(disc):
    assert disc.volume.upper - disc.volume.lower <= 1e-3 * disc.volume.upper
    assert disc.largest_box_share >= 0.99 * 2 / 16
    assert disc.nearest_failure.distance.upper <= 1.005 * disc.nearest_failure.distance.lower
    assert disc.estimated_coverage.share > 0.98


def test_the_inner_and_outer_sets(disc):
    assert ((np.abs(disc.inner).max(axis=2) ** 2).sum(axis=1) <= 1).all()
    points = np.random.default_rng(0).uniform(-1, 1, (2000, 1, 2))
    points = points[(points**2).sum(axis=(1, 2)) <= 1]
    assert ((disc.outer[:, :, 0] <= points) & (points <= disc.outer[:, :, 1])).all(axis=2).any(axis=1).all()
    inner, outer = (np.ptp(own, axis=2).prod(axis=1).sum() for own in (disc.inner, disc.outer))
    assert 0.9 * math.pi < inner < math.pi < outer < 1.1 * math.pi


@pytest.mark.slow
def test_the_region_goes_into_audit_and_export(disc):
    assert polyverify.audit(disc.region_text, "-2:2").gates[0].signs_agree
    assert disc.gate()([[0, 0], [1, 1]]).tolist() == [[1], [0]]
    assert polyverify.export(disc.gate(), "c")


def test_a_set_point_centres_the_box_and_the_distance():
    result = space(DISC, "y0 <= 1", box="-2:2", around={"y": 0, "x": 0.6})
    assert np.allclose(result.largest_box.mean(axis=1), [0.6, 0], atol=1e-3)
    true = (-0.3 + math.sqrt(0.41)) / 4  # (0.6 + r)² + r² = 1
    assert (
        0.99 * true <= result.nearest_failure.distance.lower <= true <= result.nearest_failure.distance.upper
    )
    assert result.region.contains([[0.6, 0]])


def test_an_input_outside_the_domain_is_no_failure():
    result = space(DISC, "y0 <= 1", box="-2:2", where="x <= 0", around="-0.01,0")
    assert result.volume.lower <= math.pi / 32 <= result.volume.upper
    assert result.largest_box[0, 1] <= 0 and result.nearest_failure.distance.lower > 0.17
    assert_sound(result, lambda x: ((x**2).sum(axis=1) <= 1) & (x[:, 0] <= 0), 0.97)


def test_either_of_two_conditions_in_different_units():
    result = space(DISC, "y0 < 0.25 or 1000*y0 >= 1440", box="-1:1")
    corners = 4 - 1.44 * (math.pi - 4 * math.acos(1 / 1.2)) - 4 * math.sqrt(0.44)
    assert result.volume.lower <= (math.pi / 4 + corners) / 4 <= result.volume.upper
    assert_sound(result, lambda x: np.abs((x**2).sum(axis=1) - 0.845) > 0.595, 0.9)


def test_a_model_s_own_condition_joins_the_domain():
    model = replace(
        DISC, box=np.tile([-2.0, 2.0], (2, 1)), confined=True, where=parse_condition("x <= 0", "xy", ["y0"])
    )
    result = space(model, "y0 <= 1", box="-2:2")
    assert result.volume.lower <= math.pi / 32 <= result.volume.upper < 0.1 and result.largest_box[0, 1] <= 0


def test_separate_intervals():
    result = space(formula("sin(3*x)"), "y0 >= 0.5", box="-3:3")
    assert_sound(result, lambda x: np.sin(3 * x[:, 0]) >= 0.5, 0.98)


def test_inputs_far_from_zero():
    model = formula("((t - 1700000000)/100)**2 + ((p - 0.001)*1e6)**2")
    result = space(model, "y0 < 1", box="t=1699999800:1700000200,p=0.000998:0.001002")
    assert result.volume.lower <= math.pi / 16 <= result.volume.upper < 1.01 * result.volume.lower
    assert_sound(result, lambda x: model(x)[:, 0] < 1, 0.97)


def test_a_fixed_input_has_no_share_in_the_volume():
    result = space(formula("x**2 + y**2 + z"), "y0 <= 1.3", box="-2:2,-2:2,0.3:0.3")
    assert result.volume.lower <= math.pi / 16 <= result.volume.upper < 1.01 * result.volume.lower
    assert result.region.contains([[0, 0, 0.3], [0, 0, 0.31]]).tolist() == [True, False]


def test_a_ball_of_four_inputs():
    result = space(formula("a**2 + b**2 + c**2 + d**2"), "y0 <= 1", box="-1:1", gap="10%")
    assert (
        result and result.volume.lower <= math.pi**2 / 32 <= result.volume.upper <= result.volume.lower / 0.9
    )


@pytest.mark.slow
def test_a_hole_that_no_sample_finds():
    model = formula("x + 9*exp(-1e8*((x - 0.2)**2 + (y - 0.4)**2))")
    result = space(model, "y0 <= 0.8", box="0:1")
    assert result and not result.region.contains([[0.2, 0.4]])
    assert not ((result.largest_box[:, 0] <= [0.2, 0.4]) & (result.largest_box[:, 1] >= [0.2, 0.4])).all()


def test_a_specification_that_holds_everywhere():
    result = space(DISC, "y0 <= 9", box="-2:2")
    assert result.volume == (1, 1) and result.largest_box.tolist() == [[-2, 2]] * 2
    assert result.nearest_failure.x is None and result.region_text == "-2 <= x <= 2 and -2 <= y <= 2"


def test_a_missed_gap_is_undecided_and_keeps_its_bounds():
    result = space(DISC, "y0 <= 1", box="-2:2", gap=1e-12, timeout=1)
    assert result.verdict == "undecided" and result.volume.lower <= math.pi / 16 <= result.volume.upper


@pytest.mark.slow
def test_with_many_inputs_the_volume_is_estimated():
    model = network([10, 3, 1])
    level = np.median(model(np.random.default_rng(0).uniform(-1, 1, (20_000, 10)))).round(4)
    result = space(model, f"y0 >= {level}")
    assert result and result.volume == (result.largest_box_share, 1)
    assert (
        isinstance(result.estimated_volume, SampledShare) and abs(result.estimated_volume.share - 0.5) < 0.02
    )
    assert_sound(result, lambda x: model(x)[:, 0] >= level, 0.3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"require": "y0 >= 9"}, r"proved that no input in the box meets y0 >= 9;.* y0 is about 8\."),
        ({"require": ["x >= 1.5", "y0 <= 1"]}, "meets y0 <= 1 together with x >= 1.5"),
        ({"require": "y0 <= 0"}, "No input was found that meets y0 <= 0 with any room"),
        ({"require": "y0 <= 1", "where": "x >= 3"}, "The domain is empty"),
        ({"require": "yield_ >= 1"}, "yield_"),
        ({"require": "y0^2 >= 1"}, "is no power"),
        ({"require": ()}, "no specification"),
        ({"require": "y0 increasing in x"}, "is a trend"),
        ({"require": "sqrt(x) <= y0"}, "has no value at the input"),
        ({"require": "y0 <= 1", "around": [1, 1]}, r"set point fails y0 <= 1 \(y0 is about 2\)"),
        ({"require": "y0 <= 1", "around": [1, 0]}, "no room to spare"),
        ({"require": "y0 <= 1", "around": [0]}, "1 numbers for 2 inputs"),
        ({"require": "y0 <= 1", "around": "x=3,y=0"}, "outside"),
        ({"require": "y0 <= 1", "box": "0:0"}, "fixes every input"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        space(DISC, **({"box": "-2:2"} | options))


def test_the_command(cli, tmp_path):
    DISC.save(model := tmp_path / "model.json")
    options = "--box=-2:2", "--require", "y0 <= 1", "--gate", tmp_path / "gate.json"
    run = cli("space", model, *options, "-o", tmp_path / "out", "--json")
    assert run.status == 0 and Region.parse(run.json["region"]).contains([[0.5, 0.5]])
    assert "estimated_volume" in run.json["unchecked"] and "volume" not in run.json["unchecked"]
    assert run.json["region"] in cli("check", tmp_path / "out").out
    assert polyverify.load(tmp_path / "gate.json")([[0.5, 0.5], [1, 1]]).tolist() == [[1], [0]]
    assert cli("space", model, *options).status == 2  # the gate's file is there already


def test_an_output_that_repeats_an_input_is_not_copied_into_the_region():
    model = replace(DISC, outputs=(0, *DISC.outputs), output_names=("u", "v"))
    result = space(model, "u <= 0.5 and v <= 1", box="-2:2")
    assert_sound(result, lambda points: (points[:, 0] <= 0.5) & ((points**2).sum(axis=1) <= 1), 0.8)
