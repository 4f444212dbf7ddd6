"""Check a stage's data, and work out what training on it implies."""

from dataclasses import dataclass
from pathlib import Path

from core.config import user_path
from core.errors import UsageError
from core.formats.manifest import Manifest
from core.formats.shards import ANNEALING, TRAIN, VALIDATION
from tokenizer.vocabulary import Tokenizer
from training.accounts.record import DataUsed
from training.config.schedule import Schedule
from training.config.settings import PretrainSettings
from training.data.lineage import describe_run, unique_tokens
from training.data.sources import Source, TokenSource
from training.data.stream import TokenStream
from training.rl.prompts import PromptSource

MOST_EPOCHS = 4  # further repeats add little (Muennighoff et al. 2023)


@dataclass(frozen=True)
class Inputs:
    source: Source | PromptSource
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
    main = annealing = checked_stream(folder, settings.seed)
    if settings.anneal and settings.anneal.data:
        run, split = annealing_data(settings.anneal.data)
        annealing = checked_stream(run, settings.seed, split)
    if annealing.tokenizer.fingerprint != main.tokenizer.fingerprint:
        raise other_tokenizer(annealing.folder, f"that of {folder}", f"{folder}/tokenizer")
    if tokenizer and not tokenizer.reads_shards_of(main.tokenizer.fingerprint):
        raise other_tokenizer(folder, "the model's", "MODEL")

    allowed = MOST_EPOCHS * unique_tokens(folder)
    schedule = Schedule.of_tokens(settings, settings.tokens or settings.budget_tokens or main.tokens)
    summary = []
    if not (settings.steps or settings.tokens) and schedule.amount() > allowed:
        schedule = Schedule.of_tokens(settings, max(1, allowed - schedule.largest_step + 1))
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
    return Inputs(source, schedule, used, schedule.longest, schedule.longest, schedule.largest_step, summary)


def checked_stream(folder: Path, seed: int, split: str = TRAIN) -> TokenStream:
    stream = TokenStream(folder, split, seed)
    stream.verify()
    if not stream.tokens:
        kind = "training" if split == TRAIN else split
        raise UsageError(f"{folder} holds no {kind} tokens. `crawlmill report` shows what dropped them.")
    return stream


def other_tokenizer(folder: Path, wanted: str, name: str) -> UsageError:
    return UsageError(
        f"the shards of {folder} come from another tokenizer than {wanted}. "
        f"Curate them again with --set tokenize.tokenizer={name}."
    )
