"""From a table with a non-convex feasible region to a small model with proofs: train, audit and compress.

The table is made up: the yield of A -> B -> C in a batch reactor, which is 0 where a run is not allowed.
"""

import argparse
from pathlib import Path

import numpy as np

import polyverify
from polyverify.digits import above, enclosure

# Enough conversion, little enough decay, and outside a window in which the batch foams.
FEASIBLE = (
    "hours * exp((kelvin - 360) / 25) >= 1.5 and hours * exp((kelvin - 360) / 15) <= 25"
    " and not ((kelvin - 360) / 9)**2 + ((hours - 5) / 1.5)**2 <= 1"
)
ROWS = 1500
NOISE = 0.2
EPS = 0.5  # percentage points of yield


def write_table(path: Path) -> None:
    rng = np.random.default_rng(0)
    kelvin, hours = rng.uniform(320, 400, ROWS), rng.uniform(1, 10, ROWS)
    forms, decays = 0.5 * np.exp((kelvin - 360) / 25), 0.02 * np.exp((kelvin - 360) / 15)
    percent = 100 * forms / (forms - decays) * (np.exp(-decays * hours) - np.exp(-forms * hours))
    allowed = polyverify.Region.parse(FEASIBLE, ["kelvin", "hours"]).contains(np.c_[kelvin, hours])
    rows = np.c_[kelvin, hours, np.where(allowed, percent + rng.normal(0, NOISE, ROWS), 0)]
    np.savetxt(path, rows, delimiter=",", header="kelvin,hours,yield", comments="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new or empty folder for the table, model and bundles")
    folder = parser.parse_args().folder
    if folder.is_file() or any(folder.glob("*")):
        parser.error(f"{folder} is in use; give a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    write_table(folder / "runs.csv")

    trained = polyverify.train(folder / "runs.csv", "yield", region=FEASIBLE, variant="multiplicative")
    trained.save(folder / "model.json")
    print(f"train     test RMSE {trained.test_rmse:.3g} with noise {NOISE}; κ = {trained.kappas[0]:g}")

    audit = polyverify.audit(trained.model)
    audit.save(folder / "audit")
    print(f"audit     {audit.verdict}; the region's area is in {enclosure(audit.volume, 4)} kelvin-hours")

    small = polyverify.compress(trained.model, EPS)
    small.save(folder / "compressed")
    sizes = f"{trained.model.numbers} numbers to {small.model.numbers}"
    print(f"compress  {small.verdict}; {sizes}, within {above(small.bound)} on both sides of the boundary")

    for bundle in ("audit", "compressed"):
        print(f"check     {bundle}: {polyverify.check(folder / bundle).verdict}")


if __name__ == "__main__":
    main()
