"""The examples in the docstrings of the model, the readers and the trainer."""

import doctest
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from polyverify import Region, load, train


def case(module, name, needs=None):
    return pytest.param(module, name, needs, id=name, marks=[pytest.mark.slow] if needs == "torch" else [])


SHAPES = ("parse", "implicit", "box", "ball", "half_space", "polygon")


@pytest.mark.parametrize(
    ("module", "name", "needs"),
    [
        *(case("model.model", f"Model{method}") for method in ("", ".__call__", ".save", ".sympy")),
        case("model.model", "Model.to_torch", needs="torch"),
        case("model.region", "Region"),
        *(case("model.region", f"Region.{shape}") for shape in SHAPES),
        case("readers.load", "load"),
        case("readers.tables", "read_table"),
        case("training.train", "train"),
        case("training.result", "Trained"),
        case("estimators", "KANRegressor", needs="sklearn"),
        case("estimators", "KANClassifier", needs="sklearn"),
    ],
)
def test_the_example_runs_as_printed(module, name, needs, tmp_path, monkeypatch):
    if needs:
        pytest.importorskip(needs)
    monkeypatch.chdir(tmp_path)
    home = import_module(f"polyverify.{module}")
    names = {"np": np, "Path": Path, "Region": Region, "load": load, "train": train}
    found = doctest.DocTestFinder().find(home, extraglobs=names)
    (example,) = (test for test in found if test.name == f"{home.__name__}.{name}")
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
