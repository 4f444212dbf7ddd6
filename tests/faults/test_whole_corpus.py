"""Known faults that need many documents, files or tasks. docs/known-faults.md lists these tests too."""

import random
import resource
import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core import storage
from core.errors import RunError
from core.formats.manifest import Manifest
from pipeline.dedup.kernels import MULTIPLIER, START
from pipeline.dedup.minhash import MinHash, MinHashSettings
from pipeline.steps import filtering
from pipeline.takedown.listing import Takedowns
from pipeline.takedown.removal import take_down
from pipeline.tasks.exchange import exchange
from pipeline.tasks.phases import Phases, numbered, run_here
from pipeline.tasks.pieces import gulps, publish_parquet, read_batches, write_piece
from tests.faults.later import mixed
from tests.runs import documents, ledger, result_bytes, run, shards, token_rows, words, write_jsonl

SMALL = {"tokenize.vocab_size": 512, "tokenize.validation_fraction": 0}
DEDUPS = "stages: [url_dedup, line_dedup, minhash, paragraph_dedup, {tokenize: {tokenizer: train}}]"
LETTERS = {"Arabic": (0x628, 0x63A, " "), "Chinese": (0x4E00, 0x5000, ""), "Thai": (0xE01, 0xE2E, "")}


def texts_of(out):
    return sorted(row["text"] for row in documents(out))


def article(script, seed):
    first, last, space = LETTERS[script]
    draw = random.Random(f"{script} {seed}")
    return space.join("".join(chr(draw.randrange(first, last)) for _ in range(4)) for _ in range(400))


@pytest.mark.parametrize("stage", ["minhash", "paragraph_dedup", "incremental_dedup"])
def test_each_dedup_tells_short_texts_and_other_scripts_apart(tmp_path, stage):
    articles = [article(script, n) for script in LETTERS for n in range(3)]
    copy = "猫".join([articles[3][:100], articles[3][101:900], articles[3][901:]])
    earlier, later = (
        ["red fox", *articles[::3]],
        ["blue whale", "red fox", *articles[1::3], *articles[2::3], copy],
    )
    options = {"only": stage, "skip": "tokenize"}
    if stage == "incremental_dedup":
        run(
            write_jsonl(tmp_path / "a.jsonl", earlier),
            tmp_path / "first",
            index=tmp_path / "index",
            **options,
        )
        run(write_jsonl(tmp_path / "b.jsonl", later), tmp_path / "out", index=tmp_path / "index", **options)
        kept = texts_of(tmp_path / "first") + texts_of(tmp_path / "out")
    else:
        (tmp_path / "own.yaml").write_text(f"stages: [{stage}]")
        source = write_jsonl(tmp_path / "a.jsonl", earlier + later)
        run(source, tmp_path / "out", tmp_path / "own.yaml", **options)
        kept = texts_of(tmp_path / "out")
    foxes = 2 if stage == "paragraph_dedup" else 1  # it judges no line under 13 words
    assert sorted(kept) == sorted(["blue whale", *["red fox"] * foxes, *articles])


def twice_and_backwards(phase, tasks, finished):
    """Each task's first worker is lost after writing everything, and before it reports."""
    run_here(phase, tasks, lambda *_: None)
    run_here(phase, tasks[::-1], finished)


def test_retries_order_and_partitions_neither_add_nor_hide_a_duplicate(tmp_path, monkeypatch):
    texts = ["\n".join(words(f"{n}-{line}", 14) for line in range(3)) for n in range(100)]
    files = [texts[:25], texts[25:50], texts[50:75], [*texts[75:], texts[0]]]
    inputs = [write_jsonl(tmp_path / f"{n}.jsonl", own) for n, own in enumerate(files)]
    (recipe := tmp_path / "own.yaml").write_text(DEDUPS)
    run(inputs, tmp_path / "plain", recipe, SMALL, index=tmp_path / "one")
    monkeypatch.setattr(filtering, "KEY_PARTITION_BYTES", 20_000)
    run(
        inputs,
        tmp_path / "out",
        recipe,
        SMALL,
        workers=4,
        index=tmp_path / "two",
        executor=twice_and_backwards,
    )
    assert texts_of(tmp_path / "out") == sorted(texts)
    assert len(token_rows(tmp_path / "out")) == 100
    assert result_bytes(tmp_path / "out") == result_bytes(tmp_path / "plain")


@contextmanager
def more_memory_up_to(size):
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def absorbed(columns):
    state = START
    for column in columns:
        state = (state ^ column) * MULTIPLIER
        state ^= state >> np.uint64(32)
    return state


def test_two_million_words_get_the_plain_signature_in_a_gigabyte():
    count, stage = 2_000_000, MinHash(MinHashSettings(bands=32))
    letters = [np.arange(count, dtype=np.uint64) // 26**place % 26 + ord("a") for place in range(5)]
    text = np.stack([*letters, np.full(count, ord(" "), np.uint64)], axis=1).astype(np.uint8).tobytes()
    stage.signatures(pa.array(["compiled first"]))
    with more_memory_up_to(1 << 30):
        [signature] = stage.signatures(pa.array([text.decode()]))
    hashes = absorbed(letters)
    shingles = (absorbed(hashes[n : count - 4 + n] for n in range(5)) >> np.uint64(32)).astype(np.uint32)
    assert signature.tolist() == [
        (a * shingles + b).min() for a, b in zip(*stage.permutations(), strict=True)
    ]


def test_sources_of_short_and_of_long_documents_share_every_shard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    letters = random.Random(0).choices  # each is one token, with its space
    write_jsonl(tmp_path / "short.jsonl", [" ".join(letters("abcdefgh", k=49)) for _ in range(3000)])
    write_jsonl(tmp_path / "long.jsonl", [" ".join(letters("abcdefgh", k=4999)) for _ in range(90)])
    (tmp_path / "own.yaml").write_text(
        "stages:\n- read: {sources: {books: long.jsonl}}\n- mix: {shares: {web: 1, books: 1}, strict: true}"
    )
    run(
        "short.jsonl",
        "out",
        "own.yaml",
        SMALL | {"tokenize.tokenizer": "train", "tokenize.shard_tokens": 100_000},
    )
    lengths = [[len(ids) for ids in shard["input_ids"].to_pylist()] for shard in shards(tmp_path / "out")]
    assert [set(own) for own in lengths] == [{50, 5000}] * 3
    assert [sum(own) for own in lengths] == pytest.approx([100_000] * 3, abs=5000)
    assert [sum(own.count(size) * size for own in lengths) for size in (50, 5000)] == [150_000] * 2


def test_over_two_gibibytes_of_text_are_reordered_and_joined(tmp_path):
    chunk, phases = pa.array(["a" * (1 << 20)] * 64), Phases(storage.locate(tmp_path), run_here)

    def write(attempt, *_):
        return write_piece(attempt, "rows", [pa.table({"key": np.arange(64) % 2, "text": chunk})])

    def join(attempt, _, pieces):
        return publish_parquet(attempt, "whole.parquet", gulps(read_batches(attempt.root, pieces)))

    pieces = phases.run("write", "", write, None, numbered([None])) * 33
    with more_memory_up_to(2 << 30):
        even, odd = exchange(phases, "reorder", "", pieces, "key", [0, 1])
        phases.run("join", "", join, None, numbered([even + odd]))
    keys = pq.read_table(tmp_path / "whole.parquet", columns=["key"])["key"].to_pylist()
    assert keys == [0] * 33 * 32 + [1] * 33 * 32


def test_an_emptied_file_and_an_emptied_run_go_through_every_later_step(tmp_path):
    inputs = [write_jsonl(tmp_path / "a.jsonl", [words(0, 20)]), write_jsonl(tmp_path / "b.jsonl", ["", " "])]
    (recipe := tmp_path / "own.yaml").write_text(DEDUPS)
    out = tmp_path / "out"
    report = run(inputs, out, recipe, SMALL, index=tmp_path / "index")
    assert [stage.dropped for stage in report.stages] == [2] + [0] * (len(report.stages) - 1)
    (tmp_path / "list.txt").write_text("t.test")
    assert take_down(storage.locate(out), Takedowns.read(tmp_path / "list.txt")).after.train.tokens == 0
    for folder in (out, mixed(out, tmp_path / "mix")):
        assert not Manifest.load(storage.locate(folder)).changed(storage.locate(folder))
        assert documents(folder) == token_rows(folder) == []
        for name in ("documents", "ledger"):
            assert len({pq.read_schema(path) for path in (folder / name).iterdir()}) == 1
    assert len(ledger(out)) == 3


def test_one_failing_task_of_the_last_pass_fails_the_run_by_its_file(tmp_path):
    def failing(phase, tasks, finished):
        def report(task, outcome):
            finished(
                task, ValueError("always") if (phase.title, task.label) == ("ledger", "b.jsonl") else outcome
            )

        run_here(phase, tasks, report)

    inputs = [write_jsonl(tmp_path / f"{name}.jsonl", [name]) for name in "abc"]
    with pytest.raises(RunError, match=r"ledger failed on b\.jsonl: ValueError: always"):
        run(inputs, tmp_path / "out", only="pii", skip="tokenize", executor=failing)
    assert not (tmp_path / "out/manifest.json").exists()
