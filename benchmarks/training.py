"""CPU time to reach one test RMSE on exp(sin πx + y²) with widths [2, 5, 1]: pykan's L-BFGS against `train`.

pykan takes 50 steps on each of the grids 3, 5 and 10, and is charged only up to its best grid. `train` must
match that RMSE on the same test points; every attempt counts towards its time. Needs torch and pykan.
"""

import argparse
import contextlib
import io
import tempfile
import time

import numpy as np
import torch
from kan import KAN

from polyverify import train
from polyverify.arrays import Floats

TARGET = 10


def pykan_run(x: Floats, y: Floats, seed: int) -> tuple[float, float]:
    """Its best test RMSE, and the CPU seconds until then."""
    parts = [torch.tensor(part, dtype=torch.float32) for array in (x, y) for part in np.split(array, 2)]
    dataset = dict(zip(("train_input", "test_input", "train_label", "test_label"), parts, strict=True))
    stages, start = [], time.process_time()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        model = KAN(width=[2, 5, 1], grid=3, k=3, seed=seed, ckpt_path=folder, symbolic_enabled=False)
        for grid in (3, 5, 10):
            model = model if grid == 3 else model.refine(grid)
            model.fit(dataset, opt="LBFGS", steps=50)
            with torch.no_grad():
                errors = model(dataset["test_input"]) - dataset["test_label"]
            stages.append((float(errors.square().mean().sqrt()), time.process_time() - start))
    return min(stages)


def own_run(x: Floats, y: Floats, seed: int, goal: float) -> tuple[float, float]:
    (x_train, x_test), (y_train, y_test), start = np.split(x, 2), np.split(y, 2), time.process_time()
    for margin in (1, 0.3, 0.1):
        result = train(
            (x_train, y_train), test=(x_test, y_test), width="2,5,1", rmse=margin * goal, seed=seed
        )
        if result.test_rmse <= goal:
            return result.test_rmse, time.process_time() - start
    return result.test_rmse, np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    torch.set_num_threads(1)
    ratios = []
    for seed in range(parser.parse_args().seeds):
        x = np.random.default_rng(seed).uniform(-1, 1, (2000, 2))
        y = np.exp(np.sin(np.pi * x[:, :1]) + x[:, 1:] ** 2)
        goal, theirs = pykan_run(x, y, seed)
        reached, ours = own_run(x, y, seed, goal)
        ratios.append(theirs / ours)
        print(
            f"seed {seed}: pykan {goal:.2g} in {theirs:.1f} s, polyverify {reached:.2g} in {ours:.2f} s, "
            f"ratio {ratios[-1]:.0f}",
            flush=True,
        )
    print(f"median ratio {np.median(ratios):.0f} (target: at least {TARGET})")
    raise SystemExit(int(np.median(ratios) < TARGET))


if __name__ == "__main__":
    main()
