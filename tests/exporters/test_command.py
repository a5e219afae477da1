"""`polyverify export`."""

import pytest

from polyverify import InputError, certify, export
from tests.exporters.models import source


@pytest.fixture
def bundle(tmp_path):
    source("staircase").save(tmp_path / "small")
    return tmp_path / "small"


@pytest.mark.parametrize(("to", "file"), [("c", "valve.c"), ("ONNX", "valve.onnx")])
def test_an_export_is_checked_without_its_compression(to, file, bundle, cli, tmp_path):
    run = cli("export", bundle, "--to", to, "--name", "valve", "-o", tmp_path / "out", "--json")
    assert run.status == 0 and 0.25 <= run.json["bound"] < 0.27 and "not covered" in run.err
    bundle.rename(tmp_path / "elsewhere")
    assert cli("check", tmp_path / "out", "--json").json["claim"]["bound"] == run.json["bound"]
    (tmp_path / "out" / file).write_bytes(b"")
    assert cli("check", tmp_path / "out").status == 1


def test_a_bare_model_takes_a_box(bundle, cli, tmp_path):
    flags = "--box=0:0.5", "--dtype", "float64", "-o", tmp_path / "out", "--json"
    claim = cli("export", bundle / "original.json", *flags).json
    assert claim["box"] == [[0, 0.5]] * 2 and claim["compression"] is None and claim["bound"] < 1e-12
    assert "int model(const double *x, double *y);" in (tmp_path / "out" / "model.h").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--to", "rust"], "use c, onnx or pykan"),
        (["--dtype", "float16"], "float32, float64 or int16"),
        (["--dtype", "int16"], "compress again with --dtype int16"),
        (["--dtype", "int16", "--to", "onnx"], "only written as C"),
        (["--name", "../up"], "no C identifier"),
        (["--name", "sinf"], "another meaning"),
        (["--name", "main"], "another meaning"),
        (["--name", "bzero"], "another meaning"),
        (["--name", "stddef"], "another meaning"),
        (["--box=0:1"], "A bundle fixes its box"),
        (["--to", "pykan"], "--form pykan"),
    ],
)
def test_bad_options_are_named(flags, cause, bundle, cli, tmp_path):
    run = cli("export", bundle, *flags, "-o", tmp_path / "out")
    assert run.status == 2 and cause in run.err and not (tmp_path / "out").exists()


def test_the_source_is_never_replaced(bundle, cli):
    assert cli("export", bundle, "-o", bundle, "--force").status == 2
    assert cli("check", bundle, "--json").json["claim"]["kind"] == "compress"


def test_a_damaged_or_foreign_bundle_is_refused(bundle):
    with pytest.raises(InputError, match="from certify"):
        export(certify(bundle / "original.json", bundle / "compressed.json"))
    (bundle / "compressed.json").write_text("{}")
    with pytest.raises(InputError, match="checker rejects"):
        export(bundle)
