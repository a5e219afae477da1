"""An export covers the rounding of its inputs, meets its eps or fails, and keeps to its time."""

from dataclasses import replace

import numpy as np
import pytest

from polyverify import InputError, compress, export
from polyverify.model import Clamped, Function, Graph, Origin, Radial
from polyverify.readers.norms import layer_norm
from polyverify.statements import time_needed
from tests.exporters.models import compiled, edge, errors, layer, single, source

HOUR = 1.7e9, 1.7e9 + 3600


def clock():
    """A function of the Unix time within one hour, in which float32 has 29 numbers."""
    model = single(edge(0, Clamped.uniform(3, *HOUR, 4), 0, 1, -1, 0.5, 0, 1, 0), box=[HOUR])
    return replace(model, input_names=("time",))


def errors_at_real_inputs(result, folder):
    points = np.random.default_rng(0).uniform(*result.box.T, (5000, len(result.box)))
    outputs, status = compiled(result, folder)(points)
    assert not status.any()
    return errors(result, points, outputs)


def test_the_bound_includes_rounding_the_inputs(tmp_path):
    result = export(clock(), dtype="float32")
    assert 0.05 < errors_at_real_inputs(result, tmp_path).max() <= result.bound


def test_a_coarse_input_makes_the_default_type_float64(tmp_path):
    result = export(clock())
    assert result.dtype == "float64" and "the input time" in result.bundle.notes["why_float64"]
    assert errors_at_real_inputs(result, tmp_path).max() <= result.bound < 1e-8


@pytest.mark.parametrize("to", ["c", "onnx"])
def test_a_type_that_misses_eps_is_refused_with_the_input_and_the_remedy(to):
    with pytest.raises(InputError, match=r"the input time .* --dtype float64"):
        export(clock(), to, dtype="float32", eps=0.001)


@pytest.mark.parametrize("method", ["best", "merge"])
@pytest.mark.parametrize(("eps", "dtype"), [(0.01, "float32"), (1e-8, "float64")])
def test_a_compression_is_exported_within_its_eps(method, eps, dtype):
    model = single(edge(0, Clamped.uniform(3, -1, 1, 12), *np.sin(np.arange(15) / 3)))
    result = export(compress(model, eps, method=method, effort=0.05))
    assert result.dtype == dtype and result.bound <= eps and result.bundle.claim["eps"] == [eps]


def test_an_eps_below_the_compressions_bound_is_refused():
    with pytest.raises(InputError, match="compress again"):
        export(source("staircase"), eps=0.1)


def test_the_header_lists_what_reading_assumed():
    origin = Origin(assumptions=("accepted guess: the base is SiLU */",), training=("test RMSE 0.1",))
    header = export(replace(source("constant"), origin=origin)).files["model.h"].decode()
    assert "the base is SiLU <U+002A>/" in header
    assert "test RMSE" not in header  # a record of training is no assumption


@pytest.mark.slow
def test_a_layer_norm_whose_variance_reaches_zero_is_exported(tmp_path):
    graph, bases = Graph(3), [Radial((-1.0, 0.0, 1.0), 1.0), Function("silu")]
    normalised = layer_norm(graph, graph.inputs, 1e-5)
    total = graph.add(layer(normalised, 1, np.random.default_rng(0), bases))
    result = export(graph.model(total, box=[[-1.0, 1.0]] * 3), dtype="float32")
    points = np.random.default_rng(0).normal([[0.3]], 0.002, (5000, 3))
    assert errors(result, points, compiled(result, tmp_path)(points)[0]).max() <= result.bound < 0.01


@pytest.mark.parametrize("run", [export, lambda model, timeout: compress(model, "1%", timeout=timeout)])
def test_a_time_out_too_short_for_the_check_is_refused_at_once(run, monkeypatch):
    monkeypatch.setattr(time_needed, "tabulating_seconds", lambda model: 1.0)
    with pytest.raises(InputError, match="raise --timeout"):
        run(source("constant"), timeout=2)
