"""The lines that a person watching a run sees."""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from training.accounts.record import TrainingRecord

SECONDS_BETWEEN_LINES = 5
LEAST_USEFUL_ACCURACY = 0.55  # of a reward model


class Progress:
    def __init__(self, steps: int) -> None:
        self.steps = steps
        self._shown_at = -math.inf

    def line(self, metrics: dict[str, Any], now: float) -> str | None:
        """Now and then, and for each validation."""
        judged_by = "reward" if "answers_sampled" in metrics else "loss"
        validated = f"validation_{judged_by}" in metrics
        if "skipped" in metrics or (now < self._shown_at + SECONDS_BETWEEN_LINES and not validated):
            return None
        self._shown_at = now
        step, rate = metrics["step"], metrics["tokens_per_second"]
        left = timedelta(seconds=round((self.steps - step) * metrics["batch_tokens"] / rate))
        parts = [
            f"step {step:,} of {self.steps:,}",
            f"{judged_by} {metrics[judged_by]:.3f}" if judged_by in metrics else "no answer was scored",
            f"{rate:,.0f} tokens/s",
            metrics["mfu"] and f"MFU {metrics['mfu']:.1%}",
            f"validation {judged_by} {metrics[f'validation_{judged_by}']:.3f}" if validated else None,
            f"{left} left",
        ]
        return ", ".join(filter(None, parts))


def outcome(record: TrainingRecord) -> str:
    stage = record.stages[-1]
    shown = {name: stage.validation[name] for name in ("loss", "accuracy") if name in stage.validation}
    measures = "".join(f" Validation {name} {value:.3f}." for name, value in shown.items())
    if stage.stage == "reward" and stage.validation.get("accuracy", 1) < LEAST_USEFUL_ACCURACY:
        measures += " That is near chance, so what learns from this reward may get worse."
    measures += _rewarded(stage.validation, stage.answers)
    usage = stage.usage
    share, elapsed = usage.useful_seconds / usage.elapsed_seconds, round(usage.elapsed_seconds)
    return (
        f"Trained {stage.steps:,} steps ({stage.skipped_steps:,} skipped) on {stage.tokens:,} tokens."
        f"{measures} {usage.interruptions} interruption(s); "
        f"effective training time {share:.0%} of {timedelta(seconds=elapsed)}."
    )


def listed_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _rewarded(held_out: dict[str, float], answers: dict[str, int]) -> str:
    parts = []
    if "reward" in held_out:
        error = f" ± {held_out['reward_error']:.3f}" if "reward_error" in held_out else ""
        before = f", from {held_out['reward_before']:.3f}" if "reward_before" in held_out else ""
        parts.append(f"Held-out reward {held_out['reward']:.3f}{error}{before}.")
    if (scored := held_out.get("answers_scored", 0)) < (asked := held_out.get("answers", 0)):
        parts.append(f"Only {scored:,.0f} of {asked:,.0f} held-out answers could be scored.")
    if "alignment_tax" in held_out:
        parts.append(f"Alignment tax {held_out['alignment_tax']:+.3f} nats a token of held-out text.")
    if answers:
        parts.append(f"Answers: {listed_counts(answers)}.")
        if answers.get("equal_rewards", 0) + answers.get("unscored", 0) == answers["sampled"]:
            parts.append("No answer beat another to the same prompt, so there was nothing to learn.")
    return "".join(f" {part}" for part in parts)
