"""Exports, read back by the tools that they are for."""

import hashlib
import json
import shutil
import sys
import warnings

import pytest
import tokenizers

from core import storage
from core.formats.shards import SPLITS
from crawlmill.cli import main
from pipeline.export import megatron, tables, write
from pipeline.tasks import pieces
from tests.runs import documents, run, shards, token_rows, words, write_jsonl

TEXTS = [f'{words(n, 20 + n)}\nहिन्दी \u2028 "{n}"' for n in range(60)]
MIXED = {
    "mix.shares": {"general": 1},
    "mix.tokens": 5000,
    "mix.annealing": {"fraction": 0.2, "shares": {"general": 1}},
    "tokenize.validation_fraction": 0.2,
    "tokenize.shard_tokens": 700,
    "tokenize.vocab_size": 600,
}


def export(folder, format_, out):
    return main(["export", str(folder), "--format", format_, "--out", str(out)])


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def curated(folder, texts=TEXTS, **options):
    inputs = [write_jsonl(folder / f"{n}.jsonl", texts[n::2]) for n in range(2)]
    run(inputs, folder / "run", **{"only": ["extract"]} | options)
    return folder / "run"


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """It has every split, several shards, and documents that the mix left out."""
    return curated(tmp_path_factory.mktemp("mixed"), only=["mix"], set=MIXED)


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(pieces, "GULP_BYTES", 1)
    monkeypatch.setattr(tables, "FILE_BYTES", 1)
    monkeypatch.setattr(megatron, "CHUNK_ROWS", 4)


@pytest.fixture
def load_dataset(tmp_path):
    import datasets

    return lambda folder, *name: datasets.load_dataset(str(folder), *name, cache_dir=str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def indexed_dataset():
    if sys.platform != "linux":
        pytest.skip("megatron-core has wheels for Linux only")
    with warnings.catch_warnings(action="ignore"):  # about GPU libraries that it goes without
        from megatron.core.datasets.indexed_dataset import IndexedDataset
    return IndexedDataset


def by_split(folder):
    rows = documents(folder)
    splits = {name: [row for row in rows if row["split"] == name] for name in ("train", "validation")}
    return splits | {"left_out": [row for row in rows if row["split"] is None]}


def test_datasets_reads_the_text_and_the_tokens(mixed, tmp_path, small_files, load_dataset):
    out = tmp_path / "hf"
    assert export(mixed, "hf", out) == 0
    text, tokens = load_dataset(out), load_dataset(out, "tokens")

    annealed = {row["id"] for row in token_rows(mixed, "annealing")}
    expected = by_split(mixed) | {"annealing": [row for row in documents(mixed) if row["id"] in annealed]}
    assert all(expected.values()) and len(list(out.glob("tokens/train-*"))) > 1
    assert {name: split.to_list() for name, split in text.items()} == expected
    assert {name: split.to_list() for name, split in tokens.items()} == {
        name: token_rows(mixed, folder) for name, folder in SPLITS.items()
    }
    assert contents(out / "tokenizer") == contents(mixed / "tokenizer")


def test_jsonl_holds_each_document_once_for_datasets_and_for_another_run(mixed, tmp_path, load_dataset):
    out = tmp_path / "jsonl"
    assert export(mixed, "jsonl", out) == 0
    run(out, tmp_path / "again", only=["extract"], skip=["tokenize"])

    assert {name: split.to_list() for name, split in load_dataset(out).items()} == by_split(mixed)
    assert sorted(
        (row["source_id"], row["url"], row["text"]) for row in documents(tmp_path / "again")
    ) == sorted((row["id"], row["url"], row["text"]) for row in documents(mixed))


def test_megatron_reads_every_split(mixed, tmp_path, small_files, indexed_dataset):
    assert export(mixed, "megatron", tmp_path) == 0

    assert len(shards(mixed)) > 3
    for name, folder in SPLITS.items():
        theirs, rows = indexed_dataset(str(tmp_path / name)), token_rows(mixed, folder)
        assert [theirs[n].tolist() for n in range(len(theirs))] == [row["input_ids"] for row in rows]
        assert theirs.document_indices.tolist() == list(range(len(rows) + 1))


@pytest.mark.parametrize(("largest", "id_type"), [(65_535, "uint16"), (65_536, "int32")])
def test_megatron_gets_a_type_that_holds_the_ids_and_no_empty_split(
    largest, id_type, tmp_path, indexed_dataset
):
    vocab = {"</s>": 0, "?": 1} | {f"w{n}": n for n in range(2, largest + 1)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocab, unk_token="?"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    backend.save(str(file := tmp_path / "words.json"))
    settings = {
        "tokenize.tokenizer": str(file),
        "tokenize.dtype": "uint32",
        "tokenize.validation_fraction": 0,
    }
    folder = curated(tmp_path, [f"w{largest} w7", "w9"], set=settings)

    out = tmp_path / "out"
    assert export(folder, "megatron", out) == 0
    theirs = indexed_dataset(str(out / "train"))
    assert sorted(theirs[n].tolist() for n in range(2)) == [[9, 0], [largest, 7, 0]]
    assert theirs[0].dtype == id_type
    assert not list(out.glob("validation*"))


def test_a_run_without_tokens_exports_its_documents_as_train(tmp_path, load_dataset, capsys):
    folder = curated(tmp_path, skip=["tokenize"])

    assert export(folder, "megatron", tmp_path / "out") == 2
    assert "skipped `tokenize`" in capsys.readouterr().err
    assert export(folder, "hf", tmp_path / "out") == 0
    [(name, split)] = load_dataset(tmp_path / "out").items()
    assert (name, split.to_list()) == ("train", documents(folder))


def test_a_run_that_kept_nothing_is_refused(tmp_path, capsys):
    assert export(curated(tmp_path, [" ", " "], skip=["tokenize"]), "jsonl", tmp_path / "out") == 2
    assert "kept nothing" in capsys.readouterr().err


def test_a_broken_off_export_does_not_load_and_is_replaced(mixed, tmp_path, load_dataset, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    out, fresh = tmp_path / "out", tmp_path / "fresh"
    assert export(mixed, "jsonl", out) == 0
    with monkeypatch.context() as patch:
        patch.setattr(write, "write_tokens", interrupt)
        assert export(mixed, "hf", out) == 130
    assert list(out.glob("documents/*")) and not (out / "export.json").exists()
    with pytest.raises(FileNotFoundError, match="unfinished"):
        load_dataset(out)

    (out / "documents/.train-00001.parquet.0123abcd.partial").touch()  # as kill -9 leaves it
    (out / "notes.txt").write_text("mine")
    assert export(mixed, "megatron", out) == export(mixed, "megatron", fresh) == 0
    assert contents(out) == contents(fresh) | {"notes.txt": b"mine"}
    assert not (out / "documents").exists()  # `classifier train` would look for the texts there


def test_the_manifest_lists_every_file(mixed, tmp_path):
    assert export(mixed, "hf", tmp_path) == 0
    held = contents(tmp_path)
    listed = json.loads(held.pop("export.json"))["files"]

    assert {file["path"]: file["sha256"] for file in listed} == {
        path: hashlib.sha256(content).hexdigest() for path, content in held.items() if path[0] != "."
    }


def test_from_and_to_storage_by_uri(mixed, tmp_path):
    bucket = storage.locate(f"memory://{tmp_path.name}")
    for path, content in contents(mixed).items():
        storage.write_bytes(bucket / "run" / path, content)

    assert export(bucket / "run", "megatron", bucket / "out") == 0
    assert export(bucket / "run", "hf", bucket / "out") == export(mixed, "hf", tmp_path) == 0
    stored = {path: (bucket / "out" / path).read_bytes() for path in storage.sizes_under(bucket / "out", "")}
    storage.remove(bucket)
    assert stored == contents(tmp_path)


@pytest.mark.parametrize(
    ("place", "message"),
    [("run", "is no earlier export"), ("run/tokens/more", "the run's own"), ("run/README.md", "is a file")],
)
def test_only_an_export_is_written_over(place, message, mixed, capsys):
    before = contents(mixed)

    assert export(mixed, "hf", mixed.parent / place) == 2
    assert message in capsys.readouterr().err
    assert contents(mixed) == before


@pytest.mark.parametrize(
    ("path", "change", "code", "message"),
    [
        ("manifest.json", None, 1, "has not finished"),
        ("tokens/shard-00001.arrow", None, 2, "is not whole"),
        ("tokens/shard-00001.arrow", lambda content: content[:-1], 2, "is not whole"),
        ("tokens/shard-00001.arrow", lambda content: content[::-1], 1, "checksum"),
    ],
)
def test_a_run_that_is_not_whole_gives_no_export(path, change, code, message, mixed, tmp_path, capsys):
    file = shutil.copytree(mixed, tmp_path / "run") / path
    if change:
        file.write_bytes(change(file.read_bytes()))
    else:
        file.unlink()

    assert export(tmp_path / "run", "megatron", tmp_path / "out") == code
    assert message in capsys.readouterr().err
    assert not any((tmp_path / "out" / name).exists() for name in ("export.json", "train.bin", "train.idx"))
