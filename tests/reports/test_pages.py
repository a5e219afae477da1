import re
from decimal import Decimal

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polyverify
from polyverify.checker.proof.bundle import KINDS as CHECKED_KINDS
from polyverify.cli.summaries import kind_lines
from polyverify.digits import at_least, at_most
from polyverify.escaping import printable
from polyverify.model import Clamped, Function, Model, Origin, Sum, Term
from polyverify.reports import plotting, render
from polyverify.reports.document import UNDRAWN
from polyverify.reports.wording import shortened
from polyverify.results import Bundle
from tests.reports.examples import HOSTILE, KINDS, ODD, RECTANGLE, SPLINES, Page, network, nudged, result


def with_notes(name, notes):
    bundle = result(name).bundle
    return Bundle(bundle.certificate | {"notes": bundle.notes | notes}, bundle.files)


def test_the_examples_cover_every_kind():
    assert {result(name).bundle.kind for name in KINDS} == set(CHECKED_KINDS)


@pytest.mark.parametrize("name", KINDS | ODD)
def test_a_page_is_whole_and_needs_nothing_else(name):
    bundle = result(name).bundle
    page, report = Page(render.html(bundle)), render.describe(bundle)
    assert " ".join(printable(report.statement).split()) in page.text
    assert UNDRAWN not in page.text
    assert "polyverify check ." in page.text
    assert report.verdict == bundle.claim["verdict"]
    covered = (digest for file, digest in bundle.certificate["sha256"].items() if file.endswith(".json"))
    assert all(digest in page.text for digest in covered)
    assert not {"script", "iframe", "a"} & set(page.tags)
    assert all(value.startswith("data:") for key, value in page.attributes if key in ("href", "src"))
    places = (part.get(key, "") for image in page.images for part in image.iter() for key in ("x", "y", "d"))
    assert not re.search("nan|inf", "".join(places))


@pytest.mark.parametrize("name", ["compress", "refuted", "export"])
def test_the_headline_figures_are_rounded_outward(name):
    bundle = result(name).bundle
    bound, witness = (Decimal(tile.value.text[2:]) for tile in render.describe(bundle).tiles[:2])
    exact_bound, exact_witness = Decimal(bundle.claim["bound"]), Decimal(bundle.claim["witness"]["value"])
    assert exact_bound <= bound <= exact_bound * Decimal("1.0001")
    assert exact_witness >= witness >= exact_witness * Decimal("0.9999")


@given(st.floats(1e-200, 1e200), st.floats(0.999, 1.001))
def test_printed_bounds_stay_bounds(value, factor):
    assert (
        Decimal(at_least(value, value * factor)) <= Decimal(value) <= Decimal(at_most(value, value * factor))
    )


def test_a_near_miss_is_printed_with_digits_enough_to_be_seen():
    assert Decimal(at_least(0.010000003, 0.01)) > Decimal("0.01")
    assert Decimal(at_most(0.7823831, 0.782384)) <= Decimal("0.782384")


def test_the_stated_tightness_is_not_flattering():
    claim, text = result("merge").bundle.claim, render.describe(result("merge").bundle).tightness
    stated = float(re.search(r"at most ([\d.]+)% above", text)[1])
    assert 1 <= stated / (100 * (claim["bound"] / claim["witness"]["value"] - 1)) < 1.1


def test_the_stated_range_holds_the_claimed_one():
    found, report = result("bounds").bundle.claim["outputs"][0], render.describe(result("bounds").bundle)
    requirements, limits = (section.table.rows for section in report.placed("first screen"))
    lo, hi = (Decimal(cell.text[2:]) for cell in limits[0][1:3])
    assert [verdict.text for _, verdict in requirements] == ["violated", "holds"]
    assert lo <= Decimal(found["min"][0]) < Decimal(found["max"][1]) <= hi
    assert "y0 >= 4.0” is violated" in report.statement


def test_an_undecided_claim_does_not_read_as_met():
    bundle = result("merge").bundle
    open_claim = Bundle(bundle.certificate | {"verdict": "undecided", "eps": [1e-9]}, bundle.files)
    text = Page(render.html(open_claim)).text
    assert "neither proved nor refuted" in text
    assert "within the tolerance" not in text


def test_an_export_past_the_tolerance_says_so():
    bundle = result("export").bundle
    earlier = bundle.claim["compression"] | {"eps": bundle.claim["compression"]["bounds"]}
    report = render.describe(Bundle(bundle.certificate | {"compression": earlier, "eps": None}, bundle.files))
    assert "above the tolerance" in report.statement
    assert "within the tolerance" in render.describe(bundle).statement


def test_notes_never_look_proved():
    notes = {
        "curve": [{"numbers": 7, "error": 0.777}],
        "sweep": [{"share": 0.1, "numbers": 8, "bound": 0.888}],
        "layer_shares": [{"budget": 0.999, "used": 0.555}],
    }
    text = render.markdown(with_notes("compress", notes))
    assert all(f"| *≈ {figure}* |" in text for figure in (0.777, 0.888, 0.999, 0.555))
    assert '<span class="pv-estimate">≈ 0.555</span>' in render.html(with_notes("compress", notes))


@pytest.mark.parametrize("junk", [None, 5, "<script>", [{}], [[1e308, None]]])
@pytest.mark.parametrize("name", ["compress", "audit", "export"])
def test_broken_notes_cannot_lose_the_bundle(name, junk, tmp_path):
    keys = [*result(name).bundle.notes, "curve", "sweep", "layer_shares", "unchanged"]
    with_notes(name, dict.fromkeys(keys, junk)).save(tmp_path / "bundle")
    page = Page((tmp_path / "bundle" / "report.html").read_text(encoding="utf-8"))
    assert "Proved" in page.text
    assert "script" not in page.tags


def test_a_picture_that_fails_leaves_the_words(monkeypatch):
    monkeypatch.setattr(plotting, "_draw", lambda axes, chart: 1 / 0)
    text = Page(render.html(result("merge").bundle)).text
    assert UNDRAWN in text
    assert "For every input in the box" in text


def test_names_stay_text():
    bundle = result("hostile").bundle
    for markup in (render.html(bundle), render.notebook(bundle)):
        assert HOSTILE[0] in Page(markup).text
        assert "\u202e" not in markup
        assert "onerror" not in dict(Page(markup).attributes)


def test_names_stay_text_in_charts():
    images = Page(render.html(result("hostile").bundle)).images
    texts = {text.strip() for image in images for text in image.itertext()}
    assert {printable(shortened(name)) for name in HOSTILE} <= texts


def test_a_users_matplotlib_settings_neither_reach_a_report_nor_are_changed():
    bundle = result("mergeable").bundle
    plain = render.html(bundle)
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black", "font.size": 30}):
        assert render.html(bundle) == plain
        assert matplotlib.rcParams["font.size"] == 30


def test_each_output_has_its_own_bound_and_unit_on_the_first_screen():
    model = network([2, 2], output_names=("purity", "profit ($/min)"))
    for found in (
        polyverify.bounds(model),
        polyverify.certify(model, nudged(model, 0, 0, 1, 0.05), eps=0.01),
    ):
        (section,) = render.describe(found.bundle).placed("first screen")
        assert [row[:2] for row in section.table.rows] == [["purity", ""], ["profit", "$/min"]]
    assert [row[-1].text for row in section.table.rows] == ["met", "exceeded"]


def test_a_title_heads_the_report_and_stays_with_the_bundle(cli, tmp_path):
    network([1, 1]).save(tmp_path / "m.json")
    cli("bounds", tmp_path / "m.json", "--title", HOSTILE[0], "-o", tmp_path / "out")
    cli("report", tmp_path / "out", "-o", tmp_path / "again.html")
    for path in (tmp_path / "out" / "report.html", tmp_path / "again.html"):
        page = Page(path.read_text(encoding="utf-8"))
        assert re.search(rf"{re.escape(HOSTILE[0])} Bounds of a model \d{{4}}-\d\d-\d\d", page.text)
    cli("report", tmp_path / "out", "--to=markdown", "--title=Rev. 2")
    assert (tmp_path / "out" / "report.md").read_text(encoding="utf-8").startswith("# Rev. 2. Bounds")


def test_a_grid_is_mentioned_only_if_its_edges_die_away_past_it():
    def titles(basis, count):
        first = Sum(1, (Term(0, (0,), Function("x"), np.array([[9.0]])),))
        second = Sum(1, (Term(1, (0,), basis, np.arange(count, dtype=float)[None] ** 2),))
        found = polyverify.bounds(Model(1, (first, second), (2,), np.array([[-1, 1]])))
        return " ".join(section.title for section in render.describe(found.bundle).sections)

    assert "grids" in titles(SPLINES, 11)
    assert "grids" not in titles(Clamped.uniform(3, -1, 1, 4), 7)


def test_a_long_formula_is_shown_whole():
    formula = " + ".join(f"0.0001234567 * sin({k}.5 * x0)" for k in range(1, 101))
    text = Page(render.html(polyverify.certify(network([1, 1]), formula=formula, eps=9).bundle)).text
    assert text.count("0.0001234567") == 100


def test_names_stay_text_in_markdown():
    parser = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable("table")
    page = Page(parser.render(render.markdown(result("hostile").bundle)))
    assert all(printable(name) in page.text for name in HOSTILE)
    assert "img" not in page.tags


def test_a_notebook_keeps_its_own_styles():
    markup = result("merge")._repr_html_()
    sheet = re.sub(r"/\*.*?\*/|@media[^{]*{", "", re.search(r"<style>(.*)</style>", markup, re.S)[1])
    selectors = [own.strip() for group in re.findall(r"([^{}]+){", sheet) for own in group.split(",")]
    assert len(selectors) > 50
    assert all(selector.startswith(".pv-") for selector in selectors)
    assert not {"html", "body", "meta"} & set(Page(markup).tags)


@pytest.mark.slow
def test_fifty_thousand_edges_give_a_small_page_with_the_edge_that_matters():
    model = network([784, 64, 1])
    bundle = polyverify.certify(model, nudged(model, 0, 700, 40, 0.01), eps=1).bundle
    markup = render.html(bundle)
    assert len(markup.encode()) < 5_000_000
    assert "x700 → h1.41" in markup
    assert UNDRAWN not in markup


def test_slopes_that_are_not_proved_are_left_out():
    found = result("bounds")
    unproved = {"slopes": [[[None, None]] * 3], "monotone": [["unproved"] * 3], "lipschitz": [None]}
    bundle = Bundle(found.bundle.certificate | unproved, found.bundle.files)
    assert "Slopes" not in [section.title for section in render.describe(bundle).sections]
    lines = dict(kind_lines(bundle))
    assert lines["Lipschitz"] == "no constant is proved"
    assert "d y0 / d x0" not in lines


def test_the_record_of_training_is_evidence_and_no_assumption(tmp_path):
    record = "table runs.csv, 9 rows", "test RMSE 0.5"
    model = network([1, 1], origin=Origin(training=record))
    compressed = polyverify.compress(model, "5%", method="merge")
    for found in (polyverify.bounds(model), compressed, polyverify.export(compressed)):
        text = Page(render.html(found.bundle)).text
        assert "Training Table runs.csv, 9 rows. Test RMSE 0.5." in text
        assert text.count("runs.csv") == render.markdown(found.bundle).count("runs.csv") == 1
    compressed.save(tmp_path / "out")
    checked = polyverify.check(tmp_path / "out")
    assert (checked.training, checked.assumptions) == (record, ())


def test_faults_come_first_and_like_findings_share_a_row():
    (corners,) = (
        section for section in render.describe(result("audit").bundle).sections if section.title == "Findings"
    )
    ((numbers, _, places, _),) = corners.table.rows
    assert (numbers, places.count(";")) == ("1, 2, 3, 4", 3)
    found = polyverify.audit(RECTANGLE, "-1:1", kappa=1)
    findings = render.describe(found.bundle).placed("body")[0]
    assert [row[1].standing for row in findings.table.rows][-1] == "shown"
    assert (findings.table.rows[0][0], findings.table.rows[0][1].standing) == ("1", "refuted")
