"""Encode a file of prompts once, into an Arrow file that every rank memory-maps."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from core import storage
from core.errors import UsageError
from core.user_files.bad_rows import BadRow
from tokenizer.vocabulary import Tokenizer
from training.config.rl_settings import AnswerSettings
from training.data.example_rows import BadRows
from training.data.examples import BATCH_ROWS, ExampleCounts, check_template, prompt_hash, stamped
from training.data.sources import Examples, TokenSource
from training.rewards.task import Task, read_tasks
from training.rl.grading import Rewards

SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        "prompt_hash": pa.uint64(),
        "tokens": pa.int32(),  # with the longest answer
        "input_ids": pa.list_(pa.int32()),
        "task": pa.large_string(),
    }
)


@dataclass(frozen=True)
class Prompt:
    row: int
    ids: list[int]
    task: Task


@dataclass(frozen=True)
class Text:
    """The pretraining text of PPO-ptx."""

    source: TokenSource
    length: int  # of a row
    step_tokens: int


@dataclass
class PromptSource(Examples):
    rewards: Rewards
    text: Text | None = None

    def prompt(self, example: int) -> Prompt:
        row = self.row(example)
        return Prompt(row["row"], row["input_ids"], Task.model_validate_json(row["task"]))


def check_chats(name: str, tokenizer: Tokenizer) -> None:
    if not tokenizer.has_chat_template:
        raise UsageError(
            f"{name} has not learnt to answer prompts. Tune it with `crawlmill train sft` first."
        )


def write_prompts(
    path: Path, tokenizer: Tokenizer, out: Path, settings: AnswerSettings, rewards: Rewards, max_bad_rows: int
) -> ExampleCounts:
    """An error writes nothing."""
    check_template(tokenizer, scores_ends=True)
    bad_rows, totals, kinds = BadRows(path), Counter[str](), set[str]()

    def fitting() -> Iterator[dict[str, Any]]:
        for number, task in read_tasks(path):
            totals["rows"] += 1
            ids = task if isinstance(task, BadRow) else _encode(task, tokenizer, rewards)
            if isinstance(ids, BadRow):
                bad_rows.add(number, ids)
            elif (tokens := len(ids) + settings.room) > settings.sequence_length:
                totals["too_long"] += 1
            else:
                assert isinstance(task, Task)
                totals["kept"] += 1
                kinds.update(rewards.checks.kinds_of(task))
                values = (number, prompt_hash(task.question), tokens, ids, task.model_dump_json())
                yield dict(zip(SCHEMA.names, values, strict=True))

    with (
        storage.create(storage.locate(out)) as file,
        pa.ipc.new_file(file, stamped(SCHEMA, tokenizer)) as writer,
    ):
        rows = fitting()
        while batch := list(itertools.islice(rows, BATCH_ROWS)):
            writer.write_batch(pa.RecordBatch.from_pylist(batch, SCHEMA))
        if bad_rows.reasons["no_reward"] == totals["rows"] > 0:
            raise UsageError(
                f"nothing can score answers to {path}. Name a reward model with --reward, or give the rows "
                "a final `answer`, tests, tools or a `rubric`, as docs/rewards.md shows."
            )
        bad_rows.check(totals["rows"], max_bad_rows)
        if not totals["kept"]:
            raise UsageError(
                f"{path}: no prompt leaves {settings.room:,} tokens for its answer within sequence_length="
                f"{settings.sequence_length}. Raise that, or lower answer_tokens."
            )
        rewards.checks.require(kinds)
        if rewards.checks.judge and "rubric" not in kinds:
            raise UsageError(f"--judge needs a rubric, and {path} has none. Give --set rewards.rubric=TEXT.")
    dropped = dict(bad_rows.reasons + Counter(too_long=totals["too_long"]))
    return ExampleCounts(totals["rows"], totals["kept"], 0, dropped)


def _encode(task: Task, tokenizer: Tokenizer, rewards: Rewards) -> list[int] | BadRow:
    if not rewards.model and not rewards.checks.kinds_of(task):
        return BadRow("it has nothing to check an answer by, and there is no --reward model", "no_reward")
    try:
        return tokenizer.render_chat(task.messages, add_generation_prompt=True).ids.tolist()
    except UsageError as error:
        return BadRow(str(error), "refused_by_template")
