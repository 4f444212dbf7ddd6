"""Small run folders, built by hand."""

import hashlib
from functools import cache

import pyarrow as pa

from core.formats.manifest import Manifest, StoredFile, TokenizerInfo
from core.formats.report import GroupYield, Report, SplitYield, Timings
from core.formats.shards import TRAIN, VALIDATION, shard_schema
from tokenizer import byte_level
from tokenizer.vocabulary import Tokenizer

LANGUAGES, DOMAINS = ("en", "de"), ("general", "math", "code")  # documents take them in turn
ROWS_PER_BATCH = 16


@cache
def byte_tokenizer():
    """Ids 0 to 255 are bytes, and the reserved tokens follow."""
    return Tokenizer.train([], 256 + len(byte_level.RESERVED))


def write_run(folder, train, validation=(), tokenizer=None, shard_documents=50):
    """Each document is a list of ids, to which end-of-text is added. They are named `tokens-0` and so on."""
    tokenizer = tokenizer or byte_tokenizer()
    tokenizer.save(folder / "tokenizer")
    info = TokenizerInfo(
        name=tokenizer.name,
        fingerprint=tokenizer.fingerprint,
        vocab_size=tokenizer.vocab_size,
        end_of_text_id=tokenizer.end_of_text_id,
        dtype="uint16" if tokenizer.vocab_size <= 1 << 16 else "uint32",
    )
    files, yields = [_entry(folder, path) for path in sorted((folder / "tokenizer").iterdir())], {}
    for split, documents in ((TRAIN, train), (VALIDATION, validation)):
        shards = list(_write_split(folder, split, documents, info, shard_documents))
        tokens = sum(shard.tokens for shard in shards)
        yields[split] = SplitYield(documents=len(documents), tokens=tokens, shards=len(shards))
        files += shards
    (folder / Report.file_name).write_text(_report(info, yields[TRAIN], yields[VALIDATION]).to_json())
    manifest = Manifest(
        crawlmill_version="0.1.0",
        fingerprint="0" * 16,
        stage_fingerprints={},
        latest=None,
        tokenizer=info,
        failed_files=[],
        files=[*files, _entry(folder, folder / Report.file_name)],
    )
    (folder / Manifest.file_name).write_text(manifest.to_json())
    return folder


def _write_split(folder, split, documents, info, shard_documents):
    schema = shard_schema(info)
    rows = [
        {
            "id": f"{split}-{n}",
            "language": LANGUAGES[n % len(LANGUAGES)],
            "domain": DOMAINS[n % len(DOMAINS)],
            "input_ids": [*ids, info.end_of_text_id],
        }
        for n, ids in enumerate(documents)
    ]
    (folder / split).mkdir(exist_ok=True)
    for number, first in enumerate(range(0, max(len(rows), 1), shard_documents)):
        path, part = folder / split / f"shard-{number:05d}.arrow", rows[first : first + shard_documents]
        with pa.ipc.new_file(path, schema) as writer:
            writer.write_table(pa.Table.from_pylist(part, schema), ROWS_PER_BATCH)
        yield _entry(folder, path, rows=len(part), tokens=sum(len(row["input_ids"]) for row in part))


def _entry(folder, path, **counts):
    content = path.read_bytes()
    name = path.relative_to(folder).as_posix()
    return StoredFile(path=name, size=len(content), sha256=hashlib.sha256(content).hexdigest(), **counts)


def _report(info, train, validation):
    everything = GroupYield(
        name="all",
        share_asked=1,
        share_reached=1,
        tokens_available=train.tokens,
        tokens_asked=train.tokens,
        tokens_used=train.tokens,
        tokens_short=0,
        epochs=1,
        documents_used=train.documents,
        documents_left_out=0,
    )
    documents = train.documents + validation.documents
    english = (train.documents + 1) // 2 + (validation.documents + 1) // 2
    return Report(
        recipe="by hand",
        settings={},
        inputs=["synthetic.jsonl"],
        files=1,
        failed_files=[],
        records=documents,
        documents=documents,
        stages=[],
        languages={"en": english, "de": documents - english},
        domains={},
        mix=[everything],
        tokenizer=info,
        train=train,
        validation=validation,
        timings=Timings(wall_seconds=0, cpu_seconds={}, peak_worker_bytes=0),
    )
