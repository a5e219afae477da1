"""Audits that release 0.1.0 stored open with the same findings and figures."""

import json
import shutil
from pathlib import Path

import pytest

from polyverify import check

STORED = Path(__file__).parents[1] / "stored" / "v1"


def certificate(folder):
    return json.loads((folder / "certificate.json").read_bytes())


@pytest.mark.parametrize("folder", sorted(STORED.glob("audit*")), ids=lambda folder: folder.name)
def test_the_claim_is_kept(folder):
    old, result = certificate(folder), check(folder)
    assert result.verdict == "accepted", result.reason
    assert all(result.claim[key] == old[key] for key in ("volume", "reach", "margin", "box"))
    assert [own["point"] for own in result.claim["findings"]] == [own["point"] for own in old["findings"]]
    # Release 0.1.0 called a gate that never opens "proved".
    assert result.claim["verdict"] == ("refuted" if folder.name == "audit-soft" else old["verdict"])


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("audit-seam", {"verdict": "proved"}),
        ("audit-seam", {"findings": []}),
        ("audit", {"volume": [2.0, 3.0]}),
        ("audit", {"tolerance": 0.001}),
    ],
)
def test_a_changed_claim_is_not_repaired(name, changes, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    (folder / "certificate.json").write_text(json.dumps(certificate(folder) | changes))
    assert check(folder).verdict == "rejected"
