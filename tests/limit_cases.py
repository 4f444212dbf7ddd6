"""Input at each limit of docs/limits.md and just past it. `test_limits.py` runs this under the kernel's caps.

The figures are the page's, and are not imported, so that a change to one shows here.
"""

import gzip
import resource
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from classifiers.labelling.rubric import Rubric
from core.errors import CrawlmillError
from core.models import ModelFile
from core.user_files.bad_rows import BadRow
from core.user_files.rows import file_rows
from core.user_yaml import parse_override, read_yaml
from pipeline.decontamination.files import read_rows
from pipeline.extraction.page import PageLimitError, main_text
from pipeline.filters.safety.list_files import entry_blocks, words_in
from pipeline.sources.locate import format_of
from pipeline.sources.read import ReadSettings, read_records
from pipeline.sources.records import InputFile
from tests.warcs import members, response
from training.rewards.arithmetic import value_of
from training.scaling.runs import read_runs

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MEMORY_BYTES, CPU_SECONDS = 3 * GIB // 2, 900  # most of that time is for numba, should its cache be cold


def saved(name, *parts):
    """A part is text, or a piece of text and its count. Compressed frames are repeated, which is quick."""

    def pack(text):
        return pa.compress(text.encode(), "zstd", asbytes=True)

    with Path(name).open("wb") as stream:
        for piece, count in ((part, 1) if isinstance(part, str) else part for part in parts):
            in_frame = max(MIB // len(piece), 1)
            stream.write(pack(piece * min(in_frame, count)) * (count // in_frame))
            stream.write(pack(piece * (count % in_frame)))
    return Path(name)


def refused(message):
    return pytest.raises(CrawlmillError, match=message)


def fates(path):
    records = read_records(InputFile(path.name, str(path), format_of(path.name)), ReadSettings())
    return [record.reason for record in records]


def faults(path):
    return [str(row) if isinstance(row, BadRow) else None for _, row in file_rows(path)]


def row_of(size):
    return '{"text":"', ("a", size - len('{"text":""}')), '"}'


def yaml():
    assert read_yaml(saved("a.yaml", "a: 1", (" ", MIB - 4)), "recipe") == {"a": 1}
    with refused("over 1,048,576 characters"):
        read_yaml(saved("a.yaml", ("\n", 2 * GIB)), "recipe")
    assert parse_override("a=" + "[" * 20 + "]" * 20)[1]
    for depth in (21, 100_000):
        with refused("depth"):
            parse_override("a=" + "[" * depth + "]" * depth)
    levels = [f"k{n}: &k{n} [{f'*k{n - 1},' * 9}]\n" for n in range(1, 15)]
    assert len(read_yaml(saved("a.yaml", "k0: &k0 lol\n", *levels[:3]), "recipe")["k3"]) == 9
    with refused("aliases"):
        read_yaml(saved("a.yaml", f"k0: &k0 {'lol' * 30}\n", *levels), "recipe")


def json_rows():
    rows = [*row_of(16 * MIB), "\n", *row_of(16 * MIB + 1), "\n", *row_of(40)]
    assert fates(saved("a.jsonl", *rows)) == [None, "too_large", None]
    rows = ["[", *row_of(4 * MIB), ",", *row_of(4 * MIB + 1), ",", *row_of(40), "]"]
    assert faults(saved("a.json", *rows)) == [None, "it is larger than 4 MiB", None]
    with refused("row 1: it is larger than 4 MiB"):
        faults(saved("a.json", "[", *row_of(2 * GIB)))
    deep = [f'{{"text":"a","b":{"[" * (n - 1)}{"]" * (n - 1)}}}\n' for n in (100, 101, 1_000_000, 2)]
    assert fates(saved("a.jsonl", *deep)) == [None, "bad_json", "bad_json", None]
    with refused("nested too deeply"):
        faults(saved("a.json", ("[", MIB)))


def endless_line():
    assert fates(saved("a.jsonl", *row_of(MEMORY_BYTES // 4), "\n", *row_of(40))) == ["too_large", None]
    assert sum(map(len, entry_blocks(saved("a.txt", "b\n", ("a", 16 * MIB), "\nb")))) == 3
    for size in (16 * MIB + 1, 2 * GIB):
        with refused("a line of over 16,777,216"):
            list(entry_blocks(saved("a.txt", ("a", size))))


def whole_files():
    line = "a" * (KIB - 1) + "\n"
    assert len(words_in(saved("a.txt", (line, 8 * KIB)))) == 8 * KIB
    with refused("over 8,388,608"):
        words_in(saved("a.txt", (line, 8 * KIB), "a"))
    entries = []
    with refused("over 536,870,912"):
        entries += map(len, entry_blocks(saved("a.txt", (line * 2, 2 * MIB))))
    assert sum(entries) == 512 * KIB
    assert next(file_rows(saved("a.csv", "text\n", (line, 128 * KIB - 1))))[1] == {"text": line.strip()}
    with refused("over 134,217,728"):
        faults(saved("a.csv", "text\n", (line, 2 * MIB)))
    assert len(read_rows(ModelFile.at(saved("a.txt", (line, 63 * KIB))), [])) == 63 * KIB
    with refused("over 64 MiB"):
        read_rows(ModelFile.at(saved("a.txt", (line, 2 * MIB))), [])


def small_files():
    header = "parameters,tokens,loss\n"
    assert len(read_runs(saved("a.csv", header, ("1,2,3\n", 10_000)))) == 10_000
    for count, message in [(10_001, "over 10,000 rows"), (GIB, "over 8,388,608")]:
        with refused(message):
            read_runs(saved("a.csv", header, ("1,2,3\n", count)))
    assert len(Rubric.load(str(saved("a.md", ("a", 20_000)))).text) == 20_000
    with refused("over 20,000"):
        Rubric.load(str(saved("a.md", ("a", 20_001))))
    assert [value_of(text) for text in ("+".join("1" * 100), "+".join("1" * 101), "9^9^9^9")] == [
        100,
        None,
        None,
    ]


def warc():
    url, bomb = "http://a.example/", gzip.compress(b"a" * MIB) * 2048
    records = {
        response(url, "a" * 16 * MIB): None,
        response(url, "a" * (16 * MIB + 1)): "too_large",
        response(
            url, gzip.compress(b"a" * 17 * MIB, 1) + bomb, http={"Content-Encoding": "gzip"}
        ): "too_large",
        response(
            url, saved("body", ("a", 2 * GIB)).read_bytes(), http={"Content-Encoding": "zstd"}
        ): "too_large",
        response(url, "a", http={"Cookie": "a" * 255 * KIB}): None,
        response(url, "a", http={"Cookie": "a" * 256 * KIB}): "too_large",
        response(url, "a", warc={"Note": "a" * 255 * KIB}): None,
        response(url, "a", warc={"Note": "a" * 256 * KIB}): "damaged_record",
        response(url, "b"): None,
    }
    Path("a.warc.gz").write_bytes(b"".join(members(records)))
    assert fates(Path("a.warc.gz")) == list(records.values())


def html():
    prose = "<p>The river runs north of the town, and boats use it.</p>"
    for reason, within, past in [
        ("too_large", f"<!--{'a' * (16 * MIB - 100)}-->", f"<!--{'a' * 16 * MIB}-->"),
        ("too_deep", "<div>" * 1_990, "<div>" * 2_001),
        ("too_many_elements", "<i></i>" * 299_900, "<i></i>" * 300_001),
        ("too_many_blocks", "<p>x" * 99_900, "<p>x" * 100_001),
        ("too_complex", "<div>" * 1_000 + "</p>" * 50_000, "<div>" * 1_000 + "</p>" * 250_000),
    ]:
        assert main_text((prose + within).encode()).text, reason
        with pytest.raises(PageLimitError, match=reason):
            main_text((prose + past).encode())


CASES = (yaml, json_rows, endless_line, whole_files, small_files, warc, html)

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    if sys.platform == "linux":  # macOS takes no cap on memory
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    for case in CASES:
        case()
        print(case.__name__)
