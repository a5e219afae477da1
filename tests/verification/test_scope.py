from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

import polyverify
from polyverify import InputError
from polyverify.model import BSpline, Function, Pieces
from polyverify.statements.scope import Scope
from tests.networks import one_edge, smooth_kan

KAN = smooth_kan([2, 2, 1])  # its grids and its box are -1:1
LINE = one_edge(Pieces(1), [0.0, 1.0])


def test_the_default_box_covers_the_known_rows():
    model = replace(LINE, rows=np.array([[0.3], [10.0]]))
    assert Scope.of(model).box.tolist() == [[-1, 10]]
    assert polyverify.bounds(model, require="y0 < 5").verdict == "refuted"


def test_it_covers_the_rows_of_both_models():
    first, second = (replace(LINE, rows=np.array([[end]])) for end in (3.0, -2.0))
    assert Scope.of(first, second).box.tolist() == [[-2, 3]]
    sine = one_edge(Function("sin"), [1.0])  # within 0.16 of x on -1:1, and 2.86 from it at 3
    assert polyverify.certify(first, sine, eps=0.2).verdict == "refuted"


def test_the_rows_of_one_model_do_not_excuse_the_other_s_extrapolation():
    in_other_units = replace(KAN, rows=np.array([[0.0, 0.0], [800.0, 1.0]]))
    with pytest.raises(InputError, match="--extrapolate"):
        Scope.of(in_other_units, KAN)


def test_rows_outside_a_confined_model_are_counted_and_give_no_span():
    rows = np.array([[0.0], [0.5], [10.0]])
    scope = Scope.of(replace(LINE, rows=rows), replace(LINE, confined=True))
    assert scope.box.tolist() == [[-1, 1]] and "1 of the 3 known rows" in scope.remarks[0]
    assert Scope.of(replace(LINE, confined=True), box="0:1", box_from=rows).spans.values.tolist() == [0.5]


def test_a_box_may_name_only_the_sides_that_change():
    assert Scope.of(KAN, box="x1=0:0.5").box.tolist() == [[-1, 1], [0, 0.5]]
    scope = Scope.of(KAN, box={"x1": (0, 0.5)}, box_from=[[0.1, 0.2], [0.3, 0.9]])
    assert scope.box.tolist() == [[0.1, 0.3], [0, 0.5]]


@pytest.mark.parametrize("side", ["0:800", "-400:400", "1.5:2", "0.5:3", "7:7"])
def test_a_box_far_from_what_the_model_has_seen_needs_consent(side):
    with pytest.raises(InputError, match=r"x1 runs over.*--extrapolate"):
        Scope.of(KAN, box=f"x1={side}")
    assert "mostly outside" in Scope.of(KAN, box=f"x1={side}", extrapolate=True).remarks[0]


@pytest.mark.parametrize(("side", "remarks"), [("-2.5:2.5", 1), ("-1:9", 1), ("0:1.01", 0), ("1:1", 0)])
def test_a_box_near_what_the_model_has_seen_does_not(side, remarks):
    assert len(Scope.of(KAN, box=side).remarks) == remarks


def test_a_table_in_other_units_is_no_evidence_but_the_model_s_own_rows_are():
    rows = np.array([[0.0, 0.0], [800.0, 1.0]])
    with pytest.raises(InputError, match="scale-from"):
        Scope.of(KAN, box_from=rows)
    assert not Scope.of(replace(KAN, rows=rows), box_from=rows).remarks


def test_a_closed_form_takes_any_box():
    assert not Scope.of(one_edge(Function("sin"), [1.0]), box="100:200").remarks


@pytest.mark.parametrize(
    "command",
    [["bounds"], ["regions"], ["certify", "--formula", "x0"], ["compress", "--eps", 1, "--method", "merge"]],
)
def test_every_command_asks_for_consent_and_records_it(cli, tmp_path, command):
    smooth_kan([1, 1]).save(path := tmp_path / "model.json")
    arguments = command[0], path, *command[1:], "--box=1.1:2", "--json"
    assert cli(*arguments).status == 2
    assert "extrapolates" in cli(*arguments, "--extrapolate").json["remarks"][0]


def test_an_audit_takes_its_box_from_rows_too(tmp_path):
    (table := tmp_path / "rows.csv").write_text("y,x\n-2,-1\n3,1\n")
    result = polyverify.audit("x <= y", "x=0:1", box_from=table, kappa=np.inf)
    assert result.verdict == "proved" and result.bundle.model("region.json").box.tolist() == [[0, 1], [-2, 3]]


def test_a_percentage_is_of_the_span_on_the_rows():
    rows = np.array([[0.25], [0.75]])
    for scope in (Scope.of(LINE, box="-1:1", box_from=rows), Scope.of(replace(LINE, rows=rows))):
        scope = scope.with_eps("50%")
        assert scope.eps.tolist() == [0.25] and "2 known rows: about 0.5" in scope.remarks[0]


@pytest.mark.parametrize("rows", [None, np.array([[0.5]])])
def test_without_a_span_on_rows_it_is_of_a_sample(rows):
    scope = Scope.of(replace(LINE, rows=rows)).with_eps("50%")
    assert scope.eps.tolist() == [1] and "sample of the box" in scope.remarks[0]


def test_a_deep_model_is_not_taken_for_a_constant():
    """Intervals at a single point grow wider than this model's whole span."""
    model = smooth_kan([2, *[3] * 25, 1], seed=1)
    span = np.ptp(model(np.random.default_rng(0).uniform(-1, 1, (5000, 2))))
    assert Scope.of(model).with_eps("100%").eps[0] == pytest.approx(span, rel=0.2)


def test_only_a_constant_has_no_span():
    spike = one_edge(BSpline(1, (0.3, 0.3 + 1e-9, 0.3 + 2e-9)), [2.0])
    assert Scope.of(spike).with_eps("50%").eps[0] == pytest.approx(1, rel=1e-3)
    with pytest.raises(InputError, match="constant"):
        Scope.of(one_edge(Pieces(0), [2.0])).with_eps("1%")


@pytest.mark.parametrize("typed", ["0.30000000000000000001", "0.29999999999999999999", "9007199254740993"])
def test_surplus_digits_make_the_statement_stronger_and_are_remarked_on(typed):
    scope = Scope.of(LINE, box=f"{typed}:{typed}", extrapolate=True).with_eps(typed)
    (lo, hi), eps = scope.box[0].tolist(), scope.eps.item()
    assert Decimal(repr(lo)) < Decimal(typed) < Decimal(repr(hi)) and Decimal(repr(eps)) < Decimal(typed)
    assert sum("more digits" in remark for remark in scope.remarks) == 2


def test_a_frame_s_columns_go_by_name():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"heat": [0.0, 0.5], "note": ["a", "b"], "flow": [-1.0, 0.0]})
    assert Scope.of(replace(KAN, input_names=("flow", "heat")), box_from=frame).box.tolist() == [
        [-1, 0],
        [0, 0.5],
    ]
    with pytest.raises(InputError, match="no columns named 'mass'"):
        Scope.of(replace(KAN, input_names=("flow", "mass")), box_from=frame)


@pytest.mark.parametrize("rows", [[], [1.0, 2.0], [[1.0, np.nan]], [["a", "b"]]])
def test_bad_rows_are_refused(rows):
    with pytest.raises(InputError, match=r"[Rr]ow"):
        Scope.of(KAN, box_from=rows)


def test_a_row_that_is_left_out_is_remarked_on_with_a_target_too(tmp_path):
    (tmp_path / "runs.csv").write_text("run,x0,y\na,0.1,1\nb,0.25,2\nc,0.4,7\nTotal,0.75,10\n")
    scope = Scope.of(LINE, box_from=tmp_path / "runs.csv", target="y")
    assert scope.remarks == ("Row 5 of runs.csv is a summary of the others, and is left out.",)
