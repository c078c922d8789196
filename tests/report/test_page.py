"""What a reader does with the page, in Chromium."""

import html
import re
import warnings
from pathlib import Path

import flash_attention
import pytest
from extras import chromium
from reported import linear_report, run_script

pytestmark = pytest.mark.needs("browser")

SCRIPT = f"""
import sys
sys.path.append({str(Path(flash_attention.__file__).parent)!r})
from flash_attention import attention
from moe_dispatch import assign_rows

q = np.ones((2, 500, 64), np.float16)
for causal in (False, True):
    attention(q, q, q, q * 0, CAUSAL=causal, BM=64)
experts = np.arange(301, dtype=np.int32) % 8
assign_rows(experts, experts * 0, np.empty(8, np.int32))

@tile.kernel
def total(X, Out):
    for m in tile.grid(X.shape[0], 8):
        Out[:] = tile.sum(X[m, :], axis=0)

for _ in range(50):
    total(np.arange(1024, dtype="f4").reshape(16, 64), np.zeros(64, "f4"))
"""
ATTENTION, SCALAR, RACY = "#launch-1", "#launch-3", "#launch-4"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=chromium(), args=flags)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert run_script(folder, SCRIPT, "--checks=warn")[0] == 0
    return (folder / "script.html").as_uri()


@pytest.fixture
def page(browser):
    """It may load only the one file, and its script may not fail."""
    page, errors, files = browser.new_page(viewport={"width": 1440, "height": 900}), [], set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: files.add(request.url.partition("#")[0]))
    yield page
    page.close()
    assert not errors and len(files) <= 1


def column(page, table, at):
    return page.locator(f"{table} tbody td:nth-child({at})").all_inner_texts()


def ticks(page):
    texts = page.locator(".launch:visible .ticks").first.locator("span").all_inner_texts()
    assert len(set(texts)) == len(texts) > 1
    return [float(text.split()[0]) for text in texts]


def window(page):
    """The first moment shown and the length shown, read from the ruler."""
    ruler = page.locator(".launch:visible .ticks").first
    box, times = ruler.bounding_box(), ticks(page)
    first, last = (
        tick.bounding_box()["x"]
        for tick in (ruler.locator("span").first, ruler.locator("span").last)
    )
    per_pixel = (times[-1] - times[0]) / (last - first)
    return times[0] - (first - box["x"]) * per_pixel, box["width"] * per_pixel


def contrast(page, selector):
    colours = page.evaluate(
        "s => [getComputedStyle(document.querySelector(s)).color,"
        " getComputedStyle(document.body).backgroundColor]",
        selector,
    )
    channels = ([(int(n) / 255) ** 2.2 for n in re.findall(r"\d+", c)] for c in colours)
    dark, light = sorted(0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05 for r, g, b in channels)
    return light / dark


@pytest.mark.parametrize(
    ("width", "scheme"), [(900, "light"), (900, "dark"), (1440, "light"), (1440, "dark")]
)
def test_it_fits_and_every_buffer_can_be_seen(page, address, width, scheme):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=scheme)
    page.goto(address)
    assert (
        page.locator(".finding").bounding_box()["y"]
        < page.locator("#launches").bounding_box()["y"]
        < 500
    )
    page.click(f'#launches a[href="{ATTENTION}"]')
    spills = "all => all.filter(e => e.scrollWidth > e.clientWidth).length"
    assert not page.eval_on_selector_all("html, pre, .wide, .scroll", spills)
    assert page.locator(f"{ATTENTION} .source .code").first.bounding_box()["width"] > 500
    assert page.evaluate("document.documentElement.scrollHeight") < 4000
    assert min(contrast(page, s) for s in ("p", "small", "a", ".mark.error", ".mark.tip")) > 4.5
    reachable = """bars => bars.map(bar => {
        bar.scrollIntoView({block: "center"});
        const {x, y, width, height} = bar.getBoundingClientRect();
        const hit = document.elementFromPoint(x + width / 2, y + height / 2);
        return width >= 5 && height >= 6 && hit === bar;
    })"""
    seen = page.eval_on_selector_all(f"{ATTENTION} .memory .bar", reachable)
    assert len(seen) > 30 and all(seen)


def test_the_launches_sort_and_lead_to_their_parts(page, address):
    page.goto(address)
    assert column(page, "#launches", 5) == ["50", "1", "1", "1"]  # by total time
    page.click("#launches th:has-text('Each') button")
    assert column(page, "#launches", 2)[0] == "assign_rows"
    page.locator("#launches th:has-text('Each') button").press("Enter")
    assert column(page, "#launches", 2)[-1] == "assign_rows"
    page.click("#launches tr:has-text('CAUSAL=True') a")
    assert "CAUSAL=True" in page.locator(".launch:visible h2").inner_text()
    page.go_back()
    page.wait_for_selector(RACY)
    assert page.locator(".launch:visible").count() == 1


def test_a_finding_leads_to_its_line_and_back(page, address):
    page.goto(address + ATTENTION)
    page.click(".finding a:has-text('script.py')")
    line = page.locator(f"{RACY} .source tr.chosen")
    assert "Out[:] = " in line.inner_text() and 0 < line.bounding_box()["y"] < 900
    line.locator(".mark.error").click()
    assert "50 of 50 calls" in page.locator(".finding.chosen").inner_text()


def test_lines_can_be_ranked(page, address):
    page.goto(address + ATTENTION)
    page.click(f"{ATTENTION} .source th:has-text('Time') button")
    assert all("@" in line for line in column(page, f"{ATTENTION} .source", 2)[:2])
    page.click(f"{ATTENTION} .source th:has-text('Line') button")
    numbers = list(map(int, column(page, f"{ATTENTION} .source", 1)))
    assert numbers == sorted(numbers)


def test_pointing_at_a_small_buffer_names_it(page, address):
    page.goto(address + ATTENTION)
    page.locator(f"{ATTENTION} .buffers tr", has=page.get_by_text("total", exact=True)).hover()
    page.locator(".bar.chosen").first.hover()
    assert re.match(r"total, .*\nUB bytes .*\n.*\nline \d+: total = ", page.inner_text("#tooltip"))
    page.mouse.down()
    page.mouse.up()
    assert "total = tile.zeros" in page.inner_text(".source tr.chosen")


def test_zoom_follows_the_scroll_and_a_drag_selects_nothing(page, address):
    page.goto(address + ATTENTION)
    page.locator(f"{ATTENTION} .track").first.hover()
    whole, factors = window(page), []
    for scroll in (-20, -200, -5000):
        page.keyboard.down("Control")
        before = page.locator(f"{ATTENTION} .ticks").first.inner_html()
        page.mouse.wheel(0, scroll)
        page.wait_for_function(
            "old => document.querySelector('.launch:not([hidden]) .ticks').innerHTML != old",
            arg=before,
        )
        page.keyboard.up("Control")
        factors.append(whole[1] / window(page)[1])
    assert 1 < factors[0] < 1.1 and factors[1] == pytest.approx(2 * factors[0], rel=0.01)
    assert factors[2] > 1000
    start, box = window(page)[0], page.locator(f"{ATTENTION} .chart").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"], box["y"] + 100, steps=3)
    page.mouse.up()
    assert window(page)[0] > start and page.evaluate("getSelection().toString()") == ""
    page.click(f"{ATTENTION} button:text('Reset')")
    assert window(page) == pytest.approx(whole)


def test_the_keyboard_works(page, address):
    page.goto(address + ATTENTION)
    page.focus(f"{ATTENTION} button:text('Reset')")
    whole = window(page)
    for key in ("Tab", "+", "+", "-"):
        page.keyboard.press(key)
    start, length = window(page)
    assert length == pytest.approx(whole[1] / 2, rel=0.01)
    page.keyboard.press("ArrowRight")
    assert window(page)[0] > start
    page.keyboard.press("0")
    assert window(page) == pytest.approx(whole)


def test_a_busy_scalar_pipe_looks_busy(page, address):
    page.goto(address + SCALAR)
    covered = """track => {
        track.scrollIntoView();
        const {x, y, width} = track.getBoundingClientRect();
        const at = n => document.elementFromPoint(x + width * n / 100, y + 8);
        const hits = [...Array(100).keys()].map(at);
        return hits.filter(hit => hit.matches(".bar:not(.roomy)")).length;
    }"""
    assert page.eval_on_selector(f"{SCALAR} .track.S", covered) > 90
    assert re.search(r"leaves out [\d,]+ of its [\d,]+ instructions", page.inner_text(SCALAR))


def test_a_notebook_shows_the_page_and_its_source_stays_text(page):
    report = linear_report()
    page.set_content(f"<title>notebook</title>{report._repr_html_()}")
    frame = page.frame_locator("iframe")
    frame.locator(".buffers a").first.click()
    assert '<script>document.title = "taken"' in frame.locator(".source").inner_text()
    assert frame.locator(".source tr.chosen").count() == 1 and frame.locator(".bar").count() > 15
    assert (page.title(), page.frames[1].title()) == ("notebook", "linear")
    assert report.to_dict()["bottleneck"] in html.unescape(page.frames[1].content())
