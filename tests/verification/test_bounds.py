from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polyverify
from polyverify import InputError, Region
from polyverify.model import BSpline, Function, Pieces, Term
from polyverify.search.sampling import random_points
from polyverify.search.witness import Record
from polyverify.statements.requirements import claim_entries, parse_requirement
from tests.networks import exact_nodes, exact_outputs, gated, odd_network, one_edge, smooth_kan, with_term


@settings(max_examples=12)
@given(st.integers(0, 2**32))
def test_extremes_hold_exactly(seed):
    model = odd_network(seed)
    result, x = (
        polyverify.bounds(model, gap=0.05, timeout=0.7),
        random_points(model.box, 4000, np.random.default_rng(0)),
    )
    for index, (found, values) in enumerate(zip(result.outputs, model(x).T, strict=True)):
        assert found.min[0] <= exact_outputs(model, x[values.argmin()])[index]
        assert exact_outputs(model, x[values.argmax()])[index] <= found.max[1]
        assert found.min[0] <= exact_outputs(model, found.argmin)[index] <= found.min[1]
        assert found.max[0] <= exact_outputs(model, found.argmax)[index] <= found.max[1]


@pytest.mark.parametrize("widths", [[2, 4, 2], [3, 3, 2, 1], [5, 3, 1]])
def test_the_gap_is_met(widths):
    for found in polyverify.bounds(smooth_kan(widths)).outputs:
        assert max(np.ptp(found.min), np.ptp(found.max)) <= 1.001e-3 * (found.max[0] - found.min[1])


def test_slopes_and_trends_of_a_known_function():
    model = with_term(
        replace(one_edge(Function("exp"), [1.0]), box=None), 0, Term(0, (0,), Function("x"), [[-0.25]])
    )
    result = polyverify.bounds(model, box="-1:1")
    (lo, hi), truth = result.slopes[0, 0], np.exp([-1, 1]) - 0.25
    assert (
        0 <= lo <= truth[0]
        and truth[1] <= hi <= 1.06 * truth[1]
        and truth[1] <= result.lipschitz[0] <= 1.06 * truth[1]
    )
    assert result.monotone == (("increasing",),)
    assert polyverify.bounds(model, box="-3:1").monotone == (("unproved",),)


def test_a_jump_leaves_one_end_of_the_slope_open():
    result = polyverify.bounds(one_edge(Pieces(1, (0.25,)), [0.0, 1.0, 2.0, 1.0]))
    assert result.slopes[0, 0].tolist() == [pytest.approx(1), np.inf]
    assert (result.monotone, result.lipschitz) == ((("increasing",),), (np.inf,))


def test_an_unused_input_and_a_fixed_one():
    model = smooth_kan([3, 2, 1])
    first = replace(model.layers[0], terms=model.layers[0].terms[2:])
    result = polyverify.bounds(replace(model, layers=(first, model.layers[1])), box="-1:1,-1:1,0.5:0.5")
    assert result.monotone[0][0] == "constant" and result.outputs[0].argmax[2] == 0.5


def test_a_witness_keeps_to_ends_that_no_float_holds():
    """A proof's box is one float wider there, and the search looks into that box."""
    record = Record(lambda x: x.T, np.array([[0.0, 0.1]]), np.zeros((1, 1)))
    beyond = np.nextafter([[0.1]], 1)
    record.explore(beyond, beyond, thorough=False)
    assert record.at.tolist() == [[0.1]]


def test_a_hard_gate_is_bounded_across_its_jump():
    gate = Region.parse("x0**2 + x1**2 <= 0.25").gate(np.inf, ["x0", "x1"])
    found = polyverify.bounds(gated(smooth_kan([2, 3, 1]), gate)).outputs[0]
    assert found.min[0] <= 0 <= found.min[1] and np.ptp(found.max) < 0.003 and np.hypot(*found.argmax) <= 0.5


def test_nodes_that_leave_their_grid_come_with_an_input():
    model = smooth_kan([2, 4, 2, 1], seed=3, reach=0.6)
    entries, values = (
        polyverify.bounds(model).grids,
        model.values(random_points(model.box, 9000, np.random.default_rng(0))),
    )
    assert {entry.status for entry in entries} == {"leaves", "stays"}
    for entry in entries:
        lo, hi = entry.grid
        if entry.status == "leaves":
            assert not lo <= exact_nodes(model, entry.x)[entry.node] <= hi
        else:
            assert lo <= values[entry.node].min() and values[entry.node].max() <= hi


def test_a_narrow_dip_refutes_monotonicity():
    line = one_edge(Pieces(1), [0.0, 1.0])
    dipped = with_term(line, 0, Term(0, (0,), BSpline(3, tuple(0.3 + 1e-8 * np.arange(5))), [[-1e-6]]))
    assert polyverify.bounds(line, require="y0 increasing in x0").verdict == "proved"
    (required,) = polyverify.bounds(dipped, require="y0 increasing in x0").requirements
    start, end = (exact_outputs(dipped, x)[0] for x in required.points)
    assert required.verdict == "refuted" and end < start


def test_a_limit_just_above_the_maximum_is_proved():
    model = smooth_kan([2, 3, 1])
    top = polyverify.bounds(model, gap=1e-7).outputs[0].max[0]
    verdicts = [
        polyverify.bounds(model, gap=0.1, require=f"y0 <= {top + d:.9f}").verdict for d in (1e-5, -1e-5)
    ]
    assert verdicts == ["proved", "refuted"]


@pytest.mark.parametrize("text", ["Yield<=2.5", " 2.5 >= yield ", "y0 ≤ +25e-1", "Y <= 2.50"])
def test_requirements_as_people_type_them(text):
    model = replace(smooth_kan([2, 1]), output_names=("Yield",))
    assert claim_entries(parse_requirement(text, model), model) == [
        {"output": 0, "relation": "<=", "limit": 2.5}
    ]


@pytest.mark.parametrize("text", ["", "y0", "y0 = 1", "y0 <= 2,5", "y3 <= 1", "y0 increasing in z", "1 < 2"])
def test_a_bad_requirement_is_refused(text):
    with pytest.raises(InputError, match=r"requirement|expression|condition"):
        polyverify.bounds(smooth_kan([2, 1]), require=text)


def test_the_command_is_a_gate_for_ci(cli, tmp_path):
    one_edge(Pieces(2), [0.0, 0.0, 1.0]).save(path := tmp_path / "square.json")
    run = cli("bounds", path, "--require", "-0.1 < y0 <= 1.1", "-o", tmp_path / "out", "--json")
    assert run.status == 0 and run.json["outputs"][0]["max"] == pytest.approx([1, 1], abs=1e-3)
    assert cli("check", tmp_path / "out").status == 0
    assert cli("bounds", path, "--require", "y0 decreasing in x0").status == 1
    assert cli("bounds", path, "--require", "y0 <= 1", "--timeout", 0.5).status == 3
