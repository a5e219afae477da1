"""`--near`: the condition that is fitted to a table's rows, and claims on it."""

import numpy as np
import pytest

import polyverify
from polyverify import InputError
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.conditions import variables_of
from polyverify.statements.nearness import fit_neighbourhood
from tests.forgery import forged
from tests.reports.examples import network, nudged

MODEL = network([3, 3, 1])


def rows(count, seed=0):
    """A thin band across the box."""
    rng = np.random.default_rng(seed)
    along = rng.uniform(-0.9, 0.9, count)
    return np.column_stack([along, along, -along]) + rng.uniform(-0.1, 0.1, (count, 3))


@pytest.mark.parametrize("with_nodes", [False, True])
def test_the_condition_holds_every_row_most_new_ones_and_little_of_the_box(with_nodes):
    fitted = fit_neighbourhood(MODEL, MODEL.box, rows(400), with_nodes, 0)
    domain = ConditionedBox(MODEL, MODEL.box, fitted.where)
    assert domain.contains(rows(400)).all()
    assert domain.contains(rows(4000, seed=1)).mean() >= 0.97 and fitted.note["held_out_share"] >= 0.95
    volume = domain.contains(np.random.default_rng(0).uniform(-1, 1, (100_000, 3))).mean()
    assert volume < 0.06 and fitted.volume == pytest.approx(volume, rel=0.3)
    assert with_nodes or max(variables_of(fitted.where)) < 3


def test_a_held_out_row_that_lies_apart_is_counted_and_then_taken_in():
    table = np.vstack([rows(19), [0.9, -0.9, 0.9]])
    fits = [fit_neighbourhood(MODEL, MODEL.box, table, False, seed) for seed in range(12)]
    assert all(ConditionedBox(MODEL, MODEL.box, own.where).contains(table).all() for own in fits)
    assert min(own.held_out_inside for own in fits) < fits[0].held_out == 4


def test_hidden_nodes_confine_a_claim_where_no_slab_can():
    """The rows fill a level band of one hidden node, which is curved."""
    points = np.random.default_rng(0).uniform(-1, 1, (6000, 3))
    hidden = MODEL.evaluate(points, [3])[:, 0]
    table = points[np.abs(hidden - np.median(hidden)) < 0.03]
    result = polyverify.bounds(MODEL, near=table, gap="2%")
    (found,), values = result.outputs, MODEL(table)
    assert result and "node_3" in result.to_json()["where_text"]
    assert found.min[0] <= values.min() and values.max() <= found.max[1]
    assert found.max[1] - found.min[0] < 1.1 * np.ptp(values) < np.ptp(MODEL(points))
    assert forged(result.bundle, where=None).verdict == "rejected"


@pytest.mark.parametrize(
    "table",
    [
        np.random.default_rng(0).uniform(-1, 1, (3000, 3)),
        np.tile([0.1, 0.2, 0.3], (20, 1)),
        np.linspace(-1, 1, 30)[:, None] * [1, 0.5, 0],
    ],
    ids=["everywhere", "one point", "on a line"],
)
def test_odd_tables_give_a_claim_that_covers_their_rows(table):
    (found,) = polyverify.bounds(MODEL, near=table, gap="5%").outputs
    assert found.min[0] <= MODEL(table).min() and MODEL(table).max() <= found.max[1]


def test_too_few_rows_are_refused():
    with pytest.raises(InputError, match="at least 10 rows"):
        polyverify.bounds(MODEL, near=rows(9))


@pytest.mark.slow
def test_each_command_takes_a_table_and_prints_the_held_out_share(cli, tmp_path):
    np.savetxt(tmp_path / "rows.csv", rows(200), delimiter=",", header="x0,x1,x2", comments="")
    MODEL.save(tmp_path / "a.json")
    nudged(MODEL, 0, 0, 0, 0.05).save(tmp_path / "b.json")
    for command, *options in (
        ("bounds", "--gap=5%"),
        ("certify", tmp_path / "b.json", "--eps=0.1"),
        ("compress", "--eps=5%", "--effort=0.02"),
    ):
        run = cli(command, tmp_path / "a.json", *options, "--near", tmp_path / "rows.csv", "--json")
        assert run.status == 0 and run.json["where"] and "near" in run.json["unchecked"]
        assert f"40 held-out rows, they held {100 * run.json['near']['held_out_share']:.1f}%" in run.err
