"""The compiled code against the original model."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

from polyverify import InputError, export
from polyverify.model import Affine, BSpline, Clamped, Function, Graph, Pieces, Sum
from polyverify.model.functions import FUNCTIONS
from polyverify.readers.norms import layer_norm, rms_norm
from tests.checker.test_norms import AWKWARD_POINTS, bare
from tests.exporters.models import (
    SOURCES,
    STRICT,
    compiled,
    compression,
    edge,
    errors,
    exported,
    formula,
    gated,
    gcc,
    sample,
    single,
    source,
    write,
)
from tests.marks import quick_first
from tests.networks import smooth_kan

CASES = [*((name, "float32") for name in SOURCES), ("pykan", "float64"), ("hard", "float64")]


def assert_sound(result, folder, points=None):
    points = sample(result) if points is None else points
    outputs, status = compiled(result, folder)(points)
    assert not (status & 1).any() and np.isfinite(outputs).all()
    assert (errors(result, points, outputs)[status == 0] <= result.bounds).all()
    return status


@pytest.mark.parametrize(("name", "dtype"), quick_first(5, CASES))
def test_the_code_stays_within_the_bound_and_passes_its_selftest(name, dtype, tmp_path):
    result = exported(name, "c", dtype)
    assert not assert_sound(result, tmp_path).any()
    assert (result.accepted == result.box.astype(dtype)).all()
    gcc(tmp_path, STRICT, "model.c model_selftest.c -o selftest")
    assert subprocess.run([tmp_path / "selftest"], capture_output=True).returncode == 0


@pytest.mark.parametrize("name", quick_first(1, ["pykan", "soft", "hard", "staircase"]))
def test_rounding_adds_little_to_a_compression(name):
    assert source(name).bound < exported(name).bound < 1.03 * source(name).bound
    assert exported(name).witness.value > 0.9 * source(name).witness.value


@pytest.mark.parametrize("name", ["mixed", "formula"])
def test_the_bound_on_rounding_alone_is_near_the_rounding_seen(name):
    assert exported(name).witness.value < exported(name).bound < 40 * exported(name).witness.value


def tables_of(result):
    steps = result.bundle.certificate["proof"]["program"]["steps"]
    return [table for operation, _, layer in steps if operation == "sum" for table in layer["tables"]]


def floats_between(lo, hi):
    first, last = np.array([lo, hi], np.float32).view(np.int32)
    for start in range(first, last + 1, 1 << 20):
        yield np.arange(start, min(start + (1 << 20), last + 1), dtype=np.int32).view(np.float32)[:, None]


@pytest.mark.parametrize(
    ("lo", "hi"), [(1.1, 1.2), pytest.param(0.003, 7.3, marks=pytest.mark.slow)], ids=["short", "long"]
)
def test_every_float32_input_stays_within_the_bound(lo, hi, tmp_path):
    """The knots are no floats, the first layer has kinks, and the hidden value crosses knots and kinks."""
    graph, rng, at = (
        Graph(1),
        np.random.default_rng(0),
        lambda *shares: tuple(lo + (hi - lo) * np.array(shares)),
    )
    first = (
        edge(0, Clamped(3, at(0, 0.21, 0.5, 0.77, 1)), 0, 0.5, -0.6, 0.9, 0.1, -0.8, 0.7),
        edge(0, Clamped(1, at(0, 1 / 3, 0.6, 1)), 0, 0.3, -0.2, 0.1),
    )
    (hidden,) = graph.add(Sum(1, first))
    second = (
        edge(hidden, BSpline(2, tuple(np.linspace(-1.4, 1.4, 15))), *rng.normal(size=12)),
        edge(hidden, Function("silu"), 0.8),
        edge(hidden, Function("abs", 1.0, -0.1), 0.4),
    )
    result = export(graph.model(graph.add(Sum(1, second)), box=[[lo, hi]]))
    call, worst, count = compiled(result, tmp_path), 0.0, 0
    for points in floats_between(*result.accepted[0]):
        outputs, status = call(points)
        assert not status.any()
        worst, count = max(worst, errors(result, points.astype(float), outputs).max()), count + len(points)
    assert count > 800_000 and result.bound / 200 < worst <= result.bound


def test_an_input_that_rounds_across_a_jump_is_covered(tmp_path):
    result = export(single(edge(0, Pieces(0, (1 / 3,)), 0, 1), box=[[0.0, 1.0]]), dtype="float32")
    below = np.array([[1 / 3 - 1e-12]])
    assert errors(result, below, compiled(result, tmp_path)(below)[0]) == 1 <= result.bound


def test_a_value_that_rounding_pushes_across_a_jump_is_covered(tmp_path):
    graph = Graph(1)
    (third,) = graph.add(Sum(1, (edge(0, Pieces(1), 0, 1 / 3),)))
    # In exact arithmetic 1.5 gives just less than 0.5; in float32 it gives 0.5.
    model = graph.model(graph.add(Sum(1, (edge(third, Pieces(0, (0.5,)), 0, 1),))), box=[[1.0, 2.0]])
    result = export(model)
    assert compiled(result, tmp_path)([[1.5]])[0] == 1
    assert 1 <= result.bound < 1.01


def test_inputs_outside_the_box_give_a_status_and_the_clamped_value(tmp_path):
    result = exported("mixed")
    call, (lo, hi) = compiled(result, tmp_path), result.accepted.T
    above = np.nextafter(np.float32(hi[0]), np.float32(9))
    outputs, status = call([[above, 0.5], [np.nan, 0.5], [0.0, np.inf], [-np.inf, -9.0]])
    expected, fine = call([[hi[0], 0.5], [lo[0], 0.5], [0.0, hi[1]], lo])
    assert (status == 1).all() and not fine.any() and (outputs == expected).all()


def test_the_bound_covers_an_end_that_rounds_out_of_the_box(tmp_path):
    original = single(edge(0, Pieces(1, origin=1000.0), 0, 1), box=[[1000, 1000.2]])
    small = compression(original, [Sum(1, ())])
    result = export(small)
    assert small.bound < result.witness.value <= result.bound < 1.001 * small.bound
    assert_sound(result, tmp_path)


def test_an_end_that_rounds_out_of_a_functions_domain_is_rounded_inward(tmp_path):
    result = export(single(edge(0, Function("sqrt", -1.0, 0.1), 1), box=[[0.0, 0.1 - 1e-12]]))
    assert float(np.float32(0.1)) > 0.1 > result.accepted[0, 1] > 0.1 - 1e-8
    assert_sound(result, tmp_path)


def test_a_hard_gate_gives_its_status_only_in_a_thin_band_and_is_right_elsewhere(tmp_path):
    result, angles = exported("hard"), np.random.default_rng(0).uniform(2.5, 3.8, 200_000)
    radii = 0.7 + np.geomspace(1e-9, 1e-4, len(angles)) * np.resize([1, -1], len(angles))
    points = (radii * [np.cos(angles), np.sin(angles)]).T.astype(np.float32).astype(float)
    status = assert_sound(result, tmp_path, points)
    distances = np.abs((points**2).sum(axis=1) - 0.49)
    assert (status == 2).any() and distances[status == 2].max() <= max(result.bundle.claim["bands"]) < 1e-5


def test_a_constraint_far_from_the_boundary_gives_no_status(tmp_path):
    result = export(gated(np.inf, "x <= 0.5 and 1e6 * y <= 0"))
    status = compiled(result, tmp_path)([[0.5, 0.5], [0.5, -0.5], [0.4999, -0.5], [0.0, 1e-4]])[1]
    assert status.tolist() == [0, 2, 0, 0]


def test_a_step_of_a_hidden_value_is_guarded_too(tmp_path):
    graph = Graph(1)
    (third,) = graph.add(Sum(1, (edge(0, Pieces(1), 0, 1 / 3),)))
    result = export(
        graph.model(graph.add(Sum(1, (edge(third, Function("sgn", 2.0, -1.0), 5),))), box=[[1, 2]])
    )
    outputs, status = compiled(result, tmp_path)([[1.4999], [1.5], [1.5001]])
    assert result.bound < 1e-5 and status.tolist() == [0, 2, 0] and outputs[::2, 0].tolist() == [-5, 5]


@pytest.mark.slow
def test_every_named_function_is_exported(tmp_path):
    names = sorted(FUNCTIONS)
    terms = tuple(edge(0, Function(name, 0.4, 0.55), 1.5, target=j) for j, name in enumerate(names))
    graph = Graph(1)
    result = export(graph.model(graph.add(Sum(len(names), terms)), box=[[-1.0, 1.0]]))
    assert_sound(result, tmp_path)
    largest = np.abs(result.bundle.model("original.json")(np.array([[-1.0], [1.0]]))).max(axis=0)
    assert (np.array(result.bounds) < 1e-5 * largest).all()


@pytest.mark.parametrize("box", [[[1e6, 1e6 + 9]], [[0.0, 1e9]], [[-1e-9, 1e-9]], [[0.1, 0.1]]])
def test_polynomials_are_centred_and_scaled(box, tmp_path):
    (lo, hi), powers = box[0], np.polynomial.chebyshev.cheb2poly([0] * 12 + [1])
    radius = (hi - lo) / 2 or 1.0
    result = export(
        single(edge(0, Pieces(12, origin=(lo + hi) / 2), *powers / radius ** np.arange(13)), box=box)
    )
    assert_sound(result, tmp_path)
    assert result.bound < 2e-5


def test_a_constant_that_the_bias_cancels_costs_no_digits():
    graph = Graph(1)
    model = graph.model(graph.add(Sum(1, (edge(0, Pieces(1), 0, 1 / 3),), [-1000 / 3])), box=[[999, 1001]])
    assert export(model).bound < 1.02 * 2.0**-15 / 3  # which is what rounding the input costs


@pytest.mark.parametrize("text", ["1 / x", "exp(200 * x)", "log(x)"])
def test_a_pole_or_an_overflow_is_refused(text):
    with pytest.raises(InputError, match="No bound"):
        export(formula(text, box=[[-1e-3, 1.0], [0.0, 1.0]]), dtype="float32", timeout=2)


def test_the_root_of_a_range_that_starts_at_negative_zero_keeps_its_error(tmp_path):
    assert_sound(export(formula("min(sqrt(-min(0.3 * x - y, 0)), 5)"), timeout=1), tmp_path)


@pytest.mark.slow
def test_the_data_takes_about_four_bytes_a_number(tmp_path):
    model = smooth_kan([12, 8, 2])
    write(result := export(model), tmp_path)
    gcc(tmp_path, "-Os -c model.c")
    sections = subprocess.run(["size", "-A", tmp_path / "model.o"], capture_output=True, text=True).stdout
    compiled_bytes = sum(int(line.split()[1]) for line in sections.splitlines() if line.startswith(".rodata"))
    stated = result.bundle.notes["costs_after"]["data_bytes"]
    assert abs(compiled_bytes - stated) < 150 and stated < 1.15 * 4 * model.numbers


@pytest.mark.parametrize("scale", [1.0, -0.7])
@pytest.mark.parametrize(
    "basis", [Clamped(2, (-0.5, 0.1, 0.2, 0.6)), BSpline(1, (-0.5, 0.0, 0.1, 0.3, 0.4, 0.5, 0.6))]
)
def test_a_copied_spline_is_right_beyond_its_knots(basis, scale, tmp_path):
    graph = Graph(1)
    (node,) = graph.add(Affine(graph.inputs, [scale], [0.0]))
    result = export(
        graph.model(graph.add(Sum(1, (edge(node, basis, 0, 1, -1, 2, 0.5),))), box=[[-1.0, 1.0]]),
        unroll=False,
    )
    assert b"model_splines" in result.files["model.c"] and result.bound < 1e-4
    assert_sound(result, tmp_path)
    gcc(tmp_path, STRICT, "-fsanitize=undefined,address -fno-sanitize-recover model.c model_selftest.c")
    assert subprocess.run([tmp_path / "a.out"], capture_output=True).returncode == 0


def test_a_spline_whose_end_piece_runs_far_on_keeps_its_digits(tmp_path):
    basis = Clamped.uniform(3, -1, -0.8, 8)
    line = np.convolve([-1] * 2 + list(basis.knots) + [-0.8] * 2, np.ones(3) / 3, "valid")
    result = export(single(edge(0, basis, *line)), dtype="float32", unroll=False)
    assert b"model_polynomials" not in result.files["model.c"] and result.bound < 1e-5
    assert_sound(result, tmp_path)


@pytest.mark.parametrize(("box", "coefficients"), [((-1.0, 1.5), 13), ((-1.5, 1.0), 13)])
def test_even_knots_go_on_evenly_and_are_not_stored(box, coefficients, tmp_path):
    spline = edge(0, Clamped.uniform(3, -1, 1, 8), 0, *np.sin(np.arange(10)))
    result = export(single(spline, box=[box]), dtype="float32", unroll=False)
    (table,) = tables_of(result)
    assert "positions" not in table["grid"] and len(table["coefficients"]) == coefficients
    assert_sound(result, tmp_path)


def polynomial_model():
    """Twelve stored numbers, as `compress` leaves them for a smooth function of two inputs."""
    graph = Graph(2)
    inner = edge(0, Pieces(5), 0, 1.5, 0.1, -2.4, -0.1, 0.9), edge(1, Pieces(2), 0, 0.02, 0.5)
    (hidden,) = graph.add(Sum(1, inner))
    outer = edge(hidden, Pieces(4), 0, 2.0, 2.1, 1.3, 0.6)
    return graph.model(graph.add(Sum(1, (outer,), [1.0])), box=[[-1.0, 1.0]] * 2)


def test_a_small_model_is_unrolled_and_holds_only_its_own_numbers(tmp_path):
    model = polynomial_model()
    result = export(model, eps="1%")
    assert b"model_bytes" not in result.files["model.c"]
    assert result.bundle.notes["costs_after"]["data_bytes"] == 4 * (model.numbers + result.box.size)
    assert_sound(result, tmp_path)


@pytest.mark.parametrize("unroll", [False, True])
@pytest.mark.parametrize("name", quick_first(1, ["hard", "pykan", "staircase", "formula", "soft", "mixed"]))
def test_either_form_of_the_code_can_be_asked_for(name, unroll, tmp_path):
    result = export(source(name), unroll=unroll)
    assert (b"model_bytes" in result.files["model.c"]) != unroll
    assert_sound(result, tmp_path)
    gcc(tmp_path, STRICT, "model.c model_selftest.c -o selftest")
    assert subprocess.run([tmp_path / "selftest"], capture_output=True).returncode == 0


@pytest.mark.parametrize("options", [{"to": "onnx"}, {"to": "pykan"}, {"dtype": "int16"}])
def test_only_float_c_can_be_unrolled(options):
    with pytest.raises(InputError, match="Only float C"):
        export(source("constant"), unroll=True, **options)


@pytest.mark.parametrize("normalise", quick_first(1, [layer_norm, rms_norm]))
def test_a_norm_keeps_its_digits_where_the_variance_vanishes(normalise, tmp_path):
    result = export(bare(normalise), dtype="float32", timeout=5)
    assert_sound(result, tmp_path, np.vstack([sample(result), AWKWARD_POINTS.astype(np.float32)]))
    assert result.bound < 1e-3


def test_a_sliver_at_a_splines_end_is_left_out(tmp_path):
    basis = Clamped(3, (-1.0, -1 + 1e-8, 0.3, 1.0))
    result = export(single(edge(0, basis, 0, 1e-8, 1, -1, 2, 0.5)), eps=1e-4, unroll=False)
    assert b"model_polynomials" not in result.files["model.c"]
    assert_sound(result, tmp_path)


def test_a_spline_model_needs_no_library(tmp_path):
    write(exported("pykan"), tmp_path)
    gcc(
        tmp_path,
        STRICT,
        "-shared -fPIC -nostdlib -fno-stack-protector -Wl,--no-undefined model.c -o model.so",
    )
    assert b"math.h" not in exported("pykan").files["model.c"]


def test_the_code_keeps_its_assumptions_under_other_flags(tmp_path):
    result = exported("pykan")
    points = sample(result)
    (tmp_path / "native").mkdir()
    native = compiled(result, tmp_path / "native", "-O3 -march=native")
    assert (native(points)[0] == compiled(result, tmp_path)(points)[0]).all()
    assert "The proof does not hold" in gcc(tmp_path, "-ffast-math -c model.c", check=False).stderr


def test_double_code_refuses_single_precision_constants(tmp_path):
    write(exported("constant", "c", "float64"), tmp_path)
    assert "needs_double" in gcc(tmp_path, "-fsingle-precision-constant -c model.c", check=False).stderr


def test_the_selftest_notices_a_changed_last_bit(tmp_path):
    write(exported("pykan"), tmp_path)
    text = (tmp_path / "model.c").read_text()
    (tmp_path / "model.c").write_text(text.replace("y[0] = ", "y[0] = 0x1.000002p0f * "))
    gcc(tmp_path, "model.c model_selftest.c -o selftest")
    assert b"FAILED" in subprocess.run([tmp_path / "selftest"], capture_output=True).stdout


def test_names_stay_text(tmp_path):
    model = replace(source("constant"), input_names=("*/ #error ??/\n é \\",), output_names=("/* {name}",))
    result = export(model, name="Pump_2")
    assert list(result.files) == ["Pump_2.c", "Pump_2.h"]
    assert_sound(result, tmp_path)
