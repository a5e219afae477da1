"""Hand-written bundles about awkward models."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest

import polyverify
from polyverify.checker.arithmetic.interval import TINY, Interval
from polyverify.checker.network.graph import Network
from polyverify.checker.proof.bundle import verify
from polyverify.model import Affine, BSpline, Formula, Function, Graph, Pieces, Radial, Sum, Term
from polyverify.search.trees import SINGLE_LEAF
from tests.forgery import forged
from tests.networks import one_edge

LINE = one_edge(Pieces(1), [0.0, 1.0])


def check_distance(first, second, box, bound, resolution=8, kind="certify", **claims):
    """The checker's result for the claim that two models, or their JSON, differ by at most `bound`."""
    names = ("a.json", "b.json") if kind == "certify" else ("original.json", "compressed.json")
    contents = {name: getattr(m, "content", m) for name, m in zip(names, (first, second), strict=True)}
    files = {name: json.dumps(content).encode() for name, content in contents.items()}
    ranges = {str(node): [-9.0, 9.0] for node in range(16)}
    certificate = {
        "version": 2,
        "kind": kind,
        "verdict": "proved",
        "bound": bound,
        "bounds": [bound],
        "eps": None,
        "box": [box],
        "witness": {"x": box[:1], "output": 0, "value": 0.0},
        "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
        "sources": {name: content["origin"] for name, content in contents.items()},
        "proof": {
            "choices": {"resolution": resolution, "variables": [0], "links": [], "ranges": ranges},
            "trees": [{"proves": ["above 0", "below 0"], "tree": SINGLE_LEAF}],
        },
    }
    return verify(certificate | claims, files)


def closed(*steps):
    graph = Graph(1)
    return graph.model(graph.add(Formula(steps)))


@pytest.mark.parametrize("multiple", [-3, -1, 1, 3])
def test_a_ball_s_centre_lies_in_its_interval(multiple):
    assert Interval(multiple * TINY).ball()[0] == multiple * TINY


@pytest.mark.parametrize(("name", "x", "true", "false"), [("sgn", TINY, 1.0, 0.0), ("step", -TINY, 0.0, 1.0)])
def test_a_jump_next_to_the_box_is_not_crossed(name, x, true, false):
    model = closed(("input", 0), ("call", 0, name))
    assert check_distance(model, closed(("const", true)), [x, x], 1e-9).verdict == "accepted"
    assert "does not hold" in check_distance(model, closed(("const", false)), [x, x], 0.5).reason


def test_a_scale_whose_powers_overflow_is_still_bounded():
    steep = one_edge(Function("sin", 1e90), [1.0])
    assert check_distance(steep, closed(("const", 0.0)), [-1.0, 1.0], 1.001).verdict == "accepted"
    assert "does not hold" in check_distance(steep, closed(("const", 0.0)), [-1.0, 1.0], 0.999).reason


def behind_a_zero_edge(partial, basis, coefficients, factors=()):
    """x, plus an edge of value 0 from a function of x that has no value below 0."""
    graph = Graph(1)
    (hidden,) = graph.add(Affine(graph.add(partial), [0.5], [0.0]))
    terms = Term(0, (0,), Pieces(1), [[0.0, 1.0]]), Term(hidden, (0,), basis, [coefficients], factors)
    return graph.model(graph.add(Sum(1, terms)))


@pytest.mark.usefixtures("quiet_floats")
@pytest.mark.parametrize(
    "partial",
    [Sum(1, (Term(0, (0,), Function("log"), [[1.0]]),)), Formula((("input", 0), ("call", 0, "sqrt")))],
)
@pytest.mark.parametrize(
    "edge", [(Function("silu"), [0.0]), (Pieces(1), [1.0, 1.0], ([0.0],)), (BSpline(1, (0.0,) * 3), [1.0])]
)
def test_a_zero_edge_does_not_hide_an_undefined_node(partial, edge):
    model = behind_a_zero_edge(partial, *edge)
    assert np.isnan(model([[-1.0]])).all()
    assert Network(model.content)(np.array([[-1.0], [1.0]])).defined.tolist() == [[False, True]]
    for pair in ((model, LINE), (LINE, model)):
        assert check_distance(*pair, [1.0, 2.0], 2.0).verdict == "accepted"
        assert "does not hold" in check_distance(*pair, [-2.0, -1.0], 2.0).reason


def test_a_zero_edge_from_a_defined_node_costs_nothing():
    huge = Formula((("input", 0), ("call", 0, "exp"), ("pow", 1, 1000)))
    model = behind_a_zero_edge(huge, Function("silu"), [0.0])
    assert check_distance(model, LINE, [1.0, 2.0], 0.0).verdict == "accepted"


@pytest.mark.parametrize(
    "change",
    [
        {"input_names": [1.0]},
        {"input_names": ["x", "y"]},
        {"output_names": "y"},
        {"box": [[1.0, 0.0]]},
        {"origin": LINE.content["origin"] | {"padding": [1.0] * 9}},
        {"origin": LINE.content["origin"] | {"files": {"model.pt": 1.0}}},
        {"origin": LINE.content["origin"] | {"assumptions": [1.0]}},
    ],
)
def test_a_model_s_labels_are_read_strictly(change):
    assert check_distance(LINE.content | change, LINE, [0.0, 1.0], 1.0).verdict == "rejected"


def test_a_compressed_model_keeps_the_names():
    small, sizes = replace(LINE, confined=True), {"numbers_before": 1, "numbers_after": 1}
    assert check_distance(LINE, small, [-1.0, 1.0], 0.0, kind="compress", **sizes).verdict == "accepted"
    renamed = replace(small, input_names=("other",))
    assert "names" in check_distance(LINE, renamed, [-1.0, 1.0], 0.0, kind="compress", **sizes).reason


@pytest.fixture(scope="module")
def bounds():
    return polyverify.bounds(LINE, require="y0 <= 0.5").bundle


def test_every_point_of_a_violation_counts(bounds):
    assert "violation" in forged(bounds, lambda c: c["requirements"][0]["points"].append([0.0])).reason


@pytest.mark.parametrize("key", ["requirements", "grids"])
def test_only_a_list_is_an_empty_list(bounds, key):
    empty = {"verdict": "proved", "requirements": []}
    assert forged(bounds, **empty).verdict == "accepted"
    assert forged(bounds, **empty | {key: {}}).verdict == "rejected"


def test_a_file_that_nothing_checks_is_rejected(bounds):
    assert "no part" in forged(bounds, files={"better.json": b"{}"}).reason


def test_a_reason_is_one_printable_line(bounds, tmp_path):
    digests = bounds.certificate["sha256"] | {"\x1b[2J\naccepted": ""}
    files = {
        "certificate.json": json.dumps(bounds.certificate | {"sha256": digests}).encode(),
        **bounds.files,
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    reason = polyverify.check(tmp_path).reason
    assert "[2J" in reason and reason.isprintable()


def test_tables_that_would_exhaust_memory_are_rejected():
    wide = one_edge(Radial(tuple(np.linspace(-1, 1, 4000).tolist()), 0.1), np.ones(4000))
    assert "too large" in check_distance(wide, wide, [-1.0, 1.0], 0.0, resolution=1 << 16).reason
    graph = Graph(1)
    many = graph.model(graph.add(Sum(300, (Term(0, tuple(range(300)), Pieces(0), np.ones((300, 1))),)))[:1])
    assert "too fine" in check_distance(many, many, [-1.0, 1.0], 0.0, resolution=1 << 16).reason


def test_a_zero_edge_does_not_hide_an_undefined_node_from_a_polynomial():
    def model(name):
        hidden = Sum(1, (Term(0, (0,), Function(name), [[1.0]]),))
        return replace(behind_a_zero_edge(hidden, Function("silu"), [0.0]), box=np.array([[-2.0, -1.0]]))

    bundle = polyverify.regions(model("sin"), at=[-1.5]).bundle
    assert forged(bundle, files={"model.json": model("cos").to_bytes()}).verdict == "accepted"
    assert "remainder" in forged(bundle, files={"model.json": model("log").to_bytes()}).reason
    assert polyverify.regions(model("log"), box="1:2", at=[1.5]).verdict == "proved"


@pytest.mark.parametrize(("name", "slope"), [("abs", 1.0), ("relu", 1.0), ("step", 0.0), ("sgn", 0.0)])
def test_a_kink_has_no_slope_where_its_argument_has_no_enclosure(name, slope):
    """The forms see that x - x is 0, so the logarithm is defined. The plain intervals of the slopes do not."""
    steps = ("input", 0), ("sub", 0, 0), ("const", 0.6), ("add", 1, 2), ("call", 3, "log"), ("add", 4, 0)
    bundle = polyverify.bounds(closed(*steps, ("call", 5, name)), box="0:1", timeout=0.1).bundle
    claims = {
        "slopes": [[[0.99 * slope, 1.01 * slope]]],
        "monotone": [["increasing" if slope else "constant"]],
        "lipschitz": [1.01],
    }
    assert "slope" in forged(bundle, lambda c: c["proof"].update(slopes=SINGLE_LEAF), **claims).reason


def zeroth_power(name):
    return closed(("input", 0), ("call", 0, name), ("pow", 1, 0), ("add", 2, 0))


def zero_edge(name):
    return behind_a_zero_edge(Formula((("input", 0), ("call", 0, name))), Function("silu"), [0.0])


def test_a_zeroth_power_does_not_hide_an_undefined_node_from_an_export():
    assert polyverify.export(zeroth_power("log"), box="1:2").verdict == "proved"
    with pytest.raises(polyverify.InputError, match="undefined"):
        polyverify.export(zeroth_power("log"), box="-2:-1", timeout=0.1)


@pytest.mark.parametrize("hiding", [zeroth_power, zero_edge])
def test_an_export_accepts_no_input_beyond_the_box_at_which_the_original_is_undefined(hiding):
    """The upper end rounds to the float 1, where arctanh has a pole."""
    for name, beyond in (("log", True), ("arctanh", False)):
        model = replace(hiding(name), box=np.array([[0.5, 1 - 2.0**-26]]), confined=True)
        assert (polyverify.export(model, timeout=0.2).accepted[0, 1] == 1) == beyond
