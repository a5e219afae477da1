import numpy as np
import pytest

from polyverify import InputError, load, train
from polyverify.training.columns import read_examples

QUICK = ("--grid", 3, "--starts", 1)
X = np.random.default_rng(0).uniform(0.01, 0.99, (600, 2))
COLUMNS = {"a": X[:, 0], "b": X[:, 1], "y": X[:, 0] ** 2 + X[:, 1]}


def written(folder, columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    (folder / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in rows), encoding="utf-8")
    return folder / "a.csv"


@pytest.mark.parametrize(
    "extra",
    [
        {"Notes": ["ok", "redo"] * 300},
        {"Notes": [""] * 600},
        {"seen": ["", "", "leak at 3 bar"] * 200},
        {"id": range(600)},
        {"date": range(45000, 45600)},
    ],
    ids=range(5),
)
def test_notes_ids_and_dates_are_neither_target_nor_input(tmp_path, extra):
    for columns in (COLUMNS | extra, extra | COLUMNS):
        examples, remarks = read_examples(written(tmp_path, columns), None, None)
        assert (examples.input_names, examples.output_names) == (("a", "b"), ("y",))
        assert next(iter(extra)) in remarks[0]


@pytest.mark.parametrize("cells", [["cat", "dog"] * 300, [""] * 600], ids=["classes", "empty"])
def test_no_other_column_is_predicted_in_place_of_the_last(tmp_path, cells):
    with pytest.raises(InputError, match="--target"):
        read_examples(written(tmp_path, COLUMNS | {"result": cells}), None, None)


@pytest.mark.parametrize("form", ["{} kg", "{}mm", "<{}", "({})", "{}D+00", "{} ± 0.1"])
def test_a_column_of_unreadable_amounts_is_not_left_out(tmp_path, form):
    with pytest.raises(InputError, match=r"row 2, column 1 \(mass\)"):
        read_examples(written(tmp_path, {"mass": list(map(form.format, X[:, 0]))} | COLUMNS), None, None)


def test_the_box_is_the_models_and_its_knots_span_it(cli, tmp_path):
    run = cli("train", written(tmp_path, COLUMNS), *QUICK, "--box", "a=0:1.05", "-o", tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    assert run.status == 0
    assert model.box.tolist() == [[0, 1.05], [X[:, 1].min(), X[:, 1].max()]]
    assert model.grid_box()[0] == pytest.approx([0, 1.05])
    assert model([[1.05, 0.5]])[0, 0] == pytest.approx(1.6025, abs=0.01)


def test_a_box_far_from_the_rows_needs_extrapolate():
    with pytest.raises(InputError, match=r"outside the table's range.*--extrapolate"):
        train(COLUMNS, box="0:800")
    assert "extrapolates" in train(COLUMNS, box="0:800", extrapolate=True, grid=3, starts=1).remarks[0]


def test_a_useless_model_is_not_saved(cli, tmp_path):
    noise = COLUMNS | {"y": np.random.default_rng(1).normal(size=600)}
    for columns, flags, remedy in (
        (COLUMNS, ["--timeout", 1e-9, "--width", "2,5,1"], "--timeout"),
        (noise, QUICK, "--target"),
    ):
        run = cli("train", written(tmp_path, columns), *flags, "-o", tmp_path / "m.json")
        assert run.status == 3 and remedy in run.out
        assert not (tmp_path / "m.json").exists()
    assert not train(COLUMNS, timeout=1e-9, width="2,5,1")
    assert train(COLUMNS, timeout=1e-9).kind == "linear"
    assert train(COLUMNS | {"y": np.full(600, 0.1)}, grid=3, starts=1)


def test_eval_marks_the_rows_that_the_model_has_not_seen(cli, tmp_path):
    train(COLUMNS, grid=3, starts=1).save(model := tmp_path / "m.json")
    points = written(tmp_path, {"a": [0.5, 800, X[:, 0].max()], "b": [0.5, 0.5, 0.5]})
    run = cli("eval", model, points, "--json")
    assert run.json["outside"] == [False, True, False]
    assert "point 2 has a = 800" in run.err
    marked = [line.split(",") for line in cli("eval", model, points, "--mark").out.splitlines()]
    assert [cells[1] for cells in marked] == ["outside", "0", "1", "0"]
    assert [[float(cells[0])] for cells in marked[1:]] == run.json["outputs"]
