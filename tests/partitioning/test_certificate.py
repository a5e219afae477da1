import math
from dataclasses import replace

import pytest

import polyverify
from polyverify.checker.claims.regions.claim import MARKS
from polyverify.checker.proof.tree import ARRAYS, Kind, unpack
from polyverify.cli.summaries.regions import _shortened
from polyverify.model import Function
from polyverify.search.trees import pack
from tests.forgery import forged
from tests.networks import gated, one_edge, smooth_kan

MODEL = smooth_kan([2, 2, 1], grid=4)


@pytest.fixture(scope="module")
def bundle():
    result = polyverify.regions(MODEL, at=(0.3, 0.6), refine=300, degree=3)
    assert forged(result.bundle).verdict == "accepted"
    return result.bundle


def in_the_tree(change):
    def edit(certificate):
        proof = certificate["proof"]["boxes"]
        types = {"kinds": "u1", **{name: dtype for name, (dtype, _) in ARRAYS.items()}}
        arrays = {name: unpack(text, types[name], 1 << 20).copy() for name, text in proof["tree"].items()}
        change(arrays)
        proof["tree"] = pack(**arrays)

    return edit


def remark(kind):
    """Give the first straddling box another kind, and keep the counts right."""

    def change(certificate):
        in_the_tree(
            lambda arrays: arrays["kinds"].put((arrays["kinds"] == MARKS["straddling"]).argmax(), kind)
        )(certificate)
        certificate["proof"]["boxes"]["points"].pop(0)
        certificate["boxes"]["straddling"] -= 1
        certificate["boxes"]["one_pattern"] += int(kind == MARKS["one_pattern"])

    return change


def lower_remainder(certificate):
    certificate.update(remainder=0.5 * certificate["remainder"], remainders=[0.5 * certificate["remainder"]])


def same_points(certificate):
    pair = certificate["proof"]["boxes"]["points"][0]
    pair[1] = pair[0]


def halve(row):
    row[0] *= 0.5


CHANGES = {
    "cells": (lambda c: c.update(cells=c["cells"] + 1), "count is misstated"),
    "count bound": (lambda c: c.update(count_bound=2), "count is misstated"),
    "lowered remainder": (lower_remainder, "remainder does not hold"),
    "NaN remainder": (lambda c: c.update(remainders=[math.nan]), "finite"),
    "wider cell": (lambda c: c.update(cell=c["box"]), "remainder does not hold"),
    "several patterns": (
        lambda c: c.update(cell=c["box"], remainder=1e9, remainders=[1e9]),
        "several patterns",
    ),
    "point elsewhere": (lambda c: c.update(at=[-0.9, -0.9]), "outside"),
    "other text": (lambda c: c.update(polynomials=[c["polynomials"][0] + " + 1"]), "polynomial is misstated"),
    "missing term": (lambda c: c["proof"]["polynomial"]["terms"][0].pop(1), "remainder does not hold"),
    "eps not met": (lambda c: c.update(eps=[0.5 * c["remainder"]]), "verdict"),
    "crossed box called whole": (remark(MARKS["one_pattern"]), "several"),
    "equal points": (same_points, "not shown to straddle"),
    "points of other boxes": (lambda c: c["proof"]["boxes"]["points"].reverse(), "outside its box"),
    "box without a mark": (remark(Kind.LEAF), "neither a split nor a marked box"),
    "missing box": (in_the_tree(lambda arrays: arrays.update(kinds=arrays["kinds"][:-1])), "hole"),
    "miscounted boxes": (lambda c: c["boxes"].update(undecided=99), "miscounted"),
    "edge's remainder": (lambda c: halve(c["edges"][0]["remainders"]), "edge's remainder"),
    "edge's coefficient": (lambda c: halve(c["edges"][0]["coefficients"][0][1]), "edge's remainder"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_forgeries_are_rejected(bundle, name):
    change, reason = CHANGES[name]
    assert reason in forged(bundle, change).reason


def test_a_changed_model_with_its_hash_updated_is_rejected(bundle):
    edit = {"model.json": lambda content: halve(content["layers"][1]["terms"][1]["coefficients"][0])}
    assert "remainder does not hold" in forged(bundle, files=edit).reason


def test_an_order_that_would_fill_the_memory_is_rejected_at_once():
    bundle = polyverify.regions(smooth_kan([8, 1], grid=2), cell=[0] * 8).bundle
    assert "too high" in forged(bundle, lambda c: c["proof"]["polynomial"].update(order=32)).reason


def test_a_box_across_two_cells_is_rejected():
    bundle = polyverify.regions(one_edge(Function("abs"), [1.0])).bundle
    assert bundle.claim["boxes"]["one_pattern"] == 2
    assert "one cell" in forged(bundle, in_the_tree(lambda arrays: arrays["points"].fill(1e-300))).reason


def test_a_kink_near_the_largest_float_is_counted():
    bundle = polyverify.regions(one_edge(Function("abs", 1.0, -1e308), [1.0]), refine=0).bundle
    assert "count is misstated" in forged(bundle, box=[[0.0, 1.7e308]]).reason


def test_the_command_says_what_its_variables_and_its_count_mean(cli, tmp_path):
    gate = polyverify.Region.parse("x0 <= 0.5", ["x0", "x1"]).gate(math.inf)
    replace(gated(MODEL, gate), input_names=("x1", "x2")).save(tmp_path / "model.json")
    text = cli("regions", tmp_path / "model.json", "--at=0.3,0.6").out
    assert "x0 is x1, x1 is x2" in text and "gates and formulas can add more" in text


@pytest.mark.parametrize("term", [" - 2.5*(x0 + 0.5)**2*(x1 + 1e-05)", " - 2.5*x0**12"])
def test_a_long_polynomial_is_cut_between_terms(term):
    shown, _, _ = _shortened("1.0" + term * 99).partition(" + …")
    assert 500 < len(shown) <= 600 and shown.replace(term, "") == "1.0"


@pytest.fixture
def path(tmp_path):
    MODEL.save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_the_command_writes_a_bundle(cli, path, tmp_path):
    run = cli("regions", path, "--at=0.3,0.6", "--list=2", "--edges", "-o", tmp_path / "out", "--json")
    assert run.status == 0 and run.json["cells"] == 16 and len(run.json["cell_list"]) == 2
    assert len(run.json["edge_list"]) == 6 and "edge_list" in run.json["unchecked"]
    assert polyverify.check(tmp_path / "out").claim["polynomials"] == run.json["polynomials"]
    assert "straddle a boundary" in cli("regions", path, "--refine=100").out
    assert "within" in cli("regions", path, "--refine=0", "--cell=1,2", "--degree=2").out


@pytest.mark.parametrize("text", ["0.3, -0.6", "(0.3,−0.6)", "0.3 -0.6", "x1=-0.6; x0=0.3", "[0.3, -0.6,]"])
def test_points_as_people_type_them(cli, path, text):
    assert cli("regions", path, f"--at={text}", "--remainder=0.1", "--json").json["at"] == [0.3, -0.6]


@pytest.mark.parametrize("option", ["--at=a,b", "--at=x0=1,x0=1", "--at=", "--cell=0.5,1", "--cell=9,9"])
def test_bad_options_exit_with_2(cli, path, option):
    run = cli("regions", path, option)
    assert run.status == 2 and run.err.count("\n") == 1
