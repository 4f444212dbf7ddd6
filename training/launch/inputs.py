"""Check a stage's data, and work out what training on it implies."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from core import storage
from core.config import user_path
from core.errors import UsageError
from core.manifest import Manifest
from core.shards import ANNEALING, TRAIN, VALIDATION
from tokenizer.vocabulary import Tokenizer
from training.accounts.record import DataUsed
from training.config.schedule import Schedule
from training.config.settings import ChatSettings, DpoSettings, PretrainSettings
from training.data.examples import write_examples
from training.data.lineage import describe_run, unique_tokens
from training.data.sources import ExampleSource, Source, TokenSource
from training.data.stream import TokenStream
from training.launch.job import WORK_FOLDER

MOST_EPOCHS = 4  # further repeats add little (Muennighoff et al. 2023)


@dataclass(frozen=True)
class Inputs:
    source: Source
    schedule: Schedule
    used: list[DataUsed]
    longest: int  # tokens of a row or an example, which one pass must hold
    context: int  # tokens of the longest sequence
    step_tokens: int  # the most in a step
    summary: list[str]


def local_path(name: str, flag: str) -> Path:
    if not name.strip() or "://" in name:
        raise UsageError(f"{flag} takes a path on this machine, not {name!r}.")
    return user_path(name).resolve()


def annealing_data(name: str) -> tuple[Path, str]:
    """The run folder and its split: `RUN/annealing` names that split, and `RUN` the training split."""
    path = local_path(name, "anneal.data")
    is_split = path.name == ANNEALING and not (path / Manifest.file_name).exists()
    return (path.parent, ANNEALING) if is_split else (path, TRAIN)


def token_inputs(folder: Path, settings: PretrainSettings, tokenizer: Tokenizer | None, yes: bool) -> Inputs:
    """`tokenizer` is the starting model's."""
    main = annealing = _checked_stream(folder, settings.seed)
    if settings.anneal and settings.anneal.data:
        run, split = annealing_data(settings.anneal.data)
        annealing = _checked_stream(run, settings.seed, split)
    if annealing.tokenizer.fingerprint != main.tokenizer.fingerprint:
        raise _other_tokenizer(annealing.folder, f"that of {folder}", f"{folder}/tokenizer")
    if tokenizer and not tokenizer.reads_shards_of(main.tokenizer.fingerprint):
        raise _other_tokenizer(folder, "the model's", "MODEL")

    allowed = MOST_EPOCHS * unique_tokens(folder)
    schedule = Schedule.of_tokens(settings, settings.tokens or settings.budget_tokens or main.tokens)
    summary = []
    if not (settings.steps or settings.tokens) and schedule.amount() > allowed:
        largest_step = max(stretch.size for stretch in schedule.stretches)
        schedule = Schedule.of_tokens(settings, max(1, allowed - largest_step + 1))
        summary.append(f"The run is cut to {MOST_EPOCHS} epochs of this data. --tokens sets another length.")
    if annealing is main:
        used = [describe_run(folder, schedule.amount())]
    else:
        used = [
            describe_run(stream.folder, schedule.amount(stream is annealing), stream.split)
            for stream in (main, annealing)
        ]
    for data in used:
        implied = f"{data.tokens:,} tokens are {data.epochs:,.3f} epochs of {data.path}"
        if data.epochs > MOST_EPOCHS and not yes:
            length = "--steps or --tokens" if schedule.steps > 1 else "batch_tokens"
            raise UsageError(
                f"{implied}. Past {MOST_EPOCHS}, a model gains little and memorises more. "
                f"Lower {length}, curate more data, or add --yes."
            )
        summary.append(f"{implied}.")
    last_start = schedule.amount() - schedule.stretches[-1].size
    if unreached := [phase for phase in settings.phases if phase.after_tokens > last_start]:
        summary.append(f"The run ends before its phase after {unreached[0].after_tokens:,} tokens.")
    held_out = TokenStream(folder, VALIDATION, seed=None)
    held_out.verify()
    if not held_out.tokens:
        summary.append("The validation split is empty, so there will be no validation loss.")
    source = TokenSource(main, annealing, held_out, settings.mask == "document")
    largest_step = max(stretch.size for stretch in schedule.stretches)
    return Inputs(source, schedule, used, schedule.longest, schedule.longest, largest_step, summary)


@contextmanager
def chat_inputs(file: Path, settings: ChatSettings, tokenizer: Tokenizer, out: Path) -> Iterator[Inputs]:
    """The tokenized examples enter `out` only if the caller's checks pass too."""
    with tempfile.TemporaryDirectory(prefix="crawlmill-") as scratch:
        staged = Path(scratch) / "examples.arrow"
        counts = write_examples(
            cast(Literal["sft", "dpo"], settings.stage),
            file,
            tokenizer,
            staged,
            max_length=settings.sequence_length,
            max_bad_rows=settings.max_bad_rows,
            mask_format_tokens=not isinstance(settings, DpoSettings) or settings.mask_format_tokens,
        )
        table = pa.ipc.open_file(pa.memory_map(str(staged))).read_all()
        lengths = table["tokens"].to_numpy()
        held = table["prompt_hash"].to_numpy() / 2.0**64 < settings.validation_share
        train, held_out = np.flatnonzero(~held), np.flatnonzero(held)
        if not len(train):
            raise UsageError(f"every prompt of {file} is held out. Lower validation_share, or add rows.")
        with staged.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()[:16]
        stored = out / WORK_FOLDER / f"examples-{digest}.arrow"

        tokens = int(lengths[train].sum())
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
        summary = [
            f"{file} has {counts.rows:,} rows: {len(train):,} to train on, "
            f"{len(held_out):,} held out{dropped}.{cut}",
            f"About {used.tokens:,} tokens are {epochs:,.2f} epochs.",
        ]
        source, longest = ExampleSource(stored, train, held_out, settings.seed), int(lengths.max())
        context = pc.max(pc.list_value_length(pc.list_flatten(table["input_ids"]))).as_py()
        yield Inputs(source, schedule, [used], longest, context, longest * settings.batch_size, summary)
        if not stored.exists() or stored.stat().st_size != staged.stat().st_size:
            with staged.open("rb") as stream, storage.create(UPath(stored)) as copy:
                shutil.copyfileobj(stream, copy)


def _checked_stream(folder: Path, seed: int, split: str = TRAIN) -> TokenStream:
    stream = TokenStream(folder, split, seed)
    stream.verify()
    if not stream.tokens:
        kind = "training" if split == TRAIN else split
        raise UsageError(f"{folder} holds no {kind} tokens. `crawlmill report` shows what dropped them.")
    return stream


def _other_tokenizer(folder: Path, wanted: str, name: str) -> UsageError:
    return UsageError(
        f"the shards of {folder} come from another tokenizer than {wanted}. "
        f"Curate them again with --set tokenize.tokenizer={name}."
    )
