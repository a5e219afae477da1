"""Forged multipliers, splits, empty leaves and contractions in proofs by the Lagrangian rule."""

import numpy as np
import pytest

import polyverify
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import lower, read_choices
from polyverify.checker.claims.distance import differences
from polyverify.checker.network.graph import Network
from polyverify.checker.proof.tree import ARRAYS, Kind, unpack
from polyverify.model import Function, Graph, Sum, Term
from polyverify.search.trees import pack
from tests.forgery import forged
from tests.networks import perturbed, smooth_kan
from tests.wide_networks import relaxation_for


@pytest.fixture(scope="module", params=["bounds", "certify"])
def bundle(request):
    model = smooth_kan([10, 4, 1], seed=2, grid=5, reach=0.7)
    if request.param == "bounds":
        return polyverify.bounds(smooth_kan([10, 6, 1], seed=2, grid=5, reach=0.2), gap=1e-4).bundle
    return polyverify.certify(model, perturbed(model, 0.02), gap=0.02).bundle


def arrays_of(proof):
    types = {"kinds": "u1", **{name: dtype for name, (dtype, _) in ARRAYS.items()}}
    return {name: unpack(text, types[name], 1 << 24).copy() for name, text in proof["tree"].items()}


def largest(certificate):
    return max(certificate["proof"]["trees"], key=lambda proof: len(proof["tree"]["kinds"]))


def reason_after(bundle, change):
    """Why the checker rejects the bundle, once `change` has edited the arrays of its largest tree."""

    def edit(certificate):
        change(arrays := arrays_of(proof := largest(certificate)))
        proof["tree"] = pack(**arrays)

    result = forged(bundle, edit)
    assert result.verdict == "rejected"
    return result.reason


def test_the_honest_tree_uses_the_rules_that_are_forged(bundle):
    arrays = arrays_of(largest(bundle.certificate))
    assert {Kind.SPLIT, Kind.CONTRACT, Kind.LAGRANGIAN} <= set(arrays["kinds"].tolist())
    assert arrays["variables"].max() >= 10 and forged(bundle).verdict == "accepted"


@pytest.mark.parametrize("factor", [0, -1, 1e6])
def test_forged_multipliers_are_rejected(bundle, factor):
    assert "does not hold" in reason_after(bundle, lambda a: a.update(multipliers=factor * a["multipliers"]))


@pytest.mark.parametrize("name", ["multipliers", "points"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_number_that_is_not_finite_is_rejected(bundle, name, value):
    assert "not finite" in reason_after(bundle, lambda arrays: arrays[name].put(0, value))


def test_a_hidden_split_with_a_hole_is_rejected(bundle):
    assert "hole" in reason_after(bundle, lambda arrays: arrays.update(kinds=arrays["kinds"][:-1]))
    # The two halves share one stated point, so moving it leaves no gap but gives one half too much.
    assert "does not hold" in reason_after(bundle, lambda arrays: arrays["points"].fill(1e9))
    assert "does not exist" in reason_after(bundle, lambda arrays: arrays["variables"].put(0, 999))


def test_a_false_empty_leaf_is_rejected(bundle):
    def emptied(arrays):
        arrays["kinds"][arrays["kinds"] == Kind.LAGRANGIAN] = Kind.EMPTY

    assert "not proved empty" in reason_after(bundle, emptied)


def test_a_false_contraction_is_rejected(bundle):
    assert "contraction" in reason_after(bundle, lambda arrays: arrays["steps"].fill(255))


def test_a_leaf_of_another_rule_is_rejected(bundle):
    def plain(arrays):
        arrays.clear()
        arrays["kinds"] = [Kind.LEAF]

    assert "mixes" in reason_after(bundle, plain)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda c: c["proof"]["trees"].pop(), "whole box"),
        (lambda c: c["proof"]["trees"].append(largest(c)), "does not state"),
        (lambda c: largest(c).update(proves=["anything"]), "does not state"),
        (lambda c: largest(c).pop("cells"), "tree"),
        (lambda c: largest(c)["cells"].update(usual=10**9), "no integer"),
    ],
)
def test_a_forged_list_of_trees_is_rejected(bundle, change, reason):
    assert reason in forged(bundle, change).reason


@pytest.mark.usefixtures("quiet_floats")
def test_a_contraction_whose_width_overflows_leaves_no_empty_box():
    """A link's tiny scale stretches a node over ±10³⁰⁸, and contracting that interval gives NaN."""

    def plane(slope):
        graph = Graph(2)
        terms = (Term(i, (0,), Function("x"), [[weight]]) for i, weight in enumerate((1.0, slope)))
        return graph.model(graph.add(Sum(1, tuple(terms))), box=np.tile([-1.0, 1.0], (2, 1)))

    def edit(certificate):
        proof, networks = certificate["proof"], [Network(model.content) for model in models]
        proof["choices"]["links"], proof["trees"] = [[2, 2, 2e-308, 0.0]], []
        program = lower(networks, Interval(*models[0].box.T), read_choices(proof["choices"], networks))
        for name, quantity in differences(program).items():
            relaxation = relaxation_for(program, quantity)
            steps, multipliers = (np.zeros(2 * len(own)) for own in (relaxation.numbers, relaxation.defined))
            tree = pack([Kind.CONTRACT, Kind.LAGRANGIAN], steps=steps, multipliers=multipliers)
            proof["trees"].append({"proves": [name], "cells": {"usual": 16, "own": []}, "tree": tree})
        certificate["witness"]["value"] = 0.0

    models = plane(1.0), plane(-1.0)  # up to 2 apart
    result = forged(polyverify.certify(*models).bundle, edit, bound=1e-9, bounds=[1e-9], floor=1.0)
    assert result.verdict == "rejected" and "not a number" in result.reason
