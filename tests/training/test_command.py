import numpy as np
import pytest

from polyverify import load
from tests.training.tasks import RECTANGLE, table

QUICK = ("--grid", 3, "--starts", 1)
ROWS = np.column_stack(list(table("masked", 400).values())).round(6)


def written(path, header="x,y,f", separator=",", mark=".", start=""):
    lines = (separator.join(repr(value).replace(".", mark) for value in row) for row in ROWS.tolist())
    path.write_text(start + "\n".join([header, *lines]), encoding="utf-8")
    return path


@pytest.fixture
def data(tmp_path):
    return written(tmp_path / "data.csv")


def test_it_saves_a_gated_model_and_reports_on_it(cli, data, tmp_path):
    run = cli("train", data, *QUICK, "--region", RECTANGLE, "-o", tmp_path / "m.json", "--json")
    assert run.status == 0
    assert (run.json["diagnosis"], run.json["kappas"]) == ("multiplicative", ["inf"])
    assert run.json["test_rmse"] < 1e-3
    assert {"w_kan", "w_add", "w_mul"} <= run.json["structure"][0].keys()
    assert load(tmp_path / "m.json")([[0.2, 0.3], [0.7, 0.3]])[:, 0] == pytest.approx([0.06, 0], abs=1e-3)
    assert "hard" in run.err and "Training ..." in run.err


@pytest.mark.slow
def test_tables_as_people_save_them_give_one_model(cli, data, tmp_path):
    np.save(tmp_path / "a.npy", ROWS)
    np.savez(tmp_path / "a.npz", x=ROWS[:, 0], y=ROWS[:, 1], f=ROWS[:, 2])
    files = [
        written(tmp_path / "a.csv", "X;Y;F", ";", ",", "\ufeffRun 7\n\n"),
        written(tmp_path / "a.tsv", "x\ty\tf", "\t"),
        tmp_path / "a.npz",
    ]
    flags = ("--target", "f", "--region", RECTANGLE, "--variant", "Additive")
    errors = {cli("train", file, *flags, *QUICK, "--json").json["test_rmse"] for file in (data, *files)}
    assert len(errors) == 1
    assert len({cli("train", f, *QUICK, "--json").json["test_rmse"] for f in (data, tmp_path / "a.npy")}) == 1


def test_a_column_of_labels_is_left_out_aloud_and_a_bad_cell_is_refused(cli, tmp_path):
    lines = ["batch,x,f", *(f"run-{i},{i},{i * i}" for i in range(20))]
    (path := tmp_path / "a.csv").write_text("\n".join(lines))
    assert "only text: batch" in cli("train", path, *QUICK).out
    path.write_text("\n".join([*lines, "last,n/a,4"]))
    run = cli("train", path, *QUICK)
    assert run.status == 2 and "row 22" in run.err and "column 2" in run.err


def test_the_proof_of_a_formula_can_be_checked(cli, tmp_path):
    x = np.linspace(0, 2, 80)
    np.savez(tmp_path / "a.npz", t=x, height=3 * np.sin(2 * x))
    run = cli("train", tmp_path / "a.npz", "--width", "1,1", "--proof", tmp_path / "proof", "--json")
    assert "height = 3*sin(2*t)" in run.err
    checked = cli("check", tmp_path / "proof", "--json").json
    assert (checked["verdict"], checked["claim"]["bound"]) == (
        "accepted",
        run.json["formula"]["distance"]["bound"],
    )


def test_no_file_is_lost(cli, data, tmp_path):
    (old := tmp_path / "m.json").write_text("mine")
    before = data.read_bytes()
    assert cli("train", data, "-o", old).status == cli("train", data, "-o", data, "--force").status == 2
    assert (old.read_text(), data.read_bytes()) == ("mine", before)
    assert cli("train", data, "-o", old, "--force", *QUICK).status == 0
    assert load(old).output_names == ("f",)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--target", "g"], "no column 'g'"),
        (["--width", "3,5,1"], "2 input columns (x, y)"),
        (["--width", "2,0,1"], "whole numbers"),
        (["--width", "2;5;x"], "whole numbers"),
        (["--grid", "9999"], "from 1 to 500"),
        (["--variant", "additive"], "needs a region"),
        (["--kappa", "200"], "needs a region"),
        (["--region", RECTANGLE, "--variant", "both"], "unknown"),
        (["--region", RECTANGLE, "--kappa", "0"], "positive"),
        (["--region", RECTANGLE, "--kappa", "nan"], "positive"),
        (["--region", RECTANGLE, "--alpha", "2"], "α"),
        (["--region", "x^2 <= 1"], "x**2"),
        (["--rmse", "-1"], "at least 0"),
        (["--starts", "0"], "starts"),
        (["--test-share", "0.9"], "test share"),
        (["--validation-share", "0"], "validation share"),
        (["--timeout", "0"], "time-out"),
    ],
)
def test_bad_options_name_their_cause(cli, data, flags, cause):
    run = cli("train", data, *flags)
    assert (run.status, run.out) == (2, "")
    assert cause in run.err
