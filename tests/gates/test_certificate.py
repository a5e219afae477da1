"""Each part of the claim is checked: a bundle with that part changed is rejected."""

import math
from functools import cache

import numpy as np
import pytest

from polyverify import Audit, Model, Region, audit
from polyverify.checker.proof.tree import Kind
from polyverify.reports.kinds.audit import _tiles
from polyverify.search.trees import SINGLE_LEAF, pack
from tests.forgery import forged


@cache
def bundle(name):
    if name == "model":
        gates = [Region.parse(text).gate(100) for text in ("x <= 0.5", "x <= 0 or x >= 0")]
        return audit(Model(1, tuple(gates), (1, 2), np.array([[-1.0, 1.0]]))).bundle
    region, options = {
        "notes": ("x**2 <= 0.25 and 1e-3*y**2 <= 1.6e-4 and x + y <= 0.9", {}),
        "soft": ("x**2 <= 0.25", {"kappa": 10}),
        "plain": ("x**2 <= 0.25", {"reach": 0.01}),
        "seam": ("x <= 0.3 or x >= 0.3", {}),
        "wrong": ("x <= 0.3", {"gate": "0.4 - x"}),
        "empty": ("x**2 <= 0.1 and x >= 0.5", {}),
        "open": ("exp(x) <= 2", {"gate": "log(2) - x", "kappa": math.inf}),
    }[name]
    return audit(region, "-1:1", **options).bundle


def restated(**claims):
    def change(certificate):
        for key, value in claims.items():
            certificate["gates"][0][key] = value = (
                value(certificate["gates"][0][key]) if callable(value) else value
            )
            if key in certificate:
                certificate[key] = value

    return change


def moved(kind, /, **details):
    return lambda certificate: next(f for f in certificate["findings"] if f["kind"] == kind).update(details)


def reproved(**parts):
    return lambda certificate: certificate["proof"]["gates"][0].update(parts)


def acquitted(certificate):
    restated(verdict="proved", margin=None)(certificate)
    certificate["gates"][0]["signs_agree"] = True
    certificate["findings"] = []
    proof = certificate["proof"]["gates"][0]
    proof |= {
        "findings": [],
        "inside": [0.0],
        "open": [0.0],
        "directions": [],
        "signs": proof.get("signs", proof["volume"]),
    }


def all_sharp(certificate):
    upper = certificate["proof"]["gates"][0]["reach"]["upper"]
    upper["choices"] = [0] * len(upper["choices"])


def anchors_inside(certificate):
    for anchor in certificate["proof"]["gates"][0]["reach"]["upper"]["anchors"]:
        anchor[1] = anchor[0]


def first_gate_only(certificate):
    del certificate["gates"][1], certificate["proof"]["gates"][1]
    certificate.update(
        {key: certificate["gates"][0][key] for key in ("verdict", "volume", "reach", "blur")}, findings=[]
    )


@pytest.mark.parametrize("name", ["notes", "plain", "seam", "wrong", "empty", "open", "model"])
def test_the_honest_bundle_is_accepted(name):
    assert forged(bundle(name)).verdict == "accepted"


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("seam", acquitted, "not ruled out"),
        ("wrong", acquitted, "not ruled out"),
        ("open", acquitted, "not ruled out"),
        ("empty", acquitted, "empty"),
        ("plain", restated(verdict="refuted"), "does not match"),
        ("open", restated(margin=lambda margin: margin / 2), "not ruled out"),
        ("notes", restated(volume=lambda ends: [0.80001, ends[1]]), "volume"),
        ("notes", restated(volume=lambda ends: [ends[0], 0.79999]), "volume"),
        ("plain", restated(reach=lambda ends: [ends[0], 0.0235]), "reach"),
        ("notes", restated(reach=lambda ends: [ends[0], ends[0]]), "reach"),
        ("plain", restated(reach=lambda ends: [0.0236, ends[1]]), "reach"),
        ("plain", restated(kappa=300.0), "κ"),
        ("plain", restated(least_kappa=lambda ends: [ends[0], ends[0]]), "reach"),
        ("plain", restated(least_kappa=lambda ends: [ends[1], ends[1]]), "blurred"),
        ("plain", lambda c: c.update(tolerance=0.001), "reach"),
        ("plain", lambda c: c.update(wanted_reach=0.005), "reach"),
        ("plain", lambda c: c.update(box=[[-2.0, 2.0]]), "box"),
        ("plain", lambda c: c.update(volume=[1.0, 1.0]), "summary"),
        ("plain", lambda c: c.update(components=1), "no meaning"),
        ("soft", acquitted, "never open"),
        ("plain", reproved(volume=pack([Kind.EMPTY])), "plain leaves"),
        ("plain", all_sharp, "reach"),
        ("notes", anchors_inside, "anchor"),
        ("notes", reproved(signs=SINGLE_LEAF), "not ruled out"),
        ("seam", moved("stray-zero", point=[0.31]), "finding"),
        ("seam", reproved(findings=[[["31/100"], ["31/100"]], None]), "finding"),
        ("wrong", moved("wrong-sign", point=[0.2]), "finding"),
        (
            "wrong",
            lambda c: (moved("wrong-sign", kind="empty")(c), reproved(findings=[SINGLE_LEAF])(c)),
            "finding",
        ),
        ("notes", moved("corner", point=[0.5, 0.3]), "finding"),
        ("notes", moved("corner", point=[0.5, 1.5]), "outside"),
        ("notes", moved("redundant", operand=0), "finding"),
        ("notes", moved("unsaturated", peak=[0.0, 1e-4]), "finding"),
        ("notes", moved("scale-mismatch", ratio=1e5), "finding"),
        ("notes", moved("scale-mismatch", point=[0.0, 0.3]), "finding"),
        ("model", first_gate_only, "not the model's"),
    ],
)
def test_a_changed_claim_is_rejected(name, change, reason):
    result = forged(bundle(name), change)
    assert result.verdict == "rejected"
    assert reason in result.reason


def other_constant(content):
    next(step for step in content["layers"][0]["steps"] if step[0] == "const")[1] += 0.01


@pytest.mark.parametrize(
    ("name", "file"), [("plain", "gate.json"), ("plain", "region.json"), ("model", "model.json")]
)
def test_a_changed_file_is_rejected(name, file):
    assert forged(bundle(name), files={file: other_constant}).verdict == "rejected"


def test_the_notes_cannot_restate_a_finding_or_add_a_proved_one():
    seam = bundle("seam")
    (advice, *others), invented = seam.notes["advice"], Audit(seam).findings[0].to_json() | {"kind": "empty"}
    edited = Audit(seam).noted(
        advice=[advice | {"kind": "corner", "point": [9.0]}, *others], estimated_findings=[invented]
    )
    assert edited.findings[0] == Audit(seam).findings[0]
    assert edited.findings[-1].kind == "empty" and not edited.findings[-1].proved


def test_a_report_states_no_blur_if_one_variable_has_no_bound():
    claim = bundle("plain").claim
    labels = [
        [tile.label for tile in _tiles(claim | {"blur": blur}, {}, "xy")]
        for blur in ([0.1, 0.1], [None, 0.1])
    ]
    assert "Blur" in labels[0] and not any(label.startswith("Blur") for label in labels[1])
