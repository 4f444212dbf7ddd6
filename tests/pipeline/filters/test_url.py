import gzip
import pickle
import tracemalloc

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import UsageError
from pipeline.filters.url import Url, UrlSettings
from tests.support import batch_of, run_stage, shared


def reasons(urls, /, **settings):
    return run_stage(Url, batch_of([""] * len(urls), url=urls), **settings).reasons.to_pylist()


def test_a_domain_covers_its_subdomains_and_nothing_else():
    hit = [
        "http://bad.example",
        "HTTPS://me@A.b.BAD.example.:8080/x",
        "bad.example/x",
        "http://BÜCHER.example/",
    ]
    spared = ["http://notbad.example", "http://bad.example.org", "http://bad.example@ok.example/?bad.example"]
    assert (
        reasons(hit + spared, domains=["bad.example", "xn--bcher-kva.example"]) == ["domain"] * 4 + [None] * 3
    )


@pytest.mark.parametrize("entry", ["site.example/robots.txt", "https://www.Site.example/robots.txt/"])
def test_a_url_matches_with_or_without_its_scheme(entry):
    urls = [f"http://site.example/robots.txt{rest}" for rest in ("", "#top", "?page=2", "/more")]
    assert reasons(urls, urls=[entry]) == ["url", "url", None, None]


def test_word_rules_in_their_order():
    lists = {"banned_words": ["Hard"], "soft_words": ["one", "two"], "banned_subwords": ["sub-word"]}
    expected = {
        "one-two-HARD": "hard_blacklisted",
        "a%20hard_b": "hard_blacklisted",
        "hardly": None,
        "one/two/subword": "soft_blacklisted",
        "one/one": None,
        "xsu.bw-ordx": "blacklisted_subword",
    }
    assert reasons([f"http://a.example/{path}" for path in expected], **lists) == list(expected.values())
    assert reasons(["http://a.example/one/two"], **lists, soft_threshold=None) == [None]


def test_the_bundled_lists_catch_the_plain_cases():
    urls = ["https://www.xvideos.com/a", "http://a.example/porn-and-xxx", "http://sexcams.example"]
    assert reasons(urls) == ["domain", "soft_blacklisted", "hard_blacklisted"]
    assert reasons(urls, domains=[], soft_words=None, banned_words=[]) == [None] * 3
    assert reasons(urls[:1], domains=["bundled", "b.example"]) == ["domain"]


def test_the_bundled_lists_spare_innocent_urls():
    paths = "essex sussex analytics sex-education scunthorpe revenge-porn-law super-bowl-xxx anal-cancer-sex"
    paths += " firefox-videos when-taiwan-votes fix-hamster-wheel tariffs-blow-jobs pornhub-blocks-texas"
    urls = [f"https://news.example/{path}" for path in paths.split()]
    assert set(reasons(urls)) == {None}


def test_the_bundled_lists_spare_a_sample_of_the_web():
    urls = pq.read_table(shared("data/pages/wcxb_dev.parquet"), columns=["url"])["url"].to_pylist()
    assert set(reasons(urls)) == {None}


def test_a_row_without_a_url_is_skipped():
    outcome = run_stage(Url, batch_of(["", ""], url=[None, "http://a.example/porn"]))
    assert outcome.reasons.to_pylist() == [None, None]
    assert outcome.skipped.to_pylist() == ["no_url", None]
    assert outcome.columns["url_soft_words"].to_pylist() == [None, 1]


@given(st.lists(st.text("ab.:/@[]%é\u200d #?\n", max_size=20), max_size=4))
def test_any_text_as_a_url_is_judged(urls):
    outcome = run_stage(Url, batch_of([""] * len(urls), url=urls), urls=["c.example"])
    assert outcome.reasons.to_pylist() == [None] * len(urls)
    assert (outcome.reasons.type, outcome.columns["url_soft_words"].type) == ("string", "int32")


@pytest.mark.parametrize(
    "text",
    [
        "a.example\nb.example",
        "\ufeffA.Example \r\n\r\n# a note\r\nb.example. # why\r\n",
        "0.0.0.0 a.example\n127.0.0.1\tb.example\n",
        "*.a.example\n||b.example^\n",
        "https://a.example/\n.b.example\n",
        'domain,category\n"a.example",adult\nb.example;adult\n',
        "a.example, b.example",
        "[Adblock Plus 2.0]\n! See c.example\n||a.example^$third-party\n||b.example^",
        "||a.example^\n||b.example^\n@@||c.example^\nc.example##.ad",
        "address=/a.example/0.0.0.0\nlocal=/b.example/",
        "# ours\nWebsite\n- a.example\n\ufeff- “b.example”",
        "Domain,Found on\na.example,c.example\nb.example,c.example",
    ],
)
@pytest.mark.parametrize(("name", "pack"), [("domains", bytes), ("list.txt.gz", gzip.compress)])
def test_list_files_as_people_keep_them(tmp_path, monkeypatch, text, name, pack):
    (tmp_path / name).write_bytes(pack(text.encode()))
    monkeypatch.chdir(tmp_path)
    for setting in (name, [str(tmp_path / name)]):
        assert reasons([f"http://{host}.example/" for host in "abc"], domains=setting) == [
            "domain",
            "domain",
            None,
        ]


@pytest.mark.parametrize(
    ("setting", "content", "message"),
    [
        ("missing", b"", "is not a file"),
        (["lists/missing.txt"], b"", "is not a file"),
        ("a.example", b"", "entries in brackets"),
        ("list.txt", "é.example".encode("cp1252"), "not UTF-8"),
        ("list.txt", b"a.example/one-page", "belongs in url.urls"),
        ("list.txt", b"# nothing yet\n", "has no entry"),
    ],
)
def test_mistakes_show_before_any_work(tmp_path, monkeypatch, setting, content, message):
    (tmp_path / "list.txt").write_bytes(content)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message):
        Url(UrlSettings(domains=setting))


def test_an_edited_list_is_another_list(tmp_path):
    path, checksums = tmp_path / "list.txt", set()
    for host, expected in [("a.example", "domain"), ("b.example", None)]:
        path.write_text(host)
        assert reasons(["http://a.example"], domains=path) == [expected]
        checksums.add(Url(UrlSettings(domains=path)).files[0].sha256)
    assert len(checksums) == 2


def test_a_long_list_is_held_compactly_and_never_pickled(tmp_path):
    path, count = tmp_path / "domains", 200_000
    path.write_text("".join(f"site-{n}.example\n" for n in range(count)))
    tracemalloc.start()
    pickled = pickle.dumps(Url(UrlSettings(domains=path)))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    batch = batch_of(["", ""], url=[f"http://site-{n}.example" for n in (count - 1, count)])
    assert pickle.loads(pickled).apply(batch).reasons.to_pylist() == ["domain", None]
    assert held < 16 * count
    assert len(pickled) < 5000
