"""The format of token shards: Arrow IPC files, uncompressed so that they can be memory-mapped."""

import pyarrow as pa

from core.formats.manifest import FORMAT_VERSION, TokenizerInfo

TRAIN, VALIDATION, ANNEALING = "tokens", "validation", "annealing"  # the folders of the splits
SPLITS = {"train": TRAIN, "validation": VALIDATION, "annealing": ANNEALING}


def format_metadata() -> dict[str, str]:
    """Stamped on every table, so that a file copied away from its manifest still says what it is."""
    return {"crawlmill.format_version": str(FORMAT_VERSION)}


def shard_schema(tokenizer: TokenizerInfo) -> pa.Schema:
    columns = {
        "id": pa.string(),
        "language": pa.string(),
        "domain": pa.string(),
        "input_ids": pa.list_(pa.type_for_alias(tokenizer.dtype)),
    }
    return pa.schema(columns, metadata={**format_metadata(), "crawlmill.tokenizer": tokenizer.fingerprint})
