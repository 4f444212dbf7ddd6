"""The files that an ablation's models are judged on, and each model's score on every text or question."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import pydantic
from upath import UPath

from core import storage
from core.config import user_path
from core.errors import UsageError
from core.formats.manifest import Manifest, fingerprint
from training.accounts.record import FORMAT_VERSION, read_versioned
from training.inference.task import Task, read_task, window_for
from training.model.hub_config import model_fingerprint


@dataclass(frozen=True)
class HeldOut:
    path: Path
    task: Task
    fingerprint: str

    def chance(self, metric: str) -> float | None:
        """What guessing would score."""
        if not metric.endswith("accuracy"):
            return None
        return fmean(1 / len(prompted.question.choices) for prompted in self.task.questions)


class Scores(pydantic.BaseModel):
    """Of one model on one file. Each metric has an amount and a weight for each text or question."""

    format_version: int = FORMAT_VERSION
    metrics: dict[str, list[tuple[float, int]]]
    counts: dict[str, int]


def read_held_out(names: Sequence[str]) -> list[HeldOut]:
    found: dict[str, HeldOut] = {}
    for name in names:
        path = user_path(name).absolute()
        if (path / Manifest.file_name).exists():
            raise UsageError(
                f"--eval {name} is a run folder, whose validation split favours the recipes that are like "
                "its own. Give a file of text from another source."
            )
        task = read_task(name, None, 0, None, 0, cloze=False)
        if task.questions and task.questions[0].lettered:  # small models do not yet answer with a letter
            task = read_task(name, None, 0, None, 0, cloze=True)
        if task.name in found:
            raise UsageError(f"two --eval files are called {task.name}. Rename one, or leave it out.")
        found[task.name] = HeldOut(path, task, fingerprint(dataclasses.asdict(task)))
    return list(found.values())


def scores_of(model: Path, held_out: HeldOut, kept_in: Path) -> Scores:
    """Measured once for the same weights and file."""
    file = kept_in / f"{fingerprint(model_fingerprint(model), held_out.fingerprint)}.json"
    try:
        return Scores.model_validate(read_versioned(file))
    except pydantic.ValidationError:  # absent or damaged
        from training.inference.evaluate import score

    outcome = score(model, held_out.task, window_for(model, None), iter)
    metrics = {name: [(one.amount, one.weight) for one in seen] for name, seen in outcome.metrics.items()}
    scores = Scores(metrics=metrics, counts=outcome.counts)
    storage.write_json(UPath(file), scores.model_dump())
    return scores
