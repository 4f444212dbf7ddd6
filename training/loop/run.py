"""One rank's run, from its last checkpoint to the saved model."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from training.accounts.devices import peak_flops
from training.accounts.journal import Journal
from training.config.schedule import Step
from training.config.settings import DpoSettings
from training.data.batch import Batch
from training.data.sources import ExampleSource
from training.inference.generate import SpoiledWeights
from training.launch.job import WORK_FOLDER, Job
from training.loop import passes
from training.loop.guard import SKIPS_BEFORE_ROLLBACK, Guard, steps_to_drop
from training.loop.methods import feed_of, objective_of
from training.loop.recheck import Recheck
from training.loop.saving.checkpoints import Checkpoints, Tensors
from training.loop.saving.state import RunState, checkpoint_folder, checkpoint_steps, whole_checkpoints
from training.loop.trainer import Gradient, Trainer
from training.loop.world import World, peak_memory
from training.model.hub_files import stored_rows
from training.model.weights import fill, random_rows

DOCUMENTS_SHOWN = 3  # in the terminal; events.jsonl has them all


@dataclass(frozen=True)
class Watcher:
    """Whoever follows the run. Only the leading rank's `say` and `log` are called."""

    say: Callable[[str], None]
    log: Callable[[dict[str, Any]], None]
    beat: Callable[[], None]


class Run:
    def __init__(self, job: Job, world: World, watcher: Watcher) -> None:
        self.job, self.settings, self.world, self.watcher = job, job.settings, world, watcher
        self.trainer = Trainer(job.shape, job.settings, objective_of(job), world, watcher.beat)
        self.checkpoints = Checkpoints(job.out, job.settings.keep_checkpoints, world)
        self.journal = Journal(job.out)
        self.share = self.trainer.share
        self.state = RunState()
        self.average: dict[str, Tensor] = {}
        self.feed = feed_of(job, self.trainer, self.share)
        self.recheck = Recheck(job, self.trainer, self._event)

    def resume(self) -> None:
        whole, found = self.world.from_leader(
            (whole_checkpoints(self.job.out), checkpoint_steps(self.job.out))
        )
        state = whole[-1] if whole else RunState()
        if isinstance(self.settings, DpoSettings) and isinstance(source := self.job.source, ExampleSource):
            self._first_weights()
            file = self.job.out / WORK_FOLDER / f"reference-{self.job.fingerprint}.npy"
            read = self.job.schedule.amount()
            source.reference = passes.reference_log_probs(self.trainer, source, read, self.share, file)
        if state.step or found:
            passed = [step for step in found if step > state.step]
            note = f" The checkpoint of step {passed[-1]:,} is not whole, and is removed." if passed else ""
            self._event(
                "resumed", f"Resuming from step {state.step:,}.{note}", step=state.step, removed=passed
            )
        self._restore(state)

    def train(self, stop: threading.Event) -> bool:
        """Whether the last step was reached. A stop that any rank was asked for ends in a checkpoint."""
        last, stopping = self.job.schedule.steps, False
        while self.state.step < last and not stopping:
            try:
                stopping = self._advance(self.job.schedule.step(self.state.step + 1), stop)
            except SpoiledWeights:  # which the sampler meets before five steps are skipped
                self._roll_back("non-finite logits")
        self.checkpoints.wait()
        if self.state.step < last and self.world.leads:
            self.watcher.say(f"Stopped with a checkpoint at step {self.state.step:,}.")
        return self.state.step == last

    def _advance(self, step: Step, stop: threading.Event) -> bool:
        """Take a step, and do what is due after it. Whether the run is to stop."""
        metrics, is_last = self.take(step), step.number == self.job.schedule.steps
        if self.state.guard.skips_in_a_row == SKIPS_BEFORE_ROLLBACK:
            if self._weights_are_suspect(metrics["skipped"]):
                self._roll_back(metrics["skipped"])
                return False
            self._accept_new_level()
        elif is_last and (fault := self._fault_of_last_weights()):
            self._roll_back(fault)
            return False
        if step.averaged:
            self._add_to_average()
        if step.number % self.settings.validate_every == 0 or is_last:
            metrics |= {f"validation_{name}": value for name, value in self.validate().items()}
        if self.world.leads:
            self.journal.metrics(metrics)
            self.watcher.log(metrics)
        stopping = bool(self.world.max(stop.is_set()))
        if stopping or step.number % self.settings.checkpoint_every == 0 or is_last:
            self.checkpoints.save(self._tensors(), self.state, self.feed.files())
        self.checkpoints.raise_if_failed()
        return stopping

    def validate(self) -> dict[str, float]:
        return self.feed.validate(self.state, self._enter(self.job.schedule.step(self.state.step)))

    def take(self, step: Step) -> dict[str, Any]:
        state, started = self.state, time.perf_counter()
        state.step = step.number
        if step.number == step.stretch.first:
            state.guard = Guard()  # other data or another length has other statistics
        if any(first <= step.number <= last for first, last in state.dropped):
            return {"step": step.number, "loss": None, "tokens": state.tokens, "skipped": "rolled back"}
        length, batches = self._enter(step), self.feed.batches(step.number)
        fed = self.feed.account(state)
        if self.recheck.is_due(step.number):
            gradient, spent = self.recheck.checked(state, batches, lambda: self._gradient(batches))
            started += spent  # which is no part of the step
        else:
            gradient = self._gradient(batches)
        loss, counts = gradient.measures["loss"], gradient.counts
        flops = counts.tokens * self.job.shape.flops_per_token(counts.attended / counts.tokens)
        if fault := state.guard.fault(loss, gradient.norm, self.settings.spike_sigmas):
            self._skip(fault, gradient, batches)
        else:
            state.guard.accept(loss, gradient.layer_norms)
            self.trainer.update(gradient, step.lr)
            state.updates += 1
            state.tokens += counts.tokens
            state.flops += flops
            state.useful_seconds += time.perf_counter() - started
        seconds = time.perf_counter() - started
        peak = peak_flops(self.job.hardware.name)
        return {
            "step": step.number,
            **gradient.measures,
            **fed,
            "tokens": state.tokens,
            "tokens_per_second": counts.tokens / seconds,
            "mfu": peak and flops / (seconds * self.world.size * peak),
            "memory_bytes": peak_memory(self.world.device),
            "lr": step.lr,
            "grad_norm": gradient.norm,
            "batch_tokens": counts.tokens,
            "sequence_length": length,
            **({"loss_scale": gradient.scale} if self.settings.precision == "fp16" else {}),
            **({"skipped": fault} if fault else {}),
        }

    def _enter(self, step: Step) -> int:
        """Give the model the step's RoPE base, and return its sequence length."""
        self.trainer.model.shape = self.job.shape_in(step.stretch)
        return step.stretch.sequence_length

    def _gradient(self, batches: list[Batch]) -> Gradient:
        """In fp16, a step that overflows is taken again at half the scale, so that its data is not lost."""
        if self.settings.precision != "fp16":
            return self.trainer.backward(batches)
        gradient = self.trainer.backward(batches, self.state.loss_scale.value)
        while (
            math.isfinite(gradient.measures["loss"])
            and not math.isfinite(gradient.norm)
            and gradient.scale > 1
        ):
            gradient = self.trainer.backward(batches, gradient.scale / 2)
        if math.isfinite(gradient.norm):
            self.state.loss_scale.note(gradient.scale)
        return gradient

    def _skip(self, fault: str, gradient: Gradient, batches: list[Batch]) -> None:
        state = self.state
        state.guard.skips_in_a_row += 1
        if math.isfinite(gradient.measures["loss"]):
            layer = state.guard.suspect(gradient.layer_norms)
        else:
            layer = passes.first_spoiled_layer(self.trainer, batches)
        by_rank = self.world.gather([name for batch in batches for name in batch.names])
        documents = list(dict.fromkeys(name for names in by_rank for name in names))
        shown = ", ".join(map(ascii, documents[:DOCUMENTS_SHOWN]))
        message = f"Skipped step {state.step:,}: {fault} at {layer}. Its documents include {shown}."
        self._event("skipped", message, step=state.step, cause=fault, layer=layer, documents=documents)

    def _weights_are_suspect(self, fault: str) -> bool:
        """Spikes may be the data's doing. Then the last batch that was accepted still has its usual loss."""
        if "spike" not in fault:
            return True
        measures = self.trainer.measure(self.feed.batches(self.state.step - SKIPS_BEFORE_ROLLBACK))
        return self.state.guard.fault(measures.get("loss", 0), 0, self.settings.spike_sigmas) is not None

    def _fault_of_last_weights(self) -> str | None:
        """A run that ends on skipped steps has none left to show whether its weights are to blame."""
        guard = self.state.guard
        if not 0 < guard.skips_in_a_row < self.state.step:
            return None
        gradient = self._gradient(self.feed.batches(self.state.step - guard.skips_in_a_row))
        return guard.fault(gradient.measures["loss"], gradient.norm, self.settings.spike_sigmas)

    def _accept_new_level(self) -> None:
        self.state.guard = Guard()
        message = "The weights are sound, so these spikes are taken as the data's new level."
        self._event("new level", message, step=self.state.step)

    def _roll_back(self, fault: str) -> None:
        """To a checkpoint from before the trouble. Later steps are taken again, but for those near it."""
        first, last = steps_to_drop(self.state.step, self.state.dropped, fault)
        self.checkpoints.wait()
        whole = self.world.from_leader(whole_checkpoints(self.job.out))
        if not whole or whole[0].step <= self.settings.checkpoint_every:
            whole.insert(0, RunState())  # where older ones were removed, the start is too far back
        state = next((each for each in reversed(whole) if each.step < first), whole[0])
        first = max(first, state.step + 1)
        state.dropped = [*self.state.dropped, (first, last)]
        state.guard.skips_in_a_row = 0
        message = f"Rolling back to step {state.step:,}, and leaving out steps {first:,} to {last:,}."
        self._event("rolled back", message, step=state.step, first_dropped=first, last_dropped=last)
        self._restore(state)

    def _restore(self, state: RunState) -> None:
        self.checkpoints.remove_after(state.step)
        self.state, self.average = state, self._zeros() if state.averaged else {}
        self.trainer.optimizer.reset(state.updates)
        if state.step:
            self.checkpoints.load(self._tensors(), state.step)
        else:
            self._first_weights()
        self.feed.restore(state, checkpoint_folder(self.job.out, state.step))
        if self.world.leads:
            self.journal.rewind(state.step)
        self.watcher.beat()

    def _first_weights(self) -> None:
        model, base = self.trainer.model, self.job.base_folder
        fill(model, stored_rows(base) if base else random_rows(model, self.settings.seed, self.world.device))

    def _add_to_average(self) -> None:
        self.average = self.average or self._zeros()
        self.state.averaged += 1
        for name, parameter in self.trainer.parameters.items():
            self.average[name].lerp_(parameter.detach(), 1 / self.state.averaged)

    def _zeros(self) -> dict[str, Tensor]:
        return {name: torch.zeros_like(parameter) for name, parameter in self.trainer.parameters.items()}

    def _tensors(self) -> Tensors:
        return self.trainer.tensors() | ({"average": self.average} if self.average else {})

    def _event(self, name: str, message: str | None, **details: Any) -> None:
        if self.world.leads:
            self.journal.event(name, **details)
        if self.world.leads and message:
            self.watcher.say(message)
