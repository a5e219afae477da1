"""Integer code: its error against the original, its behaviour as C, and its certificate."""

import copy
import ctypes
import importlib.util
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from polyverify import InputError, Region, compress, export
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.integer.c import IntegerSource
from polyverify.checker.claims.export.integer.claim import IntegerCode
from polyverify.checker.claims.export.integer.errors import deviation
from polyverify.checker.claims.export.integer.program import IntegerProgram
from polyverify.checker.network.graph import Network
from polyverify.compression.quantising import quantise
from polyverify.model import BSpline, Clamped, Function, Graph, Pieces, Product, Sum, Term
from polyverify.model.expressions import parse_formula
from polyverify.readers.norms import layer_norm
from tests.checker.test_norms import behind_a_layer
from tests.exporters.models import (
    SQUARE,
    STRICT,
    compiled,
    edge,
    errors,
    formula,
    gated,
    gcc,
    layer,
    mixed,
    pykan_like,
    single,
    write,
)
from tests.forgery import forged
from tests.networks import smooth_kan

EVERY_INPUT = np.arange(-(2**15), 2**15)[:, None]


def one_input():
    """Its box is not the splines' grid, and its hidden values reach far beyond theirs."""
    graph, rng = Graph(1), np.random.default_rng(4)
    bases = BSpline(3, tuple(np.linspace(-1.6, 1.6, 17))), Function("silu")
    first = layer(graph.inputs, 2, rng, bases)
    hidden = graph.add(Sum(2, (*first.terms, edge(0, Pieces(1), 0, 15))))
    return graph.model(graph.add(layer(hidden, 2, rng, bases)), box=[[-0.93, 0.81]])


def rectified():
    graph, rng = Graph(2), np.random.default_rng(5)
    hidden = graph.add(layer(graph.inputs, 3, rng, [Function("x")]))
    return graph.model(graph.add(layer(hidden, 1, rng, [Function("relu")])), box=[[-2.0, 2.0]] * 2)


def far_from_zero():
    hour = 1.7e9, 1.7e9 + 3600
    graph = Graph(2)
    terms = edge(0, Clamped.uniform(3, *hour, 4), 0, 1, -1, 0.5, 0, 1, 0), edge(1, Function("exp"), 1)
    return graph.model(graph.add(Sum(1, terms, [1e6])), box=[hour, [0.25, 0.25]])


def behind_a_hard_gate(region, branch):
    graph, names = Graph(2), ("x", "y")
    (gate,) = graph.add(Region.parse(region, names).gate(np.inf))
    (masked,) = graph.add(Product(((*graph.add(parse_formula(branch, names)), gate),)))
    terms = edge(masked, Pieces(1), 0, 1), edge(0, Function("sin", 2.0), 1), edge(1, Pieces(1), 0, 1)
    return graph.model(graph.add(Sum(1, terms)), box=SQUARE)


MODELS = {
    "hard gate without a jump": (
        lambda: behind_a_hard_gate("x**2 + y**2 <= 0.49", "0.98 - 2*x**2 - 2*y**2"),
        "2%",
    ),
    "hard gate with a small jump": (lambda: behind_a_hard_gate("x >= 0.2", "0.03 + 0*x"), "1%"),
    "sign": (lambda: single(edge(0, Function("sgn"), 0.01), edge(0, Function("sin"), 1)), "2%"),
    "one input": (one_input, "0.5%"),
    "kinks": (rectified, "0.1%"),
    "far from zero": (far_from_zero, "0.1%"),
    "constant": (lambda: single(edge(0, Pieces(0), 0.1)), 0.001),
    "products": (lambda: pykan_like(scaled=True), "2%"),
    "wide": (lambda: smooth_kan([14, 3, 2]), "2%"),
    "mixed": (mixed, "5%"),
    "formula": (lambda: formula("x * y / (3 + x) + min(x, y)**3 - log(2 + x)"), "1%"),
    "soft gate": (lambda: gated(10.0, "x**2 + y**2 <= 0.49 or y >= 0.8", alpha=0.5), "2%"),
}
MODELS |= {
    f"{name}, streamed": MODELS[name] for name in ("one input", "kinks", "constant", "wide", "products")
}
QUICK = (
    "sign",
    "one input",
    "kinks",
    "far from zero",
    "constant",
    "one input, streamed",
    "constant, streamed",
)
NAMES = [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in MODELS]


@cache
def integer_export(name):
    model, eps = MODELS[name]
    with patch.object(quantise, "_MANY_EDGES", 0 if name.endswith("streamed") else quantise._MANY_EDGES):
        return export(compress(model(), eps, dtype="int16", effort=0.05))


def code_of(bundle, certificate=None):
    certificate = certificate or bundle.certificate
    return IntegerCode(
        Network(bundle.model("compressed.json").content), certificate["box"], certificate["proof"]
    )


def arithmetic_bound(result):
    return code_of(result.bundle).rounding.total


def to_integers(claim, points):
    return np.rint((points - claim["input_offset"]) / claim["input_scale"]).astype(int)


def to_reals(claim, side, integers):
    return claim[f"{side}_offset"] + integers * np.array(claim[f"{side}_scale"])


def points_of(result, count):
    lo, hi = result.box.T
    return np.clip(lo + (hi - lo) * np.random.default_rng(0).uniform(-0.05, 1.05, (count, len(lo))), lo, hi)


@pytest.mark.parametrize("name", NAMES)
def test_the_code_is_within_its_bound_and_gives_the_checkers_bits(name, tmp_path, quiet_floats):
    result = integer_export(name)
    claim, points = result.bundle.claim, points_of(result, 20_000)
    outputs, status = compiled(result, tmp_path)(integers := to_integers(claim, points))
    assert not status.any() and (np.array(result.bounds) <= claim["eps"]).all()
    assert (errors(result, points, to_reals(claim, "output", outputs)) <= result.bounds).all()
    program = code_of(result.bundle).program
    assert (program(integers) == outputs).all()
    # The coefficients' error must not hide a fault in the small bound on the arithmetic.
    exact = result.bundle.model("compressed.json")(points)
    assert (np.abs(to_reals(claim, "output", outputs) - exact) <= arithmetic_bound(result)).all()


@pytest.mark.parametrize("name", NAMES)
def test_the_selftest_passes_under_the_sanitisers(name, tmp_path):
    write(integer_export(name), tmp_path)
    gcc(tmp_path, STRICT, "-Wconversion -fsanitize=undefined -fno-sanitize-recover model.c model_selftest.c")
    assert subprocess.run([tmp_path / "a.out"], capture_output=True).stdout.startswith(b"passed")


@pytest.mark.parametrize("name", ["one input", "one input, streamed"])
def test_every_input_of_a_one_input_model(name, tmp_path, quiet_floats):
    result = integer_export(name)
    claim, (least, greatest) = result.bundle.claim, result.accepted[0]
    write(result, tmp_path)
    (tmp_path / "every.c").write_text(
        '#include <stdio.h>\n#include "model.h"\nint main(void) { for (long q = -32768; q < 32768; q++) {'
        "int16_t x = (int16_t)q, y[2] = {0}; int status = model(&x, y);"
        'printf("%d %d %d ", status, y[0], y[1]); } }\n'
    )
    gcc(tmp_path, STRICT, "-fsanitize=undefined,address -fno-sanitize-recover model.c every.c")
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, check=True).stdout
    rows = np.array(printed.split(), dtype=int).reshape(-1, 3)
    inside = ((least <= EVERY_INPUT) & (greatest >= EVERY_INPUT))[:, 0]
    assert not inside.all() and (rows[:, 0] == ~inside).all()

    program = code_of(result.bundle).program
    assert any(fan.spline.clamped for fan in program.fans)
    assert (program(EVERY_INPUT[inside]) == rows[inside, 1:]).all()
    outputs, arithmetic = to_reals(claim, "output", rows[inside, 1:]), arithmetic_bound(result)
    for side in (-0.5, 0.5):
        points = np.clip(to_reals(claim, "input", EVERY_INPUT[inside] + side), *result.box[0])
        assert (errors(result, points, outputs) <= result.bounds).all()
        seen = np.abs(outputs - result.bundle.model("compressed.json")(points)).max(axis=0)
        assert (arithmetic / 10 < seen).all() and (seen <= arithmetic).all()


@pytest.mark.slow
def test_cutting_the_box_tightens_the_bound_on_a_deep_network(quiet_floats):
    result = export(smooth_kan([2, 3, 3, 3, 1]), dtype="int16", eps="5%", timeout=10)
    program, network = code_of(result.bundle).program, Network(result.bundle.model("compressed.json").content)
    claim, points = result.bundle.claim, points_of(result, 50_000)
    outputs = to_reals(claim, "output", program(to_integers(claim, points)))
    seen = np.abs(outputs - result.bundle.model("compressed.json")(points)).max()
    assert seen <= arithmetic_bound(result) < min(10 * seen, 0.9 * deviation(program, network).total)


def test_each_input_is_refused_just_outside_its_integers(tmp_path):
    result = integer_export("far from zero")
    call, (least, greatest) = compiled(result, tmp_path), result.accepted.T
    assert least[0] == -32768 and greatest[1] < 32767
    assert call([least, greatest, [0, greatest[1] + 1]])[1].tolist() == [0, 0, 1]


def test_the_code_has_no_float_division_or_library(tmp_path):
    write(result := integer_export("one input"), tmp_path)
    code = re.sub(r"/\*.*?\*/", "", result.files["model.c"].decode(), flags=re.S)
    assert not re.search(r"float|double|int64|[/%]", code)
    gcc(tmp_path, STRICT, "-shared -fPIC -nostdlib -fno-stack-protector -Wl,--no-undefined model.c")


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_cortex_m0_gives_the_same_bits(name, tmp_path):
    pytest.importorskip("unicorn")
    if not shutil.which("arm-none-eabi-gcc"):
        pytest.skip("the compiler for ARM is absent")
    path = Path(__file__).parents[2] / "benchmarks" / "cortex_m0.py"
    spec = importlib.util.spec_from_file_location("cortex_m0", path)
    spec.loader.exec_module(cortex_m0 := importlib.util.module_from_spec(spec))
    result = integer_export(name)
    rows = to_integers(result.bundle.claim, points_of(result, 50)).astype(np.int16)
    outputs, _ = compiled(result, tmp_path)(rows)
    measured = cortex_m0.measure(tmp_path, rows, len(result.bounds))
    assert (measured.outputs == outputs).all()
    assert -16 < measured.flash_bytes - result.bundle.notes["costs_after"]["data_bytes"] < 500


@pytest.mark.slow
def test_a_large_jump_is_no_obstacle_if_the_domain_keeps_clear_of_it(tmp_path):
    model, where = behind_a_hard_gate("x + y >= 0.2", "1 + x"), "x0 + x1 >= 0.3 or x0 + x1 <= 0.1"
    result = export(compress(model, "2%", dtype="int16", where=where, effort=0.2))
    claim, points = result.bundle.claim, points_of(result, 20_000)
    outputs, status = compiled(result, tmp_path)(to_integers(claim, points))
    assert status[np.abs(points.sum(axis=1) - 0.2) < 0.1].all() and status.mean() < 0.15
    missed = np.abs(to_reals(claim, "output", outputs) - model(points))[status == 0]
    assert missed.max() <= result.bound <= claim["eps"][0]


def test_a_budget_in_bytes_is_kept_and_more_bytes_give_less_error():
    small, large = (compress(one_input(), max_bytes=limit, effort=0.05) for limit in (150, 300))
    assert 100 < small.bundle.notes["bytes_after"] <= 150 < large.bundle.notes["bytes_after"] <= 300
    assert export(small).bound > 2 * export(large).bound


@pytest.mark.slow
def test_the_commands_take_int16(cli, tmp_path):
    rectified().save(path := tmp_path / "model.json")
    made = cli(
        "compress", path, "--eps", "1%", "--dtype", "int16", "--effort", 0.05, "-o", tmp_path / "small"
    )
    assert made.status == 0 and "bytes in float32" in made.out
    run = cli("export", tmp_path / "small", "-o", tmp_path / "code", "--json")
    assert run.json["dtype"] == "int16" and "multiplications" in run.err
    assert cli("check", tmp_path / "code").status == 0
    assert cli("export", path, "--dtype", "int16", "--eps", "1%", "-o", tmp_path / "bare").status == 0


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: compress(gated(np.inf), "5%", dtype="int16"), "hard gate makes y0 jump by about 2.4"),
        (lambda: compress(rectified(), "1%", dtype="int16", where="x0 * x1 <= 1"), "not linear"),
        (lambda: compress(behind_a_layer(layer_norm), "5%", dtype="int16"), "LayerNorm"),
        (lambda: compress(rectified(), 1e-7, dtype="int16"), "rounding to 16 bits alone"),
        (lambda: compress(single(edge(0, Pieces(0, (0.1,)), 0, 1)), 0.01, dtype="int16"), "No int16 code"),
        (lambda: compress(single(edge(0, Function("sqrt"), 1), box=[[0, 1]]), 0.1, dtype="int16"), "domain"),
        (lambda: compress(rectified(), max_bytes=3), "allow more"),
        (lambda: compress(rectified(), "1%", max_bytes=300), "either --eps or --max-bytes"),
        (lambda: compress(rectified(), "1%", dtype="int8"), "not int16"),
        (lambda: compress(rectified(), "1%", dtype="int16", method="merge"), "drop one"),
        (lambda: export(rectified(), dtype="int16"), "--eps"),
    ],
)
def test_what_cannot_be_done_is_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.parametrize(
    "pattern",
    [r"(model_words\[\d+\] = \{\s+)\d+", r"(model_edges\[\d+\] = \{\s+\{\d+, \d+, )\d+", r"(\* t >> )19"],
    ids=["table entry", "shift", "weights"],
)
def test_edited_code_is_rejected(pattern):
    bundle = integer_export("one input").bundle
    edited = re.sub(pattern, r"\g<1>31", bundle.files["model.c"].decode(), count=1).encode()
    assert "not what the program prints" in forged(bundle, files={"model.c": edited}).reason


def scaled(values, place, factor):
    values[place] = type(values[place])(values[place] * factor)


def without_rounding(certificate):
    certificate.update({key: certificate["compression"][key] for key in ("bound", "bounds")})


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda c: scaled(c["input_scale"], 0, 1.001), "scale is misstated"),
        (lambda c: scaled(c["output_offset"], 1, 1.001), "scale is misstated"),
        (lambda c: c.update(accepted=[[-32768, 32767]]), "scale is misstated"),
        (lambda c: scaled(c["proof"]["grids"][0], 1, 1.5), ""),
        (lambda c: scaled(c["proof"]["grids"][1], 1, 1.5), "no shift"),
        (lambda c: scaled(c["proof"]["grids"][1], 0, 1.001), "not on their node's grid"),
        (lambda c: c["proof"]["grids"][1].__setitem__(2, 2**32), "no integer"),
        (lambda c: c["witness"].update(value=c["bound"]), "overstated"),
        (lambda c: c.update(target="onnx"), "for C"),
        (lambda c: c.update(dtype="float32"), "no meaning"),
        (without_rounding, "bound does not hold"),
        (lambda c: c["proof"].update(parts=0), "no integer"),
        (lambda c: c["proof"].update(streamed=1), "neither true nor false"),
    ],
)
def test_a_false_claim_is_rejected(change, reason):
    result = forged(integer_export("one input").bundle, change)
    assert result.verdict == "rejected" and reason in result.reason


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda grids: None, ""),
        (lambda grids: scaled(grids[1], 2, 0.9), "may leave the range"),
        (lambda grids: scaled(grids[-1], 2, 0.5), "may leave the range"),
        (lambda grids: grids[-1].__setitem__(0, grids[-1][0] + 0.1), "may leave the range"),
        (lambda grids: grids[-1].__setitem__(2, 2**32 - 1), "bound does not hold"),
    ],
)
def test_other_grids_with_matching_code_are_rejected(change, reason, quiet_floats):
    bundle = integer_export("one input").bundle
    certificate = copy.deepcopy(bundle.certificate)
    change(certificate["proof"]["grids"])
    code = code_of(bundle, certificate)
    certificate |= code.interface
    digest = certificate["sha256"]["original.json"]
    files = code.files(certificate, bundle.model("original.json").content, digest)
    given = forged(bundle, lambda own: own.update(certificate), files).reason
    assert reason in given and bool(given) == bool(reason)


def test_code_in_one_layout_does_not_pass_for_the_other():
    for name, streamed in (("one input", True), ("one input, streamed", False)):
        bundle = integer_export(name).bundle
        assert forged(bundle, lambda c, to=streamed: c["proof"].update(streamed=to)).verdict == "rejected"


def test_a_stream_skips_the_nodes_that_a_fan_leaves_out(tmp_path):
    line, graph = BSpline(1, (-2.0, 0.0, 2.0, 4.0, 6.0)), Graph(1)
    term = Term(0, (0, 2), line, [[7.0, 1, 0], [40000.0, 5, 0]], ([3.0, 0.75],))
    network = Network(graph.model(graph.add(Sum(3, (term,)))).content)
    grids = [[0.0, 2.0**-14, 65535], *[[-1.0, 2.0**-14, 2**30]] * 3]
    program = IntegerProgram(network, Interval([0.01], [3.99]), grids, streamed=True)
    source = IntegerSource(program, "model").text
    assert re.search(r"model_edges\[3\] = \{\s+18, 0, 63\s", source)
    (tmp_path / "model.c").write_text(source)
    (tmp_path / "model.h").write_text("#include <stdint.h>\n")
    gcc(tmp_path, STRICT, "-shared -fPIC model.c -o model.so")
    function, y = ctypes.CDLL(str(tmp_path / "model.so")).model, np.zeros(3, np.int16)
    for x in np.array([[-30000], [0], [30000]], np.int16):
        assert function(x.ctypes, y.ctypes) == 0 and (y == program(x[None].astype(int))[0]).all()


@pytest.mark.slow
def test_a_model_with_many_edges_is_proved_without_a_tree_and_uses_its_eps():
    result = compress(smooth_kan([260, 32, 3], grid=5), "1%", dtype="int16", timeout=600)
    notes, eps = result.bundle.notes, np.array(result.bundle.claim["eps"])
    assert notes["integer_proof"]["streamed"] and not result.bundle.certificate["proof"]["trees"]
    assert 0.75 < ((np.array(result.bounds) + notes["integer_rounding"]) / eps).max() <= 1
    assert notes["bytes_before"] > 3 * notes["bytes_after"]


def test_a_forged_coefficient_is_rejected():
    def change(model):
        model["layers"][-1]["terms"][0]["coefficients"][0][5] += 4096.0

    assert (
        "does not hold"
        in forged(integer_export("one input").bundle, files={"compressed.json": change}).reason
    )


def test_no_pointer_leaves_the_words_when_a_short_column_follows_a_long_one():
    """C leaves it undefined even to form such a pointer, and no sanitiser sees that."""
    long, short = BSpline(1, tuple(np.linspace(-2, 2, 65))), BSpline(1, (-2.0, 0.0, 2.0))
    content = copy.deepcopy(single(edge(0, long, *range(63)), edge(0, short, 1)).content)
    for term in content["layers"][0]["terms"]:
        term["factors"] = [[3.0]]
    grids = [[-2.0, 2.0**-14, 65535], [-1.0, 2.0**-14, 2**32 - 1]]
    program = IntegerProgram(Network(content), Interval([-1.0], [1.99]), grids)
    words = int(re.search(r"model_words\[(\d+)\]", IntegerSource(program, "model").text)[1])
    first_column, last_piece = program.fans[0].spline.length, 63
    assert [fan.lowest_bits for fan in program.fans] == [[0], [0]] and words == first_column + last_piece
