"""Check and encode a file of chats, preferences or prompts, and work out what training on it implies."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from core import storage
from core.errors import UsageError
from core.formats.shards import VALIDATION
from tokenizer.vocabulary import Tokenizer
from training.accounts.record import DataUsed
from training.config.rl_settings import PpoSettings, RlSettings
from training.config.schedule import Schedule
from training.config.settings import ChatSettings, DpoSettings
from training.data.conversations import Kind
from training.data.examples import ExampleCounts, write_examples
from training.data.lineage import describe_run
from training.data.sources import Examples, ExampleSource, RankingSource, TokenSource
from training.data.stream import TokenStream
from training.launch.inputs import Inputs, checked_stream, local_path, other_tokenizer
from training.launch.job import WORK_FOLDER
from training.rl.grading import Rewards
from training.rl.prompts import PromptSource, Text, write_prompts


@dataclass(frozen=True)
class _Encoded:
    table: pa.Table
    examples: Examples
    schedule: Schedule
    used: DataUsed
    summary: str

    @property
    def longest(self) -> int:
        return pc.max(self.table["tokens"]).as_py()


@contextmanager
def chat_inputs(file: Path, settings: ChatSettings, tokenizer: Tokenizer, out: Path) -> Iterator[Inputs]:
    def write(staged: Path) -> ExampleCounts:
        return write_examples(
            cast(Kind, settings.stage),
            file,
            tokenizer,
            staged,
            max_length=settings.sequence_length,
            max_bad_rows=settings.max_bad_rows,
            mask_format_tokens=not isinstance(settings, DpoSettings) or settings.mask_format_tokens,
        )

    with _encoded(file, settings, out, write) as found:
        source = (RankingSource if settings.stage == "reward" else ExampleSource)(**vars(found.examples))
        context = pc.max(pc.list_value_length(pc.list_flatten(found.table["input_ids"]))).as_py()
        summary = [found.summary, f"About {found.used.tokens:,} tokens are {found.used.epochs:,.2f} epochs."]
        longest = found.longest
        yield Inputs(
            source, found.schedule, [found.used], longest, context, longest * settings.batch_size, summary
        )


@contextmanager
def prompt_inputs(
    file: Path, settings: RlSettings, tokenizer: Tokenizer, out: Path, rewards: Rewards
) -> Iterator[Inputs]:
    def write(staged: Path) -> ExampleCounts:
        return write_prompts(file, tokenizer, staged, settings, rewards, settings.max_bad_rows)

    with _encoded(file, settings, out, write, settings.answers) as found:
        source = PromptSource(**vars(found.examples), rewards=rewards)
        longest, used = found.longest, [found.used]
        answers = f"{found.schedule.amount() * settings.answers:,} answers of up to {settings.room:,} tokens"
        summary = [found.summary, f"{answers} are {found.used.epochs:,.2f} epochs."]
        summary += rewards.warnings(longest)
        if isinstance(settings, PpoSettings) and settings.pretrain_data is not None:
            folder = local_path(settings.pretrain_data, "pretrain_data")
            source.text = _text(folder, settings, tokenizer, longest)
            used.append(describe_run(folder, source.text.step_tokens * found.schedule.steps))
            summary.append(f"{used[1].tokens:,} tokens of text are {used[1].epochs:,.3f} epochs of {folder}.")
        elif isinstance(settings, PpoSettings):
            summary.append("With no pretrain_data, no text is mixed in and no alignment tax is measured.")
        step_tokens = longest * settings.batch_size * settings.answers
        yield Inputs(source, found.schedule, used, longest, longest, step_tokens, summary)


def _text(folder: Path, settings: PpoSettings, tokenizer: Tokenizer, longest: int) -> Text:
    """Its rows are as long as the longest episode, so they need no more memory."""
    main, held_out = checked_stream(folder, settings.seed), TokenStream(folder, VALIDATION, seed=None)
    if not tokenizer.reads_shards_of(main.tokenizer.fingerprint):
        raise other_tokenizer(folder, "the model's", "MODEL")
    held_out.verify()
    if not held_out.tokens:
        raise UsageError(f"{folder} has no validation split to measure the alignment tax on. Curate more.")
    length = max(2, min(longest, settings.pretrain_tokens))
    rows = max(1, settings.pretrain_tokens // length) if settings.pretrain_weight else 0
    return Text(TokenSource(main, main, held_out, document_mask=True), length, rows * length)


@contextmanager
def _encoded(
    file: Path, settings: ChatSettings, out: Path, write: Callable[[Path], ExampleCounts], copies: int = 1
) -> Iterator[_Encoded]:
    """The examples enter `out` only if the caller's checks pass too. A step reads `copies` of each."""
    with tempfile.TemporaryDirectory(prefix="crawlmill-") as scratch:
        staged = Path(scratch) / "examples.arrow"
        counts = write(staged)
        table = pa.ipc.open_file(pa.memory_map(str(staged))).read_all()
        held = table["prompt_hash"].to_numpy() / 2.0**64 < settings.validation_share
        train, held_out = np.flatnonzero(~held), np.flatnonzero(held)
        if not len(train):
            raise UsageError(f"every prompt of {file} is held out. Lower validation_share, or add rows.")
        digest, stored = place_for(staged, out / WORK_FOLDER)

        tokens = copies * int(table["tokens"].to_numpy()[train].sum())
        schedule = Schedule.of_examples(settings, len(train), tokens)
        epochs = schedule.amount() / len(train)
        used = DataUsed(
            path=str(file),
            fingerprint=digest,
            tokens=round(epochs * tokens),
            epochs=epochs,
            rows=counts.rows,
            kept=counts.kept,
            cut=counts.cut,
            dropped=counts.dropped,
        )
        dropped = "".join(f", {count:,} dropped ({reason})" for reason, count in counts.dropped.items())
        cut = f" {counts.cut:,} are cut to sequence_length." if counts.cut else ""
        split = f"{len(train):,} to train on, {len(held_out):,} held out"
        summary = f"{file} has {counts.rows:,} rows: {split}{dropped}.{cut}"
        yield _Encoded(table, Examples(stored, train, held_out, settings.seed), schedule, used, summary)
        store(staged, stored)


def place_for(staged: Path, folder: Path) -> tuple[str, Path]:
    """The fingerprint of a file of examples, and where a run keeps it."""
    with staged.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()[:16]
    return digest, folder / f"examples-{digest}.arrow"


def store(staged: Path, stored: Path) -> None:
    if not stored.exists() or stored.stat().st_size != staged.stat().st_size:
        with staged.open("rb") as stream, storage.create(UPath(stored)) as copy:
            shutil.copyfileobj(stream, copy)
