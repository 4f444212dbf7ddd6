"""The training that `crawlmill run --train` goes on to, checked as far as it can be before curation."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from core import storage
from core.config import user_path
from core.errors import UsageError
from core.extras import require
from core.user_yaml import spelling
from flows.request import Call, Request
from pipeline.mixing.local_copy import check_place
from pipeline.recipes.recipe import Recipe

if TYPE_CHECKING:
    from training.launch import preflight

Stage = Literal["pretrain", "sft", "dpo"]
STAGES: tuple[Stage, ...] = ("pretrain", "sft", "dpo")
_FLAGS = {"pretrain": "--train PRESET", "sft": "--sft FILE", "dpo": "--dpo FILE"}


SHARDS_COPY = "data"  # in --train-out, when the run folder is in object storage


@dataclass(frozen=True)
class Training:
    """The flags of `crawlmill run` that concern training, as given."""

    preset: str | None = None
    sft: str | None = None
    dpo: str | None = None
    ranks: int | None = None
    out: str | None = None
    yes: bool = False


def check(call: Call, training: Training) -> tuple[Request, list["preflight.Request"]]:
    """The curation, and the training stages in order. `call.overrides` has the keys of both."""
    curation = without_training(call)
    stages = check_stages(call, training, curation.checked_recipe())
    return Request.check(curation), stages


def without_training(call: Call) -> Call:
    return replace(call, overrides={k: v for k, v in call.overrides.items() if stage_of(k) not in STAGES})


def stage_of(key: str) -> str:
    """Of a key given to --set."""
    return spelling(key).partition(".")[0]


def check_stages(call: Call, training: Training, recipe: Recipe) -> list["preflight.Request"]:
    given = {"pretrain": training.preset, "sft": training.sft, "dpo": training.dpo}
    for key in call.overrides:
        if given.get(stage_of(key), "not a training key") is None:
            raise UsageError(f"--set {key}: this run has no such stage. Add {_FLAGS[stage_of(key)]}.")
    if training.preset is None:
        flags = {"sft": training.sft, "dpo": training.dpo, "ranks": training.ranks, "train-out": training.out}
        for flag, given_value in flags.items():
            if given_value is not None:
                raise UsageError(
                    f"--{flag} needs --train PRESET. For a model that exists, use `crawlmill train`."
                )
        return []
    for stage, value in given.items():
        if value is not None and not value.strip():
            raise UsageError(f"{_FLAGS[stage]} was given an empty value.")
    if training.ranks is not None and training.ranks < 1:
        raise UsageError(f"--ranks takes a whole number from 1 up, not {training.ranks}.")
    root, out = storage.locate(call.out), storage.locate(training.out or call.out)
    if not storage.is_local(out):
        raise UsageError(
            f"--train needs a disk, and {out} is not on one. Name a local folder with --train-out."
        )
    if "tokenize" not in recipe.settings:
        raise UsageError("--train needs shards, and this run does not tokenize. Keep the stage `tokenize`.")
    require("train", "--train")
    shards = Path(root.path) if storage.is_local(root) else Path(out.path, SHARDS_COPY)
    if not storage.is_local(root):
        check_place(shards)
    return [_checked(stage, call, training, shards, Path(out.path)) for stage in STAGES if given[stage]]


def _checked(stage: Stage, call: Call, training: Training, shards: Path, out: Path) -> "preflight.Request":
    from training.accounts.trackers import check_trackers
    from training.config.presets import load_settings
    from training.config.settings import ChatSettings, PretrainSettings
    from training.data.conversations import check_file
    from training.launch import preflight

    own = {key: value for key, value in call.overrides.items() if stage_of(key) == stage}
    settings, data = load_settings(stage, training.preset, own), shards
    check_trackers(settings.trackers)
    if isinstance(settings, PretrainSettings) and settings.model is None:
        raise UsageError(f"the preset {training.preset} has no pretrain.model. Add one, or `base: tiny`.")
    if stage != "pretrain":
        assert isinstance(settings, ChatSettings)
        data = user_path(getattr(training, stage)).absolute()
        check_file(stage, data, settings.max_bad_rows)
    return preflight.Request(
        stage, settings, str(data), str(out / stage), None, training.ranks, call.offline, training.yes
    )


def dry_run(stages: list["preflight.Request"]) -> str:
    """YAML comments, so that what --dry-run prints is still a recipe."""
    from training.config.presets import to_yaml

    lines = []
    for request in stages:
        lines.append(f"Would then run {request.stage} on {request.data}, into {request.out}, with:")
        lines += [f"  {line}" for line in to_yaml(request.settings).decode().splitlines()]
    return "".join(f"# {line}\n" for line in lines)
