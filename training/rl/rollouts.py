"""Feed the trainer with the model's own answers.

Which weights sample a step follows from its number, never from timing, and answers that are sampled but not
yet learnt from go into the checkpoint. So a run gives the same result however it is paced or interrupted.
"""

import dataclasses
import statistics
import time
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from upath import UPath

from core import storage
from training.config.rl_settings import PpoSettings, RlSettings
from training.config.schedule import Step, Stretch
from training.data.batch import Batch
from training.data.sources import Share
from training.inference.generate import SpoiledWeights
from training.launch.job import Job
from training.loop.saving.state import RunState
from training.loop.trainer import Trainer
from training.rl.actor import Actor, Groups
from training.rl.episode import UNSCORED, Episode
from training.rl.experience import training_batches
from training.rl.prompts import PromptSource
from training.rl.tally import SAMPLED, Tally

ROLLOUTS_FILE, ANSWERS_FILE = "rollouts.json", "validation_answers.jsonl"
TRAINING, VALIDATION = 0, 1  # in the seeds
ANSWERS_BEFORE_GIVING_UP = 200  # in a row that could not be scored


@dataclass(frozen=True)
class _Pending:
    sampler: int  # the step after which the weights sampled
    groups: Future[Groups]
    own: slice  # as several steps may be sampled together


class Rollouts:
    def __init__(self, job: Job, trainer: Trainer, share: Share) -> None:
        assert isinstance(job.settings, RlSettings) and isinstance(job.source, PromptSource)
        self._job, self._settings, self._source = job, job.settings, job.source
        self._trainer, self._world, self._share = trainer, trainer.world, share
        self._actor = Actor(job, job.settings, job.source.rewards, self._world.device, trainer.beat)
        self._pending: dict[int, _Pending] = {}
        self._last: tuple[Tally, dict[str, Any]] = Tally(), {}
        self._validated: dict[int, dict[str, float]] = {}
        self._unscored_in_a_row = 0

    def batches(self, step: int) -> list[Batch]:
        started = time.perf_counter()
        self._pending = {number: pending for number, pending in self._pending.items() if number >= step}
        self._start_what_is_due(step)
        pending = self._pending.pop(step)
        groups = self._groups(pending)
        pace = {"lag": step - 1 - pending.sampler, "waited_seconds": time.perf_counter() - started}
        self._last = Tally.of(groups), pace
        batches = training_batches(groups, self._settings, self._share.micro_batch_tokens, self._world.sum)
        # Every rank samples for itself, and its whole team learns from that.
        batches = [batch for own in self._trainer.model.team.members.collect(batches) for batch in own]
        return batches + self._text_batches(step)

    def account(self, state: RunState) -> dict[str, Any]:
        tally = Tally.sum(self._world.gather(self._last[0]))
        state.answers = answers = dict(Counter(state.answers) + tally.answers)
        scored = tally.answers[SAMPLED] - tally.answers[UNSCORED]
        self._unscored_in_a_row = 0 if scored else self._unscored_in_a_row + tally.answers[SAMPLED]
        in_vain = state.step == self._job.schedule.steps and answers.get(UNSCORED) == answers[SAMPLED]
        if in_vain or self._unscored_in_a_row >= ANSWERS_BEFORE_GIVING_UP:
            raise tally.none_scored()
        counts = {f"answers_{fate}": count for fate, count in tally.answers.items()}
        return tally.means() | counts | self._last[1]

    def validate(self, state: RunState, length: int) -> dict[str, float]:
        """With the same random numbers each time, so that a change is the model's."""
        if state.step not in self._validated:
            found = self._held_out_reward() | self._held_out_text()
            before = {f"{name}_before": value for name, value in state.baseline.items()}
            if "pretrain_loss" in state.baseline:
                before["alignment_tax"] = found["pretrain_loss"] - state.baseline["pretrain_loss"]
            self._validated = {state.step: found | before}
        return self._validated[state.step]

    def files(self) -> dict[str, bytes]:
        by_rank = self._world.gather({step: self._groups(each) for step, each in self._pending.items()})
        steps = []
        for step, pending in self._pending.items():
            groups: list[Any] = [None] * self._job.schedule.step(step).stretch.size
            for rank, held in enumerate(by_rank):
                groups[rank :: len(by_rank)] = held[step]
            steps.append({"step": step, "sampler": pending.sampler, "groups": groups})
        return {ROLLOUTS_FILE: orjson.dumps(steps)}

    def restore(self, state: RunState, folder: Path) -> None:
        self._pending, self._validated = {}, {}
        if not state.step:
            found = self.validate(state, 0)
            state.baseline = {name: found[name] for name in ("reward", "pretrain_loss") if name in found}
            return
        for held in orjson.loads((folder / ROLLOUTS_FILE).read_bytes()):
            groups: Future[Groups] = Future()
            groups.set_result([[Episode(**each) for each in group] for group in self._own(held["groups"])])
            # These were scored before, perhaps by a judge that has been mended since.
            self._unscored_in_a_row -= sum(map(len, held["groups"]))
            self._pending[held["step"]] = _Pending(held["sampler"], groups, slice(None))

    def _start_what_is_due(self, step: int) -> None:
        """The trainer holds the weights after the step before."""
        due, number = [], step
        while number <= self._job.schedule.steps and self._settings.sampler_of(number) < step:
            due += [number] * (number not in self._pending)
            number += 1
        if due:
            self._actor.take(self._trainer.whole_weights())
        # PPO waits for them all, so one large batch is quickest. GRPO should get its first at once.
        waves = [due] if isinstance(self._settings, PpoSettings) else [[number] for number in due]
        for together in filter(None, waves):
            drawn = [self._drawn(self._job.schedule.step(number)) for number in together]
            prompts = [self._source.prompt(example) for own in drawn for _, example in own]
            seeds = [[self._settings.seed, TRAINING, place] for own in drawn for place, _ in own]
            groups, first = self._actor.start(prompts, seeds), 0
            for number, own in zip(together, drawn, strict=True):
                self._pending[number] = _Pending(step - 1, groups, slice(first, first + len(own)))
                first += len(own)

    def _drawn(self, step: Step) -> list[tuple[int, int]]:
        """The rank's prompts: their places in the run's stream, and in the file."""
        return self._own(
            list(enumerate(self._source.at(step.position, step.stretch.size).tolist(), step.position))
        )

    def _own(self, items: list[Any]) -> list[Any]:
        return items[self._world.rank :: self._world.size]

    def _groups(self, pending: _Pending) -> Groups:
        return self._agreed(pending.groups)[pending.own]

    def _agreed(self, future: Future[Groups]) -> Groups:
        """If one rank could not sample, all must roll back."""
        groups = None
        with suppress(SpoiledWeights):
            groups = self._actor.result(future)
        if self._world.max(groups is None) or groups is None:
            raise SpoiledWeights(
                f"the model's logits are not finite in {self._settings.precision}. "
                "Give --set precision=fp32, or another --model."
            )
        return groups

    def _text_batches(self, number: int) -> list[Batch]:
        if not (text := self._source.text) or not text.step_tokens:
            return []
        stretch = Stretch(1, self._job.schedule.steps, 0, text.step_tokens, text.length)
        batches = text.source.training(
            Step(number, stretch, (number - 1) * stretch.size, 0, False), self._share
        )
        return [_as_text(batch, targets=0) for batch in batches]

    def _held_out_reward(self) -> dict[str, float]:
        if not (held_out := self._source.held_out_within(self._settings.validation_tokens).tolist()):
            return {}
        self._actor.take(self._trainer.whole_weights())
        prompts = [self._source.prompt(example) for example in self._own(held_out)]
        seeds = [[self._settings.seed, VALIDATION, example] for example in self._own(held_out)]
        own = self._agreed(self._actor.start(prompts, seeds, held_out=True))
        groups = sorted((group for part in self._world.gather(own) for group in part), key=lambda g: g[0].row)
        if self._world.leads:
            shown = ("row", "messages", "reward", "scores", "fates")
            lines = (orjson.dumps({key: getattr(each, key) for key in shown}) + b"\n" for (each,) in groups)
            storage.write_bytes(UPath(self._job.out / ANSWERS_FILE), b"".join(lines))
        tally = Tally.of(groups)
        rewards = tally.values.get("reward", [])
        error = {"reward_error": statistics.stdev(rewards) / len(rewards) ** 0.5} if len(rewards) > 1 else {}
        return tally.means() | error | {"answers": len(groups), "answers_scored": len(rewards)}

    def _held_out_text(self) -> dict[str, float]:
        if not (text := self._source.text):
            return {}
        batches = text.source.validation(text.length, self._settings.validation_tokens, self._share)
        return {"pretrain_loss": self._trainer.measure(list(map(_as_text, batches)))["pretrain_loss"]}


def _as_text(batch: Batch, **counts: int) -> Batch:
    return dataclasses.replace(
        batch, counts=batch.counts._replace(text_targets=batch.counts.targets, **counts)
    )
