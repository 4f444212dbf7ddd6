"""Encode a file of chats or preference pairs once, into an Arrow file that every rank memory-maps."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from core import storage
from core.errors import UsageError
from core.user_files.bad_rows import BadRow
from tokenizer.chat import TokenKind
from tokenizer.vocabulary import Tokenizer
from training.data.conversations import Chat, Kind, read_chats
from training.data.example_rows import BadRows

FORMAT_VERSION = 1
SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        "prompt_hash": pa.uint64(),
        "tokens": pa.int32(),
        "input_ids": pa.list_(pa.list_(pa.int32())),  # one sequence, or the chosen and then the rejected
        "scored": pa.list_(pa.list_(pa.bool_())),  # whether the token at the same place is a target
    }
)
RANKED_SCHEMA = SCHEMA.append(pa.field("ranks", pa.list_(pa.int32())))  # for a reward model; best first
BATCH_ROWS = 256


@dataclass(frozen=True)
class ExampleCounts:
    rows: int  # kept + all dropped
    kept: int
    cut: int  # among the kept
    dropped: dict[str, int]


@dataclass(frozen=True)
class _Example:
    row: int
    prompt_hash: int
    ids: list[np.ndarray]
    scored: list[np.ndarray]
    ranks: list[int]


def write_examples(
    kind: Kind,
    path: Path,
    tokenizer: Tokenizer,
    out: Path,
    *,
    max_length: int,
    max_bad_rows: int,
    mask_format_tokens: bool = True,
) -> ExampleCounts:
    """`tokenizer` comes from `for_chat()`, and `max_length` bounds each sequence. An error writes nothing."""
    scores_ends = kind == "sft" or not mask_format_tokens
    check_template(tokenizer, scores_ends)
    bad_rows, totals = BadRows(path), Counter[str]()
    least_needed: int | None = None

    def fitting_examples() -> Iterator[_Example]:
        nonlocal least_needed
        for number, chats in read_chats(kind, path):
            totals["rows"] += 1
            example = chats if isinstance(chats, BadRow) else _encode(number, chats, tokenizer, scores_ends)
            if isinstance(example, BadRow):
                bad_rows.add(number, example)
                continue
            longest = max(map(len, example.ids))
            needed = int(example.scored[0].argmax()) + 1 if kind == "sft" else longest
            least_needed = min(needed, least_needed or needed)
            if needed > max_length:
                totals["too_long"] += 1
                continue
            ids, scored = ([part[:max_length] for part in parts] for parts in (example.ids, example.scored))
            totals.update(kept=1, cut=int(longest > max_length))
            yield replace(example, ids=ids, scored=scored)

    schema = RANKED_SCHEMA if kind == "reward" else SCHEMA
    with (
        storage.create(storage.locate(out)) as file,
        pa.ipc.new_file(file, stamped(schema, tokenizer)) as writer,
    ):
        examples = fitting_examples()
        while batch := list(itertools.islice(examples, BATCH_ROWS)):
            writer.write_batch(_record_batch(batch, schema))
        bad_rows.check(totals["rows"], max_bad_rows)
        if not totals["kept"]:
            what = "chat reaches its answer" if kind == "sft" else "pair fits"
            raise UsageError(
                f"{path}: no {what} within sequence_length={max_length} tokens; the shortest needs "
                f"{least_needed}. Raise it with --set sequence_length=N, or shorten the examples."
            )
    dropped = dict(bad_rows.reasons + Counter(too_long=totals["too_long"]))
    return ExampleCounts(totals["rows"], totals["kept"], totals["cut"], dropped)


def stamped(schema: pa.Schema, tokenizer: Tokenizer) -> pa.Schema:
    stamps = {"crawlmill.format_version": str(FORMAT_VERSION), "crawlmill.tokenizer": tokenizer.fingerprint}
    return schema.with_metadata(stamps)


def prompt_hash(question: str) -> int:
    """Of the user's first text. Every stage holds out by it, so none trains on what another held out."""
    return xxhash.xxh3_64_intdigest(" ".join(question.split()).encode())


def check_template(tokenizer: Tokenizer, scores_ends: bool) -> None:
    """A broken template is reported as such, and not as a fault of every row."""
    tokenizer.render_chat([{"role": "user", "content": "Hello"}], add_generation_prompt=True)
    if tokenizer.end_of_turn_id is None and scores_ends:
        raise UsageError(
            f"the chat template of {tokenizer.name} puts no special token after an answer, so the model "
            "would never learn to stop. Add `{{ eos_token }}` there, in the folder's chat_template.jinja."
        )


def _encode(row: int, chats: list[Chat], tokenizer: Tokenizer, scores_ends: bool) -> _Example | BadRow:
    ids, scored = [], []
    for chat in chats:
        try:
            rendered = tokenizer.render_chat([{"role": turn.role, "content": turn.content} for turn in chat])
        except UsageError as error:
            return BadRow(str(error), "refused_by_template")
        targets = np.array([*(turn.scored for turn in chat), False])[rendered.turns]  # a prompt's turn is -1
        targets[:1] = False  # nothing predicts it
        answers = targets & (rendered.kinds == TokenKind.ANSWER)
        if not answers.any():
            return BadRow("an answer has no token to score", "no_scored_token")
        ids.append(rendered.ids)
        scored.append(targets if scores_ends else answers)
    if len(ids) == 2 and np.array_equal(ids[0], ids[1]):
        return BadRow("`chosen` and `rejected` have the same tokens", "identical_answers")
    prompt = next(turn.content for turn in chats[0] if turn.role == "user")
    return _Example(row, prompt_hash(prompt), ids, scored, [chat[-1].rank for chat in chats])


def _record_batch(examples: list[_Example], schema: pa.Schema) -> pa.RecordBatch:
    columns = {
        "row": [example.row for example in examples],
        "prompt_hash": [example.prompt_hash for example in examples],
        "tokens": [sum(map(len, example.ids)) for example in examples],
        "input_ids": [[ids.astype(np.int32) for ids in example.ids] for example in examples],
        "scored": [example.scored for example in examples],
        "ranks": [example.ranks for example in examples],
    }
    return pa.record_batch([columns[name] for name in schema.names], schema=schema)
