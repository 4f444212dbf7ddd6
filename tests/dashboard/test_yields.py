"""Every figure is counted again from the ledger, in plain Python."""

import csv
import io
from collections import Counter

import pytest

from tests.dashboard.serving import ask, client_of
from tests.runs import ledger


def site_of(row):
    return row["url"].split("/")[2].removeprefix("www.")


LABELS = {"site": site_of, **{n: lambda row, n=n: row[n] or "(none)" for n in ("language", "domain")}}


@pytest.mark.parametrize(
    "chosen",
    [
        {},
        {"language": "en"},
        {"domain": "(none)"},
        {"site": "site1.test"},
        {"site": "site0.test", "language": "en"},
    ],
)
def test_the_funnel_and_its_slices_are_the_ledgers(client, varied, chosen):
    rows = [
        row for row in ledger(varied) if all(LABELS[name](row) == value for name, value in chosen.items())
    ]
    funnel = ask(client, "yield", run="varied", **chosen)
    assert any(row["reason"] for row in rows)
    for unit, weigh in (("documents", lambda row: 1), ("bytes", lambda row: row["size"])):
        left = rows
        for stage in funnel["stages"]:
            assert stage["in"][unit] == sum(map(weigh, left))
            for reason in stage["reasons"]:
                own = [
                    row for row in left if (row["stage"], row["reason"]) == (stage["name"], reason["name"])
                ]
                assert reason["dropped"][unit] == sum(map(weigh, own))
            left = [row for row in left if row["stage"] != stage["name"]]
            assert stage["kept"][unit] == sum(map(weigh, left))
    assert funnel["kept"]["tokens"] == sum(row["tokens"] or 0 for row in rows)
    for name, label in LABELS.items():
        assert {row["name"]: row["in"]["documents"] for row in funnel["by"][name]} == Counter(
            map(label, rows)
        )
        kept = Counter({row["name"]: row["kept"]["documents"] for row in funnel["by"][name]})
        assert kept == Counter(label(row) for row in rows if not row["reason"])


def test_dropped_pages_get_the_tokens_to_a_byte_of_their_languages_kept_pages(client, varied):
    rows = [row for row in ledger(varied) if row["language"] == "en"]
    kept = [row for row in rows if not row["reason"]]
    rate = sum(row["tokens"] for row in kept) / sum(row["text_bytes"] for row in kept)
    funnel = ask(client, "yield", run="varied", language="en")
    expected = rate * sum(row["text_bytes"] for row in rows if row["reason"])
    assert funnel["in"]["tokens"] - funnel["kept"]["tokens"] == pytest.approx(expected, abs=10)


def test_pages_dropped_before_extraction_and_the_mix(sample_run):
    funnel = ask(client_of(sample_run), "yield", run=sample_run.name)
    tokens = {stage["name"]: stage["dropped"]["tokens"] for stage in funnel["stages"]}
    assert tokens["read"] == 0 < min(tokens["url"], tokens["line_dedup"])  # the latter empties what it drops
    used = Counter()
    for row in ledger(sample_run):
        used[row["mix_group"]] += (row["tokens"] or 0) * (row["copies"] or 0)
    assert [group["share_asked"] for group in funnel["mix"]] == [0.5, 0.25, 0.17, 0.08]
    assert all(g["share_reached"] == pytest.approx(used[g["name"]] / used.total()) for g in funnel["mix"])


def test_the_download_has_a_row_for_each_fate(client, varied):
    text = client.get("/api/yield.csv", params={"run": "varied"}).content.decode("utf-8-sig")
    found = Counter(
        {(r["stage"], r["reason"]): int(r["documents"]) for r in csv.DictReader(io.StringIO(text))}
    )
    assert found == Counter((row["stage"] or "", row["reason"] or "") for row in ledger(varied))
