"""`robust`: each row's verdict, the largest radii, and forgeries."""

import json
from dataclasses import replace

import numpy as np
import pytest

from polyverify import InputError, bounds, robust
from polyverify.model import Function, Pieces, Term
from polyverify.reports import render
from polyverify.reports.document import UNDRAWN
from tests.classification.classifiers import DIAGONAL, headed, linear
from tests.forgery import forged
from tests.networks import one_edge, smooth_kan, with_term

ROWS = [[0.9, 0.9], [0.5, 0.6], [0.1, 0.2]]  # the class changes at the radii 0.4, 0.05 and 0.35
WIDE = smooth_kan([6, 4, 3], seed=4)
WIDE_ROWS = np.random.default_rng(0).uniform(-0.8, 0.8, (30, 6))


def verdicts(result):
    return [row.verdict for row in result.rows]


@pytest.fixture(scope="module")
def wide():
    return robust(WIDE, WIDE_ROWS, 0.15)


def test_verdicts_hold_at_sampled_inputs(wide):
    assert set(verdicts(wide)) == {"proved", "refuted"} and wide.bundle.certificate["proof"]["trees"]
    moves = 0.15 * np.random.default_rng(0).uniform(-2, 2, (3000, 6)).clip(-1, 1)
    for x, row in zip(WIDE_ROWS, wide.rows, strict=True):
        assert row.label == WIDE([x]).argmax()
        if row.verdict == "proved":
            assert (WIDE(x + moves).argmax(axis=1) == row.label).all()
        else:
            assert np.abs(row.witness - x).max() <= 0.15 and WIDE([row.witness]).argmax() != row.label
    assert wide.share_proved == verdicts(wide).count("proved") / 30 and not wide


def test_a_head_changes_nothing(wide):
    assert robust(headed(WIDE, "softmax"), WIDE_ROWS, 0.15).rows == wide.rows


@pytest.mark.parametrize(
    ("radius", "options", "expected"),
    [
        (0.3499, {}, "PRP"),
        (0.3501, {}, "PRR"),
        ("t=0.75", {}, "PRR"),
        ({"u": 0.09}, {}, "PPP"),
        ([0.05, 0.06], {}, "PRP"),
        ("6%", {}, "PPP"),  # of the ranges 0.8 and 0.7
        ("7%", {}, "PRP"),
        (0.07, {"relative": True}, "PRP"),
        ("6%", {"box": "0:1"}, "PRP"),
        (0.45, {"box": "u=0.2:0.9"}, "RRR"),
        (0.6, {"box": "t=0.1:0.9,u=0.2:0.9"}, "RRR"),
    ],
)
def test_radii_as_typed(radius, options, expected):
    result = robust(DIAGONAL, ROWS, radius, threshold=0, **options)
    assert "".join(word[0].upper() for word in verdicts(result)) == expected


def test_no_input_leaves_the_box():
    assert robust(DIAGONAL, [[0.9, 0.9]], 5, threshold=0, box="0.6:1")
    confined = replace(DIAGONAL, box=np.array([[0.6, 1.0]] * 2), confined=True)
    result = robust(confined, [[0.9, 0.9]], 5, threshold=0)
    assert result and forged(result.bundle, box=None).verdict == "rejected"


def test_a_jump_at_the_typed_radius_is_not_proved():
    """In floats 0.7 + 0.1 is below 0.8, but as written it reaches the step."""
    step = one_edge(Pieces(0, (0.7999999999999999, 0.8)), [-1.0, -1.0, 1.0])
    assert not robust(step, [[0.7]], 0.1000000000000001, threshold=0, timeout=1)
    assert robust(step, [[0.7]], 0.0999, threshold=0)


def test_a_spike_that_no_ascent_finds_is_found_by_the_trees():
    spike = Term(0, (0,), Function("gaussian", 3000.0, -2500.0), [[-5.0]])
    assert verdicts(robust(with_term(DIAGONAL, 0, spike), [[0.9, 0.9]], 0.1, threshold=0)) == ["refuted"]


def test_a_row_on_the_boundary_has_no_class():
    result = robust(DIAGONAL, [[0.5, 0.5], [0.9, 0.9]], 0.1, threshold=0)
    assert verdicts(result) == ["undecided", "proved"] and result.rows[0].label is None
    assert "tie" in result.remarks[0]
    assert verdicts(robust(DIAGONAL, [[0.5, 0.5]], threshold=0)) == ["undecided"]


def test_outputs_stay_within_eps():
    model = linear([[1, 1], [3, 0]], [0, 0])
    assert robust(model, ROWS, 0.1, eps=[0.21, 0.31])
    assert verdicts(robust(model, ROWS, 0.1, eps=[0.21, 0.29])) == ["refuted"] * 3
    result = robust(model, ROWS, eps=0.3)
    assert all(row.holds_within <= 0.1 <= row.fails_within for row in result.rows) and result
    assert forged(result.bundle, eps=[0.3, 0.2]).verdict == "rejected"


def test_the_largest_radii_are_bracketed():
    result = robust(DIAGONAL, ROWS, threshold=0, gap="2%")
    for row, exact in zip(result.rows, [0.4, 0.05, 0.35], strict=True):
        assert row.holds_within < exact <= row.fails_within <= 1.02 * row.holds_within
    assert result and UNDRAWN not in render.html(result.bundle)
    for radius in ([0.41, 0.42], [0.38, 0.385], [None, 0.41], [0.39, None]):
        assert forged(result.bundle, lambda c, r=radius: c["rows"][0].update(radius=r)).verdict == "rejected"


def test_a_class_that_never_changes_holds_as_far_as_was_looked():
    (row,) = robust(DIAGONAL, [[0.9, 0.9]], threshold=-50).rows
    assert (row.verdict, row.holds_within, row.fails_within) == ("proved", 1, None)


@pytest.mark.parametrize("change", [{"gap": "tiny"}, {"most": None}, {"most": -1.0}])
def test_keys_that_no_row_needs_are_still_checked(change):
    tie = robust(DIAGONAL, [[0.5, 0.5]], threshold=0).bundle
    assert forged(tie).verdict == "accepted" and forged(tie, **change).verdict == "rejected"


def test_a_row_that_is_taken_for_a_summary_is_named(tmp_path):
    (path := tmp_path / "rows.csv").write_text("name,t,u\na,0.9,0.9\nb,0.1,0.2\nc,0.2,0.4\nTotal,1.2,1.5\n")
    result = robust(DIAGONAL, path, 0.01, threshold=0)
    assert len(result.rows) == 3
    for noted in (result, bounds(DIAGONAL, box_from=path)):
        assert "Row 5 of rows.csv is a summary of the others, and is left out." in noted.remarks


def test_a_row_without_a_class_is_not_given_the_last_one():
    tie = robust(DIAGONAL, [[0.5, 0.5]], 0.1, threshold=0).bundle
    assert "class is misstated" in forged(tie, lambda c: c["rows"][0].update({"class": -1})).reason


def test_forgeries_are_rejected(wide):
    bundle, good, bad = wide.bundle, verdicts(wide).index("proved"), verdicts(wide).index("refuted")

    def row_with(place, **changes):
        return forged(bundle, lambda certificate: certificate["rows"][place].update(changes))

    far = (3 * np.array(wide.rows[bad].witness) - 2 * WIDE_ROWS[bad]).tolist()
    assert forged(bundle).verdict == "accepted"
    forgeries = [
        row_with(bad, verdict="proved", x=None),
        row_with(bad, x=far),
        row_with(bad, x=None),
        row_with(good, verdict="refuted", x=WIDE_ROWS[good].tolist()),
        row_with(good, row=WIDE_ROWS[bad].tolist(), **{"class": wide.rows[bad].label}),
        row_with(good, **{"class": (wide.rows[good].label + 1) % 3}),
        row_with(good, verdict="certain"),
        forged(bundle, lambda certificate: certificate["proof"].update(trees=[])),
        forged(bundle, verdict="proved"),
        forged(bundle, radius=0.3),
        forged(bundle, radius=0.01),
        forged(bundle, units=[2.0] * 6),
        forged(bundle, head="softmax"),
        forged(bundle, rows=[]),
    ]
    assert [own.verdict for own in forgeries] == ["rejected"] * len(forgeries)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS, {"radius": -1}, "negative"),
        (ROWS, {"radius": 0}, "no input would move"),
        (ROWS, {"radius": "nan"}, "not finite"),
        (ROWS, {"radius": "wide"}, "Cannot read"),
        (ROWS, {"radius": "0.1,0.2,0.3"}, "3 radii for 2 inputs"),
        (ROWS, {"radius": "v=1"}, "names 'v', which matches no"),
        (ROWS, {"radius": 0.1, "box": "0:0.5"}, "Row 1 has t = 0.9"),
        (ROWS, {"radius": 0.1, "eps": 1}, "give one of them"),
        (ROWS, {"radius": 0.1, "threshold": None}, "or --eps"),
        (ROWS[:1], {"radius": "1%"}, "no range"),
        ([[0.1, np.nan]], {"radius": 0.1}, "NaN"),
        ([[0.1]], {"radius": 0.1}, "shape"),
    ],
)
def test_bad_input_is_named(rows, options, message):
    with pytest.raises(InputError, match=message):
        robust(DIAGONAL, rows, **{"threshold": 0, **options})


def test_the_command_reads_a_table_by_name(cli, tmp_path):
    DIAGONAL.save(tmp_path / "model.json")
    (tmp_path / "rows.csv").write_text("U;label;T\n0,9;a;0,9\n0,6;b;0,5\n")
    run = cli(
        "robust", tmp_path / "model.json", tmp_path / "rows.csv", "--radius=0.1", "--threshold=0", "--json"
    )
    found = json.loads(run.out)
    assert run.status == 1 and found["share_proved"] == 0.5 and found["rows"][1]["row"] == [0.5, 0.6]
