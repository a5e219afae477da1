"""The names that `polyverify` exports: each is documented, and each example runs."""

import dataclasses
import doctest
import inspect
import json
import re
import subprocess
import sys
import typing
from functools import cached_property
from pathlib import Path

import pytest

import polyverify
from polyverify import InputError, Verdict

PUBLIC = {name: getattr(polyverify, name) for name in polyverify.__all__}
FUNCTIONS = [name for name, own in PUBLIC.items() if inspect.isfunction(own)]
CLASSES = [name for name in PUBLIC if name not in FUNCTIONS]
WITH_EXAMPLES = [name for name, own in PUBLIC.items() if ">>>" in (own.__doc__ or "")]


def sections(own):
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(own), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def entries(section):
    """The names that a section of parameters lists, each of which must have a description under it."""
    heads = re.findall(r"^(\S.*)\n    \S", section, flags=re.MULTILINE)
    return {name.strip(" *\\") for head in heads for name in head.split(":")[0].split(",")}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_its_parameters_and_its_result_and_has_an_example(name):
    found, parameters = sections(PUBLIC[name]), inspect.signature(PUBLIC[name]).parameters
    assert found.keys() >= {"Parameters", "Returns", "Examples"}
    assert ">>>" in found["Examples"]
    named = {key for key, own in parameters.items() if own.kind != own.VAR_KEYWORD}
    assert named <= entries(found["Parameters"])
    if len(named) == len(parameters):
        assert entries(found["Parameters"]) == named


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_documents_its_fields_and_its_members(name):
    own = PUBLIC[name]
    assert own.__doc__ and not own.__doc__.startswith(f"{name}(")  # a dataclass makes that one up
    fields = [key for key in inspect.get_annotations(own) if not key.startswith("_")]
    assert [key for key in fields if not re.search(rf"\b{key}\b", own.__doc__)] == []
    kinds = property, cached_property, staticmethod, type(sections)
    members = [key for key, member in vars(own).items() if isinstance(member, kinds) and key[0] != "_"]
    assert [key for key in members if not inspect.getdoc(getattr(own, key))] == []


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_an_example_runs_as_it_is_printed(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted and not outcome.failed


def test_the_types_that_results_give_are_exported():
    annotations = [PUBLIC[name].__annotations__["return"] for name in FUNCTIONS]
    for own in (PUBLIC[name] for name in CLASSES if name not in ("Model", "Region")):
        members = {key: member for key, member in vars(own).items() if key[0] != "_"}
        getters = [member.fget for member in members.values() if isinstance(member, property)]
        annotations += [typing.get_type_hints(getter, localns=PUBLIC)["return"] for getter in getters]
        annotations += (
            [field.type for field in dataclasses.fields(own)] if dataclasses.is_dataclass(own) else []
        )
    given = set(re.findall(r"polyverify\.(?!claim_shapes)[\w.]+\.(\w+)", repr(annotations)))
    assert given - PUBLIC.keys() == {"Accepted", "Bundle"}  # the raw certificates


def test_the_page_names_everything():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in PUBLIC if not re.search(rf"`{name}\b", page)] == []


def test_importing_the_package_loads_nothing_else():
    program = (
        "import sys, polyverify; print([m for m in sys.modules if m.startswith(('polyverify.', 'numpy'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_a_verdict_is_its_string():
    verdict = polyverify.audit("x <= 0", "-1:1").verdict
    assert verdict is Verdict.PROVED and {"proved": 1}[verdict]
    assert f"{verdict} {verdict!r} {json.dumps(verdict)}" == "proved 'proved' \"proved\""


@pytest.mark.skipif(sys.platform == "win32", reason="no file has such a name there")
def test_audit_tells_a_region_from_a_file_by_its_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("x <= 0").touch()
    assert polyverify.audit("x <= 0", "-1:1")
    with pytest.raises(InputError, match=r"(?i)no .*file|not exist"):
        polyverify.audit("absent.json")
