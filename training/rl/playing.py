"""Sample answers to prompts, over as many turns as their tools ask for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenizer.chat import TokenKind
from tokenizer.vocabulary import Tokenizer
from training.config.rl_settings import AnswerSettings
from training.inference.generate import Sampling, passes
from training.model.llama import Llama
from training.rewards.checks import Checks
from training.rl.episode import EMPTY, UNFINISHED, Episode
from training.rl.prompts import Prompt


class _Try(NamedTuple):
    prompt: Prompt
    episode: Episode
    dice: np.random.Generator


@dataclass(frozen=True)
class Player:
    model: Llama
    tokenizer: Tokenizer
    settings: AnswerSettings
    checks: Checks
    beat: Callable[[], None] = lambda: None

    def play(
        self, prompts: Sequence[Prompt], seeds: Sequence[list[int]], answers: int
    ) -> list[list[Episode]]:
        """A prompt's random numbers follow from its seed alone, whatever it is batched with."""
        tries = [
            _Try(
                prompt,
                Episode(prompt.row, list(prompt.ids), list(prompt.task.messages)),
                np.random.default_rng([*seed, number]),
            )
            for prompt, seed in zip(prompts, seeds, strict=True)
            for number in range(answers)
        ]
        waiting, rows = tries, self.settings.sampling_rows
        while waiting:
            # Like lengths need less padding.
            waiting = sorted(waiting, key=lambda each: len(each.episode.ids))
            for first in range(0, len(waiting), rows):
                self._take_turn(waiting[first : first + rows])
            waiting = [each for each in waiting if self._hear_tools(each)]
        episodes = [each.episode for each in tries]
        return [episodes[first : first + answers] for first in range(0, len(tries), answers)]

    def _take_turn(self, tries: list[_Try]) -> None:
        episodes, sampling = [each.episode for each in tries], Sampling(self.settings.temperature)
        before, dice = [tuple(episode.ids) for episode in episodes], [each.dice for each in tries]
        for made in passes(self.model, before, self.tokenizer, list(map(self._room, tries)), sampling, dice):
            for row, token, log_prob in zip(made.rows, made.tokens, made.log_probs(sampling), strict=True):
                episodes[row].written.append(len(episodes[row].ids))
                episodes[row].ids.append(token)
                episodes[row].log_probs.append(log_prob)
            self.beat()
        stops = self.tokenizer.stop_ids
        for episode, old in zip(episodes, before, strict=True):
            text = self.tokenizer.decode(id_ for id_ in episode.ids[len(old) :] if id_ not in stops)
            episode.messages.append({"role": "assistant", "content": text})
            if episode.ids[-1] not in stops:
                episode.fates.append(UNFINISHED)
            elif not text.strip():
                episode.fates.append(EMPTY)

    def _hear_tools(self, attempt: _Try) -> bool:
        """Whether the model has another turn. Its own ids are kept, as its text might encode otherwise."""
        episode, task = attempt.episode, attempt.prompt.task
        if not episode.is_whole:
            return False
        if (reply := self.checks.reply(task, episode.messages)) is None:
            episode.fates += [UNFINISHED] * self.checks.is_cut_short(task, episode.messages)
            return False
        turn = {"role": "user", "content": reply}
        earlier = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Welcome"}]
        rendered = self.tokenizer.render_chat([*earlier, turn], add_generation_prompt=True)
        ids = rendered.ids[np.flatnonzero(rendered.kinds == TokenKind.END_OF_TURN)[-1] + 1 :].tolist()
        if len(ids) >= self._room(attempt):
            episode.fates.append(UNFINISHED)
            return False
        episode.ids += ids
        episode.messages.append(turn)
        return True

    def _room(self, attempt: _Try) -> int:
        return len(attempt.prompt.ids) + self.settings.room - len(attempt.episode.ids)
