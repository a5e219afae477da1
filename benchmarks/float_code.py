"""Float C of compressed models: bytes of data, flash and instructions on a Cortex-M0+, and time on this machine.

python benchmarks/float_code.py BUNDLE ... [--unroll | --no-unroll]

Each BUNDLE is a folder from `compress`. Needs gcc, and what cortex_m0.py needs. Flash is that of model.o, without
the soft-float library. Time is CPU time in a batch, at -O2.
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from cortex_m0 import measure

import polyverify

TARGET = 4.0  # bytes of data for each stored number, without the box
POINTS = 20_000

DRIVER = """
#include "model.h"
void batch(long n, const TYPE *x, TYPE *y)
{
    for (long k = 0; k < n; k++) model(x + MODEL_INPUTS * k, y + MODEL_OUTPUTS * k);
}
"""


def run(folder: Path, command: str) -> str:
    return subprocess.run(command.split(), cwd=folder, check=True, capture_output=True, text=True).stdout


def flash_bytes(folder: Path) -> int:
    """The code and the data of model.o."""
    run(folder, "arm-none-eabi-gcc -std=c99 -Os -mcpu=cortex-m0plus -mthumb -c model.c")
    return int(run(folder, "arm-none-eabi-size model.o").splitlines()[1].split()[0])


def nanoseconds(folder: Path, x: np.ndarray, outputs: int) -> float:
    """The time of a call, in the best of seven batches."""
    (folder / "driver.c").write_text(DRIVER.replace("TYPE", "float" if x.itemsize == 4 else "double"))
    run(folder, "gcc -std=c99 -O2 -ffp-contract=off -shared -fPIC model.c driver.c -lm -o model.so")
    batch, y = ctypes.CDLL(str(folder / "model.so")).batch, np.zeros((len(x), outputs), x.dtype)
    rounds = []
    for _ in range(7):
        start = time.process_time()
        batch(ctypes.c_long(len(x)), x.ctypes, y.ctypes)
        rounds.append(time.process_time() - start)
    return 1e9 * min(rounds) / len(x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", type=Path, nargs="+")
    parser.add_argument("--unroll", action=argparse.BooleanOptionalAction)
    options = parser.parse_args()
    print(
        f"Bytes a number are with and without the box (target {TARGET}). `added` is a share of the compression's bound."
    )
    print("model         type    numbers   data  bytes a number  flash  instructions     ns  added")
    for path in options.bundles:
        result = polyverify.export(path, "c", unroll=options.unroll)
        numbers = result.bundle.model("compressed.json").numbers
        data = result.bundle.notes["costs_after"]["data_bytes"]
        x = (
            np.random.default_rng(0)
            .uniform(*result.accepted.T, (POINTS, len(result.box)))
            .astype(result.dtype)
        )
        added = result.bound / result.bundle.claim["compression"]["bound"] - 1
        with tempfile.TemporaryDirectory() as name:
            folder, outputs = Path(name), len(result.bounds)
            for file, content in result.files.items():
                (folder / file).write_bytes(content)
            print(
                f"{path.name:13} {result.dtype} {numbers:7} {data:6} {data / numbers:8.2f}"
                f" {(data - 2 * x[0].nbytes) / numbers:6.2f} {flash_bytes(folder):6}"
                f" {measure(folder, x[:3], outputs).instructions:13.0f} {nanoseconds(folder, x, outputs):6.0f}"
                f" {added:6.2%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
