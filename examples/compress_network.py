"""Train a KAN, compress it with both methods, and ask the verifier about the result.

The trained model is the one that `polyverify demo` embeds.
"""

import argparse
from pathlib import Path

import numpy as np

import polyverify
from polyverify.digits import above

# The period of a pendulum, to fourth order in its swing.
PHYSICS = "2*pi*sqrt(length/9.81) * (1 + swing**2/16 + 11*swing**4/3072)"
BOX = {"length": (0.2, 2.0), "swing": (0.0, 2.0)}


def trained() -> polyverify.Model:
    rng = np.random.default_rng(0)
    length, swing = (np.append(rng.uniform(*side, 998), side) for side in BOX.values())
    period = 2 * np.pi * np.sqrt(length / 9.81) * (1 + swing**2 / 16 + 11 * swing**4 / 3072)
    table = {"length": length, "swing": swing, "period": period}
    return polyverify.train(table, "period", width="2,5,1", grid="5,12", test_share=0).model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the model and the bundles go")
    folder, model = parser.parse_args().folder, trained()
    model.save(folder / "pendulum.json", overwrite=True)

    for method in ("merge", "best"):
        result = polyverify.compress(model, "0.1%", box=BOX, method=method)
        result.save(folder / method, overwrite=True)
        print(
            f"{method}: {result.numbers_before} -> {result.numbers_after} numbers, {result.verdict} within "
            f"{above(result.bound)}; the checker has {polyverify.check(folder / method).verdict} it"
        )

    distance = polyverify.certify(result.model, formula=PHYSICS)
    print(f"the small model is within {above(distance.bound)} s of the physics")
    wanted = ["0.8 <= period <= 4", "period increasing in length"]
    print(f"{' and '.join(wanted)}: {polyverify.bounds(result.model, require=wanted).verdict}")


if __name__ == "__main__":
    main()
