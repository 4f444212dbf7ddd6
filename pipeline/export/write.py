"""Export a run: check it, claim the folder, write the data, then the card, then the manifest."""

from collections.abc import Callable

import pyarrow.parquet as pq

from core import storage
from core.errors import UsageError
from core.formats.ledger import DOCUMENTS
from core.formats.shards import SPLITS
from core.lease import Lease
from pipeline.export import card
from pipeline.export.folder import CARD, LEASE, TOKENIZER, ExportFolder, ExportManifest, Split
from pipeline.export.megatron import write_megatron
from pipeline.export.source import SourceRun
from pipeline.export.tables import write_documents, write_tokens

_READS = {
    "hf": (DOCUMENTS, TOKENIZER, *SPLITS.values()),
    "jsonl": (DOCUMENTS,),
    "megatron": (TOKENIZER, *SPLITS.values()),
}


def write_export(folder: str, format_: str, to: str, say: Callable[[str], None]) -> ExportManifest:
    run = SourceRun(folder)
    _check(run, format_)
    out = ExportFolder(to, run.root, say)
    with run.open(run.files(CARD)[0]) as stream:
        run_card = stream.read().decode()
    with Lease(out.root / LEASE) as lease:
        out.begin(card.UNFINISHED)
        splits = _write_data(run, format_, out)
        columns = None
        if format_ == "jsonl":
            with run.open(run.files(DOCUMENTS)[0]) as stream:
                columns = pq.read_schema(stream)
        lease.check()
        with out.create(CARD) as written:
            written.write(card.export_card(format_, splits, run_card, columns).encode())
        manifest = ExportManifest(
            format=format_,
            run_fingerprint=run.manifest.fingerprint,
            tokenizer=None if format_ == "jsonl" else run.manifest.tokenizer,
            failed_files=run.manifest.failed_files,
            splits=splits,
            files=sorted(out.files, key=lambda file: file.path),
        )
        storage.write_bytes(out.root / manifest.file_name, manifest.to_json().encode())
    return manifest


def _check(run: SourceRun, format_: str) -> None:
    if format_ == "megatron" and not run.manifest.tokenizer:
        raise UsageError(
            f"{run.root} has no tokens, as its run skipped `tokenize`. "
            f"Make them with `crawlmill mix {run.root} --out DIR`, or export as hf or jsonl."
        )
    run.check_whole([CARD, *_READS[format_]])
    if not any(file.rows for name in _READS[format_] for file in run.files(name)):
        raise UsageError(f"{run.root} kept nothing to export. `crawlmill report {run.root}` shows why.")


def _write_data(run: SourceRun, format_: str, out: ExportFolder) -> list[Split]:
    tokenizer = run.manifest.tokenizer
    if format_ == "jsonl":
        return write_documents(run, out, "jsonl")
    for file in run.files(TOKENIZER):
        with run.open(file) as stream, out.create(file.path) as copy:
            copy.write(stream.read())
    if format_ == "megatron" and tokenizer:
        return write_megatron(run, out, tokenizer.vocab_size)
    return write_documents(run, out, "parquet") + write_tokens(run, out)
