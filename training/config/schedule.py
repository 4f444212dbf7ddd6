"""What each step reads and at what rate it learns: a pure function of the step's number."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Self

from core.errors import UsageError
from training.config.settings import ChatSettings, PretrainSettings, TrainSettings

MOST_WARMUP_STEPS = 2000


@dataclass(frozen=True)
class Stretch:
    """Steps of one size. Positions and sizes count tokens or, for a chat file, examples."""

    first: int  # steps count from 1
    steps: int
    position: int
    size: int
    sequence_length: int
    rope_theta: float | None = None
    annealing: bool = False


@dataclass(frozen=True)
class Step:
    number: int
    stretch: Stretch
    position: int
    lr: float
    averaged: bool  # whether the weights after it go into the result's average


@dataclass(frozen=True)
class Schedule:
    settings: TrainSettings
    stretches: tuple[Stretch, ...]
    averaged_checkpoints: int = 0

    @classmethod
    def of_tokens(cls, settings: PretrainSettings, tokens: int | None) -> Self:
        """`tokens`, which is rounded up to a whole step, counts unless the settings give steps."""
        stretches = _phases(settings, tokens)
        if not (anneal := settings.anneal):
            return cls(settings, tuple(stretches))
        last = stretches.pop()
        steps = -(-anneal.tokens // last.size)
        if steps > last.steps or (steps == last.steps and not stretches):
            raise UsageError(
                f"anneal.tokens takes {steps:,} steps, but the run's last phase has only {last.steps:,}. "
                "Train for longer, anneal on fewer tokens, or give --set anneal=null."
            )
        before = dataclasses.replace(last, steps=last.steps - steps)
        position = 0 if anneal.data else before.position + before.steps * before.size
        annealing = dataclasses.replace(
            last, first=before.first + before.steps, steps=steps, position=position, annealing=True
        )
        kept = tuple(stretch for stretch in (*stretches, before, annealing) if stretch.steps)
        return cls(settings, kept, min(anneal.checkpoints, steps))

    @classmethod
    def of_examples(cls, settings: ChatSettings, examples: int, tokens: int) -> Self:
        """The file has so many examples and tokens. A last, smaller step keeps the epochs exact."""
        size = min(settings.batch_size, examples)
        epochs = settings.tokens / tokens if settings.tokens else settings.epochs
        wanted = settings.steps * size if settings.steps else max(1, round(epochs * examples))
        steps, rest = divmod(wanted, size)
        stretches = (
            Stretch(1, steps, 0, size, settings.sequence_length),
            Stretch(steps + 1, 1, steps * size, rest, settings.sequence_length),
        )
        return cls(settings, tuple(stretch for stretch in stretches if stretch.steps and stretch.size))

    @property
    def steps(self) -> int:
        return sum(stretch.steps for stretch in self.stretches)

    @property
    def longest(self) -> int:
        return max(stretch.sequence_length for stretch in self.stretches)

    @property
    def largest_step(self) -> int:
        return max(stretch.size for stretch in self.stretches)

    def amount(self, annealing: bool | None = None) -> int:
        """The tokens or examples read: in all, or only in or outside annealing."""
        return sum(each.steps * each.size for each in self.stretches if annealing in (None, each.annealing))

    def step(self, number: int) -> Step:
        stretch = next(each for each in reversed(self.stretches) if each.first <= number)
        done = number - stretch.first
        position = stretch.position + done * stretch.size
        if not stretch.annealing:
            return Step(number, stretch, position, self._rate(number), False)
        lr = self._rate(stretch.first - 1) * (1 - done / stretch.steps)
        before, after = (count * self.averaged_checkpoints // stretch.steps for count in (done, done + 1))
        return Step(number, stretch, position, lr, after > before)

    def _rate(self, number: int) -> float:
        """No step's rate is 0: the warm-up starts above it, and the decay reaches its end after the last."""
        settings = self.settings
        steps = sum(stretch.steps for stretch in self.stretches if not stretch.annealing)
        warmup = (
            min(steps // 20, MOST_WARMUP_STEPS) if settings.warmup_steps is None else settings.warmup_steps
        )
        if number <= warmup:
            return settings.lr * number / warmup
        decay = steps - warmup if settings.decay_steps is None else min(settings.decay_steps, steps - warmup)
        progress = max(0, number - 1 - (steps - decay)) / max(1, decay)
        left = (1 + math.cos(math.pi * progress)) / 2 if settings.decay == "cosine" else 1 - progress
        return settings.lr * (1 - (1 - settings.final_lr_ratio) * (1 - left))


def _phases(settings: PretrainSettings, tokens: int | None) -> list[Stretch]:
    stretches: list[Stretch] = []
    batch, length, theta = settings.batch_tokens, settings.sequence_length, None
    steps_done = tokens_done = 0
    for phase in (*settings.phases, None):
        size = max(1, batch // length) * length
        steps = settings.steps - steps_done if settings.steps else -((tokens_done - (tokens or 0)) // size)
        if phase:
            steps = min(steps, -((tokens_done - phase.after_tokens) // size))
        if steps > 0:
            stretches.append(Stretch(steps_done + 1, steps, tokens_done, size, length, theta))
            steps_done, tokens_done = steps_done + steps, tokens_done + steps * size
        if phase:
            batch, length = phase.batch_tokens or batch, phase.sequence_length or length
            theta = phase.rope_theta or theta
    return stretches
