"""A rank's own whole copy of the model, which samples and has answers rewarded while the trainer works.

Its two threads use no collective, so they cannot get in the way of FSDP's.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

import torch
from torch import Tensor

from training.config.rl_settings import RlSettings
from training.data.packing import packed
from training.launch.job import Job
from training.loop.sharding import DTYPES
from training.model.hub_files import whole_model
from training.model.llama import Llama
from training.model.shape import Shape
from training.objectives.policy import Policy
from training.ops.head.cross_entropy import IGNORED
from training.rl.episode import Episode
from training.rl.experience import plain_batch
from training.rl.grading import Grader, Rewards
from training.rl.playing import Player
from training.rl.prompts import Prompt

Groups = list[list[Episode]]
SECONDS_BETWEEN_BEATS = 0.5


class Actor:
    def __init__(
        self, job: Job, settings: RlSettings, rewards: Rewards, device: torch.device, beat: Callable[[], None]
    ) -> None:
        self._job, self._settings, self._device, self._beat = job, settings, device, beat
        self._policy = Policy(job.tokenizer.vocab_size, settings.temperature)
        self._model = self._first_weights(job.shape)
        self._reference = self._first_weights(job.shape.with_heads(Shape)) if settings.kl_weight else None
        self._player = Player(self._model, job.tokenizer, settings, rewards.checks, self._note_progress)
        self._grader = Grader(rewards, device, self._note_progress)
        self._sampler, self._scorer = (ThreadPoolExecutor(1, initializer=self._own_stream) for _ in range(2))
        self._sampling: Future[Groups] | None = None
        self._progressed = False

    @torch.no_grad()
    def take(self, weights: Iterable[tuple[str, Tensor]]) -> None:
        """Once all that was started with the old ones has been sampled."""
        if self._sampling:
            self._wait(self._sampling)
        own = self._model.state_dict()
        for name, tensor in weights:
            own[name].copy_(tensor)
        if self._device.type == "cuda":
            torch.cuda.current_stream().synchronize()

    def start(
        self, prompts: Sequence[Prompt], seeds: Sequence[list[int]], held_out: bool = False
    ) -> Future[Groups]:
        """Held-out prompts get one answer each, and none of the passes that only the loss needs."""
        self._sampling = self._sampler.submit(self._sample, prompts, seeds, held_out)
        return self._scorer.submit(self._score, prompts, self._sampling, held_out)

    def result(self, future: Future[Groups]) -> Groups:
        self._wait(future)
        return future.result()

    def _wait(self, future: Future[Groups]) -> None:
        """It beats only while the threads get on, so that a hang in one is noticed."""
        while wait([future], SECONDS_BETWEEN_BEATS).not_done:
            if self._progressed:
                self._progressed = False
                self._beat()

    def _sample(self, prompts: Sequence[Prompt], seeds: Sequence[list[int]], held_out: bool) -> Groups:
        groups = self._player.play(prompts, seeds, 1 if held_out else self._settings.answers)
        if self._model.shape.scores and not held_out:
            for episode, _, values in self._read(self._model, groups):
                episode.values = values
        return groups

    def _score(self, prompts: Sequence[Prompt], sampling: Future[Groups], held_out: bool) -> Groups:
        groups = sampling.result()
        self._grader.grade([prompt.task for prompt in prompts], groups, self._settings.unfinished_penalty)
        if self._reference and not held_out:
            for episode, log_probs, _ in self._read(self._reference, groups):
                episode.reference = log_probs
        return groups

    @torch.no_grad()
    def _read(self, model: Llama, groups: Groups) -> Iterable[tuple[Episode, list[float], list[float]]]:
        """With the log-probabilities and the values of what it wrote."""
        episodes, most = [each for group in groups for each in group], self._settings.micro_batch_tokens or 1
        for part in packed(episodes, lambda episode: len(episode.ids), most):
            batch = plain_batch(part).to(self._device)
            found = torch.stack(self._policy.read(model, batch))[:, batch.targets[0] != IGNORED]
            for episode, own in zip(part, found.cpu().split([len(e.written) for e in part], 1), strict=True):
                yield episode, own[0].tolist(), own[1].tolist()
            self._note_progress()

    def _first_weights(self, shape: Shape) -> Llama:
        assert self._job.base_folder
        model = whole_model(self._job.base_folder, shape, self._device, DTYPES[self._settings.precision])
        self._beat()
        return model.requires_grad_(False)

    def _own_stream(self) -> None:
        """Or its kernels would queue behind the trainer's."""
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)
            torch.cuda.set_stream(torch.cuda.Stream())

    def _note_progress(self) -> None:
        self._progressed = True
