"""Where the PolyKAN paper is wrong about merging: each counterexample, and what holds instead."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy import interpolate

from polyverify import certify, mergeable
from polyverify.compression.merging.merge import edge_pieces
from polyverify.compression.merging.splines import spline_model
from polyverify.model import Clamped, Edge, Function, Graph, Pieces, Product, Sum, Term
from polyverify.proving.distance import Comparison
from polyverify.search.pairing import twin_links
from tests.merging.tasks import merge


def term(basis, *coefficients):
    return Term(0, (0,), basis, [coefficients])


def linear(knots, values):
    return Edge((term(Clamped(1, tuple(map(float, knots))), *values),))


def chain(box, *edges):
    graph = Graph(1)
    for source, edge in enumerate(edges):
        nodes = graph.add(Sum(1, tuple(Term(source, (0,), t.basis, t.coefficients) for t in edge.terms)))
    return graph.model(nodes, box=np.array([box], dtype=float))


def line(constant, slope):
    return Edge((term(Pieces(1), constant, slope),))


def layered(first, second):
    return Comparison(first, second, first.box, twin_links(first)).layered[0]


def count(edge, lo, hi, degree, delta):
    return len(edge_pieces(edge, lo, hi, degree, delta).basis.knots) + 1


def encloses(fit, error, digits=1e-6):
    return (
        error * 0.999 - digits <= fit.lower <= error + digits
        and error - digits <= fit.upper <= error * 1.001 + digits
    )


@pytest.mark.parametrize(("reach", "error"), [(1, 0.002256), (3, 0.079242)])
def test_no_cubic_is_silu(reach, error):
    assert encloses(mergeable(Edge((term(Function("silu"), 1.0),)), -reach, reach, 3, 1), error)


def test_later_layers_amplify_errors():
    bent = linear([-1, 0, 1], [-0.98, 0, 1.02])
    assert encloses(mergeable(bent, -1, 1, 1, 1), 0.01)
    original, naive = (chain((-1, 1), edge, line(0, 100)) for edge in (bent, line(0.01, 1)))
    assert certify(original, naive).witness.value == pytest.approx(1)
    assert 1 <= layered(original, naive) <= 1.001
    # The paper's budget for eps = 0.5 is 0.25 a layer, which would merge the bend.
    tight, loose = (merge(original, original.box, np.array([eps]), degree=1) for eps in (0.5, 1.2))
    assert tight.bound <= 0.5 and tight.to_json()["pieces_after"] == 3
    assert loose.bound >= 1 and loose.to_json()["pieces_after"] == 2


def test_the_originals_jumps_count():
    sign = Edge((term(Function("sgn"), 1.0),))
    assert 2 <= layered(chain((-1, 1), line(0, 1), sign), chain((-1, 1), line(1e-6, 1), sign)) <= 2.001


def test_a_product_needs_the_product_of_its_errors():
    def product(a, b):
        graph = Graph(2)
        lines = (Term(0, (0,), Pieces(1), [[a, 2.0]]), Term(1, (1,), Pieces(1), [[b, 3.0]]))
        return graph.model(graph.add(Product((graph.add(Sum(2, lines)),))), box=np.array([[0.0, 1.0]] * 2))

    assert layered(product(0, 0), product(0.5, 0.25)) == pytest.approx(
        2 * 0.25 + 3 * 0.5 + 0.5 * 0.25, rel=1e-6
    )


def test_merged_pieces_jump_so_the_slope_must_be_the_originals():
    wave = linear(range(-2, 3), [0, 0.2, 0, -0.2, 0])
    flat = edge_pieces(wave, -2, 2, 0, 0.1 + 1e-9)
    assert flat.basis.knots == (0.0,) and flat.coefficients[0] == pytest.approx([0.1, -0.1])
    original, moved = chain((-1, 1), line(0, 1), wave), chain((-1, 1), line(0.01, 1), Edge((flat,)))
    x = np.array([[-0.01]])
    assert 0.1019 < abs(original(x) - moved(x)).item() <= layered(original, moved) <= 0.1021


def test_hidden_values_leave_their_range():
    ramp, cliff = linear([-1, 0, 1], [0, 0.7, 1]), Edge((term(Function("relu", 1.0, -1.0), 50.0),))
    assert mergeable(ramp, -1, 1, 1, 1).polynomial.convert().coef == pytest.approx([0.6, 0.5])
    original, naive = chain((-1, 1), ramp, cliff), chain((-1, 1), line(0.6, 0.5), cliff)
    assert certify(original, naive).witness.value == pytest.approx(5)
    assert layered(original, naive) >= 5
    result, x = merge(original, original.box, np.array([1.0]), degree=1), np.linspace(-1, 1, 201)[:, None]
    assert np.abs(result.model(x) - original(x)).max() <= result.bound <= 1


def test_mergers_cannot_be_chained():
    spline = linear(range(4), [0, 0, 1, 3])
    for lo, hi, error in ((0, 2, 0.25), (1, 3, 0.25), (0, 3, 0.5)):
        assert encloses(mergeable(spline, lo, hi, 1, 1), error)
    assert count(spline, 0, 3, 1, 0.26) == 2


def test_a_free_knot_beats_the_original_knots():
    plateau = linear(range(4), [0, 1, 1, 0])
    assert count(plateau, 0, 3, 1, 0.2) == 3
    assert all(encloses(mergeable(plateau, lo, lo + 1.5, 1, 0.2), 1 / 6) for lo in (0, 1.5))


def test_with_pinned_ends_a_greedy_sweep_fails():
    values = np.array([0, -1, -1, 1, 0])

    def pinned(i, j):
        return np.abs(np.linspace(values[i], values[j], j - i + 1) - values[i : j + 1]).max() <= 1

    start, greedy = 0, 1
    for stop in range(2, 5):
        if not pinned(start, stop):
            start, greedy = stop - 1, greedy + 1
    subsets = (inner for size in range(4) for inner in combinations((1, 2, 3), size))
    fewest = next(
        len(inner) + 1 for inner in subsets if all(pinned(*run) for run in pairwise((0, *inner, 4)))
    )
    assert (fewest, greedy) == (1, 3)
    assert count(linear(range(5), values), 0, 4, 1, 1.0) == 1


def test_fewest_knots_is_not_smallest():
    knots, x = np.linspace(-1, 1, 11), np.linspace(-1, 1, 2001)
    spline = interpolate.make_interp_spline(knots, np.sin(np.pi * knots), bc_type="natural")
    original = spline_model(spline, -1, 1)
    edge, smooth = original.layers[0].edge(0, 0), Clamped.uniform(3, -1, 1, 8)
    assert edge.terms[0].coefficients.size == 13
    assert edge_pieces(edge, -1, 1, 3, 0.001).coefficients.size == 20
    refit = Edge((term(smooth, *np.linalg.lstsq(smooth.matrix(x), edge(x))[0]),))
    assert (
        smooth.size == 11
        and certify(original, chain((-1, 1), refit), box=(-1, 1), eps=0.001).verdict == "proved"
    )


def test_errors_of_edges_do_add_up_but_not_for_constants():
    delta, inputs = 0.01, 3
    assert mergeable(linear([-1, 0, 1], [5, 5, 5]), -1, 1, 0, 1e-12).verdict == "proved"
    vee = linear([-1, 0, 1], [2 * delta, 0, 2 * delta])
    assert mergeable(vee, -1, 1, 1, 1).polynomial.coef == pytest.approx([delta, 0], abs=1e-9)

    def layer(own):
        graph, terms = Graph(inputs), (Term(i, (0,), own.basis, own.coefficients) for i in range(inputs))
        return graph.model(graph.add(Sum(1, tuple(terms))), box=np.array([[-1.0, 1.0]] * inputs))

    distance = certify(layer(vee.terms[0]), layer(term(Pieces(0), delta)), gap=1e-3)
    assert (distance.witness.value, distance.bound) == pytest.approx((inputs * delta,) * 2, rel=1e-3)


@pytest.mark.parametrize(
    ("degree", "ends", "errors", "pieces"),
    [
        (1, None, (0.328582, 0.203075, 0.573493, 0.594410, 0.594410), 5),
        (3, "natural", (0.014567, 0.009003, 0.051874, 0.098271, 0.104616), 2),
        (3, "not-a-knot", (0, 0.013859, 0.033590, 0.078816, 0.080965), 1),
    ],
)
def test_the_case_studys_three_pieces_are_never_optimal(degree, ends, errors, pieces):
    knots = np.linspace(0, 1, 6)
    y = np.sin(2 * np.pi * knots)
    spline = (
        interpolate.CubicSpline(knots, y, bc_type=ends)
        if ends
        else interpolate.make_interp_spline(knots, y, k=1)
    )
    for (i, j), error in zip(((0, 2), (2, 4), (2, 5), (0, 4), (0, 5)), errors, strict=True):
        assert encloses(mergeable(spline, knots[i], knots[j], degree, 0.1), error)
    assert count(spline_model(spline, 0, 1).layers[0].edge(0, 0), 0, 1, degree, 0.1) == pieces
