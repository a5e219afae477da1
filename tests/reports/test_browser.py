import shutil

import pytest

from tests.reports.examples import KINDS, result

pytestmark = pytest.mark.slow
QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=[*QUIET.split(), "--disable-sync"])


def opened(browser, path):
    """The page, and everything that it said or asked for beyond itself."""
    page, events = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
    page.goto(path.as_uri())
    return page, events


@pytest.mark.parametrize("name", [*KINDS, "hostile", "two gates", "huge"])
def test_a_report_opens_quietly_and_fits_the_screen(browser, name, tmp_path):
    result(name).save(tmp_path / "bundle")
    page, events = opened(browser, tmp_path / "bundle" / "report.html")
    assert page.locator(".pv-verdict").text_content() == result(name).verdict.capitalize()
    recheck = page.get_by_text("polyverify check .", exact=True).bounding_box()
    assert recheck["y"] + recheck["height"] < 800
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert events == []
    page.close()


def test_the_watch_would_see_a_fault(browser, tmp_path):
    (path := tmp_path / "loud.html").write_text('<img src="absent.png"><svg><path d="Mnan"/></svg>')
    events = opened(browser, path)[1]
    assert (tmp_path / "absent.png").as_uri() in events
    assert any("Mnan" in event for event in events)


def test_a_report_prints_on_a_few_pages(browser, tmp_path):
    result("merge").save(tmp_path / "bundle")
    printed = opened(browser, tmp_path / "bundle" / "report.html")[0].pdf(format="A4")
    assert 2 <= printed.count(b"/Type /Page\n") <= 4
