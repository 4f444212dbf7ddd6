"""Play a row's task with given turns."""

from tests.support import shared
from training.data.example_rows import read_rows
from training.rewards.checks import Checks
from training.rewards.settings import CheckSettings
from training.rewards.task import parse_task


def play(row, *turns, judge=None, **settings):
    """The scores, and what was replied to each turn."""
    task, checks = parse_task(row), Checks(CheckSettings(**settings), judge)
    messages, replies = list(task.messages), []
    for turn in turns:
        if replies:
            messages.append({"role": "user", "content": replies[-1]})
        messages.append({"role": "assistant", "content": turn})
        replies.append(checks.reply(task, messages))
    return checks.score(task, messages), replies


def shared_rows(name):
    return [row for _, row in read_rows(shared(f"data/text/{name}.jsonl.gz"))]
