from collections import Counter

import pytest

from core import storage
from core.errors import UsageError
from dashboard.curation_run import CurationRun
from dashboard.views.what_if import what_if
from pipeline.filters.safety.registered_domains import registered_domain, suffix_file
from pipeline.ledger.explain import explain
from tests.runs import ledger, prepare, run, words, write_jsonl, yield_of

ADULT = "Watch amateur porn with cam girls, then meet a camgirl, and find anal porn or a blowjob video."
STAGES = {"only": "line_dedup,sites,dirty_words,pii", "skip": "tokenize"}


def details(n):
    return f"Ann, ann{n}@post.org, (415) 555-{2000 + n}, and Bob, bob{n}@post.org."


def pages():
    """A site's name says what it is. Every line is a page's own, so line dedup takes none."""
    sites = {
        "https://{n}.adult.co.uk/": [ADULT] * 4 + [""] * 6,
        "https://borderline.co.uk/{n}": [ADULT] * 3 + [""] * 7,
        "https://few.test/{n}": [ADULT] * 5 + [""] * 4,
        "https://adult.blogspot.com/{n}": [ADULT] * 10,
        "https://innocent.blogspot.com/{n}": [""] * 10,
        "https://directory.test/{n}": [details(n) for n in range(6)] + [""] * 4,
        "https://footer.test/{n}": [details(0)] * 10,
        "https://bylines.test/{n}": [f"By w{n}@post.org. {details(0)}" for n in range(10)],
    }
    rows = [
        {"url": url.format(n=n), "text": f"{words(f'{url}{n}', 40)} {extra}"}
        for url, extras in sites.items()
        for n, extra in enumerate(extras)
    ]
    return [*rows, {"text": words(0, 40)}]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """No file has enough pages of a site to judge it."""
    folder = tmp_path_factory.mktemp("sites")
    return [write_jsonl(folder / f"{n}.jsonl", pages()[n::2]) for n in range(2)]


@pytest.fixture(scope="module")
def out(inputs):
    run(inputs, inputs[0].parent / "out", **STAGES)
    return storage.locate(inputs[0].parent / "out")


def test_whole_sites_go_by_their_counts_in_all_files(out):
    rows = [row for row in ledger(out) if row["url"]]
    sites = [registered_domain(row["url"].split("/")[2], suffix_file()) for row in rows]
    measures = ("sites_pages", "sites_adult_share", "sites_personal_share")
    assert {(site, *map(row.get, measures)) for site, row in zip(sites, rows, strict=True)} == {
        ("adult.co.uk", 10, 0.4, 0),
        ("borderline.co.uk", 10, 0.3, 0),
        ("few.test", None, None, None),
        ("adult.blogspot.com", 10, 1, 0),
        ("innocent.blogspot.com", 10, 0, 0),
        ("directory.test", 10, 0, 0.6),
        ("footer.test", 10, 0, 0.1),
        ("bylines.test", 10, 0, 0.1),
    }
    assert Counter((site, row["reason"]) for site, row in zip(sites, rows, strict=True) if row["reason"]) == {
        ("adult.co.uk", "adult_site"): 10,
        ("adult.blogspot.com", "adult_site"): 10,
        ("directory.test", "personal_site"): 10,
        ("borderline.co.uk", "too_many_dirty_words"): 3,
        ("few.test", "too_many_dirty_words"): 5,
    }
    assert "sites_adult_share is 0.4, and > 0.3" in explain(out, "https://9.adult.co.uk/")[0]


def test_what_is_not_judged_is_counted(out):
    assert yield_of(CurationRun("a", out).report, "sites").skipped == {"few_pages": 9, "no_url": 1}


def test_a_what_if_is_what_a_rerun_gives(inputs, out, tmp_path):
    told = what_if(CurationRun("a", out), "sites.max_personal_share", 0.05)["outcome"]
    rerun = run(inputs, tmp_path, set={"sites.max_personal_share": 0.05}, **STAGES)
    assert told["exact"]
    assert told["documents"] == rerun.documents == told["documents_now"] - 20


@pytest.mark.parametrize("host", ["203.0.113.7", "[2001:db8::1]", "github.io", "a..b"])
def test_a_host_that_nobody_registered_is_its_own_site(host):
    assert registered_domain(host, suffix_file()) == host


def test_an_order_that_would_hide_pages_from_it_is_refused(inputs, tmp_path):
    (tmp_path / "recipe.yaml").write_text("stages: [dirty_words, sites]")
    with pytest.raises(UsageError, match="Put it before"):
        prepare(inputs, tmp_path / "out", tmp_path / "recipe.yaml")


def test_the_settings_for_an_adult_page_can_be_set(inputs, tmp_path):
    report = run(inputs, tmp_path, set={"sites.adult.min_count": 99}, **STAGES)
    assert {reason.name: reason.dropped for reason in yield_of(report, "sites").reasons}["adult_site"] == 0
