"""Files of every released format version keep opening. Never write them again; add a folder for a new version."""

import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import polyverify
from polyverify.checker.proof.bundle import KINDS
from polyverify.checker.proof.evidence import VERSION

STORED = Path(__file__).with_name("stored")
BUNDLES = sorted(path.parent for path in STORED.glob("*/*/certificate.json"))


def label(path):
    return path.relative_to(STORED).as_posix()


def test_each_kind_is_stored_in_the_current_version():
    certificates = [json.loads((folder / "certificate.json").read_bytes()) for folder in BUNDLES]
    assert {own["kind"] for own in certificates if own["version"] == VERSION} == set(KINDS)


@pytest.mark.parametrize("folder", BUNDLES, ids=label)
def test_a_stored_bundle_is_accepted_and_reported(folder, cli, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "bundle")
    assert cli("report", copy).status == 0, polyverify.check(copy).reason
    assert "polyverify check" in (copy / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("path", sorted(STORED.glob("*/models/*.json")), ids=label)
def test_a_stored_model_keeps_its_values(path):
    """The values were computed in exact arithmetic."""
    values = json.loads((path.parents[1] / "values.json").read_bytes())[path.name]
    assert_allclose(polyverify.load(path)(values["x"]), values["y"], rtol=1e-9, atol=1e-12)


def overstate_maximum(certificate):
    certificate["outputs"][0]["max"] = [1e6, 1e300]
    certificate["requirements"], certificate["verdict"] = [], "proved"


def overstate_distance(certificate):
    certificate.update(bound=1e300, bounds=[1e300] * len(certificate["bounds"]), eps=None, verdict="proved")
    certificate["witness"]["value"] = 1e6


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [("bounds", overstate_maximum, "not attained"), ("certify", overstate_distance, "overstated")],
)
def test_the_migration_does_not_repair_a_false_witness(tmp_path, name, change, reason):
    """A huge upper bound is true, and must not make a false lower one pass for a matter of last digits."""
    copy = shutil.copytree(STORED / "v1" / name, tmp_path / name, ignore=shutil.ignore_patterns("report.*"))
    change(certificate := json.loads((copy / "certificate.json").read_bytes()))
    (copy / "certificate.json").write_text(json.dumps(certificate))
    assert reason in polyverify.check(copy).reason
