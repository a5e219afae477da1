import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from polyverify import load
from polyverify.progress import NEVER, Deadline, interruptible

MAIN = "from polyverify.cli.main import main; main()"
# A command whose jobs each leave their process id in a file, and then work until their deadline.
BUSY_WORKERS = """
import os, pathlib, time
from polyverify.cli import main
from polyverify.workers import Workers
from polyverify.progress import Deadline

def command(*arguments, **options):
    deadline = Deadline.after(100)

    def work(job):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        while not deadline.passed:
            time.sleep(0.02)
        return job

    print(Workers(2).map(work, range(4)))

main.application = lambda arguments: command
main.main()
"""


def test_the_first_ctrl_c_ends_the_search_and_the_second_aborts():
    with interruptible():
        deadline = Deadline.after(float("inf"))
        assert not deadline.passed
        signal.raise_signal(signal.SIGINT)
        assert deadline.passed and deadline.share(0.5).passed and not NEVER.passed
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert not Deadline.after(100).passed
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_before_any_search_aborts():
    with pytest.raises(KeyboardInterrupt), interruptible():
        signal.raise_signal(signal.SIGINT)


@pytest.fixture(autouse=True)
def ctrl_c_as_in_a_terminal():
    """A shell starts background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def started(folder, program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, text=True, start_new_session=True, **pipes)


@pytest.mark.slow
def test_an_interrupted_training_saves_its_best_model(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (20_000, 6))
    np.save(tmp_path / "a.npy", np.column_stack([x, x[:, 0] + np.sin(5 * x[:, 1] * x[:, 2])]))
    with started(tmp_path, MAIN, "train", "a.npy", "-o", "m.json", "--json", "--timeout", "900") as process:
        assert "Training" in process.stderr.readline()
        os.killpg(process.pid, signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert process.returncode == 0 and json.loads(out)["timed_out"] and "best result so far" in err
    assert load(tmp_path / "m.json").inputs == 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number", "status", "printed"),
    [(os.killpg, signal.SIGINT, 0, "[0, 1, 2, 3]\n"), (os.kill, signal.SIGTERM, 143, "")],
)
def test_no_worker_outlives_a_signal(tmp_path, send, number, status, printed):
    with started(tmp_path, BUSY_WORKERS) as process:
        while len(files := list(tmp_path.glob("*.pid"))) < 2 and process.poll() is None:
            time.sleep(0.05)
        send(process.pid, number)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (status, printed) and "Traceback" not in err
    for file in files:
        with pytest.raises(ProcessLookupError):
            os.kill(int(file.stem), 0)
