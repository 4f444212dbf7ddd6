import gzip
import pickle
import shutil
from pathlib import Path

import pytest

from core.errors import UsageError
from pipeline.filters.url import Url, UrlSettings
from tests.support import batch_of

LISTS = {
    "adult/domains": b"\xef\xbb\xbfone.example\r\n\r\nTWO.example.\n"
    b"203.0.113.7\nnot a domain \xff\nhost.example/a\n",
    "adult/urls": b"host.example/~Ann/\nforum.example/view.php?id=3\n/tmp/stray.lst\n",
    "adult/usage": b"black\n",
    "Gambling/domains.gz": gzip.compress(b"bets.example\n"),
    "press/domains": b"news.example\n",
    "dialer/domains": b"",
}
FATES = {
    "http://www.one.example/a": True,
    "http://two.example": True,
    "http://203.0.113.7:81/": True,
    "https://www.host.example/%7Eann": True,
    "http://host.example/~ann/photos/1.html?big": True,
    "http://forum.example/view.php?id=3&page=2": True,
    "http://bets.example": True,
    "http://host.example/~anna": False,
    "http://host.example/": False,
    "http://forum.example/view.php?id=31": False,
    "http://news.example": False,
}


@pytest.fixture(autouse=True)
def blacklists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in LISTS.items():
        Path("blacklists", name).parent.mkdir(parents=True, exist_ok=True)
        Path("blacklists", name).write_bytes(content)
    Path("blacklists/porn").symlink_to("adult")
    shutil.make_archive("blacklists", "gztar", base_dir="blacklists")


@pytest.mark.parametrize("place", ["blacklists", ".", "blacklists.tar.gz"])
@pytest.mark.parametrize("name", ["Adult", "porn"])
def test_the_chosen_categories_are_dropped_and_no_other(place, name):
    stage = pickle.loads(pickle.dumps(Url(UrlSettings(blocklist=place, categories=[name, "gambling"]))))
    reasons = stage.apply(batch_of([""] * len(FATES), url=list(FATES))).reasons.to_pylist()
    assert reasons == ["category" if listed else None for listed in FATES.values()]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"blocklist": "blacklists.tar.gz", "categories": "gamling"}, "Did you mean 'gambling'"),
        ({"blocklist": "blacklists", "categories": "dialer"}, "has no entry"),
        ({"blocklist": "absent"}, "does not exist"),
        ({"blocklist": "blacklists/adult"}, "has no category"),
        ({"blocklist": "blacklists/adult/domains"}, "no archive"),
        ({"blocklist": "cut.tar.gz"}, "damaged"),
        ({"categories": "gambling"}, "need a list"),
    ],
)
def test_mistakes_show_before_any_work(settings, message):
    Path("cut.tar.gz").write_bytes(Path("blacklists.tar.gz").read_bytes()[:-150])
    with pytest.raises(UsageError, match=message):
        Url(UrlSettings.parse(settings, "url"))
