"""From a batch reactor's equations to a trained model, its proved design space, and a gate in C.

The reactor is the design-space benchmark of Kucherenko and others: 2A -> B -> C, run for a time at a temperature.
A batch is good if the purity of B is at least 0.8 and the profit at least 128.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

import polyverify
from polyverify.digits import above
from polyverify.model.boxes import box_text

FEED = 2000.0  # of A
BOX = "time=250:350,temperature=250:300"
SPECIFICATION = "purity >= 0.8 and profit >= 128"
SET_POINT = {"time": 305, "temperature": 286}
ROWS = 600


def simulate(time: np.ndarray, temperature: np.ndarray) -> dict[str, np.ndarray]:
    """All batches at once, each on a clock that runs from 0 to 1."""
    forms, decays = 0.0641 * np.exp(-2500.2 / temperature), 9938.1 * np.exp(-5000.1 / temperature)

    def rates(_: float, state: np.ndarray) -> np.ndarray:
        a, b, _c = state.reshape(3, -1)
        return (time * np.array([-2 * forms * a**2, forms * a**2 - decays * b, decays * b])).ravel()

    start = np.repeat([FEED, 0.0, 0.0], len(time))
    a, b, c = solve_ivp(rates, (0, 1), start, rtol=1e-9, atol=1e-9).y[:, -1].reshape(3, -1)
    profit = (100 * b - 20 * FEED) / (time + 30)
    return {"time": time, "temperature": temperature, "purity": b / (a + b + c), "profit": profit}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new or empty folder for the bundles")
    folder = parser.parse_args().folder
    if folder.is_file() or any(folder.glob("*")):
        parser.error(f"{folder} is in use; give a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)

    rng = np.random.default_rng(0)
    runs = simulate(rng.uniform(250, 350, ROWS), rng.uniform(250, 300, ROWS))
    trained = polyverify.train(runs, ["purity", "profit"], box=BOX, width="2,5,2", grid=5, starts=1)
    print(f"train   {trained.model.numbers} numbers from {ROWS} simulated batches")

    found = polyverify.space(trained.model, SPECIFICATION, around=SET_POINT)
    found.save(folder / "space", title="Batch reactor")
    print(f"space   {found.headline}")
    print(f"ranges  {box_text(found.largest_box, trained.model.input_names)}")
    print(f"region  {found.region_text}")

    # The proof is about the model. Whether the model is right about the reactor can only be measured.
    points = rng.uniform([250, 250], [350, 300], (5000, 2))
    true = simulate(*points[found.region.contains(points)].T)
    good = (true["purity"] >= 0.8) & (true["profit"] >= 128)
    print(f"truth   {good.sum()} of {len(good)} simulated batches in the region are good")

    gate = found.gate(kappa=200)
    audit = polyverify.audit(gate)
    audit.save(folder / "audit")
    print(f"audit   {audit.headline}")

    code = polyverify.export(gate, "c", name="in_design_space", eps=0.01)
    code.save(folder / "gate")
    print(f"export  {code.verdict}: the C code is within {above(code.bound)} of the gate")

    for bundle in ("space", "audit", "gate"):
        print(f"check   {bundle}: {polyverify.check(folder / bundle).verdict}")


if __name__ == "__main__":
    main()
