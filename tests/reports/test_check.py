"""`check`: its status, the reports and the checkpoint beside a bundle, and what results say of themselves."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import polyverify
from polyverify.digits import at_most
from polyverify.headlines import headline
from polyverify.model import Origin
from polyverify.reports import render
from polyverify.results import Bundle
from tests.reports.examples import KINDS, Page, network, nudged, result, single

STORED = Path(__file__).parents[1] / "stored"
LINE = single("x")


@pytest.fixture
def folder(tmp_path):
    polyverify.bounds(LINE, require="y0 < 2").save(tmp_path / "out")
    return tmp_path / "out"


@pytest.mark.parametrize(("required", "status"), [("y0 < 2", 0), ("y0 < 0.5", 1)])
def test_check_exits_as_the_claim_does(cli, tmp_path, required, status):
    polyverify.bounds(LINE, require=required).save(tmp_path / "out")
    run, checked = cli("check", tmp_path / "out", "--json"), polyverify.check(tmp_path / "out")
    assert (run.status, run.json["verdict"], bool(checked)) == (status, "accepted", not status)
    assert f"the claim of bounds is {'refuted' if status else 'proved'}" in repr(checked)


def test_check_exits_with_3_if_the_claim_is_undecided(cli, tmp_path):
    edge = single("abs").sums()[0][0].edge(0, 0)
    polyverify.mergeable(edge, -1, 1, 1, 0.5).save(tmp_path / "out")  # 0.5 is the least error itself
    assert cli("check", tmp_path / "out").status == 3 and not polyverify.check(tmp_path / "out")


@pytest.mark.parametrize("name", KINDS)
def test_a_result_is_true_only_if_proved_and_says_so(name, cli, tmp_path):
    found = result(name)
    assert bool(found) == (found.verdict == "proved") and found.verdict in repr(found)
    found = found.noted(remarks=["The box is far from the data."])
    for markup in (render.html(found.bundle), found._repr_html_()):
        assert "far from the data" in Page(markup.partition("</header>")[0]).text
    found.save(tmp_path / "out")
    lines = [" ".join(line.split()) for line in cli("check", tmp_path / "out").out.splitlines()]
    assert "not checked The box is far from the data." in lines and "{" not in "".join(lines)
    assert any(line.startswith(f"verdict {found.verdict}") for line in lines)


def test_check_words_an_export_from_its_claim_alone(cli, tmp_path):
    found = result("export").noted(covered="everything", why_float64="made up")
    found.save(tmp_path / "out")
    text = " ".join(cli("check", tmp_path / "out").out.split())
    assert f"bound {at_most(found.bound)} from the original model, in float32" in text
    assert "proved of model.c, model.h provided The compiler" in text
    assert "everything" not in text and "made up" not in text


def test_check_words_an_audit_s_faults_without_their_advice(cli):
    run = cli("check", STORED / "v1" / "audit-empty")
    assert run.status == 1 and "fault stray-zero at (0, 0) fault empty at (0, 0)" in " ".join(run.out.split())


def test_a_report_of_another_certificate_is_rejected_until_it_is_made_again(cli, folder, tmp_path):
    polyverify.bounds(LINE, require="y0 < 3").save(tmp_path / "other")
    cli("report", tmp_path / "other", "--to", "md")
    for name in ("report.md", "report.html"):
        shutil.copy(tmp_path / "other" / name, folder)
        run = cli("check", folder, "--json")
        assert run.status == 1 and f"{name} was made for another certificate" in run.json["reason"]
    assert cli("report", folder).status == 0 and polyverify.check(folder)
    assert "y0 \\< 2" in (folder / "report.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace(b"y0 &lt; 2", b"y0 &lt; 0"),
        lambda text: text + b"<p>Approved</p>",
        lambda text: text[: text.rindex(b"<!--")],
        lambda text: b"",
    ],
)
def test_an_edited_report_is_rejected_and_none_is_needed(folder, edit):
    (folder / "report.html").write_bytes(edit((folder / "report.html").read_bytes()))
    assert "report.html was edited" in polyverify.check(folder).reason
    (folder / "report.html").unlink()
    assert polyverify.check(folder)


def test_a_report_of_the_first_release_is_accepted_but_not_vouched_for(cli, tmp_path):
    folder = shutil.copytree(STORED / "v1" / "certify", tmp_path / "old")
    shutil.copy(STORED / "reports-0.1.0" / "certify.md", folder / "report.md")
    before = (folder / "certificate.json").read_bytes()
    assert "not checked" in polyverify.check(folder).reports["report.md"]
    other = shutil.copytree(STORED / "v1" / "bounds", tmp_path / "other")
    shutil.copy(folder / "report.md", other)
    assert "another certificate" in polyverify.check(other).reason
    assert cli("report", folder).status == 0 and (folder / "certificate.json").read_bytes() == before
    assert all("matches" in standing for standing in polyverify.check(folder).reports.values())


def test_converted_line_ends_are_named_as_the_cause(cli, tmp_path):
    result("export").save(folder := tmp_path / "out")
    for name in ("report.html", "certificate.json"):
        (folder / name).write_bytes((folder / name).read_bytes().replace(b"\n", b"\r\n"))
    assert polyverify.check(folder)
    (folder / "model.c").write_bytes((folder / "model.c").read_bytes().replace(b"\n", b"\r\n"))
    assert "model.c were changed to CRLF" in polyverify.check(folder).reason
    assert "CRLF" in cli("report", folder).err


def test_against_confirms_the_function_and_its_names(cli, tmp_path):
    model = network([2, 1], input_names=("flow", "heat"))
    polyverify.certify(model, second := nudged(model, 0, 0, 0, 0.05), eps=1).save(folder := tmp_path / "out")
    model.save(tmp_path / "model.json")
    run = cli("check", folder, "--against", tmp_path / "model.json", "--json")
    assert run.status == 0 and run.json["matched"] == "a.json"
    assert polyverify.check(folder, against=second).matched == "b.json"
    assert polyverify.check(folder, against=replace(network([2, 1]), box=0.5 * model.box))
    assert "is not a.json or b.json" in polyverify.check(folder, against=nudged(model, 0, 0, 0, 1e-15)).reason
    assert "names" in polyverify.check(folder, against=replace(model, input_names=("heat", "flow"))).reason


def test_against_needs_a_checkpoint_and_a_model_to_compare(cli, folder, tmp_path):
    assert cli("check", folder, "--base", "relu").status == 2
    assert cli("check", folder, "--against", tmp_path / "absent").status == 2
    assert (
        "leave out --against" in cli("check", STORED / "v1" / "audit", "--against", folder / "model.json").err
    )


def test_names_and_assumptions_add_no_lines(cli, tmp_path):
    origin = Origin("pykan", (), ("the base is SiLU\nverdict  refuted",))
    replace(LINE, output_names=("y\nverdict  refuted",), origin=origin).save(tmp_path / "model.json")
    for run in (
        cli("bounds", tmp_path / "model.json", "-o", tmp_path / "out"),
        cli("check", tmp_path / "out"),
    ):
        assert run.out.count("\nverdict  refuted") == 0 and "the base is SiLU\\nverdict" in run.out
    assert polyverify.check(tmp_path / "out").assumptions == origin.assumptions


def test_a_formula_is_shown_in_the_names_of_the_box():
    bundle = result("formula").bundle
    first = json.loads(bundle.files["a.json"]) | {"input_names": ["x1", "x2"]}
    report = render.describe(
        Bundle(bundle.certificate, {**bundle.files, "a.json": json.dumps(first).encode()})
    )
    assert report.scope.sides[0][0] == "x1, x2"
    assert report.sections[0].table.rows[0][1].text.replace(" ", "") == "x1*x2"


@pytest.mark.slow
def test_a_witness_with_many_inputs_is_shown_whole(cli, tmp_path):
    model = network([12, 1])
    found = polyverify.certify(model, nudged(model, 0, 0, 0, 0.05), eps=1e-4)
    assert all(
        f"x{i} = {x!r}".removesuffix(".0") in Page(found._repr_html_()).text
        for i, x in enumerate(found.witness.x)
    )


def test_a_headline_says_what_was_achieved():
    ranges = [{"min": [-0.18, 0.0], "max": [1.0, 1.0]}]
    claim = {"verdict": "undecided", "gap": 0.001, "outputs": ranges, "requirements": []}
    assert (
        headline("bounds", claim)
        == "the gap of 0.1% was not reached; the extremes are known to within 18% of the span"
    )
    claim = {
        "verdict": "proved",
        "eps": None,
        "bound": 999.0,
        "bounds": [999.0],
        "witness": {"value": 990.0, "output": 0},
    }
    assert (
        headline("certify", claim) == "the distance is between 990 and 999; no eps was given to judge it by"
    )
    assert headline("certify", claim | {"verdict": "undecided", "gap": 0.005}).startswith(
        "the gap of 0.5% was not"
    )


@pytest.mark.parametrize("name", ["bounds", "certify"])
def test_a_report_says_that_the_gap_was_missed(name):
    bundle, missed = result(name).bundle, {"verdict": "undecided", "gap": 0.001, "requirements": []}
    statement = render.describe(Bundle(bundle.certificate | missed, bundle.files)).statement
    assert statement.startswith("The gap of 0.1% was not reached. It is proved only that")
