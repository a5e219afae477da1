"""The checker rejects exports that claim too much."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import polyverify
from polyverify.checker.claims.export.floats import printed
from polyverify.model import Pieces
from tests.exporters.models import analysis_of, edge, exported, narrowed, single
from tests.forgery import forged
from tests.networks import smooth_kan


def steps(certificate, operation):
    return [step for step in certificate["proof"]["program"]["steps"] if step[0] == operation]


def reprinted(name, change):
    """The reason for rejecting a changed certificate whose C files were printed to match it."""
    bundle, files = exported(name).bundle, {}

    def change_and_print(certificate):
        change(certificate)
        original, code = bundle.model("original.json"), analysis_of(bundle, certificate).code
        digest = certificate["sha256"]["original.json"]
        files.update(printed(code, certificate, original.content, digest))

    forged(bundle, change_and_print)
    return forged(bundle, change, files).reason


def lower_bound(certificate):
    certificate["bounds"] = [0.999 * certificate["witness"]["value"]] * len(certificate["bounds"])
    certificate["bound"] = certificate["bounds"][0]


def without_rounding(certificate):
    certificate.update({key: certificate["compression"][key] for key in ("bound", "bounds")})


def other_coefficient(certificate):
    steps(certificate, "sum")[-1][2]["tables"][0]["coefficients"][0][0][0] = 0.5


def other_bias(certificate):
    steps(certificate, "sum")[0][2]["bias"][0] = 0.125


def other_offset(certificate):
    steps(certificate, "sum")[0][2]["tables"][0]["offsets"][0] += 0.125


def other_spline(certificate):
    tables = (table for step in steps(certificate, "sum") for table in step[2]["tables"])
    next(table for table in tables if "knots" in table)["coefficients"][2][0] = 0.5


def other_constant(certificate):
    steps(certificate, "const")[0][2] = 0.5


def moved_break(certificate):
    steps(certificate, "sum")[-1][2]["tables"][0]["breaks"][1] = 0.125


def no_bands(certificate):
    certificate["bands"] = [0.0] * len(certificate["bands"])
    for step in steps(certificate, "side"):
        step[2] = 0.0


def no_noise(certificate):
    certificate["proof"]["pins"][0][1] = 0.0
    certificate["proof"]["distance"]["claim"]["box"][-1] = [-0.0, 0.0]
    certificate["proof"]["distance"]["claim"]["witness"].update(x=[0.0] * 3, value=0.0)


def narrow_domain(certificate):
    certificate["proof"]["flows"][0]["domains"][-1][1] -= 0.3


def no_room_beyond_the_box(certificate):
    certificate["proof"]["flows"][0]["domains"][0][0] = certificate["box"][0][0]


def wider_inputs(certificate):
    certificate["accepted"][0][1] = 2.0


def one_input_only(certificate):
    certificate["accepted"] = [[0.5, 0.5]]
    certificate["witness"].update(x=[0.5], value=0.0)


def library_name(certificate):
    certificate.update(name="memset", covers=["memset.c", "memset.h"])


def test_the_forger_can_make_an_accepted_bundle():
    assert reprinted("hard", lambda certificate: None) == ""


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        *((name, lower_bound, "bound does not hold") for name in ("mixed", "staircase", "formula", "soft")),
        ("pykan", without_rounding, "bound does not hold"),
        ("mixed", other_coefficient, "bound does not hold"),
        ("pykan", other_spline, "allowance"),
        ("mixed", other_spline, "allowance"),
        ("constant", other_bias, "bound does not hold"),
        ("constant", other_offset, "bound does not hold"),
        ("formula", other_constant, ""),
        ("staircase", moved_break, "bound does not hold"),
        ("hard", no_bands, "allowance"),
        ("staircase", no_noise, "allowance"),
        ("mixed", narrow_domain, "range"),
        ("hard", no_room_beyond_the_box, "range"),
        ("hard", wider_inputs, "not the box"),
        ("constant", one_input_only, "not the box"),
        ("constant", library_name, "C library"),
    ],
)
def test_a_consistent_forgery_is_rejected(name, change, reason):
    given = reprinted(name, change)
    assert given and reason in given and "prints" not in given


@pytest.mark.parametrize(
    ("to", "file"),
    [
        ("c", "model.c"),
        ("c", "model.h"),
        ("onnx", "model.onnx"),
        ("pykan", "model_state"),
        ("pykan", "model_config.yml"),
    ],
)
def test_an_edited_file_is_rejected(to, file):
    bundle = exported("pykan", to).bundle
    reason = "not the one that was read" if to == "pykan" else "not what the program prints"
    assert reason in forged(bundle, files={file: bundle.files[file] + b" "}).reason


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda c: c["witness"].update(value=c["bound"]), "witness is overstated"),
        (lambda c: c["witness"].update(x=[0.0, 0.9]), "refuses the witness"),
        (lambda c: c.update(bands=[width / 2 for width in c["bands"]]), "band is misstated"),
        (lambda c: c.update(covers=["model.c"]), "misstated"),
        (lambda c: c.update(name="a(){}//"), "no identifier"),
        (lambda c: c.update(verdict="refuted"), "verdict"),
        (lambda c: c.update(eps=[c["bound"] / 2]), "verdict"),
        (lambda c: c.update(bound=c["bound"] / 2), "largest"),
        (lambda c: c.update(safe=True), "no meaning"),
        (lambda c: c["compression"].update(bound=0.001, bounds=[0.001]), "bound does not hold"),
        (lambda c: c["box"][0].__setitem__(0, -2.0), "not the compression's"),
        (lambda c: c["proof"]["flows"].pop(), "beyond the box"),
        (lambda c: steps(c, "add")[0].__setitem__(0, "mul"), "not the model's"),
        (lambda c: steps(c, "const")[0].__setitem__(2, 0.1), "does not fit its type"),
        (lambda c: steps(c, "sum")[-1][2]["tables"][0]["scales"].__setitem__(0, 3.0), "power of two"),
        (lambda c: steps(c, "sum")[0][2]["tables"][0]["knots"].reverse(), "do not increase"),
        (lambda c: steps(c, "sum")[0][2]["tables"][0].update(spacing=0.5), "uneven"),
        (lambda c: c.update(target="onnx"), "no splines"),
        (lambda c: c["proof"]["program"].update(unrolled=True), "no splines"),
        (lambda c: steps(c, "sum")[0][2]["tables"].pop(), "miss its sources"),
    ],
)
def test_a_false_claim_is_rejected(change, reason):
    assert reason in forged(exported("hard").bundle, change).reason


def grids(certificate):
    return [
        table["grid"] for step in steps(certificate, "sum") for table in step[2]["tables"] if "grid" in table
    ]


def uneven_grid(certificate):
    return next(grid for grid in grids(certificate) if "positions" in grid)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda c: uneven_grid(c).update(origin=0.375), "off their grid"),
        (lambda c: uneven_grid(c).update(spacing=0.375), "off their grid"),
        (lambda c: uneven_grid(c).update(spacing=0.1), "does not fit its type"),
        (lambda c: uneven_grid(c)["positions"].__setitem__(0, -40.0), "off their grid"),
        (lambda c: uneven_grid(c).pop("positions"), "off their grid"),
        (lambda c: c["proof"]["program"].pop("packed"), "not what the program prints"),
        (lambda c: c["proof"].pop("unscaled"), "misplaced"),
    ],
)
def test_a_false_layout_is_rejected(change, reason):
    assert reason in forged(exported("removed").bundle, change).reason


def narrower_range(certificate):
    claim = certificate["proof"]["ranges"]["distance"]["claim"]
    claim["witness"]["value"] = 0.0
    claim.update(bound=claim["bound"] / 2, bounds=[bound / 2 for bound in claim["bounds"]])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (narrower_range, "does not hold"),
        (lambda c: c["proof"]["ranges"].update(centres=[0.5]), ""),
        (lambda c: c["proof"]["ranges"].update(nodes=[14]), ""),
        (
            lambda c: c["proof"]["ranges"]["distance"]["claim"]["box"][0].__setitem__(0, 0.0),
            "box is misstated",
        ),
        (lambda c: c["proof"].update(pins=[[14, 1.0]]), "pinned"),
        (lambda c: c["proof"].pop("ranges"), "may leave its range"),
    ],
)
def test_a_false_range_of_a_hidden_node_is_rejected(change, reason):
    given = forged(narrowed().bundle, change).reason
    assert given and reason in given


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (without_rounding, "bound does not hold"),
        (lambda c: c["proof"]["checkpoint"]["layers"][-1]["bias"].__setitem__(0, 1.0), "bound does not hold"),
        (lambda c: c["proof"]["checkpoint"]["origin"]["files"].popitem(), "not the one that was read"),
        (lambda c: c["accepted"][0].__setitem__(0, -2.0), "box is misstated"),
    ],
)
def test_a_false_checkpoint_is_rejected(change, reason):
    assert reason in forged(exported("pykan", "pykan").bundle, change).reason


@pytest.mark.parametrize(("swapped", "reason"), [(True, "not the model"), (False, "cannot be read")])
def test_check_reads_an_exported_checkpoint_again(tmp_path, swapped, reason):
    bundle = exported("pykan", "pykan").bundle
    certificate, files = json.loads(json.dumps(bundle.certificate)), dict(bundle.files)

    def checked():
        for name, content in (files | {"certificate.json": json.dumps(certificate).encode()}).items():
            (tmp_path / name).write_bytes(content)
        return polyverify.check(tmp_path)

    assert checked()
    other = polyverify.export(smooth_kan([2, 1], grid=3), to="pykan").bundle
    for name in certificate["covers"]:
        files[name] = other.files[name] if swapped else b"no checkpoint"
        digest = hashlib.sha256(files[name]).hexdigest()
        certificate["sha256"][name] = certificate["proof"]["checkpoint"]["origin"]["files"][name] = digest
    assert reason in checked().reason


def test_a_checkpoint_of_format_1_is_judged_by_its_files(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "v1" / "export-pykan"
    copy = shutil.copytree(stored, tmp_path / "copy", ignore=shutil.ignore_patterns("report.*"))
    certificate = json.loads((copy / "certificate.json").read_bytes())
    original = polyverify.load(copy / "original.json")
    layer = original.sums()[-1][0]
    shifted = replace(layer, bias=np.full(layer.width, 0.125))
    other = replace(original, layers=tuple(shifted if old is layer else old for old in original.layers))
    for name, content in polyverify.export(other, "pykan", box=certificate["box"]).files.items():
        (copy / name).write_bytes(content)
        certificate["sha256"][name] = hashlib.sha256(content).hexdigest()
    (copy / "certificate.json").write_text(json.dumps(certificate))
    assert "bound does not hold" in polyverify.check(copy).reason


def test_a_stray_file_is_rejected():
    assert "no part" in forged(exported("hard").bundle, files={"extra.c": b"int extra;"}).reason


def test_a_witness_holds_at_its_printed_decimal_too():
    """The jump is at the double 0.9, which lies above both nine tenths and their float32."""
    result = polyverify.export(single(edge(0, Pieces(0, (0.9,)), 0, 1), box=[[0.0, 0.9]]), dtype="float32")
    assert result.witness.value < 0.5 < result.bound
    judged = forged(result.bundle, lambda c: c["witness"].update(x=[0.9], value=0.5))
    assert "witness is overstated" in judged.reason
