"""Exported code refuses every input that fails its model's conditions, and hardly any other."""

import subprocess
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import polyverify
from polyverify import InputError
from polyverify.checker.claims.export.integer.guard import IntegerGuard
from polyverify.model import Function, Graph, Pieces, Sum
from polyverify.model.conditions import excess, parse_condition
from polyverify.model.stored_conditions import stored_conditions
from tests.compression.test_guarantees import MODEL, confined, stored
from tests.exporters.models import STRICT, compiled, edge, gcc, write
from tests.forgery import forged

CURVED = "(x0 - 0.4)**2 + x1**2/3 <= 0.2 and (abs(x0 - x1) > 0.1 or max(x0, pi*x1) <= 0.3)"


def holding(where, model=MODEL):
    return replace(model, confined=True, where=parse_condition(where, model.input_names, ()))


@cache
def exported(dtype, to="c"):
    return polyverify.export(holding(CURVED), to, dtype=dtype)


def near_the_boundary(where):
    """Points at every distance from it, down to the last bit, found by bisection."""
    rng = np.random.default_rng(0)
    points = rng.random((4000, 2))
    inside = excess(where, points.T) < 0
    count = min(inside.sum(), (~inside).sum())
    good, bad, found = points[inside][:count], points[~inside][:count], [points]
    for _ in range(56):
        found.append(middle := (good + bad) / 2)
        holds = excess(where, middle.T)[:, None] < 0
        good, bad = np.where(holds, middle, good), np.where(holds, bad, middle)
    return np.vstack(found)


def assert_passes_selftest(result, folder):
    write(result, folder)
    gcc(folder, STRICT, "model.c model_selftest.c -o selftest")
    assert subprocess.run([folder / "selftest"], capture_output=True).returncode == 0


@pytest.mark.parametrize(("dtype", "band"), [("float32", 1e-5), ("float64", 1e-13)])
def test_float_code_refuses_all_that_is_outside_and_only_a_thin_band_inside(dtype, band, tmp_path):
    where = holding(CURVED).where
    points = near_the_boundary(where)
    status, beyond = compiled(exported(dtype), tmp_path)(points)[1], excess(where, points.T)
    assert (status[beyond > -2e-16] == 1).all() and (status[beyond < -band] == 0).all()
    assert_passes_selftest(exported(dtype), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_onnx_refuses_what_c_does(dtype, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    points = near_the_boundary(holding(CURVED).where).astype(dtype)
    session = runtime.InferenceSession(exported(dtype, "onnx").files["model.onnx"])
    assert (session.run(["status"], {"x": points})[0] == compiled(exported(dtype), tmp_path)(points)[1]).all()


def test_the_bound_of_an_exported_compression_holds_wherever_the_status_is_0(cli, tmp_path):
    result, points = polyverify.export(confined()), near_the_boundary(confined().model.where)
    outputs, status = compiled(result, tmp_path)(points)
    errors = np.abs(outputs - MODEL(points))[:, 0]
    assert errors[status == 0].max() <= result.bound <= 0.01 < errors.max()
    result.save(tmp_path / "out")
    assert "where x0 + 0.1*x1 <= 0.25" in repr(result)
    assert "x0 + 0.1*x1 <= 0.25" in cli("check", tmp_path / "out").out
    assert "It refuses every other input" in (tmp_path / "out" / "report.html").read_text()
    for change in (lambda c: c.pop("where"), lambda c: c.update(where=stored("x0 <= 0.9"))):
        assert "not the model's" in forged(result.bundle, change).reason
    unguarded = b"".join(
        line for line in result.files["model.c"].splitlines(True) if b"> 0 ? 0 : 1" not in line
    )
    assert "not what the program prints" in forged(result.bundle, files={"model.c": unguarded}).reason


def test_integer_code_tests_linear_conditions(cli, tmp_path):
    where = "x0 + 0.1*x1 <= 0.5 and (x1/3 > x0 - 0.2 or x1 <= 0.1)"
    result = polyverify.export(polyverify.compress(MODEL, 0.03, dtype="int16", where=where, effort=0.05))
    assert result.dtype == "int16" and b"if (!(" in result.files["model.c"]
    assert_passes_selftest(result, tmp_path)
    result.save(tmp_path / "out")
    assert "provided The status is 0." in " ".join(cli("check", tmp_path / "out").out.split())


@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_an_integer_guard_passes_only_inputs_whose_neighbours_all_meet_the_condition(offset):
    condition = parse_condition(f"3*(a - {offset}) - b/7 + 1e-3*c <= 0.123", "abc", ())
    offsets, scales = [offset, 0.5, -2.0], [1e-5, 3e-4, 1e-4]
    guard = IntegerGuard.of({"all": stored_conditions(condition)}, offsets, scales)
    weights = [Fraction(3), Fraction(-1, 7), Fraction(1, 1000)]
    slopes = [weight * Fraction(scale) for weight, scale in zip(weights, scales, strict=True)]
    start = Fraction("0.123") + Fraction(1, 14) + Fraction(2, 1000)
    rng = np.random.default_rng(0)
    integers = rng.integers(-10_000, 10_000, (3000, 3))
    on_boundary = (float(start) - integers[:, 1:] @ np.array(slopes[1:], float)) / float(slopes[0])
    integers[:, 0] = on_boundary + rng.integers(-12, 4, 3000)
    rooms = np.array([start - np.dot(slopes, row) for row in integers.tolist()]) / sum(map(abs, slopes))
    passed = guard.passes(integers)
    assert (rooms[passed] > 1).all() and (rooms[~passed] < 4).all() and 0.1 < passed.mean() < 0.9


@pytest.mark.parametrize(
    ("where", "options", "cause"),
    [
        ("sin(x0) <= x1", {}, "sums, products"),
        ("x0 <= x1", {"to": "pykan"}, "cannot refuse"),
        ("abs(x0 - x1) <= 1e-7", {"dtype": "float32"}, "would refuse about 100%"),
    ],
)
def test_a_condition_that_code_cannot_test_is_refused(where, options, cause):
    with pytest.raises(InputError, match=cause):
        polyverify.export(holding(where), **options)


def test_a_thin_domain_gets_the_wider_type():
    assert polyverify.export(holding("abs(x0 - x1) <= 1e-7")).dtype == "float64"


@pytest.mark.parametrize("where", ["x0 <= x1", "x0 >= 0 and x1 <= 1"])
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_a_boundary_through_the_corners_of_the_box_is_no_obstacle(where, dtype):
    source = holding(where)
    if dtype == "int16":
        source = polyverify.compress(MODEL, 0.03, dtype=dtype, where=where, effort=0.05)
    assert polyverify.export(source, dtype=dtype).dtype == dtype


def step_of(hidden, box=((-1.0, 1.0),)):
    """A hard step of one edge's value."""
    graph = Graph(1)
    (node,) = graph.add(Sum(1, (hidden,)))
    return graph.model(graph.add(Sum(1, (edge(node, Function("step"), 1),))), box=box)


@pytest.mark.parametrize(
    ("hidden", "share"),
    [(edge(0, Pieces(1, (0.3,)), 0.5, 1, 2, 1), "100"), (edge(0, Function("relu"), 1), r"(49|5\d)")],
)
@pytest.mark.parametrize("to", ["c", "onnx"])
def test_code_that_is_mostly_near_a_gate_is_refused(hidden, share, to):
    """The first argument jumps, and the second stays at 0 on half of the box."""
    with pytest.raises(InputError, match=f"status 2, and no bound, for about {share}%.*make that gate soft"):
        polyverify.export(step_of(hidden), to)


def test_a_gate_that_float32_blurs_gets_the_wider_type():
    result = polyverify.export(step_of(edge(0, Pieces(1), -1000.001, 1), [[1000, 1000.002]]))
    assert result.dtype == "float64" and "status 2" in result.bundle.notes["why_float64"]
