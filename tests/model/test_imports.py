"""The lowest packages stay below the others. An import inside a function counts too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import polyverify

PACKAGE = Path(polyverify.__file__).parent
SHARED = {"arrays", "claim_shapes", "digits", "errors", "progress", "storage"}


def imports(path):
    """The package's modules that a file imports from, as lists such as ["model", "bases"]."""
    nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
    return [node.module.split(".")[1:] for node in nodes if node.module.startswith("polyverify.")]


@pytest.mark.parametrize(
    ("package", "below"),
    [
        ("model", set()),
        ("data", {"model"}),
        ("readers", {"model", "data"}),
        ("training", {"model", "data", "fitting", "results"}),
    ],
)
def test_a_package_imports_only_those_below_it(package, below):
    used = {module[0] for path in (PACKAGE / package).glob("*.py") for module in imports(path)}
    assert used - SHARED == below | {package}


def test_the_model_has_no_import_circle():
    needs = {
        path.stem: {(*module, "__init__")[1] for module in imports(path) if module[0] == "model"}
        for path in (PACKAGE / "model").glob("*.py")
    }
    assert set(TopologicalSorter(needs).static_order()) == set(needs)  # a circle raises CycleError
