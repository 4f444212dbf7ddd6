"""`crawlmill sample` and `crawlmill rounds`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial

from core.console import say
from core.errors import UsageError
from crawlmill.commands.models import judge_option
from crawlmill.commands.models.training_flags import add_reward_flags, add_setting_flags, overrides_of


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    sample = command("sample", "keep the best of several answers to each prompt: rejection sampling")
    sample.set_defaults(action=run_sample, extra="train")
    sample.add_argument("--model", required=True, metavar="DIR_OR_HUB_ID", help="the model that answers")
    sample.add_argument("--data", required=True, metavar="FILE", help="prompts, as JSONL")
    sample.add_argument("--out", required=True, metavar="DIR", help="where chats.jsonl and pairs.jsonl go")
    add_reward_flags(sample)
    add_setting_flags(sample, "KEY=VALUE")

    rounds = command("rounds", "repeat reward model, rejection sampling, SFT, DPO and averaging")
    rounds.set_defaults(action=run_rounds, extra="train")
    add = rounds.add_argument
    add("--model", required=True, metavar="DIR_OR_HUB_ID", help="a chat model to start from")
    add("--pairs", required=True, metavar="FILE", help="pairs or rankings, for the reward model and DPO")
    add("--prompts", metavar="FILE", help="prompts to sample answers to (default: those of --pairs)")
    add("--chats", metavar="FILE", help="written chats, which SFT reads beside the sampled ones")
    add("--out", required=True, metavar="DIR", help="gets a folder for each round")
    add("--rounds", type=int, default=6, metavar="N", help="how many rounds (default: 6)")
    add("--average", type=int, default=2, metavar="N", help="DPO runs that a round averages (default: 2)")
    judge_option.add_flags(rounds)
    add_setting_flags(rounds, "STEP.KEY=VALUE")


def run_sample(options: Namespace) -> None:
    from training.config.presets import load_sample_settings
    from training.launch.hardware import Hardware
    from training.rejection.sample import CHATS_FILE, SampleRequest, sample

    settings = load_sample_settings(options.preset, overrides_of(options))
    judge = judge_option.judge_of(options)
    request = SampleRequest(
        settings,
        options.model,
        options.data,
        options.out,
        options.reward,
        judge,
        options.ranks,
        options.offline,
    )
    print(f"{sample(request, Hardware.detect(), say).outcome()}\nThe chats are in {options.out}/{CHATS_FILE}")


def run_rounds(options: Namespace) -> None:
    for flag in ("rounds", "average"):
        if not 1 <= getattr(options, flag) <= 1000:
            raise UsageError(f"--{flag} takes a whole number from 1 to 1,000, not {getattr(options, flag)}.")
    from flows.rounds import run_flow
    from training.launch.hardware import Hardware
    from training.rejection.rounds import Call, Rounds

    call = Call(
        model=options.model,
        pairs=options.pairs,
        prompts=options.pairs if options.prompts is None else options.prompts,
        out=options.out,
        chats=options.chats,
        rounds=options.rounds,
        runs=options.average,
        preset=options.preset,
        overrides=overrides_of(options),
        judge=judge_option.judge_of(options),
        ranks=options.ranks,
        offline=options.offline,
    )
    rounds = Rounds.checked(call, Hardware.detect(), say)
    say("Starting Prefect...")
    run_flow(rounds, partial(print, flush=True))
    print(f"The model is in {rounds.out / 'model'}")
