import base64
import json
import subprocess
import sys
import zlib

import numpy as np
import pytest

import polyverify
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.network.strict_json import Rejected
from polyverify.checker.proof.tree import Kind, leaves
from polyverify.model import Pieces
from polyverify.search.trees import SINGLE_LEAF, pack
from tests.forgery import forged
from tests.networks import one_edge, perturbed, smooth_kan

LEAF, FACE, HALVE = Kind.LEAF, Kind.FACE, Kind.HALVE
TREE = "proof", "trees", 0, "tree"


@pytest.fixture(scope="module")
def distance():
    model = smooth_kan([2, 3, 1])
    return polyverify.certify(model, perturbed(model, 0.02), gap=0.01).bundle


@pytest.fixture(scope="module")
def bounds():
    requirements = ["y0 <= 9", "y0 >= 0.9", "y0 increasing in x0"]
    return polyverify.bounds(smooth_kan([2, 3, 1], seed=3, reach=0.5), require=requirements).bundle


def kinds_of(tree):
    return np.frombuffer(zlib.decompress(base64.b64decode(tree["kinds"])), "u1")


def setting(*path):
    """A change that puts the last argument at the place that the others spell."""

    def change(content):
        for key in path[:-2]:
            content = content[key]
        content[path[-2]] = path[-1](content[path[-2]]) if callable(path[-1]) else path[-1]

    return change


def test_honest_bundles_are_accepted(distance, bounds):
    assert forged(distance).verdict == forged(bounds).verdict == "accepted"
    assert len(kinds_of(distance.certificate["proof"]["trees"][0]["tree"])) > 3


def test_a_gap_that_nothing_would_check_is_rejected(distance, bounds):
    assert forged(distance, eps=[9.0], gap=None, floor=None).verdict == "accepted"
    assert "no meaning" in forged(distance, eps=[9.0]).reason
    assert "no meaning" in forged(distance, gap=None, floor="anything").reason
    assert "no finite real" in forged(bounds, floor="anything").reason


def test_a_lowered_bound_is_rejected(distance):
    lower = 0.999 * distance.claim["witness"]["value"]
    assert "not the largest" in forged(distance, bound=lower).reason
    assert "does not hold" in forged(distance, bound=lower, bounds=[lower]).reason


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            setting("proof", "choices", "ranges", "2", lambda ends: [ends[0], 0.5 * (ends[0] + ends[-1])]),
            "does not hold",
        ),
        (lambda c: c["proof"]["choices"]["ranges"].pop("3"), "missing"),
        (setting("proof", "choices", "ranges", "2", [float("nan"), 1.0]), "not finite"),
        (setting("proof", "choices", "links", 0, 2, 0.0), "malformed"),
        (setting("proof", "choices", "resolution", 10**9), "no integer"),
        (setting(*TREE, SINGLE_LEAF), "does not hold"),
        (setting(*TREE, lambda tree: tree | pack(kinds_of(tree)[:-1])), "hole"),
        (setting(*TREE, pack([FACE, LEAF], faces=[1, 1])), "no faces"),
        (setting(*TREE, "kinds", lambda text: text[:-8]), "damaged"),
        (setting("bounds", [float("nan")]), "not finite"),
        (setting("box", 0, [-1.3, 1.3]), "does not hold"),
        (setting("witness", "value", lambda value: 1.001 * value), "overstated"),
        (setting("witness", "x", [2.0, 0.0]), "outside"),
        (setting("eps", [1e-9]), "verdict"),
        (setting("verdict", "refuted"), "verdict"),
        (setting("also_proved", "anything"), "no meaning"),
        (setting("sources", "a.json", "assumptions", ["none"]), "misstated"),
        (setting("sha256", "a.json", "0" * 64), "SHA-256"),
    ],
)
def test_a_forged_distance_is_rejected(distance, change, reason):
    result = forged(distance, change)
    assert result.verdict == "rejected" and reason in result.reason


@pytest.mark.parametrize("value", [lambda c: c + 1.0, float("nan"), 1, "0.5"])
def test_a_changed_coefficient_is_rejected_even_with_its_hash_updated(distance, value):
    change = setting("layers", 0, "terms", 0, "coefficients", 0, 6, value)
    assert forged(distance, files={"b.json": change}).verdict == "rejected"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (setting("outputs", 0, "max", lambda ends: [ends[0] - 1, ends[0] - 1e-3]), "does not hold"),
        (setting("outputs", 0, "min", lambda ends: [ends[1] + 1e-3, ends[1] + 1]), "does not hold"),
        (setting("outputs", 0, "max", lambda ends: [ends[1] + 1, ends[1] + 2]), "not attained"),
        (setting("outputs", 0, "min", lambda ends: [ends[0] - 2, ends[0] - 1]), "not attained"),
        (setting(*TREE, pack([FACE, LEAF], faces=[1, -1])), "monotone"),
        (setting("slopes", 0, 0, lambda ends: [0.0, ends[1]]), "slope"),
        (setting("lipschitz", 0, lambda constant: constant / 2), "Lipschitz"),
        (setting("monotone", 0, 0, "increasing"), "trend"),
        (lambda c: [entry.update(status="stays", x=None) for entry in c["grids"]], "(grid"),
        (lambda c: [entry.update(status="leaves", x=[0.0, 0.0]) for entry in c["grids"]], "outside its grid"),
        (setting("grids", lambda entries: entries[1:]), "misstated"),
        (lambda c: c["requirements"][1].update(verdict="proved", points=[]), "misjudged"),
        (lambda c: c["requirements"][0].update(verdict="refuted", points=[[0.0, 0.0]]), "violation"),
        (setting("requirements", 2, "points", lambda points: points[::-1]), "violation"),
        (setting("verdict", "proved"), "verdict"),
    ],
)
def test_forged_bounds_are_rejected(bounds, change, reason):
    result = forged(bounds, change)
    assert result.verdict == "rejected" and reason in result.reason


@pytest.mark.parametrize(
    ("kinds", "variables"),
    [
        ([], []),
        ([HALVE], [0]),
        ([HALVE, LEAF], [0]),
        ([LEAF, LEAF], []),
        ([LEAF, HALVE, LEAF], [0]),
        ([HALVE, LEAF, LEAF], [2]),
        ([HALVE, LEAF, LEAF], []),
        ([Kind.SPLIT, LEAF, LEAF], [0]),
        ([HALVE, LEAF, Kind.MARKED], [0]),
    ],
)
def test_a_malformed_tree_is_rejected(kinds, variables):
    with pytest.raises(Rejected):
        list(leaves(pack(kinds, variables=variables), Interval([0.0, 0.0], [1.0, 1.0]), 8))


@pytest.mark.parametrize("batch", [1, 3, 4096])
def test_the_leaves_tile_the_box(distance, batch):
    boxes = list(
        leaves(distance.certificate["proof"]["trees"][0]["tree"], Interval([-1.0, -1.0], [1.0, 1.0]), batch)
    )
    assert sum((box.hi - box.lo).prod(axis=0).sum() for box in boxes) == 4


def test_check_tells_a_false_bundle_from_no_bundle(cli, tmp_path):
    line = one_edge(Pieces(1), [0.0, 1.0])
    polyverify.certify(line, formula="x0 + 0.5").save(folder := tmp_path / "out")
    run, text = cli("check", folder, "--json"), (folder / "certificate.json").read_text()
    assert (run.status, run.json["verdict"], run.json["claim"]["kind"]) == (0, "accepted", "certify")
    for content, status in [
        (text.replace('"bound":', '"bound": 0.0, "bound":'), 1),
        (json.dumps(json.loads(text) | {"bound": float("nan")}), 1),
        (text[:200], 2),
        (json.dumps(json.loads(text) | {"version": 99}), 2),
        ("[]", 2),
    ]:
        (folder / "certificate.json").write_text(content)
        assert cli("check", folder).status == status
    (folder / "certificate.json").write_text(text)
    (folder / "b.json").unlink()
    assert (cli("check", folder).status, cli("check", tmp_path / "nowhere").status) == (1, 2)


def test_the_checker_loads_nothing_else():
    script = (
        "import importlib, sys, polyverify.checker.proof.bundle as bundle\n"
        "for kind in bundle.KINDS.values(): importlib.import_module(f'polyverify.checker.claims.{kind}')\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not [name for name in loaded if name.startswith("polyverify.") and "checker" not in name]
    assert not {"scipy", "cvxpy", "sympy", "z3"} & set(loaded)
