"""The fit to observed rows, which `--box-from` with `--target` adds to a result."""

import hashlib

import numpy as np
import pytest

import polyverify
from polyverify import InputError
from polyverify.reports import render
from tests.reports.examples import Page, network, nudged

MODEL = network([2, 2, 2], input_names=("flow", "heat"), output_names=("purity", "profit ($/min)"))
X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
Y = MODEL(X) + np.array([0.25, -0.5])


def written(path, header, *columns):
    np.savetxt(path, np.column_stack(columns), delimiter=",", header=header, comments="")
    return path


@pytest.fixture
def table(tmp_path):
    return written(tmp_path / "runs.csv", "Profit ($/min),heat,flow,purity", Y[:, 1], X[:, ::-1], Y[:, 0])


def fit_of(model=MODEL, **options):
    return polyverify.certify(model, nudged(model, 0, 0, 0, 0.05), eps=10, **options).to_json()["fit"]


def test_the_command_shows_the_fit_before_and_after_as_measured(cli, table, tmp_path):
    MODEL.save(tmp_path / "m.json")
    options = "--eps=5%", "--method=merge", "--box-from", table, "--target=profit ($/min)", "--target=purity"
    run = cli("compress", tmp_path / "m.json", *options, "-o", tmp_path / "out", "--json")
    fit = run.json["fit"]
    assert "fit" in run.json["unchecked"]
    assert fit["sha256"] == hashlib.sha256(table.read_bytes()).hexdigest()
    assert [target["output"] for target in fit["targets"]] == [1, 0]
    misses = polyverify.load(tmp_path / "out" / "compressed.json")(X)[:, 1] - Y[:, 1]
    assert fit["targets"][0]["errors"]["compressed.json"] == pytest.approx(
        {
            "rmse": np.mean(misses**2) ** 0.5,
            "max_error": abs(misses).max(),
            "r2": 1 - np.mean(misses**2) / Y[:, 1].var(),
        }
    )
    assert "measured, not proved, on 300 rows of runs.csv, all in the box" in run.err
    assert "purity, the original: RMSE 0.25, largest error 0.25" in run.err
    assert cli("check", tmp_path / "out").status == 0


def test_python_gives_the_fit_as_records(table):
    fit = polyverify.certify(MODEL, MODEL, box_from=table, target="purity").fit
    (target,) = fit.targets
    assert (fit.rows, fit.table, fit.classes, target.column) == (300, "runs.csv", None, "purity")
    assert target.errors["a.json"].rmse == pytest.approx(0.25)
    labelled = polyverify.certify(MODEL, MODEL, box_from=X, target=MODEL(X).argmax(axis=1)).fit
    assert (labelled.targets, labelled.classes.accuracy["b.json"]) == ((), 1)


def test_only_rows_in_the_box_count(table):
    fit = fit_of(box_from=table, target="purity", box="flow=0:1")
    assert fit["rows_in_box"] == (X[:, 0] >= 0).sum() == np.sum(fit["coverage"]["plane"]["counts"])
    assert fit["coverage"]["inputs"][0] == np.histogram(X[:, 0], 12, (0, 1))[0].tolist()
    assert "targets" not in fit_of(box_from=table, target="purity", box="flow=0:0")


def test_a_target_is_never_taken_for_an_input(tmp_path):
    model = network([2, 1])
    table = written(tmp_path / "t.csv", "strength,a,b", model(X), X)
    assert fit_of(model, box_from=table, target="strength")["targets"][0]["errors"]["a.json"]["rmse"] == 0


def test_one_column_for_several_outputs_holds_classes():
    labels = MODEL(X).argmax(axis=1)
    labels[:30] = 1 - labels[:30]
    assert fit_of(box_from=X, target=labels)["classes"]["accuracy"]["a.json"] == 0.9


def test_arrays_and_frames_give_what_the_table_gives(table):
    pandas = pytest.importorskip("pandas")
    expected = fit_of(box_from=table, target="purity")["targets"][0]["errors"]["b.json"]
    for options in ({"box_from": X, "target": Y}, {"box_from": pandas.read_csv(table), "target": "purity"}):
        assert fit_of(**options)["targets"][0]["errors"]["b.json"] == pytest.approx(expected)


def test_the_parity_plot_keeps_the_worst_row():
    observed = Y.copy()
    observed[:, 0] = MODEL(X[::-1])[:, 0]
    target = fit_of(box_from=X, target=observed)["targets"][0]
    misses = np.subtract(target["parity"]["observed"], target["parity"]["predicted"]["a.json"])
    assert len(misses) < len(X)
    assert abs(misses).max() == target["errors"]["a.json"]["max_error"]


def test_bad_targets_name_the_cause(table):
    for options, cause in [
        ({"target": "purity"}, "give that table as --box-from"),
        ({"box_from": table, "target": "yield"}, "no column 'yield'"),
        ({"box_from": table, "target": "heat"}, "is an input"),
        ({"box_from": table, "target": ["purity", "purity"]}, "do not match the outputs"),
        ({"box_from": table, "target": Y}, "name of a column"),
        ({"box_from": X, "target": "purity"}, "no named columns"),
        ({"box_from": X, "target": Y[1:]}, "each of the 300 rows"),
        ({"box_from": X, "target": Y[:, 0]}, "classes from 0 to 1"),
        ({"box_from": X, "target": Y * np.nan}, "NaN"),
    ]:
        with pytest.raises(InputError, match=cause):
            fit_of(**options)


def test_the_report_has_the_fit_the_parity_plots_and_the_rows(table):
    found = polyverify.compress(MODEL, "5%", method="merge", box_from=table, target=MODEL.output_names)
    for bundle in (found.bundle, polyverify.export(found).bundle):
        fit, rows, *_ = render.describe(bundle).sections
        assert (fit.standing, [chart.title for chart in fit.charts]) == (
            "measured",
            ["purity", "Profit ($/min)"],
        )
        assert rows.charts[0].image.pixels.shape == (12, 12)
        text = Page(render.html(bundle)).text
        assert "purity the original 0.25 0.25" in text
        assert f"measured on runs.csv {found.fit.sha256}" in text


def test_the_report_says_if_the_model_was_trained_on_the_table(table, tmp_path):
    model = polyverify.train(table, target="purity", width=[3, 1], starts=1, grid=3).model
    other = tmp_path / "other.csv"
    other.write_text("\n".join(table.read_text().splitlines()[:-1]))
    for rows in (table, other):
        found = polyverify.bounds(model, box_from=rows, target="purity", gap="5%")
        assert ("trained on this table" in render.markdown(found.bundle)) == (rows == table)
