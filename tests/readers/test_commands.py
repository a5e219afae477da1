"""`inspect` and `eval`, and how a table's columns meet a model's inputs."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from polyverify import InputError, load
from polyverify.data.points import read_points
from polyverify.model import Function, Model, Sum, Term
from polyverify.model.boxes import rows_box
from tests.readers.networks import efficient_layer, points
from tests.readers.writers import save


@pytest.fixture
def path(tmp_path):
    return save(tmp_path / "model.pt", efficient_layer(2, 1))


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "points.csv").write_text(text)
        return tmp_path / "points.csv"

    return write


def test_inspect(cli, path):
    run = cli("inspect", path, "--json")
    assert (run.status, run.json["widths"], run.json["numbers"]) == (0, [2, 1], 20 + 12 + 2 + 2)
    assert run.json["box"] == load(path).box.tolist()
    assert "SiLU" in cli("inspect", path).out


def test_bad_input_is_one_sentence_and_status_2(cli, path):
    path.write_bytes(path.read_bytes()[:300])
    run = cli("inspect", path)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)


def test_reading_imports_no_heavy_library(path):
    code = "import sys, polyverify; polyverify.load(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert "numpy" in loaded
    assert not {"torch", "scipy", "sympy"} & set(loaded)


def test_eval_prints_and_writes_exact_outputs(cli, path, table, tmp_path):
    data, expected = table("a;b\n0,5;1\n-1;0,25\n"), load(path)([[0.5, 1], [-1, 0.25]])
    assert cli("eval", path, data).out.split() == ["y0", *map(repr, expected.ravel().tolist())]
    assert cli("eval", path, data, "--json").json["outputs"] == expected.tolist()
    assert cli("eval", path, data, "-o", tmp_path / "y.npy").status == 0
    assert (np.load(tmp_path / "y.npy") == expected).all()
    assert cli("eval", path, data, "-o", tmp_path / "y.npy").status == 2
    assert cli("eval", path, data, "-o", data, "--force").status == 2
    assert data.read_text().startswith("a;b")


def test_eval_outside_a_confined_box_and_where_the_model_is_undefined(cli, table, tmp_path):
    layer = Sum(1, (Term(0, (0,), Function("log"), [[1.0]]),))
    Model(1, (layer,), (1,), [[-1, 1]], True, output_names=("=cmd()",)).save(tmp_path / "log.json")
    assert "outside" in cli("eval", tmp_path / "log.json", table("2")).err
    assert cli("eval", tmp_path / "log.json", table("2"), "--clamp").out == "'=cmd()\n0.0\n"
    run = cli("eval", tmp_path / "log.json", table("1\n-0.5"))
    assert run.status == 2
    assert "point 2" in run.err


@pytest.mark.parametrize(
    ("names", "text"),
    [
        ((), "1,2"),
        ((), "x1,note,X0\n2,ok,1"),
        ((), "f,x_2,x_1\n9,2,1"),
        ((), "x,y,z\n1,2,9"),
        ((), "id,target,a,b\nfirst,9,1,2"),
        (("T", "p"), "p,cost,t\n2,9,1"),
        (("T", "p"), "1,2"),
    ],
)
def test_the_inputs_are_found_by_name_or_position(path, table, names, text):
    assert read_points(table(text), replace(load(path), input_names=names)).values.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("names", "text"),
    [
        ((), "1,2,3"),
        ((), "a,b,c\n1,2,3"),
        ((), "x0,x1,x2\n1,2,3"),
        (("T", "p"), "a,b\n1,2"),
        (("x", "y"), "y,x1\n1,2"),
    ],
)
def test_columns_that_could_be_mixed_up_are_refused(path, table, names, text):
    with pytest.raises(InputError, match="column"):
        read_points(table(text), replace(load(path), input_names=names))


def test_a_box_from_a_table(path, table):
    points = read_points(table("x1,x2,y\n1,5,0\n-2,7,0\n"), load(path))
    assert rows_box(points.values).tolist() == [[-2, 1], [5, 7]]


def test_samples_from_files(cli, path, tmp_path):
    x = points(2)
    np.savez(tmp_path / "samples.npz", y=load(path)(x), x=x)
    np.savetxt(tmp_path / "samples.txt", np.c_[x, load(path)(x)])
    for name in ("samples.npz", "samples.txt"):
        assert "agrees with 50 samples" in cli("inspect", path, "--samples", tmp_path / name).out
        assert cli("inspect", path, "--samples", tmp_path / name, "--base", "relu").status == 2
