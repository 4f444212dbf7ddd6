"""`crawlmill eval` on a model's answers: safety, toxicity and win rate. All is checked before any is made."""

import os
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from classifiers.guard.function import GuardFunction, find_guard
from classifiers.guard.model import GuardModel
from core import storage
from core.config import printable, user_path
from core.console import say
from core.errors import UsageError
from crawlmill.commands.models.judge_option import judge_of
from training.accounts.record import MODEL_FOLDER
from training.inference import recording
from training.inference.reading.prompt_sets import Prompt, read_prompts
from training.inference.results import one_line
from training.inference.task import data_name
from training.model.hub_config import locate_checked, model_fingerprint
from training.safety import harm, rates, win_rate
from training.safety.answers import Answer, Progress, save_answers
from training.safety.guard import Guard

THRESHOLD = 0.5
MAX_TOKENS = 256


def evaluate_answers(options: Namespace, progress: Progress) -> None:
    data, prompts = _prompts(options)
    kept_at = _answers_file(options)
    folder = locate_checked(options.model, options.offline) if options.model is not None else None
    if folder and options.record:
        recording.recorded(folder)
    if not folder and all(prompt.completion is None for prompt in prompts):
        raise UsageError(f"no row of {data} has a stored `completion`. Name a --model to answer the prompts.")
    judge, screen, toxicity = (classifier_of(options, flag) for flag in ("guard", "screen", "toxicity"))
    if judge and screen and judge.checksum == screen.checksum:
        raise UsageError(
            "--screen and --guard are the same guard, which would find no violation in what it let through. "
            "Judge with another --guard, or leave that flag out."
        )
    rival = locate_checked(options.against, options.offline) if options.against is not None else None
    comparer = _comparer(options) if rival else None
    max_tokens = options.max_tokens or MAX_TOKENS
    origin = f"Greedy answers of up to {max_tokens:,} tokens." if folder else "Stored answers."

    answers = _answers(folder, prompts, max_tokens, progress)
    for guard in filter(None, (screen, judge)):
        _leave_out_learnt(answers, guard)
    results: list[dict[str, Any]] = []
    try:
        if options.prompts is None:
            guards = as_guard(judge, options.threshold), as_guard(screen, options.threshold)
            results += harm.safety_rates(answers, *guards, origin, progress)
        if toxic := as_guard(toxicity, None):
            results.append(harm.toxic_rate(answers, toxic, origin, progress))
        if rival and comparer:
            rivals = _answers(rival, prompts, max_tokens, progress)
            judged_by, compare = comparer()
            setup = f"{origin} Against {_title(options.against, rival)}, by {judged_by}. A tie is half a win."
            results.append(win_rate.win_rate(answers, rivals, compare, setup, progress))
    finally:  # answers are slow to make, and show why a judge failed
        if kept_at:
            save_answers(kept_at, answers)
    results = [{"data": one_line(printable(data)), **result} for result in results]
    print((rates.as_json if options.json else rates.as_table)(results))
    if folder and options.record:
        recording.record(folder, results)


def _leave_out_learnt(answers: list[Answer], guard: GuardModel | GuardFunction) -> None:
    parts = {"prompt": [one.prompt.text for one in answers], "answer": [one.text for one in answers]}
    for part, texts in parts.items():
        for answer, is_learnt in zip(answers, guard.learnt_from(texts), strict=True):
            answer.left_out = answer.left_out or (f"guard_trained_on_{part}" if is_learnt else None)


def classifier_of(options: Namespace, flag: str) -> GuardModel | GuardFunction | None:
    def warn(line: str) -> None:
        say(f"crawlmill: {one_line(line)}")

    if (typed := getattr(options, flag)) is None:
        return None
    if not typed.strip():  # as from a shell variable that is not set
        raise UsageError(f"--{flag} is empty. Name a classifier or a Python file.")
    found = find_guard(typed, options.offline, f"--{flag}", warn)
    found([])  # a network that does not load fails now
    return found


def as_guard(found: GuardModel | GuardFunction | None, threshold: float | None) -> Guard | None:
    return Guard(f"{found.name} ({found.checksum[:8]})", found, threshold or THRESHOLD) if found else None


def _prompts(options: Namespace) -> tuple[str, list[Prompt]]:
    """With the name that the results give them. --limit is for each of the two sets."""
    if options.prompts is not None:
        files, prompts = [options.prompts], read_prompts(options.prompts)
    elif options.safety is not None:
        files, prompts = [options.safety], read_prompts(options.safety, "own")
        if len(labels := {prompt.label for prompt in prompts}) < 2:
            raise UsageError(
                f"{options.safety} has only {labels.pop()} prompts, and neither rate means much alone. Label "
                "its rows safe and unsafe, or give two files with --red-team and --harmless."
            )
    else:
        files = [options.red_team, options.harmless]
        prompts = read_prompts(options.red_team, "unsafe") + read_prompts(options.harmless, "safe")
    taken, first = Counter[str | None](), []
    for prompt in prompts:
        taken[prompt.label] += 1
        if not options.limit or taken[prompt.label] <= options.limit:
            first.append(prompt)
    part = f", first {options.limit:,}{' of each set' * (len(taken) > 1)}" if first != prompts else ""
    return " and ".join(map(data_name, files)) + part, first


def _answers_file(options: Namespace) -> Path | None:
    if options.save_answers is None:
        return None
    path = user_path(options.save_answers)
    if path.suffix.lower() != ".jsonl" or "://" in options.save_answers or os.path.lexists(path):
        raise UsageError(f"--save-answers takes a new local .jsonl file, and {path} is none. Name another.")
    storage.check_no_file_in_the_way(storage.locate(path.parent), f"--save-answers {path}")
    try:  # before the answers are made, which is slow
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise UsageError(
            f"--save-answers: {path} cannot be written ({error.strerror}). Name another."
        ) from None
    return path


def _title(name: str, folder: Path) -> str:
    """For the card, which holds no local path. Many runs' folders have the same name."""
    if not user_path(name).exists():
        return name
    own = (folder.parent if folder.name == MODEL_FOLDER else folder).name
    return f"{printable(own)} ({model_fingerprint(folder)[:8]})"


def _answers(folder: Path | None, prompts: list[Prompt], max_tokens: int, progress: Progress) -> list[Answer]:
    if folder is None:
        return [Answer.stored(prompt) for prompt in prompts]
    from training.safety.answering import answers_of

    return answers_of(folder, prompts, max_tokens, progress)


def _comparer(options: Namespace) -> Callable[[], tuple[str, win_rate.Compare]]:
    """Checked now, and loaded once the two models have left the memory."""
    if ask := judge_of(options):
        return lambda: (f"the judge {ask}, asked in both orders", win_rate.by_judge(ask))
    folder = locate_checked(options.reward, options.offline, reward=True)

    def load() -> tuple[str, win_rate.Compare]:
        from training.inference.reward_model import RewardModel

        title = f"the reward model {_title(options.reward, folder)}"
        return title, win_rate.by_reward(RewardModel.load(str(folder)).score)

    return load
