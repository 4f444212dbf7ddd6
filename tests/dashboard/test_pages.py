from collections import Counter

import pytest

from tests.corpora import NOTICE, varied_pages
from tests.dashboard.serving import ask
from tests.runs import documents, ledger


def test_each_reason_has_samples_with_their_own_value_and_text(client, varied):
    rows, sources = {row["id"]: row for row in ledger(varied)}, {p["url"]: p["text"] for p in varied_pages()}
    drops = Counter((row["stage"], row["reason"]) for row in rows.values() if row["reason"])
    assert max(drops.values()) > 20
    for (stage, reason), count in drops.items():
        answer = ask(client, "samples", run="varied", stage=stage, reason=reason)
        assert (answer["count"], len(answer["documents"])) == (count, min(count, 20))
        for page in answer["documents"]:
            row = rows[page["id"]]
            assert (row["stage"], row["reason"], row["url"]) == (stage, reason, page["url"])
            assert page["value"] == row.get(answer["reason"]["measure"])
            assert page["text"].split("\n")[0] == sources[page["url"]].split("\n")[0]


@pytest.mark.parametrize("chosen", [{}, {"site": "site0.test"}])
def test_a_duplicate_comes_with_its_twin_even_if_that_was_dropped_later(client, varied, chosen):
    rows = {row["id"]: row for row in ledger(varied)}
    pages = ask(client, "samples", run="varied", stage="minhash", reason="near_duplicate", **chosen)[
        "documents"
    ]
    assert {bool(page["twin"]["reason"]) for page in pages} == {True, False}
    for page in pages:
        assert chosen.get("site", "") in page["url"]
        assert page["twin"]["id"] == rows[page["id"]]["twin"]
        assert page["twin"]["text"][:60] == page["text"][:60]


def test_the_most_removed_line_is_counted_and_masked(client, varied):
    removed = sum(row["line_dedup_lines_removed"] or 0 for row in ledger(varied))
    masked = NOTICE.replace("desk@gazette.org", "email@example.com")
    assert ask(client, "lines", run="varied")["lines"] == [{"line": masked, "removed": removed}]


def test_search_takes_a_url_as_typed_an_id_or_a_site(client, varied):
    page = next(row for row in documents(varied) if "www.site1" in row["url"])
    for typed in (page["url"], f" {page['url'].replace('https://www.site', 'SITE')}/#top ", page["id"]):
        answer = ask(client, "search", run="varied", q=typed)
        assert [(found["id"], found["text"]) for found in answer["documents"]] == [(page["id"], page["text"])]
        assert answer["site"]["name"] == "site1.test"

    of_site = {row["id"]: row["reason"] for row in ledger(varied) if "site2.test" in row["url"]}
    answer = ask(client, "search", run="varied", q="http://www.Site2.test/")
    assert {found["id"]: found["reason"] for found in answer["site"]["pages"]} == of_site
    for typed in ("elsewhere.test/1", "", "%", "' OR 1=1 --"):
        assert ask(client, "search", run="varied", q=typed) == {"documents": [], "site": None}
