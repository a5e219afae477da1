"""The product as a new user gets it: installed outside the checkout, without torch."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), *sorted((ROOT / "proofs").glob("*.md"))]


def blocks(language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL
    )


def run(*command, folder, tools=None):
    path = os.pathsep.join([str(tools), os.environ["PATH"]] if tools else [os.environ["PATH"]])
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | {"PATH": path}
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_ci_runs_the_readme_s_test_command():
    assert blocks("sh")[1].strip() in (ROOT / ".ci" / "run").read_text(encoding="utf-8")


def test_the_demo_is_proved_and_checks(cli, tmp_path):
    demo = cli("demo", "-o", tmp_path / "out", "--json")
    assert (demo.status, demo.json["verdict"]) == (0, "proved")
    assert (
        demo.json["witness"]["value"] <= demo.json["bound"]
        and 5 * demo.json["numbers_after"] < demo.json["numbers_before"]
    )
    assert cli("check", tmp_path / "out").status == 0


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is no git checkout")
    run("git", "clone", "-q", ROOT, folder := tmp_path_factory.mktemp("clone"), folder=ROOT)
    return folder


@pytest.fixture(scope="module")
def installed(clone, tmp_path_factory):
    """The `bin` folder of a new environment that has the built wheel."""
    pytest.importorskip("build")
    home = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "build", "-o", home / "dist", clone, folder=home)
    run(sys.executable, "-m", "venv", home / "venv", folder=home)
    run(home / "venv/bin/pip", "install", "-q", *(home / "dist").glob("*.whl"), folder=home)
    assert "torch" not in run(home / "venv/bin/pip", "list", folder=home)
    return home / "venv/bin"


@pytest.mark.slow
def test_the_readme_s_first_command_from_a_fresh_clone(clone):
    assert "proved" in run("bash", "-ec", blocks("sh")[0], folder=clone)


@pytest.mark.slow
def test_the_readme_s_tour_from_the_wheel(installed, tmp_path):
    printed = run("bash", "-ec", "\n".join(blocks("sh")[2:]), folder=tmp_path, tools=installed)
    assert printed.count("proved") >= 5 and "accepted" in printed
    assert "accepted" in run(installed / "python", "-c", "\n".join(blocks("python")), folder=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "compress_network",
        "sine_case_study",
        "audit_gate",
        "export_to_c",
        "feasible_region",
        "design_space",
        "keep_the_class",
    ],
)
def test_an_example_from_the_wheel(installed, tmp_path, name):
    script = ROOT / "examples" / f"{name}.py"
    assert "proved" in run(installed / "python", script, tmp_path / "made", folder=tmp_path)


@pytest.mark.slow
def test_installing_from_a_git_url(installed, clone, tmp_path):
    run(
        installed / "pip",
        "install",
        "-q",
        "--force-reinstall",
        "--no-deps",
        f"git+{clone.as_uri()}",
        folder=tmp_path,
    )
    assert "proved" in run(installed / "polyverify", "demo", folder=tmp_path)
