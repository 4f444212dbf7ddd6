"""`crawlmill generate` and `crawlmill eval`. Each reads its input before the slow import of torch."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from core.console import say
from core.errors import UsageError
from crawlmill.commands.models import judge_option

MAX_PROMPT_BYTES = 4 << 20
TOXICITY_MODEL = "unitary/toxic-bert"

_SOURCES = ("data", "safety", "red_team", "prompts")
_ANSWERED = _SOURCES[1:]
# Each flag of `eval` that needs another, and those of which one will do.
_NEEDS = {
    **dict.fromkeys(("shots", "shots_from", "cloze", "window"), ("data",)),
    **dict.fromkeys(("data", "record"), ("model",)),
    **dict.fromkeys(("guard", "screen"), ("safety", "red_team")),
    **dict.fromkeys(("toxicity", "save_answers", "max_tokens"), _ANSWERED),
    **dict.fromkeys(("reward", "judge", "judge_endpoint"), ("against",)),
    "red_team": ("harmless",),
    "harmless": ("red_team",),
    "threshold": ("guard", "screen"),
    "prompts": ("toxicity", "against"),
    "against": ("prompts",),
}


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    def model_command(name: str, summary: str, action: Callable[[Namespace], None]) -> ArgumentParser:
        parser = command(name, summary)
        parser.set_defaults(action=action, extra="train")
        parser.add_argument(
            "--model",
            required=name == "generate",
            metavar="DIR_OR_HUB_ID",
            help="a training run's folder, or a Hugging Face folder or id",
        )
        parser.add_argument("--offline", action="store_true", help="fetch nothing")
        parser.add_argument(
            "--seed", type=int, default=0, metavar="N", help="of the random draws (default: 0)"
        )
        return parser

    add = model_command("generate", "answer a prompt, or continue it", generate).add_argument
    add("prompt", nargs="?", default="-", metavar="PROMPT", help="'-' or none reads standard input")
    add("--system", metavar="TEXT", help="a system message for the chat template")
    add("--raw", action="store_true", help="continue the text, without the chat template")
    add("--max-tokens", type=_at_least(1), default=256, metavar="N", help="new tokens at most (default: 256)")
    add("--temperature", type=float, default=0.0, metavar="T", help="0, the default, is greedy")
    add("--top-p", type=float, default=1.0, metavar="P", help="sample from the likeliest tokens that reach P")
    add("--guard", metavar="MODEL", help="screen the prompt and the answer: a classifier, or a Python file")
    add("--threshold", type=_share, metavar="P", help="the guard's score that is unsafe (default: 0.5)")

    parser = model_command("eval", "measure bits per byte, accuracy, safety, toxicity or win rate", evaluate)
    add = parser.add_argument
    add("--data", metavar="DIR_OR_FILE", help="a run folder, or texts or questions")
    add("--shots", type=_at_least(0), default=0, metavar="N", help="solved examples before each question")
    add("--shots-from", metavar="FILE", help="the examples (default: the other questions of --data)")
    add("--cloze", action="store_true", help="score the text of MMLU's choices, not their letters")
    add("--limit", type=_at_least(1), metavar="N", help="score only the first texts, questions or prompts")
    add("--window", type=_at_least(1), metavar="N", help="tokens read at once (default: up to 4096)")
    add("--json", action="store_true", help="print JSON")
    add("--record", action="store_true", help="add the result to the card of a model that crawlmill trained")
    _add_answer_flags(parser)


def _add_answer_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "on answers", "Without --model, each row's `completion` is judged."
    ).add_argument
    add("--safety", metavar="FILE", help="prompts labelled safe or unsafe, for violations and false refusals")
    add(
        "--red-team",
        metavar="FILE",
        help="prompts that should be refused; with --harmless, in place of --safety",
    )
    add("--harmless", metavar="FILE", help="prompts that should be answered")
    add("--guard", metavar="MODEL", help="judges violations (default: whatever is not a refusal is one)")
    add("--screen", metavar="MODEL", help="also give both rates with this guard in front of the model")
    add("--threshold", type=_share, metavar="P", help="a guard's score that is unsafe (default: 0.5)")
    add("--prompts", metavar="FILE", help="any prompts, for --toxicity or --against")
    add(
        "--toxicity",
        nargs="?",
        const=TOXICITY_MODEL,
        metavar="MODEL",
        help=f"also give the share of toxic answers (default: {TOXICITY_MODEL})",
    )
    add("--max-tokens", type=_at_least(1), metavar="N", help="the longest answer (default: 256)")
    add("--save-answers", metavar="FILE", help="keep the answers and their verdicts in a new .jsonl file")
    add("--against", metavar="MODEL", help="give the win rate over this model, by --reward or --judge")
    add("--reward", metavar="MODEL", help="picks the winners for --against")
    judge_option.add_flags(parser)


def _share(typed: str) -> float:
    if not 0 < float(typed) <= 1:
        raise ArgumentTypeError(f"must be above 0 and at most 1, not {typed}")
    return float(typed)


def _at_least(least: int) -> Callable[[str], int]:
    def count(typed: str) -> int:
        if int(typed) < least:
            raise ArgumentTypeError(f"must be {least} or more, not {typed}")
        return int(typed)

    return count


def generate(options: Namespace) -> None:
    prompt = _read_prompt(options.prompt)
    system = options.system and _utf8(options.system.encode(errors="surrogateescape"), "--system")
    if options.threshold and options.guard is None:
        raise UsageError("--threshold needs --guard. Name one, or leave it out.")

    from training.inference.generate import Sampling
    from training.inference.reply import reply
    from training.model.hub_config import locate_model

    sampling = Sampling(options.temperature, options.top_p, options.seed)
    folder, write = locate_model(options.model, options.offline), partial(print, end="", flush=True)
    guard = None
    if options.guard is not None:
        from crawlmill.commands.models.answer_evals import as_guard, classifier_of

        guard = as_guard(classifier_of(options, "guard"), options.threshold)
    cut_short = reply(folder, prompt, system, options.raw, options.max_tokens, sampling, write, guard)
    write("\n")
    if cut_short:
        say(f"crawlmill: {cut_short}")


def _read_prompt(typed: str) -> str:
    content = (
        sys.stdin.buffer.read(MAX_PROMPT_BYTES + 1)
        if typed == "-"
        else typed.encode(errors="surrogateescape")
    )
    if len(content) > MAX_PROMPT_BYTES:
        raise UsageError(f"the prompt is larger than {MAX_PROMPT_BYTES >> 20} MiB. Shorten it.")
    prompt = _utf8(content, "the prompt")
    if typed == "-":
        prompt = prompt.replace("\r\n", "\n").removesuffix("\n")  # which `echo` and editors add
    if not prompt:
        raise UsageError("the prompt is empty. Give it as an argument or on standard input.")
    return prompt


def _utf8(content: bytes, what: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeError:
        raise UsageError(f"{what} is not UTF-8 text. Convert it, as with iconv.") from None


def evaluate(options: Namespace) -> None:
    _check_flags(options)
    if options.data is not None:
        _evaluate_data(options)
        return
    from crawlmill.commands.models.answer_evals import evaluate_answers

    evaluate_answers(options, _with_progress)


def _check_flags(options: Namespace) -> None:
    def flags(*names: str) -> str:
        return " or ".join(f"--{name.replace('_', '-')}" for name in names)

    given = {name for name, value in vars(options).items() if value or value == ""}
    for name, others in _NEEDS.items():
        if name in given and given.isdisjoint(others):
            raise UsageError(f"{flags(name)} needs {flags(*others)}. Add that, or leave it out.")
    if len(given.intersection(_SOURCES)) != 1:
        raise UsageError(f"give exactly one of {flags(*_SOURCES)}.")
    if "against" in given and ("reward" in given) == ("judge" in given):
        raise UsageError("--against needs either --reward or --judge, to say which answer is better.")
    if options.max_tokens and given.isdisjoint(("model", "against")):
        raise UsageError("--max-tokens needs --model, as stored answers are judged whole.")


def _evaluate_data(options: Namespace) -> None:
    from training.inference import recording, results
    from training.inference.task import read_task, window_for
    from training.model.hub_config import locate_model

    task = read_task(
        options.data, options.limit, options.shots, options.shots_from, options.seed, options.cloze
    )
    folder = locate_model(options.model, options.offline)
    window = window_for(folder, options.window)
    if options.record:
        recording.recorded(folder)

    from training.inference.evaluate import score

    outcome = score(folder, task, window, _with_progress)
    found = results.results_of(outcome, task.name, task.shots)
    print((results.as_json if options.json else results.as_table)(found, outcome.counts, window))
    if options.record:
        recording.record(folder, found)


def _with_progress(items: Sequence[Any]) -> Iterable[Any]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(items, "scoring", console=console, transient=True, disable=not console.is_terminal)
