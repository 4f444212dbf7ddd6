"""The report's yield by stage and its mix, from the ledger's counts."""

from collections.abc import Mapping, Sequence

from core.config import Settings
from core.formats.manifest import StoredFile
from core.formats.report import GroupYield, ModelUsed, ReasonYield, SplitYield, StageYield
from pipeline.ledger.tally import Tally
from pipeline.mixing.mix import NO_GROUP, Quota
from pipeline.sources.read import READ_REASONS
from pipeline.stage import Reason
from pipeline.steps.job import Job
from pipeline.steps.rows import FAULTS


def stage_yields(job: Job, records: int, tally: Tally, seconds: Mapping[str, float]) -> list[StageYield]:
    """`mix` and `tokenize` drop nothing: what the mix leaves out of the shards stays in documents/."""
    stages = {stage.name: stage for stage in job.stages}
    asked = getattr(job.recipe.settings.get("language"), "keep", "all")
    languages = sorted(tally.under("language") if asked == "all" else asked)
    yields, entered = [], records
    for name, settings in job.recipe.settings.items():
        stage, dropped = stages.get(name), tally.under("dropped", name)
        reasons: Sequence[Reason] = stage.reasons if stage else READ_REASONS if name == "read" else ()
        known = {reason.name: reason for reason in (*reasons, *FAULTS)}
        listed = dict.fromkeys([*(reason.name for reason in reasons), *dropped])
        total = sum(dropped.values())
        yields.append(
            StageYield(
                name=name,
                entered=entered,
                kept=entered - total,
                dropped=total,
                reasons=[_reason(name, known[reason], settings, dropped.get(reason, 0)) for reason in listed],
                skipped=tally.under("skipped", name),
                models=[
                    ModelUsed(name=file.name, sha256=file.sha256) for file in (stage.files if stage else ())
                ],
                cpu_seconds=round(seconds.get(name, 0.0), 3),
                uncovered_languages=[code for code in languages if stage and not stage.covers(code)],
            )
        )
        entered -= total
    return yields


def _reason(stage: str, reason: Reason, settings: Settings, dropped: int) -> ReasonYield:
    return ReasonYield(
        name=reason.name,
        meaning=reason.meaning,
        dropped=dropped,
        measure=reason.measure,
        drops_if=reason.drops_if,
        threshold=settings.model_dump(mode="json")[reason.setting] if reason.setting else None,
        setting=f"{stage}.{reason.setting}" if reason.setting else None,
    )


def group_yields(quotas: list[Quota], tally: Tally, max_epochs: float) -> list[GroupYield]:
    tokens, used, left_out = (tally.under(kind) for kind in ("tokens", "used", "left_out"))
    return [
        GroupYield(
            name=quota.name,
            share_asked=quota.share,
            share_reached=tokens.get(quota.name, 0) / max(sum(tokens.values()), 1),
            tokens_available=quota.available,
            tokens_asked=quota.asked,
            tokens_used=tokens.get(quota.name, 0),
            tokens_short=max(0, quota.asked - round(quota.available * max_epochs)),
            epochs=tokens.get(quota.name, 0) / max(quota.available, 1),
            documents_used=used.get(quota.name, 0),
            documents_left_out=left_out.get(quota.name, 0),
        )
        for quota in quotas
        if quota.available or quota.name != NO_GROUP
    ]


def split_yield(files: list[StoredFile], folder: str) -> SplitYield | None:
    shards = [file for file in files if file.path.startswith(f"{folder}/")]
    rows, tokens = sum(shard.rows or 0 for shard in shards), sum(shard.tokens or 0 for shard in shards)
    return SplitYield(documents=rows, tokens=tokens, shards=len(shards)) if shards else None
