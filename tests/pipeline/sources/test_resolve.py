import gzip
import itertools
import shutil
import subprocess
import sys
import zipfile

import fsspec
import pytest

from core.errors import RunError, UsageError
from pipeline.sources import snapshots
from pipeline.sources.read import ReadSettings, read_records
from pipeline.sources.records import MissingError
from pipeline.sources.resolve import resolve_inputs
from tests.support import shared
from tests.warcs import SNAPSHOT, Fault, serve, write_listing, write_mirror

OLDER = "CC-MAIN-2025-30"
ROW = b'{"text": "a"}\n'


def resolve(*inputs, mirror=None, limit=None, **options):
    mirror = mirror and str(mirror)
    return resolve_inputs([str(one) for one in inputs], mirror=mirror, limit=limit, offline=True, **options)


def paths(*inputs, **options):
    return [file.path for file in resolve(*inputs, **options).files]


def contents(inputs):
    return [one.text or one.url for file in inputs.files for one in read_records(file, ReadSettings())]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(ROW)


@pytest.fixture
def listed(tmp_path):
    write_mirror(tmp_path, [[("http://old.example/", "<p>old")]], OLDER)
    return write_mirror(tmp_path, [[(f"http://site.example/{n}", "<p>new")] for n in range(3)])


@pytest.mark.parametrize("name", [SNAPSHOT, SNAPSHOT.lower(), "latest", "LATEST"])
def test_a_snapshot_is_the_same_from_a_folder_and_over_http(tmp_path, listed, name):
    with serve(tmp_path) as server:
        for mirror in (tmp_path, f"file://{tmp_path}/", f"{server.url}/"):
            inputs = resolve(name, mirror=mirror, limit=2)
            assert [file.path for file in inputs.files] == listed[:2]
            assert contents(inputs) == ["http://site.example/0", "http://site.example/1"]
            assert inputs.latest == (SNAPSHOT if name.lower() == "latest" else None)
            assert inputs.estimated_bytes == pytest.approx(
                2 * (tmp_path / listed[0]).stat().st_size, rel=0.05
            )


def test_latest_stays_put_on_a_resume(tmp_path, listed):
    inputs = resolve("latest", mirror=tmp_path, latest=OLDER)
    assert (inputs.latest, contents(inputs)) == (OLDER, ["http://old.example/"])


def test_common_crawls_real_listings(tmp_path, monkeypatch):
    folder = tmp_path / "crawl-data/CC-MAIN-2025-47"
    folder.mkdir(parents=True)
    shutil.copy(shared("data/listings/CC-MAIN-2025-47.warc.paths.gz"), folder / "warc.paths.gz")
    shutil.copy(shared("data/listings/collinfo.json"), tmp_path / "index.json")
    with serve(tmp_path) as server:
        monkeypatch.setattr(snapshots, "DATA_URL", server.url)
        monkeypatch.setattr(snapshots, "COLLINFO_URL", f"{server.url}/index.json")
        inputs = resolve_inputs(["CC-MAIN-2025-47"], mirror=None, limit=None, offline=False)
        assert len(server.requests) == 1
        with pytest.raises(UsageError, match="Did you mean 'CC-MAIN-2024-10'"):
            resolve_inputs(["CC-MAIN-2024-11"], mirror=None, limit=None, offline=False)
    lines = gzip.decompress((folder / "warc.paths.gz").read_bytes()).decode().split()
    assert [(f.path, f.uri, f.stamp) for f in inputs.files] == [(p, f"{server.url}/{p}", None) for p in lines]
    assert inputs.estimated_bytes == 100_000 * 1.1e9


def test_a_listing_as_windows_saves_it(tmp_path, listed):
    text = "\ufeff" + " \r\n\r\n".join([*listed, listed[0]])
    (tmp_path / "crawl-data" / SNAPSHOT / "warc.paths.gz").write_bytes(gzip.compress(text.encode()))
    assert paths("latest", mirror=tmp_path) == listed


@pytest.mark.parametrize(
    "entry", ["../a.warc", "a/../../b.warc", "/a.warc", "file:///a.warc", "a\\..\\b.warc"]
)
def test_listing_entries_cannot_leave_the_mirror(tmp_path, listed, entry):
    write_listing(tmp_path, [*listed, entry])
    with pytest.raises(RunError, match="not a path inside the mirror"):
        resolve("latest", mirror=tmp_path)


def test_listing_entries_are_paths_and_not_url_syntax(tmp_path):
    write_listing(tmp_path, ["%2e%2e/a b?.warc"])
    with serve(tmp_path) as server:
        assert resolve("latest", mirror=server.url).files[0].uri == f"{server.url}/%252e%252e/a%20b%3F.warc"


def test_a_listed_file_that_is_missing_fails_when_read(tmp_path, listed):
    (tmp_path / listed[1]).unlink()
    inputs = resolve("latest", mirror=tmp_path)
    with pytest.raises(MissingError, match=listed[1]):
        contents(inputs)


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [
        ("collinfo.json", Fault(503), "cannot be fetched"),
        ("collinfo.json", Fault(body=b"<html>Sign in</html>"), "is not a JSON list"),
        ("warc.paths.gz", Fault(404), "does not exist"),
        ("warc.paths.gz", Fault(body=gzip.compress(b"a.warc\n" * 9)[:-9]), "is truncated"),
        ("warc.paths.gz", Fault(body=b""), "lists no file"),
        ("warc.paths.gz", Fault(body=b"<html>Sign in</html>"), "lists '<html>"),
    ],
)
def test_a_bad_listing_fails_the_run(tmp_path, listed, name, fault, message):
    with serve(tmp_path, {name: itertools.repeat(fault)}) as server, pytest.raises(RunError) as caught:
        resolve("latest", mirror=server.url, settings=ReadSettings(retries=0))
    assert f"{name} {message}" in str(caught.value)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("CC-MAIN-2025-31", {"mirror": "."}, f"Did you mean '{OLDER}'"),
        ("cc-main-2012", {"mirror": "."}, "ARC"),
        ("latest", {"mirror": "crawl-data"}, "holds collinfo.json"),
        ("latest", {"mirror": "nowhere"}, "not a folder"),
        ("latest", {"mirror": ".", "limit": 0}, "--limit"),
        ("nothing.warc", {}, "does not exist"),
        ("*.parquet", {}, "matches no file"),
        ("notes/a.csv", {}, "no known format"),
        ("notes", {}, "has no file"),
        ("", {}, "input is missing"),
        ("http://[oops/a.warc", {}, "not a valid URL"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, listed, monkeypatch, name, options, message):
    touch(tmp_path, "notes/a.csv")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message):
        resolve(name, **options)


@pytest.mark.parametrize(
    ("name", "mirror"),
    [
        ("latest", None),
        ("latest", "https://mirror.invalid"),
        ("https://localhost.invalid/a.warc", None),
        ("s3://bucket/a.warc", None),
        ("zip://a.warc::https://files.invalid/a.zip", None),
    ],
)
def test_offline_refuses_the_network(monkeypatch, name, mirror):
    monkeypatch.setattr(snapshots, "Mirror", None)  # were the guard to fail, nothing could be requested
    monkeypatch.setattr("pipeline.sources.resolve.locate", None)
    with pytest.raises(UsageError, match=r"needs the network.*--offline"):
        resolve(name, mirror=mirror)


def test_folders_and_globs_give_relative_paths_in_order(tmp_path):
    touch(tmp_path, "b/x.JSONL.GZ", "a.warc.wet.gz", "b/c/y.parquet", "z.json.zst")
    touch(tmp_path, "manifest.json", "README.md", ".cache/a.jsonl", "b/._x.jsonl")
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert [(file.path, file.format) for file in resolve(tmp_path).files] == [
        ("a.warc.wet.gz", "warc"),
        ("b/c/y.parquet", "parquet"),
        ("b/x.JSONL.GZ", "jsonl"),
        ("z.json.zst", "jsonl"),
    ]
    assert paths(tmp_path / "b/*/*.parquet") == ["c/y.parquet"]
    assert paths(tmp_path / "*.json") == paths(tmp_path / "manifest.json") == ["manifest.json"]


def test_a_name_with_brackets_is_a_file_before_it_is_a_glob(tmp_path):
    touch(tmp_path, "a[1].jsonl", "a1.jsonl")
    assert paths(tmp_path / "a[1].jsonl") == ["a[1].jsonl"]


def test_colliding_files_get_parents_and_a_file_named_twice_counts_once(tmp_path):
    names = ["x/d/a.jsonl", "y/d/a.jsonl", "e/a.jsonl", "e/b.jsonl"]
    touch(tmp_path, *names)
    (tmp_path / "link.jsonl").symlink_to(tmp_path / "e/b.jsonl")
    inputs = [tmp_path / name for name in [*names, "x/../e", "link.jsonl"]]
    assert paths(*inputs) == ["x/d/a.jsonl", "y/d/a.jsonl", "e/a.jsonl", "b.jsonl"]
    assert paths(*inputs, limit=1) == ["x/d/a.jsonl"]


def test_the_stamp_follows_the_content(tmp_path):
    touch(tmp_path, "a.jsonl")
    with serve(tmp_path) as server:
        names = (tmp_path / "a.jsonl", f"{server.url}/a.jsonl")
        before = resolve(*names).files
        assert resolve(*names).files == before
        (tmp_path / "a.jsonl").write_bytes(ROW * 2)
        after = resolve(*names).files
    assert [file.size for file in after] == [2 * len(ROW)] * 2
    assert all(old.stamp != new.stamp for old, new in zip(before, after, strict=True))


def test_urls(tmp_path):
    touch(tmp_path, "a b.jsonl")
    with serve(tmp_path) as server:
        assert paths(f"{server.url}/a%20b.jsonl?key=1") == ["a b.jsonl"]
        assert len(set(paths(f"{server.url}/a%20b.jsonl?v=1", f"{server.url}/a%20b.jsonl?v=2"))) == 2
        with pytest.raises(UsageError, match="does not exist"):
            resolve(f"{server.url}/b.jsonl")
        with pytest.raises(UsageError, match="cannot list"):
            resolve(f"{server.url}/*.jsonl")


def test_fsspec_uris(tmp_path):
    root = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe({f"{root}/{name}": ROW for name in ("d/a.jsonl", "b.jsonl", "c.md")})
    assert paths(root) == ["b.jsonl", "d/a.jsonl"]
    assert paths(f"{root}/*/*.jsonl", f"{root}/d/a.jsonl") == ["d/a.jsonl"]
    assert contents(resolve(root)) == ["a", "a"]
    with pytest.raises(UsageError, match="does not exist"):
        resolve(f"{root}/e.jsonl")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("a.jsonl", ROW)
    assert contents(resolve(f"zip://*.jsonl::{tmp_path}/all.zip")) == ["a"]


def test_resolving_imports_no_heavy_library():
    heavy = {"pyarrow", "numpy", "httpx", "fsspec"}
    code = f"import sys, pipeline.sources.resolve; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
