import math

import numpy as np
import pytest

from tests.forgery import forged
from tests.merging.tasks import merge
from tests.networks import smooth_kan


@pytest.fixture(scope="module")
def result():
    model = smooth_kan([2, 2, 1], grid=24)
    result = merge(model, model.box, np.array([0.01]), degree=2)
    assert result.bundle.claim["minimality"]["status"] == "p" * 6
    assert forged(result.bundle).verdict == "accepted"
    return result


def busiest(certificate):
    """The place of the edge with the most obstacles, and these."""
    obstacles = certificate["proof"]["minimality"]["obstacles"]
    place = max(range(len(obstacles)), key=lambda e: len(obstacles[e]))
    assert len(obstacles[place]) >= 2
    return place, obstacles[place]


def scale_budget(factor):
    def change(certificate):
        certificate["minimality"]["budgets"][busiest(certificate)[0]] *= factor

    return change


def narrow_hidden_range(certificate):
    ranges = certificate["proof"]["choices"]["ranges"]
    for node, ends in ranges.items():
        ranges[node] = [0.75 * ends[0] + 0.25 * ends[-1], ends[-1]]


def narrow_budget_range(certificate):
    ends = certificate["minimality"]["ranges"]["2"]
    ends[0] += 0.1 * (ends[1] - ends[0])


def repeat_obstacle(certificate):
    obstacles = busiest(certificate)[1]
    obstacles[1] = obstacles[0]


def shrink_obstacle(certificate):
    points = busiest(certificate)[1][0]
    points[:] = [points[0] + 0.1 * (x - points[0]) for x in points]


def call_kept(certificate):
    stated = certificate["minimality"]
    stated.update(status="k" + stated["status"][1:], proved=5, kept=1)


def drop_edge(certificate):
    certificate["minimality"].update(status="p" * 5, proved=5)


def widen_input_range(certificate):
    """Four more knots lie at or beyond each end of the box, on each of the input's two edges."""
    certificate["minimality"]["ranges"]["0"] = [-9.0, 9.0]
    certificate["pieces_before"] += 16


def narrow_input_range(certificate):
    certificate["minimality"]["ranges"]["0"][1] = 0.9


CHANGES = {
    "widened range of an input": (widen_input_range, "wider than the box"),
    "narrowed range of an input": (narrow_input_range, "too narrow"),
    "more pieces before": (lambda c: c.update(pieces_before=c["pieces_before"] + 1), "miscounted"),
    "digest of no file": (lambda c: c["sha256"].update({"approval.pdf": None}), "approval.pdf is missing"),
    "null digest": (lambda c: c["sha256"].update({"original.json": None}), "does not match"),
    "narrowed hidden range": (narrow_hidden_range, "does not hold"),
    "missing hidden range": (lambda c: c["proof"]["choices"]["ranges"].popitem(), "missing"),
    "narrowed range of a budget": (narrow_budget_range, "too narrow"),
    "missing range of a budget": (lambda c: c["minimality"]["ranges"].popitem(), "no range"),
    "budget too small to be met": (scale_budget(0.5), "exceeds its budget"),
    "budget at which fewer pieces do": (scale_budget(20.0), "obstacle is within the budget"),
    "NaN budget": (scale_budget(math.nan), "finite"),
    "missing obstacle": (lambda c: busiest(c)[1].pop(), "not shown to be needed"),
    "one obstacle twice": (repeat_obstacle, "two obstacles"),
    "obstacle that is none": (shrink_obstacle, "within the budget"),
    "obstacle out of range": (lambda c: busiest(c)[1][0].__setitem__(0, -9.0), "outside"),
    "other degree": (lambda c: c["minimality"]["degrees"].__setitem__(busiest(c)[0], 3), "array"),
    "changed edge called kept": (call_kept, "has changed"),
    "missing edge": (drop_edge, "no status"),
    "miscounted statuses": (lambda c: c["minimality"].update(proved=7), "miscounted"),
    "miscounted pieces": (lambda c: c.update(pieces_after=c["pieces_after"] - 1), "miscounted"),
    "pieces without their proof": (lambda c: c.pop("minimality"), "no meaning"),
    "minimality without its proof": (lambda c: c["proof"].pop("minimality"), "lacks"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_forged_certificates_are_rejected(result, name):
    change, reason = CHANGES[name]
    assert reason in forged(result.bundle, change).reason


@pytest.mark.parametrize(("factor", "reason"), [(0.99, "does not hold"), (math.nan, "finite")])
def test_a_bound_below_the_witness_is_rejected(result, factor, reason):
    bound = factor * result.witness.value
    assert reason in forged(result.bundle, bound=bound, bounds=[bound]).reason


def last_term(content):
    return max(content["layers"][0]["terms"], key=lambda term: len(term["knots"]))


def shift_coefficient(content):
    last_term(content)["coefficients"][0][3] += 0.05


def spoil_coefficient(content):
    last_term(content)["coefficients"][0][3] = math.nan


def drop_interval(content):
    term = last_term(content)
    term["knots"].pop()
    term["coefficients"] = [row[:-3] for row in term["coefficients"]]


def move_knot(content):
    content["knots"][last_term(content)["knots"][0]] += 1e-13


@pytest.mark.parametrize(
    ("edit", "reason"),
    [(shift_coefficient, "does not hold"), (spoil_coefficient, "NaN"), (move_knot, "no merger")],
)
def test_a_changed_model_with_its_hash_updated_is_rejected(result, edit, reason):
    assert reason in forged(result.bundle, files={"compressed.json": edit}).reason


def test_a_missing_interval_is_rejected_even_with_the_sizes_adjusted(result):
    edges = len(last_term(result.model.content)["targets"])
    sizes = {
        "numbers_after": result.numbers_after - 3 * edges,
        "pieces_after": result.bundle.claim["pieces_after"] - edges,
    }
    assert "does not hold" in forged(result.bundle, files={"compressed.json": drop_interval}, **sizes).reason


def test_no_stated_range_changes_the_count_of_pieces():
    """With a budget this small every edge is kept, so nothing else limits the ranges."""
    model = smooth_kan([2, 2, 1], grid=4)
    bundle = merge(model, model.box, np.array([1e-12]), degree=1).bundle
    assert bundle.claim["minimality"]["status"] == "k" * 6

    def restate(ends, more):
        def change(certificate):
            certificate["minimality"]["ranges"]["2"] = ends
            certificate["pieces_before"] += more
            certificate["pieces_after"] += more

        return forged(bundle, change)

    for ends in (None, [-99.0, 99.0], [0.0, 0.0]):
        assert restate(ends, 0).verdict == "accepted"
        assert all("miscounted" in restate(ends, more).reason for more in range(1, 12))
