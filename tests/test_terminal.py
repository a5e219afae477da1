"""Commands keep their status and the user's files, whatever their streams and folders are like."""

import os
import subprocess
import sys

import pytest

from polyverify.model import Pieces
from tests.networks import one_edge

COMMAND = [sys.executable, "-c", "from polyverify.cli.main import main; main()"]


@pytest.fixture
def line(tmp_path):
    one_edge(Pieces(1), [0.0, 1.0]).save(path := tmp_path / "line.json")
    return path


def test_a_closed_pipe_is_not_a_refutation(line, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "bounds", line, "-o", tmp_path / "out"], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 0 and (tmp_path / "out" / "certificate.json").exists()


@pytest.mark.slow
def test_a_terminal_without_greek_letters():
    arguments = [*COMMAND, "audit", "--region", "x**2 <= 0.25", "--box=-1:1"]
    done = subprocess.run(arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 0 and b"proved" in done.stdout


@pytest.mark.parametrize("command", [["bounds"], ["regions"], ["compress", "--eps", "1"], ["export"]])
def test_force_never_replaces_the_command_s_own_input(cli, line, tmp_path, command):
    cli("bounds", line, "-o", out := tmp_path / "out")
    before = (out / "certificate.json").read_bytes()
    run = cli(*command, out / "model.json", "-o", out, "--force")
    assert run.status == 2 and "would replace the input" in run.err
    assert (out / "certificate.json").read_bytes() == before


def test_an_unwritable_place_is_refused_before_the_work(cli, line):
    run = cli("compress", line, "--eps", "0.1", "-o", line / "out")
    assert run.status == 2 and run.err.startswith("Cannot write")
