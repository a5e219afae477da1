"""CPU time and peak memory of each command and each Python function, on a small input and one ten times larger.

A command is a fresh process that writes its bundle and report. A function has a process of its own, and is timed after
one call on the small input, so without imports; its memory is that of the whole process. Everything runs on one
thread. Peak memory is read as Linux reports it.
"""

import argparse
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

SIZES = "small", "large"
EDGES = "28 to 280 edges"


class Case(NamedTuple):
    """What grows, and the command's arguments if there is one. `{name}` is an entry of `texts.json`."""

    growth: str
    command: str | None
    has_function: bool = True


CASES = {
    "inspect": Case(EDGES, "wide.json", has_function=False),
    "load": Case(EDGES, None),
    "eval": Case("30,000 to 300,000 rows", "fixed.json points.csv -o values.csv", has_function=False),
    "model(x)": Case("30,000 to 300,000 rows", None),
    "bounds": Case(EDGES, "wide.json --jobs 1 -o bounds"),
    "certify": Case(EDGES, "wide.json copy.json --jobs 1 -o certify"),
    "check": Case(EDGES, "certify"),
    "report": Case(EDGES, "certify", has_function=False),
    "compress": Case(EDGES, "wide.json --eps 2% --effort 0.05 --jobs 1 -o compress"),
    "export": Case(EDGES, "wide.json -o export"),
    "regions": Case("9 to 90 edges", "narrow.json --refine 2000 -o regions"),
    "mergeable": Case("30 to 300 knots", None),
    "audit": Case("2 to 20 discs", "--region '{discs}' --box=-1:1 -o audit"),
    "space": Case("9 to 90 edges", "narrow.json --require '{specification}' --jobs 1 -o space"),
    "robust": Case("50 to 500 rows", "classifier.json rows.csv --radius 2% --jobs 1 -o robust"),
    "train": Case("300 to 3,000 rows", "training.csv --target x6 --width 6,3,1 --starts 1 -o train"),
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    verdict: str = ""


def texts_in(folder):
    return json.loads((folder / "texts.json").read_text(encoding="utf-8"))


def function_call(name):
    """The case's call on the files of the working directory, with its arguments made beforehand."""
    # A child's peak memory starts at its parent's, so the parent imports none of these.
    import numpy as np

    import polyverify as pv

    texts, points = texts_in(Path()), np.load("points.npy", mmap_mode="r")
    if name == "mergeable":
        from scipy.interpolate import CubicSpline

        heights = np.load("heights.npy")
        spline = CubicSpline(np.linspace(0, 1, len(heights)), heights)
        return lambda: pv.mergeable(spline, 0, 1, degree=3, eps=0.1)
    fixed = pv.load("fixed.json")
    return {
        "load": lambda: pv.load("wide.json"),
        "model(x)": lambda: fixed(points),
        "bounds": lambda: pv.bounds("wide.json", jobs=1),
        "certify": lambda: pv.certify("wide.json", "copy.json", jobs=1),
        "check": lambda: pv.check("certify"),
        "compress": lambda: pv.compress("wide.json", "2%", effort=0.05, jobs=1),
        "export": lambda: pv.export("wide.json"),
        "regions": lambda: pv.regions("narrow.json", refine=2000),
        "audit": lambda: pv.audit(texts["discs"], "-1:1"),
        "space": lambda: pv.space("narrow.json", texts["specification"], jobs=1),
        "robust": lambda: pv.robust("classifier.json", "rows.csv", "2%", jobs=1),
        "train": lambda: pv.train("training.csv", "x6", width=[6, 3, 1], starts=1),
    }[name]


def function_cost(name, folder):
    """One call in this process."""
    with chdir(folder):
        call = function_call(name)
        start = time.process_time()
        result = call()
        seconds = time.process_time() - start
    verdict = "timed out" if getattr(result, "timed_out", False) else getattr(result, "verdict", "")
    return Cost(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, verdict)


def function_costs(name, root):
    """Both sizes, in a fresh process."""
    arguments = [sys.executable, __file__, name, "--call-in", root]
    printed = subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout
    return [Cost(*cost) for cost in json.loads(printed)]


def command_cost(name, folder):
    """One command in a fresh process."""
    words = shlex.split(CASES[name].command.format(**texts_in(folder)))
    arguments = [sys.executable, "-c", "from polyverify.cli.main import main; main()", name, *words]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(arguments, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        printed = log.read()
    if process.returncode not in (0, 1, 3) or "Traceback" in printed:
        raise SystemExit(f"{name} failed with status {process.returncode}:\n{printed}")
    verdict = {0: "", 1: "refuted", 3: "undecided"}[process.returncode]
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, verdict)


def print_row(name, through, small, large):
    verdicts = {small.verdict, large.verdict} - {"", "proved", "accepted"}
    print(
        f"{name:10}{through:9}{CASES[name].growth:23}{small.seconds:8.3f}{large.seconds:8.3f}"
        f"{large.seconds / small.seconds:7.1f}{small.megabytes:9.0f}{large.megabytes:9.0f}",
        *sorted(verdicts),
        flush=True,
    )


def run_cases(names, through, root):
    """Print a row for each case, and for each way to call it."""
    folders = [root / size for size in SIZES]
    # The first search after an installation compiles its kernels.
    command_cost("bounds", folders[1])
    (folders[1] / "bounds").rename(root / "first")
    print(f"{'call':10}{'through':9}{'input':23} small s large s  ratio small MB large MB")
    for name in names:
        if name in ("check", "report") and not (folders[0] / "certify").exists():
            for folder in folders:
                command_cost("certify", folder)
        if CASES[name].command and "command" in through:
            print_row(name, "command", *(command_cost(name, folder) for folder in folders))
        if CASES[name].has_function and "python" in through:
            print_row(name, "python", *function_costs(name, root))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"only these of {', '.join(CASES)}")
    parser.add_argument("--through", choices=["command", "python"], help="only this way to call")
    parser.add_argument("--seed", type=int, default=0, help="of the generated inputs")
    parser.add_argument("--call-in", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(CASES):
        parser.error(f"there is no case {min(unknown)!r}")
    if options.call_in:
        costs = [function_cost(options.names[0], options.call_in / size) for size in ("small", *SIZES)]
        print(json.dumps(costs[1:]))
        return
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as root:
        generator = Path(__file__).with_name("generated_inputs.py")
        subprocess.run([sys.executable, generator, root, str(options.seed)], check=True)
        names = [name for name in CASES if name in options.names or not options.names]
        run_cases(names, [options.through] if options.through else ["command", "python"], Path(root))


if __name__ == "__main__":
    main()
