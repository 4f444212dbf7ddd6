"""The pages in headless Chromium, served by the real command."""

import os
import re
import shutil
import threading
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright
from upath import UPath

from core.lease import Lease
from core.user_yaml import parse_override
from crawlmill.cli import main
from tests.commands import CRAWLMILL, SAMPLE, Command
from tests.corpora import HOSTILE_TEXTS, HOSTILE_URLS, varied_pages
from tests.dashboard.serving import curate_varied, served
from tests.dashboard.test_training import lines, write_outline
from tests.runs import ledger
from tests.warcs import Fault, serve

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("needs `chromium` on PATH, or CHROMIUM set to a Chrome; .ci/run installs one")
    with sync_playwright() as playwright:
        no_lookups = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[no_lookups])


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """A folder of the dashboard's, for runs that come after it has started."""
    return tmp_path_factory.mktemp("later", numbered=False)


@pytest.fixture(scope="module")
def address(varied, hostile, later):
    with served(varied, hostile, later) as own:
        yield own


@pytest.fixture
def page(browser, address):
    """It fails a test in which a script errs, a dialog opens, or anything is asked of another host."""
    # Without the policy, only the page's own care keeps crawled text from running.
    context, faults = browser.new_context(base_url=address, bypass_csp=True), []
    own = context.new_page()
    own.on("pageerror", faults.append)
    own.on("dialog", faults.append)
    own.on(
        "request", lambda request: request.url.startswith((address, "file:")) or faults.append(request.url)
    )
    yield own
    context.close()
    assert not faults


def figure(place, label):
    return place.locator(f'[data-stat="{label}"] strong')


def show(page, view, **parameters):
    page.goto(f"{view}?{urlencode(parameters)}")
    expect(page.locator("h1")).to_be_visible()


def test_from_the_funnel_to_a_dropped_page(page, varied):
    rows = ledger(varied)
    show(page, "/")
    page.get_by_role("link", name="varied").click()
    expect(figure(page, "Kept")).to_have_text(str(sum(not row["reason"] for row in rows)))
    entering = len(rows)
    for stage in page.locator("tr.stage").all():
        dropped = sum(row["stage"] == stage.get_attribute("data-stage") for row in rows)
        expect(stage.locator("td.number")).to_contain_text(
            [re.compile(f"^{n}$") for n in (entering, dropped)]
        )
        entering -= dropped

    page.locator('[data-slice="site"]').get_by_role("link", name="site1.test").click()
    short = {r["id"]: r for r in rows if r["reason"] == "gopher_short_doc" and "site1.test" in r["url"]}
    reason = page.locator('[data-reason="gopher/gopher_short_doc"]')
    expect(reason.locator("td").nth(3)).to_have_text(str(len(short)))
    reason.get_by_role("link").click()
    expect(page.locator("article")).to_have_count(len(short))
    page.locator("article a.url").last.click()
    expect(page.locator("article")).to_have_count(1)
    page.go_back()
    expect(page.locator("article a.url").nth(len(short) - 1)).to_be_in_viewport()

    row = short[page.locator("article").first.get_attribute("data-id")]
    page.locator("article a.url").first.click()
    expect(page.get_by_role("searchbox")).to_have_value(row["id"])
    page.reload()  # the URL alone holds the view
    expect(page.locator("article .verdict")).to_have_text(
        f"gopher_words is {row['gopher_words']}, and < 50 is dropped"
    )
    page.go_back()
    expect(page.locator("article")).to_have_count(len(short))
    page.get_by_role("searchbox").fill(row["url"])
    page.keyboard.press("Enter")
    expect(page.locator("article")).to_have_count(1)
    expect(page.locator("article")).to_have_attribute("data-id", row["id"])


def test_a_dragged_threshold_gives_what_a_rerun_keeps(page, varied_inputs, tmp_path):
    show(page, "/what-if", run="varied", setting="quality.min_score")
    slider, before = page.get_by_role("slider"), figure(page, "Documents kept").inner_text()
    expect(slider).to_have_attribute("aria-valuenow", "0.2")
    box = slider.bounding_box()
    page.mouse.move(box["x"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 60, box["y"] + 50, steps=8)
    page.mouse.up()
    slider.press("ArrowRight")
    threshold = slider.get_attribute("aria-valuenow")
    expect(page).to_have_url(re.compile(f"threshold={threshold}$"))
    page.reload()

    expect(page.locator(".command")).to_have_text(f"--set quality.min_score={threshold}")
    key, value = parse_override(page.locator(".command").inner_text().removeprefix("--set "))
    kept = curate_varied(tmp_path, varied_inputs, skip="tokenize", **{key: value}).documents
    assert figure(page, "Documents kept").inner_text() == str(kept) != before
    expect(page.locator(".certainty .badge")).to_have_text("exact")
    nearest = [
        page.locator("[data-side]").nth(n).locator(".verdict strong").first.inner_text() for n in (0, 1)
    ]
    assert float(nearest[0]) < value <= float(nearest[1])


def test_a_live_run_advances_to_its_end(prefect, page, later, sample_mirror):
    gate = threading.Semaphore(0)
    held = (gate.acquire(timeout=300) and Fault() for _ in range(4))
    show(page, "/")
    with serve(sample_mirror, {".warc.gz": held}) as mirror:
        flags = ["--workers", 1, "--skip", "tokenize", "--set", "read.timeout_seconds=300"]
        call = [CRAWLMILL, *SAMPLE, "--mirror", mirror.url, "--out", "live", *flags]
        command = Command(call, later, {"PREFECT_API_URL": prefect.address()})
        try:
            card = page.locator('[data-run="later/live"]')
            expect(card.locator("[data-phase]")).to_contain_text("read, 0 of 4 tasks")
            expect(card.locator(".badge")).to_have_text("running")
            gate.release(2)
            expect(card.locator("[data-phase]")).to_contain_text("read, 2 of 4 tasks")
            expect(figure(card, "Time left")).to_have_text(re.compile(r"\d"))
            so_far = figure(card, "Records read").inner_text()
            card.get_by_role("link").click()
            read = page.locator('[data-stage="read"] td.number').first
            expect(read).to_have_text(so_far)
            gate.release(2)
            command.finish()
        finally:
            gate.release(4)
            command.process.kill()
    rows = ledger(later / "live")
    expect(figure(page, "Kept")).to_have_text(str(sum(not row["reason"] for row in rows)))
    assert 0 < int(so_far) < len(rows) == int(read.inner_text())


def test_training_curves_grow_as_steps_are_taken(page, later):
    write_outline(later / "dpo", 9)
    points = (
        "Chart.getChart(document.querySelector('[aria-label^=\"Preference margin\"]')).data.datasets[0].data"
    )
    with Lease(UPath(later / "dpo/work/lease.json")):
        (later / "dpo/metrics.jsonl").write_text(lines([1, 2]))
        show(page, "/training")
        expect(figure(page, "Time left")).to_have_text("7 s")
        (later / "dpo/metrics.jsonl").write_text(lines([1, 2, 3]))
        expect(figure(page, "Step")).to_have_text("3")
        assert page.evaluate(points) == [{"x": n, "y": n / 2} for n in (1, 2, 3)]
    expect(page.locator(".badge")).to_have_text("stopped")


def assert_inert(page):
    assert page.evaluate("window.pwned") is None
    assert page.locator("main :is(script, img, svg, iframe, b), [onmouseover]").count() == 0
    assert set(page.locator("a").evaluate_all("links => links.map(a => a.protocol)")) <= {"http:", "https:"}
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_run_of_hostile_text_stays_text(page, hostile):
    seen = ""
    for view, parameters in (
        *((view, {}) for view in ("/", "/yield", "/pages", "/what-if", "/monitoring")),
        ("/pages", {"stage": "gopher", "reason": "gopher_short_doc"}),
        ("/pages", {"stage": "minhash", "reason": "near_duplicate"}),
        ("/pages", {"show": "lines"}),
        ("/pages", {"show": "kept"}),
        *(("/pages", {"q": url}) for url in HOSTILE_URLS[:-1]),
        ("/yield", {"site": HOSTILE_URLS[3], "unit": HOSTILE_TEXTS[1]}),
        ("/yield", {"run": HOSTILE_TEXTS[1]}),
    ):
        page.set_viewport_size({"width": 390, "height": 800})  # first, as charts take a moment to shrink
        show(page, view, **{"run": hostile.name} | parameters)
        assert_inert(page)
        page.set_viewport_size({"width": 1280, "height": 800})
        assert_inert(page)
        seen += page.locator("main").text_content()
    assert [text for text in (*HOSTILE_TEXTS, *HOSTILE_URLS, hostile.name) if text not in seen] == []


def test_the_shared_page_has_the_figures_and_needs_nothing_else(page, varied, hostile, tmp_path):
    for run in (varied, hostile):
        assert main(["report", str(run), "--html", str(tmp_path / "page.html")]) == 0
        page.goto((tmp_path / "page.html").as_uri())
        assert_inert(page)
        expect(figure(page, "Documents kept")).to_have_text(
            str(sum(not row["reason"] for row in ledger(run)))
        )
        texts = "\n".join(page.locator(".text").all_text_contents())
        assert "@gazette" not in page.content()
        assert (
            HOSTILE_TEXTS[1] in texts
            if run == hostile
            else any(p["text"][:50] in texts for p in varied_pages())
        )
    assert page.locator("script, link, [src], [href]").count() == 0


def test_every_view_works_under_the_content_policy_beside_a_damaged_run(browser, address, later, varied):
    shutil.copytree(varied, later / "cut")
    (later / "cut/report.json").write_text("{")
    page, messages = browser.new_page(base_url=address, color_scheme="dark"), []
    page.on("console", lambda message: messages.append(message.text))
    for view in ("/yield", "/pages", "/what-if", "/monitoring", "/"):
        show(page, view, run="varied")
        expect(page.locator("main .card").first).to_be_visible()
    assert messages == []
    expect(page.locator('[data-run="later/cut"] .badge')).to_have_text("damaged")
    page.evaluate("document.body.insertAdjacentHTML('beforeend', '<b id=x onclick=window.pwned=1>x</b>')")
    page.click("#x")
    assert page.evaluate("window.pwned") is None
    show(page, "/what-if", run="later/cut")
    expect(page.locator("main .notice")).to_contain_text("report.json is damaged")
    page.close()
