"""The pykan checkpoint, read by polyverify and by pykan."""

from functools import cache

import numpy as np
import pytest

from polyverify import InputError, compress, export, load
from polyverify.model import BSpline, Clamped, Function, Pieces
from tests.exporters.models import (
    SQUARE,
    edge,
    errors,
    gated,
    nudged,
    pykan_like,
    sample,
    single,
    source,
    write,
)
from tests.marks import quick_first

MODELS = {
    "plain": lambda: nudged(pykan_like()),
    "scaled inputs": lambda: source("pykan"),
    "two arities": lambda: pykan_like(arities=(2, 3)),
    "symbolic, with grids of two sizes": lambda: single(
        edge(0, Function("sin", 3.0, 0.1), 0.7),
        edge(0, Pieces(0), 0.3),
        edge(0, BSpline(2, tuple(np.linspace(-2, 2, 9))), 1, -1, 2, 0, 1, 3),
        edge(1, BSpline(2, (-0.9, -0.2, 0.3, 0.8)), 1),
        edge(1, Pieces(1, origin=0.4), 1, 2),
        box=SQUARE,
    ),
    "form pykan": lambda: compress(pykan_like(), eps="2%", form="pykan", timeout=15),
}
QUICK = [name for name in MODELS if name != "form pykan"]


@cache
def checkpoint(name, dtype):
    return export(MODELS[name](), "pykan", dtype=dtype)


@pytest.mark.parametrize("name", quick_first(2, QUICK))
def test_the_checkpoint_is_within_its_bound(name, tmp_path):
    write(result := checkpoint(name, "float32"), tmp_path)
    points, compression = sample(result), result.bundle.claim["compression"]
    assert errors(result, points, load(tmp_path / "model_state")(points)).max() <= result.bound
    assert result.witness.value > 0 and result.bound < (1.01 * compression["bound"] if compression else 1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", MODELS)
def test_pykan_loads_it_and_agrees(name, dtype, tmp_path, monkeypatch):
    torch, kan = pytest.importorskip("torch"), pytest.importorskip("kan")
    write(result := checkpoint(name, dtype), tmp_path)
    monkeypatch.chdir(tmp_path)
    torch.set_default_dtype(getattr(torch, dtype))
    try:
        network, points = kan.KAN.loadckpt("model").double(), sample(result, 2000)
        outputs = network(torch.tensor(points)).detach().numpy()
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.abs(outputs - load(tmp_path / "model_state")(points)).max() < 1e-12
    assert errors(result, points, outputs).max() <= result.bound + 1e-13


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_pykan_prunes_it_in_any_folder(tmp_path, monkeypatch):
    kan = pytest.importorskip("kan")
    write(checkpoint("plain", "float32"), tmp_path)
    monkeypatch.chdir(tmp_path)
    assert kan.KAN.loadckpt("model").prune(node_th=0, edge_th=0).width[0] == [2, 0]


@pytest.mark.parametrize(
    "model",
    [
        gated(200.0),
        single(edge(0, Clamped.uniform(3, -1, 1, 2), 1, 2, 3, 4, 5)),
        single(edge(0, Function("sin"), 1), edge(0, Function("cos"), 1)),
        single(edge(0, BSpline(1, (-1.0, 0.0, 1.0)), 1), edge(0, BSpline(1, (-1.0, 0.5, 1.0)), 1)),
    ],
)
def test_another_form_is_refused_with_the_remedy(model):
    with pytest.raises(InputError, match="--form pykan"):
        export(model, "pykan")
