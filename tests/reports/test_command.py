import pytest

import polyverify
from tests.reports.examples import result


@pytest.fixture
def folder(tmp_path):
    result("refuted").save(tmp_path / "bundle")
    return tmp_path / "bundle"


def test_the_page_is_made_again_byte_for_byte(cli, folder):
    page = (folder / "report.html").read_bytes()
    (folder / "report.html").write_text("edited")
    assert cli("report", folder).status == 0
    assert (folder / "report.html").read_bytes() == page


def test_markdown_joins_the_bundle(cli, folder):
    run = cli("report", folder / "certificate.json", "--to", "Markdown", "--json")
    assert run.json == {"verdict": "accepted", "report": str(folder / "report.md")}
    assert (
        (folder / "report.md")
        .read_text(encoding="utf-8")
        .startswith("# Distance between two models: refuted")
    )
    assert polyverify.check(folder).verdict == "accepted"
    result("refuted").save(folder, overwrite=True)


def test_a_rejected_bundle_gets_no_report(cli, folder):
    certificate = folder / "certificate.json"
    certificate.write_text(certificate.read_text().replace('"refuted"', '"proved"'))
    run = cli("report", folder, "--to", "md")
    assert run.status == 2
    assert "rejects" in run.err
    assert not (folder / "report.md").exists()


def test_another_file_is_replaced_only_when_asked(cli, folder, tmp_path):
    (target := tmp_path / "review.md").write_text("mine")
    assert cli("report", folder, "-o", target).status == 2
    assert target.read_text() == "mine"
    assert cli("report", folder, "-o", target, "--force").status == 0
    assert target.read_text(encoding="utf-8").startswith("# ")


def test_the_evidence_is_never_replaced(cli, folder):
    assert cli("report", folder, "--to", "html", "-o", folder / "a.json", "--force").status == 2
    (folder / "report.md").symlink_to(folder / "a.json")
    assert cli("report", folder, "--to", "md").status == 2
    (folder / "report.md").unlink()
    assert polyverify.check(folder).verdict == "accepted"


def test_bad_requests_name_the_remedy(cli, folder, tmp_path):
    assert "--to html" in cli("report", folder, "--to", "pdf").err
    assert "certificate.json" in cli("report", tmp_path / "absent").err
    assert not (tmp_path / "absent").exists()
