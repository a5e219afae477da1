"""Write the models and tables that `every_call.py` times: `python generated_inputs.py FOLDER SEED`.

The folders `small` and `large` get files of the same names, and a large one holds ten times as much.
"""

import json
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests.networks import perturbed, smooth_kan
from tests.wide_networks import rescaled

LOWEST, HIGHEST = 20.0, 40.0


def network(widths, seed):
    """A KAN with noisy edges and a scaler in front."""
    noisy = perturbed(smooth_kan(widths, seed, grid=6), 0.03, seed)
    return rescaled(noisy, (HIGHEST - LOWEST) / 2, (HIGHEST + LOWEST) / 2, 1.0)


def write_table(path, rows):
    header = ",".join(f"x{place}" for place in range(rows.shape[1]))
    np.savetxt(path, rows, "%.6g", ",", header=header, comments="")


def discs(count, rng):
    """A union of discs in the square from -1 to 1, as a condition."""
    centres = rng.uniform(-0.7, 0.7, (count, 2))
    return " or ".join(f"(x{-a:+.3f})**2 + (y{-b:+.3f})**2 <= {0.2 / count:.4f}" for a, b in centres)


def write_inputs(folder, scale, seed):
    rng = np.random.default_rng(seed)
    folder.mkdir()
    wide = network([6, 4, 1] if scale == 1 else [34, 8, 1], seed)
    narrow = network([2, 3 * scale, 1], seed)
    fixed = network([6, 4, 1], seed)
    models = {"wide": wide, "copy": perturbed(wide, 0.003, seed), "narrow": narrow, "fixed": fixed}
    for name, model in (models | {"classifier": network([6, 4, 3], seed)}).items():
        (folder / f"{name}.json").write_bytes(model.to_bytes())

    def random_rows(count, inputs=6):
        return rng.uniform(LOWEST, HIGHEST, (count, inputs))

    points = random_rows(30_000 * scale)
    np.save(folder / "points.npy", points)
    write_table(folder / "points.csv", points)
    write_table(folder / "rows.csv", random_rows(50 * scale))
    rows = random_rows(300 * scale)
    targets = fixed(rows) + rng.normal(0, 0.02, (len(rows), 1))
    write_table(folder / "training.csv", np.hstack([rows, targets]))
    median = np.median(narrow(random_rows(1000, inputs=2)))
    texts = {"specification": f"y0 >= {median:.4f}", "discs": discs(2 * scale, rng)}
    (folder / "texts.json").write_text(json.dumps(texts), encoding="utf-8")
    np.save(folder / "heights.npy", np.sin(np.linspace(0, 4, 30 * scale)) + rng.normal(0, 0.01, 30 * scale))


if __name__ == "__main__":
    for size, scale in ("small", 1), ("large", 10):
        write_inputs(Path(sys.argv[1]) / size, scale, int(sys.argv[2]))
