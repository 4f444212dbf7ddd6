"""A call to ablate, checked as far as it can be before curation."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

from upath import UPath

from core import storage
from core.errors import UsageError
from flows.hand_off import Training, check_stages, stage_of, without_training
from flows.request import Call, Request
from pipeline.decontamination.stage import Decontaminate
from pipeline.recipes.catalog import OPTIONAL
from pipeline.recipes.recipe import Recipe, load_recipe
from pipeline.recipes.recipe_file import MONITOR
from training.ablation.scores import HeldOut, read_held_out
from training.config.settings import PretrainSettings
from training.launch import preflight
from training.launch.inputs import local_path

MOST_SEEDS = 100
TOKENIZER_SETTINGS = ("tokenizer", "end_of_text", "vocab_size", "dtype")


@dataclass(frozen=True)
class AblationRequest:
    root: Path
    arms: dict[str, Request]  # the first is the baseline, and gives the tokenizer
    training: preflight.Request  # of the first model
    seeds: range
    held_out: list[HeldOut]

    @classmethod
    def check(
        cls, call: Call, recipes: Sequence[str], eval_files: Sequence[str], training: Training, seeds: int
    ) -> Self:
        """Writes nothing. `call.overrides` has the keys of the recipes and of `pretrain`."""
        root = local_path(str(call.out), "--out")
        storage.check_no_file_in_the_way(UPath(root), f"--out {root}")
        if not 2 <= seeds <= MOST_SEEDS:
            raise UsageError(f"--seeds takes 2 to {MOST_SEEDS}, not {seeds}: an interval needs at least two.")
        calls = _calls(without_training(call), _named(recipes), root)
        first = next(iter(calls.values())).checked_recipe()
        for key in call.overrides:
            if stage_of(key) in ("sft", "dpo"):
                raise UsageError(f"--set {key}: an ablation only pretrains.")
        [pretraining] = check_stages(call, training, first)
        settings = cast(PretrainSettings, pretraining.settings)
        if settings.anneal and settings.anneal.data:
            raise UsageError("anneal.data is no recipe's data, and may hold the held-out text. Leave it out.")
        if settings.seed + seeds > 1 << 32:
            raise UsageError(f"pretrain.seed is too high to have {seeds - 1} more seeds after it. Lower it.")
        held_out = read_held_out(eval_files)

        tokenizer = {f"tokenize.{key}": first.resolved()["tokenize"][key] for key in TOKENIZER_SETTINGS}
        arms: dict[str, Request] = {}
        for name, own in calls.items():
            shared = tokenizer | _decontamination(own.checked_recipe(), held_out)
            inputs = _pinned(cast(Sequence[str], call.inputs), next(iter(arms.values()), None))
            arms[name] = Request.check(replace(own, inputs=inputs, overrides={**own.overrides, **shared}))
            _check_out_is_no_input(arms[name], root)
        return cls(root, arms, pretraining, range(settings.seed, settings.seed + seeds), held_out)

    @property
    def corpora(self) -> dict[str, Path]:
        return {name: Path(request.root.path) for name, request in self.arms.items()}

    def trainings(self, arm: str, settings: PretrainSettings) -> list[preflight.Request]:
        data = self.corpora[arm]
        return [
            replace(
                self.training,
                settings=settings.model_copy(update={"seed": seed}),
                data=str(data),
                out=str(data.parent / f"seed-{seed}"),
            )
            for seed in self.seeds
        ]


def _named(recipes: Sequence[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for recipe in recipes:
        name = re.sub(r"[^\w-]+", "-", Path(recipe).stem.lower()).strip("-") or "recipe"
        if name in named:
            raise UsageError(f"two recipes are called {name}. Rename one file, or leave it out.")
        named[name] = recipe
    if len(named) < 2:
        raise UsageError("an ablation compares two recipes or more. Add one, such as --recipe unfiltered.")
    return named


def _calls(call: Call, recipes: Mapping[str, str], root: Path) -> dict[str, Call]:
    """A setting goes to the recipes that have its stage. If none has, they all get it, and say so."""
    stages = {
        name: {*load_recipe(recipe, offline=call.offline).settings, *OPTIONAL, MONITOR}
        for name, recipe in recipes.items()
    }
    anywhere = set().union(*stages.values())
    return {
        name: replace(
            call,
            out=root / "arms" / name / "data",
            recipe=recipe,
            overrides={k: v for k, v in call.overrides.items() if stage_of(k) not in anywhere - stages[name]},
        )
        for name, recipe in recipes.items()
    }


def _decontamination(recipe: Recipe, held_out: Sequence[HeldOut]) -> dict[str, Any]:
    """The held-out files join the recipe's own benchmarks, with no match excused."""
    own = recipe.resolved().get(Decontaminate.name, {})
    spares = any(
        source.inputs and Decontaminate.name in source.skip for source in recipe.read.sources.values()
    )
    if own.get("fields") or spares:
        raise UsageError(
            f"the recipe {recipe.name} sets decontaminate.fields, or lets a source skip that stage, so "
            "held-out text could stay in its data. Leave that out."
        )
    benchmarks = [*own.get("benchmarks", ()), *(str(each.path) for each in held_out)]
    return {"decontaminate.benchmarks": benchmarks, "decontaminate.max_documents": None}


def _pinned(inputs: Sequence[str], first: Request | None) -> list[str]:
    """A new snapshot may appear between two arms."""
    latest = first and first.plan.latest
    return [latest if latest and name.strip().lower() == "latest" else name for name in inputs]


def _check_out_is_no_input(request: Request, root: Path) -> None:
    for file in request.plan.files:
        if "://" not in file.uri and Path(file.uri).resolve().is_relative_to(root / "arms"):
            raise UsageError(f"the input {file.uri} is one of the ablation's results. Choose another --out.")
    for name in cast(Sequence[str], request.call.inputs):
        if "://" not in name and root.is_relative_to(local_path(name, "INPUT")):
            raise UsageError(f"--out is inside the input {name}, so one arm would read another. Move it.")
