import pyarrow as pa
import pytest

from core.errors import UsageError
from pipeline.takedown.listing import Takedowns


def read(folder, text, name="list.txt"):
    (folder / name).write_text(text)
    return Takedowns.read(folder / name)


def test_each_kind_of_entry_reaches_so_far_and_no_further(tmp_path):
    listed = read(tmp_path, "https://a.test/\nwww.b.test\nc.test/blog/*\nhttp://d.test/é,1\nann.github.io")
    fates = {
        "https://shop.A.test:8443/x": "listed_site",
        "https://ann.github.io/": "listed_site",
        "http://b.test/x": "listed_url",
        "http://www.b.test": "listed_url",
        "http://c.test/blog": "listed_url",
        "http://c.test/blog/1?x": "listed_url",
        "https://www.d.test/%C3%A9,1/#top": "listed_url",
        **dict.fromkeys(["http://aa.test", "http://a.test.org", "http://shop.b.test", "http://c.test/blogs"]),
        **dict.fromkeys(["http://d.test/é,1/more", "http://d.test/é", "https://bob.github.io", None]),
    }
    assert listed.reasons(pa.chunked_array([list(fates)])).to_pylist() == list(fates.values())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "\ufeff# asked for in May\r\nA.Test \r\n\r\nb.test/x # one page\r\n"),
        ("list.txt", "Sites to remove\n*.a.test\tann@c.test\nb.test/x, asked by ann@c.test"),
        ("list.csv", 'url,asked by\na.test,ann@c.test\n"b.test/x",ann@c.test\n,\n'),
        ("list.csv", 'Note,URL\n"see #12,\nand c.test",a.test\n,b.test/x\n'),
        ("list.csv", '"url"\n"a.test"\n"b.test/x"\n'),
        ("list.csv", "Site,URL to remove\nThe A,a.test\nThe B,b.test/x"),
        ("list.csv", "Address,Link\na.test,ticket 5\nb.test/x,ticket 6"),
        ("list.csv", "a.test;website\nb.test/x;one, two"),
        ("list.csv", "Takedowns;\nurl;note\na.test;one, two\nb.test/x;"),
    ],
)
def test_lists_as_people_keep_them(tmp_path, name, text):
    assert read(tmp_path, text, name) == Takedowns(sites=("a.test",), urls=("b.test/x",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# none\n", "has no entry"),
        ("example\n", "names no site"),
        ("a.test\ncom", "neither a site nor a URL"),
        ("ann@gmail.com", "neither a site nor a URL"),
        ("a.test b.test", "one on each line, in"),
        ("a.test/blog*", "Write a section"),
        ("co.uk", "many owners"),
        ("blogspot.com", "many owners"),
    ],
)
def test_a_doubtful_list_is_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text)


def test_a_column_of_sites_beside_the_urls_takes_down_no_whole_site(tmp_path):
    with pytest.raises(UsageError, match="one on each line"):
        read(tmp_path, "URL to remove,Site\nhttps://a.test/x,a.test", "list.csv")
