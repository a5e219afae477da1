"""Rerun the experiments in section 4 of the GRS-KAN paper, and write a table and figures.

Needs scikit-learn for the MLP baseline.
"""

import argparse
from pathlib import Path

from grs_kan.experiments import QUICK, Effort, runs
from grs_kan.figures import figures
from grs_kan.tables import Results, markdown
from grs_kan.tasks import TASKS
from threadpoolctl import threadpool_limits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new or empty folder for results.md and the figures")
    parser.add_argument("--quick", action="store_true", help="one seed, coarse grids and a short sweep")
    options = parser.parse_args()
    if options.folder.is_file() or any(options.folder.glob("*")):
        parser.error(f"{options.folder} is in use; give a new or empty folder")
    options.folder.mkdir(parents=True, exist_ok=True)

    effort, results = QUICK if options.quick else Effort(), Results()
    with threadpool_limits(1):
        for seed in range(effort.seeds):
            for run in (run for name in TASKS for run in runs(name, seed, effort)):
                results.setdefault((run.task, run.method), []).append(run)
                floor = f", floor {run.floor:.3g}" if run.floor else ""
                print(f"seed {seed}, {run.task}, {run.method}: test RMSE {run.rmse:.3g}{floor}", flush=True)

    (options.folder / "results.md").write_text(markdown(results, effort.seeds), encoding="utf-8")
    for name, figure in figures(results, effort.kappas):
        figure.savefig(options.folder / f"{name}.png", dpi=110)
    print(f"The table is in {options.folder / 'results.md'}, and the figures are beside it.")


if __name__ == "__main__":
    main()
