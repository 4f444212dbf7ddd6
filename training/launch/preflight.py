"""Everything that can be checked before a device is taken."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.errors import UsageError
from tokenizer.vocabulary import Tokenizer
from training.accounts.record import STAGE_NAMES
from training.accounts.trackers import check_trackers
from training.config.rl_settings import SAMPLING_OPERATIONS, RlSettings
from training.config.settings import ChatSettings, Operations, PretrainSettings, TrainSettings
from training.launch.chat_inputs import chat_inputs, prompt_inputs
from training.launch.folder import check_folder
from training.launch.hardware import Hardware
from training.launch.inputs import Inputs, local_path, token_inputs
from training.launch.job import Job, read_record
from training.launch.memory import Memory, fit_micro_batch, gigabytes
from training.model.hub_config import check_kind, locate_model, model_fingerprint, read_shape
from training.model.shape import RewardShape, Shape, ValueShape
from training.parallel.layout import Layout
from training.rl.footprint import with_sampling
from training.rl.grading import Judge, Rewards
from training.rl.prompts import PromptSource, check_chats

_HEADS = {"reward": RewardShape, "ppo": ValueShape}


@dataclass(frozen=True)
class Request:
    stage: str
    settings: TrainSettings
    data: str
    out: str
    model: str | None = None
    ranks: int | None = None
    offline: bool = False
    yes: bool = False
    reward: str | None = None  # this and the next score the answers of PPO and GRPO
    judge: Judge | None = None


@dataclass(frozen=True)
class Base:
    """The model that a stage starts from."""

    name: str
    folder: Path
    shape: Shape
    tokenizer: Tokenizer
    fingerprint: str


def preflight(request: Request, hardware: Hardware, start_from: Job | None = None) -> Job:
    """`start_from` is the stage before, which need not have run yet."""
    out, data = local_path(str(request.out), "--out"), local_path(str(request.data), "--data")
    ranks = ranks_on(hardware, request.ranks)
    layout = Layout.of(request.settings, ranks)
    settings = resolved_for(request.settings, hardware)
    check_trackers(settings.trackers)
    base = base_model(request, start_from)
    shape = starting_shape(settings, base)
    with ExitStack() as stack:
        if isinstance(settings, PretrainSettings):
            inputs = token_inputs(data, settings, base.tokenizer if base else None, request.yes)
            tokenizer = base.tokenizer if base else Tokenizer.load(data / "tokenizer", offline=True)
        else:
            assert isinstance(settings, ChatSettings) and base
            tokenizer = base.tokenizer.for_chat()
            if isinstance(settings, RlSettings):
                check_chats(base.name, base.tokenizer)
                rewards = Rewards.of(settings.rewards, request.reward, request.judge, request.offline)
                inputs = stack.enter_context(prompt_inputs(data, settings, tokenizer, out, rewards))
            else:
                inputs = stack.enter_context(chat_inputs(data, settings, tokenizer, out))
        shape = _grown(shape, tokenizer, inputs)
        layout.check(shape)
        identity = _identity(settings, inputs, base)
        check_folder(out, identity)
        memory = Memory.of(shape, settings, hardware, ranks)
        if isinstance(settings, RlSettings):
            memory = with_sampling(memory, shape, settings, rewards, inputs.longest, hardware, ranks)
        teams_part = -(-inputs.step_tokens // layout.teams)
        tokens = fit_micro_batch(memory, settings, hardware, inputs.longest, teams_part)
    spread = f" over {hardware.nodes} nodes" if hardware.nodes > 1 else ""
    whose = "each" if hardware.kind == "cuda" else "a node's" if spread else "the"
    active = f" ({shape.active_parameters:,} active)" if shape.experts else ""
    summary = [
        f"{STAGE_NAMES[settings.stage]}: {shape.parameters:,} parameters{active}, "
        f"{inputs.schedule.steps:,} steps, {ranks} rank(s) on {hardware.name}{spread}, {settings.precision}.",
        *inputs.summary,
        *layout.summary(),
        f"With {tokens:,} tokens in a pass it needs about {gigabytes(memory.at(tokens))} "
        f"of {whose} {gigabytes(hardware.memory)}.",
    ]
    return Job(
        settings=settings.model_copy(update={"micro_batch_tokens": tokens}),
        out=out,
        shape=shape,
        tokenizer=tokenizer,
        base_name=base.name if base else None,
        base_folder=base.folder if base else None,
        source=inputs.source,
        schedule=inputs.schedule,
        data=inputs.used,
        identity=identity,
        hardware=hardware,
        ranks=ranks,
        summary=summary,
    )


def ranks_on(hardware: Hardware, asked: int | None) -> int:
    ranks = asked if asked is not None else hardware.count if hardware.kind == "cuda" else 1
    if ranks < 1:
        raise UsageError(f"--ranks takes a whole number from 1 up, not {ranks}.")
    if hardware.kind == "cuda" and ranks > hardware.count:
        raise UsageError(f"--ranks {ranks} needs as many GPUs, and there are {hardware.count} here.")
    return ranks


def resolved_for(settings: TrainSettings, hardware: Hardware) -> TrainSettings:
    on_gpu, chosen = hardware.kind == "cuda", dict[str, Any]()
    if settings.precision == "auto":
        chosen["precision"] = "fp32" if not on_gpu else "bf16" if hardware.has_bf16 else "fp16"
    if settings.compile is None:  # chats change shape at every pass, and rarely train long enough to gain
        chosen["compile"] = on_gpu and hardware.has_bf16 and settings.stage == "pretrain"
    return settings.model_copy(update=chosen)


def base_model(request: Request, earlier: Job | None) -> Base | None:
    if earlier:
        folder = earlier.model_folder
        return Base(str(folder), folder, earlier.final_shape, earlier.tokenizer, earlier.fingerprint)
    if request.model is None:
        return None
    folder = locate_model(str(request.model), request.offline)
    shape, record = read_shape(folder), read_record(folder)
    if request.stage != "reward":
        check_kind(folder, shape, reward=False)
    found = model_fingerprint(folder)
    if record and record.stages[-1].model_fingerprint == found:
        found = record.stages[-1].fingerprint  # by which the flow knew it before it was trained
    return Base(str(request.model), folder, shape, Tokenizer.load(folder, offline=True), found)


def starting_shape(settings: TrainSettings, base: Base | None) -> Shape:
    """Before it grows to fit the tokenizer and the data."""
    if not isinstance(settings, PretrainSettings):
        if base is None:
            raise UsageError(f"{STAGE_NAMES[settings.stage]} starts from a model. Name one with --model.")
        return base.shape.with_heads(_HEADS.get(settings.stage, Shape))
    if shape := _same_shape(settings.model, base) if base else settings.model:
        return shape
    raise UsageError("the preset has no `model` and no `base`. Give one, or start from a --model.")


def _same_shape(asked: Shape | None, base: Base) -> Shape:
    for name in sorted(asked.model_fields_set - {"vocab_size", "context"} if asked else ()):
        if getattr(asked, name) != getattr(base.shape, name):
            raise UsageError(
                f"model.{name} is {getattr(asked, name)}, but {base.name} has {getattr(base.shape, name)}. "
                "A --model keeps its shape: give --set model=null to use the preset's other settings."
            )
    return base.shape


def _grown(shape: Shape, tokenizer: Tokenizer, inputs: Inputs) -> Shape:
    """With room for the tokenizer's ids and the longest sequence."""
    context = max(shape.context, inputs.context)
    return shape.fitting(tokenizer.vocab_size).model_copy(update={"context": context})


def _identity(settings: TrainSettings, inputs: Inputs, base: Base | None) -> dict[str, Any]:
    """Data and models count by content, so they may move between attempts."""
    left_out = dict.fromkeys((*Operations.model_fields, "max_bad_rows", "pretrain_data"), True)
    values = settings.model_dump(mode="json", exclude=left_out | SAMPLING_OPERATIONS)
    if isinstance(inputs.source, PromptSource):
        # The held-out reward is compared with the first weights', so it must be of the same prompts.
        values |= inputs.source.rewards.identity | {"validation_tokens": settings.validation_tokens}
    if values.get("anneal"):
        del values["anneal"]["data"]
    return {
        "stage": settings.stage,
        "data": [data.fingerprint for data in inputs.used],
        "starting model": base and base.fingerprint,
        **values,
    }
