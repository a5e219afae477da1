"""From a table of graded castings to a small classifier that provably keeps its class.

The table is simulated here: a casting's grade follows from four process settings and some noise.
"""

import argparse
from pathlib import Path

import numpy as np

import polyverify
from polyverify.digits import above, below

MARGIN = 1.0  # in logits: the top class is then about 2.7 times as likely as the next
INPUTS = "temperature", "pressure", "cooling", "silicon"


def write_table(path: Path, count: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    settings = rng.uniform([640, 40, 5, 6], [720, 110, 40, 12], (count, 4)).round(1)
    temperature, pressure, cooling, silicon = settings.T
    porosity = ((temperature - 675) / 30) ** 2 + 60 / pressure + rng.normal(0, 0.05, count)
    stress = 14 / cooling + ((silicon - 9) / 3) ** 2 + rng.normal(0, 0.05, count)
    grades = np.where(
        np.maximum(porosity, stress) < 1.5, "good", np.where(porosity > stress, "porous", "cracked")
    )
    lines = (",".join([*map(str, row), grade]) for row, grade in zip(settings.tolist(), grades, strict=True))
    path.write_text("\n".join([",".join([*INPUTS, "grade"]), *lines]) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the tables and the bundles go")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    write_table(table := folder / "castings.csv", 1200, seed=0)

    trained = polyverify.train(table, "grade", width="4,3,3", grid="5", starts=1)
    print(f"trained on {', '.join(trained.classes)}: {trained.test_accuracy:.1%} of the test rows are right")

    small = polyverify.compress(trained.model, keep_class=MARGIN, box_from=table, effort=0.3)
    small.save(folder / "compressed", overwrite=True)
    assert small.margin is not None and small.row_counts is not None
    print(
        f"{small.numbers_before} -> {small.numbers_after} numbers; it is {small.verdict} that the class is kept "
        f"wherever it leads by more than {above(small.margin)}, as on {small.row_counts.beyond_margin} of the "
        f"{small.row_counts.rows} rows"
    )

    # The sensors read to within these amounts. Which grades can the small model be trusted with?
    sensors = {"temperature": 1.5, "pressure": 1, "cooling": 0.5, "silicon": 0.1}
    steady = polyverify.robust(small.model, table, sensors)
    steady.save(folder / "robust", overwrite=True)
    print(
        f"for {below(100 * steady.share_proved, 3)}% of the rows it is proved that no sensor error changes the grade"
    )


if __name__ == "__main__":
    main()
