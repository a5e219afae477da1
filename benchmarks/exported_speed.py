"""The compressed C model against pykan and ONNX Runtime, on one thread, in CPU time.

python benchmarks/exported_speed.py [PYKAN_CHECKPOINT] [--eps 1%]

Without a checkpoint, a [2, 5, 1] network is trained with pykan first. Needs gcc, torch, pykan and onnxruntime.
"""

import argparse
import contextlib
import ctypes
import io
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import kan
import numpy as np
import onnxruntime
import torch

import polyverify

TARGETS = {1: 1000, 100_000: 20}  # by batch: how many times faster than pykan

# At batch 1 each call waits for the one before, so that the time is a latency.
DRIVER = """
#include "model.h"
void batch(long n, const float *x, float *y)
{
    for (long k = 0; k < n; k++) model(x + MODEL_INPUTS * k, y + MODEL_OUTPUTS * k);
}
void one_by_one(long n, const float *x, float *y)
{
    float point[MODEL_INPUTS];
    for (long k = 0; k < n; k++) {
        for (long i = 0; i < MODEL_INPUTS; i++) point[i] = x[MODEL_INPUTS * k + i] + 0 * y[0];
        model(point, y);
    }
}
"""


def trained():
    network = kan.KAN([2, 5, 1], grid=10, seed=0, auto_save=False)
    data = kan.create_dataset(lambda x: torch.exp(torch.sin(torch.pi * x[:, [0]]) + x[:, [1]] ** 2), n_var=2)
    with contextlib.redirect_stderr(io.StringIO()):
        network.fit(data, steps=20)
    return network


def seconds(call):
    """The best of five rounds of at least 0.1 s."""
    call()
    rounds = []
    for _ in range(5):
        start, calls = time.process_time(), 0
        while (spent := time.process_time() - start) < 0.1:
            call()
            calls += 1
        rounds.append(spent / calls)
    return min(rounds)


def c_library(result):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (result.files | {"driver.c": DRIVER.encode()}).items():
            Path(folder, name).write_bytes(content)
        command = "gcc -std=c99 -O2 -ffp-contract=off -shared -fPIC model.c driver.c -lm -o model.so"
        subprocess.run(command.split(), cwd=folder, check=True)
        return ctypes.CDLL(f"{folder}/model.so")


def onnx_session(result):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(result.files["model.onnx"], options, ["CPUExecutionProvider"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?", help="the prefix that saveckpt was given")
    parser.add_argument("--eps", default="1%")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    network = kan.KAN.loadckpt(arguments.checkpoint) if arguments.checkpoint else trained()
    small = polyverify.compress(network, eps=arguments.eps, timeout=30)
    code = polyverify.export(small, "c")
    library, session = c_library(code), onnx_session(polyverify.export(small, "onnx"))
    print(f"{small.numbers_before} -> {small.numbers_after} numbers; bound with rounding {code.bound:.3g}")

    count = max(TARGETS)
    x = np.random.default_rng(0).uniform(*code.accepted.T, (count, len(code.box))).astype(np.float32)
    y, tensor = np.zeros((count, len(code.bounds)), np.float32), torch.tensor(x)
    buffers = ctypes.c_long(count), x.ctypes, y.ctypes
    # pykan at its fastest: no gradients, no saved activations, and no symbolic branch unless it is used.
    network.save_act = False
    network.symbolic_enabled &= any(layer.mask.any() for layer in network.symbolic_fun)
    torch.set_grad_enabled(False)
    library.batch(*buffers)
    print(
        f"largest difference from pykan on {count:,} points: {np.abs(y - network(tensor).numpy()).max():.3g}"
    )

    print(f"{'batch':>8} {'pykan':>12} {'ONNX Runtime':>14} {'C':>10}   pykan/C  ONNX/C   (time per point)")
    for batch, target in TARGETS.items():
        loop = library.one_by_one if batch == 1 else library.batch
        c = seconds(lambda loop=loop: loop(*buffers)) / count
        pykan = seconds(lambda points=tensor[:batch]: network(points)) / batch
        onnx = seconds(lambda points=x[:batch]: session.run(None, {"x": points})) / batch
        print(
            f"{batch:>8,} {1e9 * pykan:>9,.0f} ns {1e9 * onnx:>11,.0f} ns {1e9 * c:>7,.1f} ns "
            f"{pykan / c:>8,.0f}x {onnx / c:>6,.1f}x   target {target:,}x: {'met' if pykan >= target * c else 'MISSED'}"
        )

    print(f"{'C':>8} {'data':>12} {'batch 1':>14} {'batch ' + format(count, ','):>14}")
    for label, unroll in (("loops", False), ("unrolled", True)):
        form = polyverify.export(small, "c", dtype="float32", unroll=unroll)
        library = c_library(form)
        one, many = (
            1e9 * seconds(partial(loop, *buffers)) / count for loop in (library.one_by_one, library.batch)
        )
        data = form.bundle.notes["costs_after"]["data_bytes"]
        print(f"{label:>8} {data:>6,} bytes {one:>11,.1f} ns {many:>11,.1f} ns")


if __name__ == "__main__":
    main()
