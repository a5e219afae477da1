"""A gate for CI: `pytest examples/test_model_gate.py` fails unless the model meets its specification.

In your own project, let the fixture load the model that you ship: `polyverify.load("model.json")`.
Here it trains one, on a simulated pump.
"""

import numpy as np
import pytest

import polyverify

OPERATING_RANGE = "speed=600:3000,flow=0:40"
REQUIREMENTS = ["0 <= head <= 65", "head increasing in speed", "head decreasing in flow"]


def measurements(count, seed):
    rng = np.random.default_rng(seed)
    speed = rng.uniform(600, 3000, count)
    flow = rng.uniform(0, 40, count)
    head = 12 + 50 * (speed / 3000) ** 2 - 0.005 * flow**2 + rng.normal(0, 0.2, count)
    return {"speed": speed, "flow": flow, "head": head}


@pytest.fixture(scope="module")
def model():
    trends = ["speed", "flow=decreasing"]
    return polyverify.train(measurements(400, 0), box=OPERATING_RANGE, monotone=trends, width="2,1").model


def test_it_fits_new_measurements(model):
    rows = measurements(200, 1)
    errors = model(np.column_stack([rows["speed"], rows["flow"]]))[:, 0] - rows["head"]
    assert np.sqrt(np.mean(errors**2)) < 0.3


@pytest.mark.parametrize("requirement", REQUIREMENTS)
def test_it_meets_the_requirement_for_every_input(model, requirement):
    # A result is true only if it is proved, so an undecided one fails too.
    assert polyverify.bounds(model, box=OPERATING_RANGE, require=requirement)


def test_it_stays_near_the_pump_law_and_the_proof_can_be_archived(model, tmp_path):
    law = "12 + 50*(speed/3000)**2 - 0.005*flow**2"
    result = polyverify.certify(model, formula=law, box=OPERATING_RANGE, eps=0.5)
    assert result
    result.save(tmp_path / "proof")
    assert polyverify.check(tmp_path / "proof")
