"""A service's config as the flags of one snapshot's run, and that run's errors in the config's words."""

import re

from flows import hand_off
from flows.request import Call
from flows.scheduled.config import ServiceConfig
from flows.scheduled.records import Records

# What the config calls the flags that a run's errors name. The others only lose their dashes.
_KEYS = {"train": "train.preset", "train-out": "train.out"} | {
    k: f"train.{k}" for k in ("sft", "dpo", "ranks")
}
_FLAG = re.compile(r"(?<![\w-])--(train-out|train|sft|dpo|ranks|set|only|skip|out|mirror|offline|against)\b")


def call_for(config: ServiceConfig, snapshot: str) -> Call:
    incremental = config.dedup == "incremental"
    return Call(
        inputs=snapshot,
        out=f"{config.out.rstrip('/')}/{snapshot}",
        recipe=config.recipe,
        overrides=config.set,
        only=config.only,
        skip=config.skip,
        workers=config.workers,
        limit=config.limit,
        mirror=config.mirror,
        offline=config.offline,
        max_failed_files=config.max_failed_files,
        index=str(config.root / "index") if incremental else None,
        against=config.against,
        fixed_tokenizer=None if incremental else str(Records(config.root).path("tokenizer")),
    )


def training_for(config: ServiceConfig, snapshot: str) -> hand_off.Training:
    if not (train := config.train):
        return hand_off.Training()
    out = train.out and f"{train.out}/{snapshot}"
    return hand_off.Training(train.preset, train.sft, train.dpo, train.ranks, out, yes=True)


def with_keys_for_flags(message: str) -> str:
    return _FLAG.sub(lambda flag: f"`{_KEYS.get(flag[1], flag[1])}`", message)
