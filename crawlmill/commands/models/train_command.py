"""`crawlmill train`: its flags, and what it does and prints."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from core.console import say
from core.errors import UsageError
from crawlmill.commands.models import judge_option
from crawlmill.commands.models.training_flags import add_reward_flags, add_setting_flags, overrides_of
from crawlmill.commands.parsers import commands_of

STAGES = {
    "pretrain": ("train on a run folder's token shards", "DIR", "a run folder"),
    "sft": ("fine-tune on chats, with loss on the assistant's tokens", "FILE", "chats, as JSONL"),
    "reward": ("train a reward model on pairs or rankings", "FILE", "pairs or rankings, as JSONL"),
    "dpo": ("align with preference pairs", "FILE", "pairs, as JSONL"),
    "ppo": ("raise a reward with PPO, held by a KL penalty", "FILE", "prompts, as JSONL"),
    "grpo": ("raise checked or judged rewards with asynchronous GRPO", "FILE", "prompts, as JSONL"),
}
REWARDED = ("ppo", "grpo")
DEFAULT_PRESET = "tiny"


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    train = command("train", "pretrain or tune a model; repeat the command to resume")
    add_stage = commands_of(train, "stage", "STAGE")
    for name, (summary, kind, data) in STAGES.items():
        stage = add_stage(name, summary)
        stage.set_defaults(action=run_stage, extra="train")
        stage.add_argument(
            "--model",
            required=name != "pretrain",
            metavar="DIR_OR_HUB_ID",
            help="the model to start from: a training folder, or a Hugging Face folder or id",
        )
        stage.add_argument("--data", required=True, metavar=kind, help=data)
        stage.add_argument("--out", required=True, metavar="DIR", help="the training folder")
        if name in REWARDED:
            add_reward_flags(stage)
        add_setting_flags(stage, "KEY=VALUE")
        length = stage.add_mutually_exclusive_group()
        length.add_argument("--steps", metavar="N", help="the run's length in steps")
        length.add_argument("--tokens", metavar="N", help="the run's length in tokens, such as 2.5B")
        stage.add_argument(
            "--dry-run", action="store_true", help="show the preflight and the settings, and stop"
        )
        stage.add_argument("--yes", action="store_true", help="allow more than 4 epochs of pretraining")


def preset_of(options: Namespace) -> str | None:
    return options.preset or (DEFAULT_PRESET if options.model is None else None)


def run_stage(options: Namespace) -> None:
    import dataclasses

    from training.config.presets import load_settings, to_yaml
    from training.launch.hardware import Hardware
    from training.launch.preflight import Request, preflight
    from training.launch.progress import outcome
    from training.launch.supervisor import supervise

    overrides = overrides_of(options)
    overrides |= {key: value for key in ("steps", "tokens") if (value := getattr(options, key)) is not None}
    settings = load_settings(options.stage, preset_of(options), overrides)
    hardware, ranks = Hardware.detect(), options.ranks
    if under_torchrun := "TORCHELASTIC_RUN_ID" in os.environ:
        ranks = int(os.environ["WORLD_SIZE"])
        if options.ranks not in (None, ranks):
            raise UsageError(f"torchrun started {ranks} rank(s). Leave out --ranks.")
        nodes = ranks // int(os.environ["LOCAL_WORLD_SIZE"])
        memory = hardware.memory * (nodes if hardware.kind == "cpu" else 1)
        hardware = dataclasses.replace(hardware, count=hardware.count * nodes, memory=memory)
    leads = not under_torchrun or os.environ["RANK"] == "0"

    request = Request(
        options.stage, settings, options.data, options.out, options.model, ranks, options.offline, options.yes
    )
    if options.stage in REWARDED:
        request = dataclasses.replace(request, reward=options.reward, judge=judge_option.judge_of(options))
    job = preflight(request, hardware)
    if options.dry_run:
        print(*(f"# {line}" for line in job.summary), to_yaml(job.settings).decode(), sep="\n", end="")
        return
    finished = job.nothing_to_do()
    if leads:
        say(finished or "\n".join(job.summary))
    if not finished and under_torchrun:
        from training.launch.rank import train_under_torchrun

        train_under_torchrun(job, say)
    elif not finished:
        supervise(job, say)
    if leads and (record := job.finished_record()):
        print(f"{outcome(record)}\nThe model is in {job.model_folder}")
