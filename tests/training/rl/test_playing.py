"""Episodes of several turns. A script stands in for the model's choices, and all else is real."""

import torch

from tests.training.models import small_model
from tests.training.shards import byte_tokenizer
from training.config.rl_settings import GrpoSettings
from training.inference.generate import Sampling
from training.objectives.policy import Policy
from training.rewards.task import parse_task
from training.rl.experience import plain_batch
from training.rl.grading import Grader, Rewards
from training.rl.playing import Player
from training.rl.prompts import Prompt

CALL = '<tool_call>{"name": "calculator", "arguments": {"expression": "6*7"}}</tool_call>'
TOKENIZER, MODEL = byte_tokenizer().for_chat(), small_model(context=4096)


def played(monkeypatch, turns, **changes):
    script = iter([id_ for turn in turns for id_ in (*TOKENIZER._encode(turn), TOKENIZER.end_of_turn_id)])
    monkeypatch.setattr(Sampling, "pick", lambda *_: torch.tensor([int(next(script))]))
    task = parse_task({"prompt": "6 times 7?", "final_answer": 42, "tools": ["calculator"]})
    prompt = Prompt(1, TOKENIZER.render_chat(task.messages, True).ids.tolist(), task)
    settings = GrpoSettings.parse(changes, "grpo")
    rewards = Rewards.of(settings.rewards, None, None, True)
    groups = Player(MODEL, TOKENIZER, settings, rewards.checks).play([prompt], [[0]], 1)
    Grader(rewards, torch.device("cpu")).grade([task], groups, penalty=0.25)
    return groups[0][0]


def test_tool_results_are_read_but_not_learnt(monkeypatch):
    episode = played(monkeypatch, [CALL, "It is 42"], rewards={"tools_weight": 0.5})

    rendered = TOKENIZER.render_chat(episode.messages)
    assert [turn["role"] for turn in episode.messages] == ["system", "user", "assistant", "user", "assistant"]
    assert '"42"' in episode.messages[3]["content"] and episode.ids == rendered.ids.tolist()
    assert episode.written == rendered.kinds.nonzero()[0].tolist()
    assert (episode.reward, episode.scores, episode.fates) == (1.5, {"math": 1, "tools": 1}, [])
    batch = plain_batch([episode])
    again = Policy(TOKENIZER.vocab_size, 1).read(MODEL, batch)[0][batch.targets[0] >= 0]
    torch.testing.assert_close(again, torch.tensor(episode.log_probs), atol=1e-3, rtol=0)


def test_calls_without_end_stop_at_the_turns_or_the_tokens(monkeypatch):
    by_turns = played(monkeypatch, [CALL] * 9, rewards={"max_turns": 2})
    assert len(by_turns.written) == 2 * (len(CALL) + 1) and "unfinished" in by_turns.fates
    assert played(monkeypatch, [CALL], rewards={"max_turns": 1}).is_whole
    for room in (len(CALL) + 9, 2 * len(CALL) + 30):  # in the tool's result, and in the second call
        cut = played(monkeypatch, [CALL] * 9, answer_tokens=room)
        assert "unfinished" in cut.fates and len(cut.ids) - cut.written[0] <= room


def test_an_empty_answer_is_counted_and_penalised(monkeypatch):
    episode = played(monkeypatch, [""])
    assert "empty" in episode.fates and episode.reward == -0.25 and len(episode.written) == 1
