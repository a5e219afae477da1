"""Packed C: its size, and that its reader gets back every number of the program."""

import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from polyverify import export
from polyverify.checker.claims.export.floats import printed
from polyverify.checker.claims.export.program import Tables
from polyverify.model import Function
from tests.exporters.models import (
    STRICT,
    analysis_of,
    compiled,
    edge,
    errors,
    exported,
    gcc,
    narrowed,
    sample,
    single,
    write,
)
from tests.marks import quick_first


def program(result):
    return analysis_of(result.bundle, result.bundle.certificate).code


def assert_same_bits(result, code, folder):
    """The C that is printed for `code` gives what the checker computes for it, under the sanitiser."""
    bundle = result.bundle
    files = printed(code, bundle.claim, bundle.model("original.json").content, "")
    reprinted = SimpleNamespace(
        bundle=SimpleNamespace(files=files, claim=bundle.claim), box=result.box, bounds=result.bounds
    )
    points = sample(result, 2000)
    outputs, _ = compiled(
        reprinted, folder, STRICT + " -fsanitize=undefined -fsanitize-undefined-trap-on-error"
    )(points)
    assert (outputs == code(points)[0]).all()


def test_a_model_after_knot_removal_takes_at_most_four_bytes_a_number(tmp_path):
    result = exported("removed")
    write(result, tmp_path)
    gcc(tmp_path, "-Os -c model.c")
    sections = subprocess.run(["size", "-A", tmp_path / "model.o"], capture_output=True, text=True).stdout
    compiled_bytes = sum(int(line.split()[1]) for line in sections.splitlines() if line.startswith(".rodata"))
    stated = result.bundle.notes["costs_after"]["data_bytes"]
    assert abs(compiled_bytes - stated) < 100
    assert stated <= 4 * result.bundle.model("compressed.json").numbers


def test_activations_with_different_scales_share_one_table():
    calls = [
        line
        for line in exported("removed").files["model.c"].decode().splitlines()
        if "    model_sum(" in line
    ]
    assert len(calls) == 6 and len({line.partition(",")[0] for line in calls}) == 3


@pytest.mark.parametrize("name", quick_first(1, ["removed", "pykan", "mixed", "staircase"]))
def test_the_reader_stays_within_its_arrays(name, tmp_path):
    write(exported(name), tmp_path)
    gcc(tmp_path, STRICT, "-fsanitize=undefined,address -fno-sanitize-recover model.c model_selftest.c")
    assert subprocess.run([tmp_path / "a.out"], capture_output=True).returncode == 0


@pytest.mark.parametrize("dtype", quick_first(1, ["float32", "float64"]))
@pytest.mark.parametrize("exponent", quick_first(3, [-46, -15, 15, -47, -16, 16, 0]))
def test_numbers_of_every_width_come_back_exactly(exponent, dtype, tmp_path):
    """The output's edges get the extreme integers of one width each, on steps at the ends of what a block holds."""
    result, rng = exported("removed", "c", dtype), np.random.default_rng(0)
    code, widths = program(result), iter(np.resize([1, 2, 8, 24, 25, 26, 17], 99).tolist())

    def extreme(table):
        half = 1 << (next(widths) - 1)
        integers = rng.choice([-half, half - 1, -1], table.coefficients.shape)
        return replace(table, coefficients=code.precision.nearest(np.ldexp(integers, exponent)))

    last = max(place for place, step in enumerate(code.steps) if step.operation == "sum")
    layer = Tables(np.zeros(1), list(map(extreme, code.steps[last].parameter.tables)))
    steps = [*code.steps[:last], replace(code.steps[last], parameter=layer), *code.steps[last + 1 :]]
    assert_same_bits(result, replace(code, steps=steps), tmp_path)


@pytest.mark.parametrize("name", quick_first(1, ["removed", "pykan", "mixed"]))
def test_a_program_that_is_not_packed_is_printed_with_an_index(name, tmp_path):
    result = exported(name)
    assert_same_bits(result, replace(program(result), packed=False), tmp_path)
    assert "model_tables" in (tmp_path / "model.c").read_text()


def test_an_edge_that_is_steep_only_beyond_its_nodes_reach_stays_in_float32(tmp_path):
    result = narrowed()
    assert result.dtype == "float32" and "ranges" in result.bundle.certificate["proof"]
    points = sample(result)
    assert errors(result, points, compiled(result, tmp_path)(points)[0]).max() <= result.bound <= 1e-3


@pytest.mark.parametrize("name", ["relu", "abs"])
@pytest.mark.parametrize("radius", [1.0, 1e6])
def test_a_kink_at_zero_is_packed_in_float64(name, radius, tmp_path):
    """Its middle piece is one subnormal wide."""
    model = single(edge(0, Function(name), 0.7), box=[[-radius, radius]])
    result = export(model, dtype="float64", unroll=False)
    points = sample(result, 200)
    outputs, _ = compiled(result, tmp_path)(points)
    assert errors(result, points, outputs).max() <= result.bound < 1e-9 * radius
