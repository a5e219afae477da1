"""The rooms of the package, and what each may import. An import inside a function counts too."""

import ast
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import polyverify

PACKAGE = Path(polyverify.__file__).parent
TREES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
}
ANALYSES = [
    "compression",
    "exporters",
    "gates",
    "partitioning",
    "robustness",
    "spaces",
    "training",
    "verification",
]
# A room imports only from the floors before its own.
FLOORS = [
    ["checker"],
    ["model"],
    ["data", "fitting", "search"],
    ["readers"],
    ["statements"],
    ["proving"],
    ANALYSES,
    ["migration", "reports"],
    ["cli"],
]
FLOOR_OF = {room: floor for floor, rooms in enumerate(FLOORS) for room in rooms}

# The checker's public names, which any room may import.
CHECKER_FOR_ALL = {
    "arithmetic.interval": {"Interval", "bracket"},
    "network.strict_json": {"Rejected", "as_written"},
    "network.graph": {"Network", "View"},
    "network.scores": {"head_of"},
    "bounds.lowering": {"Link"},
    "bounds.program": {"Program"},
    "bounds.quantity": {"Quantity", "upper_bounds"},
    "proof.inequality": {"Domain", "Inequality"},
    "proof.stated_domain": {"StatedDomain"},
    "proof.tree": {"Kind", "ProofTree"},
}
# Its other modules, each only for the rooms that find its hints or show its claim.
CHECKER_FOR_SOME = {
    "arithmetic.ball": {"spaces"},
    "arithmetic.functions": {"gates"},
    "network.bases": {"exporters"},
    "network.conditions": {"spaces"},
    "network.edges": {"exporters", "fitting", "statements"},
    "network.formula": {"gates"},
    "network.graph": {"compression", "search"},
    "network.norms": {"search"},
    "network.scores": {"proving"},
    "bounds.cells": {"compression", "statements"},
    "bounds.edge_table": {"compression", "statements"},
    "bounds.gradient": {"compression", "gates"},
    "bounds.lagrangian": {"search"},
    "bounds.lowering": {"compression", "search"},
    "bounds.program": {"compression", "spaces"},
    "bounds.quantity": {"proving"},
    "bounds.shares": {"gates", "spaces"},
    "bounds.variable_terms": {"search"},
    "proof.bundle": {"cli"},
    "proof.evidence": {"robustness"},
    "proof.inequality": {"proving"},
    "proof.tree": {"gates", "partitioning", "search", "spaces"},
    "claims.audit": {"gates", "reports"},
    "claims.bounds": {"proving", "verification"},
    "claims.classes": {"proving"},
    "claims.compress": {"exporters"},
    "claims.distance": {"compression", "proving"},
    "claims.edge_fit": {"compression", "fitting", "partitioning"},
    "claims.export": {"compression", "exporters"},
    "claims.mergeable": {"compression"},
    "claims.minimality": {"compression"},
    "claims.regions": {"partitioning", "reports"},
    "claims.robust": {"robustness"},
    "claims.score_distance": {"compression"},
    "claims.space": {"spaces"},
}


def imported(tree):
    """Each name that a module imports, in full, such as ("polyverify", "model", "bases", "BSpline")."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from ((*node.module.split("."), alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)


def imports_of(room):
    return {name for module, tree in TREES.items() if module[0] == room for name in imported(tree)}


def test_every_room_has_a_floor():
    assert {module[0] for module in TREES if len(module) > 1} == set(FLOOR_OF)


@pytest.mark.parametrize("room", FLOOR_OF)
def test_a_room_imports_from_below_or_public_names(room):
    others = {
        name[1:] for name in imports_of(room) if name[0] == "polyverify" and name[1:] and name[1] != room
    }
    not_below = {name for name in others if FLOOR_OF.get(name[0], -1) >= FLOOR_OF[room]}
    assert {name for name in not_below if room not in ANALYSES or name[-1] not in polyverify.__all__} == set()


def test_the_checker_stands_alone():
    outside = {name[:2] for name in imports_of("checker") if name[0] not in sys.stdlib_module_names}
    assert {name[0] for name in outside} == {"polyverify", "numpy", "flint"}
    assert {name for name in outside if name[0] == "polyverify"} == {("polyverify", "checker")}


@pytest.mark.parametrize("room", sorted(set(FLOOR_OF) - {"checker", "migration"}))
def test_a_room_uses_only_its_part_of_the_checker(room):
    used = {name[2:] for name in imports_of(room) if name[:2] == ("polyverify", "checker")}
    special = {name for name in used if name[-1] not in CHECKER_FOR_ALL.get(".".join(name[:2]), ())}
    allowed = {module for module, rooms in CHECKER_FOR_SOME.items() if room in rooms}
    assert {".".join(name[:2]) for name in special} == allowed
    assert [name for name in used if name[-1].startswith("_")] == []


def test_the_model_has_no_import_circle():
    modules = {module[1] for module in TREES if module[0] == "model"}
    needs = {
        module[1]: {
            name[2] if name[2] in modules else "__init__"
            for name in imported(tree)
            if name[:2] == ("polyverify", "model")
        }
        for module, tree in TREES.items()
        if module[0] == "model"
    }
    assert set(TopologicalSorter(needs).static_order()) == modules  # a circle raises CycleError


def test_every_module_says_what_it_is_for():
    assert [module for module, tree in TREES.items() if not ast.get_docstring(tree)] == []


def test_every_class_and_function_of_a_module_says_what_it_is_for():
    for module, tree in TREES.items():
        # Of a function's overloads, the last one counts.
        nodes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
        bare = [
            name for name, node in nodes.items() if not (name.startswith("__") or ast.get_docstring(node))
        ]
        assert bare == [], module


def test_no_class_name_stands_twice():
    """The checker reads a model's bases, terms and sums for itself, under the same names."""
    mirrored = {("checker", "network", name) for name in ("bases", "edges", "graph")}
    trees = (tree for module, tree in TREES.items() if module not in mirrored)
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
