"""The model card: README.md in Hugging Face's layout. It is for publishing, so it holds no local path."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import pydantic
from upath import UPath

from core import storage
from core.errors import UsageError
from core.formats.training_folder import RECORD_FILE
from core.markdown import TextTable, counted, escaped, markdown_table
from training.accounts import costs
from training.accounts.evaluations import (
    EVALUATIONS_FILE,
    Evaluation,
    Evaluations,
    benchmarks,
    safety,
    safety_limit,
)
from training.accounts.record import STAGE_NAMES, DataUsed, StageRecord, TrainingRecord, read_versioned

NAMED = 10  # inputs or languages
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+", re.ASCII)
# Older records end their excluded uses in this, which a recorded evaluation would make false.
_NOT_EVALUATED = " The model has had no safety evaluation."
Stored = TypeVar("Stored", bound=pydantic.BaseModel)


def write_card(model_folder: Path) -> None:
    record, scores = _load(TrainingRecord, model_folder / RECORD_FILE), model_folder / EVALUATIONS_FILE
    card = model_card(record, _load(Evaluations, scores).results if scores.exists() else ())
    storage.write_bytes(UPath(model_folder / "README.md"), card.encode())


def _load(kind: type[Stored], path: Path) -> Stored:
    try:
        return kind.model_validate(read_versioned(path))
    except pydantic.ValidationError:
        raise UsageError(f"{path} is missing or damaged. Repeat the command that wrote it.") from None


def model_card(record: TrainingRecord, evaluations: Sequence[Evaluation] = ()) -> str:
    stages = record.stages
    trained = [stage for stage in stages if stage.stage != "average"] or stages  # an average changes no kind
    is_reward, settings = trained[-1].stage == "reward", trained[-1].settings | stages[-1].settings
    excluded = settings["excluded_use"].removesuffix(_NOT_EVALUATED)
    sections = [
        _front_matter(stages, is_reward),
        f"# A {'reward' if is_reward else 'language'} model of {_size(stages[-1])}",
        _bullets(_information(record, is_reward)),
        "## Uses",
        _bullets([f"Intended: {settings['intended_use']}", f"Excluded: {excluded}"]),
        "## Training data",
        *_data(stages),
        *_answers(trained),
        "## Compute, energy and emissions",
        *costs.compute(trained),
        "## Interruptions",
        *costs.interruptions(trained),
        "## Evaluation",
        *_validation(stages),
        *benchmarks(evaluations),
        *safety(evaluations),
        "## Limits",
        _bullets([safety_limit(evaluations), *_limits(trained[-1])]),
    ]
    return "\n\n".join(sections) + "\n"


def _front_matter(stages: list[StageRecord], is_reward: bool) -> str:
    base = stages[0].base_model
    fields = {
        "library_name": "transformers",
        "pipeline_tag": "text-classification" if is_reward else "text-generation",
        "language": [code for code in _languages(stages) if re.fullmatch("[a-z]{2,3}", code)][:NAMED],
        "base_model": base if base and _is_hub_id(base) else None,
        "tags": ["crawlmill"],
    }
    lines = [f"{name}: {json.dumps(value)}" for name, value in fields.items() if value]
    return "\n".join(["---", *lines, "---"])


def _size(stage: StageRecord) -> str:
    active = f", {stage.active_parameters:,} of them active for a token" if stage.active_parameters else ""
    return f"{stage.parameters:,} parameters{active}"


def _information(record: TrainingRecord, is_reward: bool) -> list[str]:
    stages, base = record.stages, record.stages[0].base_model
    start = "random weights" if base is None else base if _is_hub_id(base) else _name(base)
    languages = [f"{code} {count:,}" for code, count in _languages(stages).items()]
    rest = "a mixture of SwiGLU experts with top-k routing" if stages[-1].active_parameters else "SwiGLU"
    rest += ". Its head gives one score, at the last token" if is_reward else ""
    return [
        f"Architecture: a Llama-style decoder, with RMSNorm, RoPE, grouped-query attention and {rest}",
        f"Context: {stages[-1].context:,} tokens",
        f"Stages: {', then '.join(STAGE_NAMES[stage.stage] for stage in stages)}, from {start}",
        *([f"Languages, by documents curated: {_some(languages)}"] if languages else []),
        f"Knowledge cut-off: {_cut_off(stages)}",
        f"Finished: {stages[-1].finished}, with crawlmill {record.crawlmill_version}",
    ]


def _languages(stages: list[StageRecord]) -> dict[str, int]:
    runs = {data.fingerprint: data for stage in stages for data in stage.data}
    return dict(sum((Counter(run.languages) for run in runs.values()), Counter()).most_common())


def _cut_off(stages: list[StageRecord]) -> str:
    dates = [data.newest_capture for stage in stages for data in stage.data if data.recipe is not None]
    newest = max(filter(None, dates), default=None)
    if stages[0].base_model is not None:
        return f"that of the base model, or {newest} if that is later" if newest else "that of the base model"
    if newest is None:
        return "unknown, as the dates of the documents were not at hand"
    if None in dates:
        return f"{newest} or later, as the dates of some documents were not at hand"
    return f"{newest}, when the newest document was captured"


def _data(stages: list[StageRecord]) -> list[str]:
    used = [(STAGE_NAMES[stage.stage], data) for stage in stages for data in stage.data]
    rows = [
        [stage, _name(data.path), data.fingerprint, f"{data.tokens:,}", f"{data.epochs:,.2f}", _origin(data)]
        for stage, data in used
    ]
    header = ["Stage", "Data", "Fingerprint", "Tokens", "Epochs", "Contents"]
    return [markdown_table(TextTable(header, rows, range(3, 5)))]


def _origin(data: DataUsed) -> str:
    if data.recipe is not None:
        return f"The recipe {_name(data.recipe)} on {_some([_name(name) for name in data.inputs])}"
    dropped = "".join(f"; {count:,} dropped as {reason}" for reason, count in data.dropped.items())
    return f"{data.rows or 0:,} rows; {data.kept or 0:,} kept, {data.cut or 0:,} of them shortened{dropped}"


def _validation(stages: list[StageRecord]) -> list[str]:
    rows = []
    for stage in stages:
        scores = [("all", measure, value) for measure, value in stage.validation.items()]
        scores += [(group, "loss", value) for group, value in sorted(stage.validation_by_group.items())]
        rows += [[STAGE_NAMES[stage.stage], group, name, f"{value:.4f}"] for group, name, value in scores]
    if not rows:
        return ["No data was held out."]
    return [
        "Each stage's own held-out data, scored by the model as it stood after that stage:",
        markdown_table(TextTable(["Stage", "Group", "Measure", "Value"], rows, range(3, 4))),
    ]


def _answers(stages: list[StageRecord]) -> list[str]:
    lines = [f"{STAGE_NAMES[stage.stage]}: {counted(stage.answers)}" for stage in stages if stage.answers]
    return ["Answers that the model sampled in training, and their fates:", _bullets(lines)] if lines else []


def _limits(last: StageRecord) -> list[str]:
    limits = [
        "It can state falsehoods, and repeat bias, offensive text and personal data from what it read.",
        "Its training data was not checked for overlap with benchmarks, so their scores may be too high.",
        "It may be much weaker in languages and domains that are rare in its data.",
        "This card grants no licence. The terms of the data, and of any base model, still apply.",
    ]
    if last.stage == "pretrain":
        limits.insert(0, "It continues text: its last stage did not teach it to follow instructions.")
    if last.stage == "reward":
        limits[:1] = [
            "It writes no text. It scores chats, and its scores compare only answers to the same prompt.",
            "It shares the tastes and biases of its rankings, and may favour length over truth.",
            "A model that is trained against it can learn to raise the score without answering better.",
        ]
    return limits


def _is_hub_id(model: str) -> bool:
    return bool(_HUB_ID.fullmatch(model)) and not Path(model).exists()


def _name(location: str) -> str:
    """The last part of a path or URL."""
    return location.rstrip("/").rpartition("/")[2]


def _some(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED:,} more" if len(names) > NAMED else "")


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {escaped(line)}" for line in lines)
