"""Trained models go straight into the analyses, and the examples run."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import polyverify
from tests.training.tasks import RECTANGLE, table, uniform

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def across_the_boundary(box):
    """The rectangle's sides, copies of them from one float to 0.05 away, and points all over the box."""
    along, ones = np.linspace(-1, 1, 801), np.ones(801)
    square = np.vstack([np.c_[along, ones], np.c_[along, -ones], np.c_[ones, along], np.c_[-ones, along]])
    shifts = [0, *(sign * shift for sign in (1, -1) for shift in np.geomspace(2.3e-16, 0.1, 16))]
    return np.clip(np.vstack([uniform(50_000), *(square * (0.5, 0.4) * (1 + s) for s in shifts)]), *box.T)


@pytest.mark.parametrize(
    ("name", "variant", "kappa"),
    [("jump", "additive", None), ("masked", "multiplicative", None), ("jump", "agnostic", 200)],
)
def test_a_gated_model_is_compressed_bounded_and_audited(name, variant, kappa):
    model = polyverify.train(table(name), region=RECTANGLE, variant=variant, kappa=kappa, starts=2).model
    points = across_the_boundary(model.box)
    values = model(points)
    small = polyverify.compress(model, 0.01, timeout=20, effort=0.3)
    assert small.verdict == "proved" and small.model.numbers < model.numbers
    assert np.abs(small.model(points) - values).max() <= small.bound <= 0.01
    (output,) = polyverify.bounds(model, gap=0.02, timeout=10).outputs
    assert output.min[0] <= values.min() < values.max() <= output.max[1]
    assert output.max[1] - output.min[0] < 1.1 * np.ptp(values)
    lo, hi = polyverify.audit(model, timeout=10).volume
    assert lo <= 0.8 <= hi


def test_a_formula_is_proved_close_across_a_hard_gate():
    result = polyverify.train(table("jump"), region=RECTANGLE, variant="additive", snap=True)
    points, formula = across_the_boundary(result.model.box), result.formula
    assert str(formula.expressions[0]) == "2*gate + y**2 + sin(pi*x)"
    assert np.abs(formula.model(points) - result.model(points)).max() <= formula.distance.bound < 1e-3


def example(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def test_the_paper_example(tmp_path):
    pytest.importorskip("sklearn")
    example("grs_kan_paper.py", tmp_path, "--quick")
    results = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert all(f"`{found}` (1 of 1)" in results for found in ("x*y", "smooth", "additive", "multiplicative"))
    assert len(list(tmp_path.glob("*.png"))) == 8


def test_the_design_space_example(tmp_path):
    printed = example("design_space.py", tmp_path)
    assert printed.count("proved") == printed.count("accepted") == 3
    good, batches = map(int, re.search(r"(\d+) of (\d+) simulated batches in the region", printed).groups())
    assert good >= 0.98 * batches > 600


def test_the_feasible_region_example(tmp_path):
    printed = example("feasible_region.py", tmp_path)
    assert printed.count("proved") == printed.count("accepted") == 2


def test_the_example_gate_passes():
    example = EXAMPLES / "test_model_gate.py"
    run = subprocess.run([sys.executable, "-m", "pytest", example], capture_output=True, text=True)
    assert run.returncode == 0 and "5 passed" in run.stdout, run.stdout
