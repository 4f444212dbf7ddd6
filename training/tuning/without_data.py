"""The workload of a run that is only planned. It follows the preflight, so that the cache fits the run."""

from training.config.schedule import Schedule
from training.config.settings import PretrainSettings, TrainSettings
from training.launch import preflight
from training.launch.hardware import Hardware
from training.launch.memory import Memory, fit_micro_batch
from training.parallel.layout import Layout
from training.tuning.autotuner.workload import Workload

ASSUMED_VOCABULARY = 1 << 15  # of a preset that leaves it to the data's tokenizer
_ENDLESS = 10**15  # tokens: a run of no stated length is taken to reach every phase


def planned_workload(
    asked: TrainSettings, model: str | None, ranks: int | None, hardware: Hardware, offline: bool
) -> Workload:
    """`ranks` may exceed this machine's GPUs: one of them then stands for a cluster's."""
    ranks = ranks if ranks and ranks > 0 else preflight.ranks_on(hardware, ranks)
    layout, settings = Layout.of(asked, ranks), preflight.resolved_for(asked, hardware)
    base = preflight.base_model(
        preflight.Request(settings.stage, settings, "", "", model, offline=offline), None
    )
    shape = preflight.starting_shape(settings, base)
    if isinstance(settings, PretrainSettings):
        shape = shape.fitting(base.tokenizer.vocab_size if base else shape.vocab_size or ASSUMED_VOCABULARY)
        unannealed = settings.model_copy(update={"anneal": None})
        schedule = Schedule.of_tokens(unannealed, settings.tokens or settings.budget_tokens or _ENDLESS)
        lengths = tuple(stretch.sequence_length for stretch in schedule.stretches)
        step_tokens = schedule.largest_step
    else:
        assert base
        shape = shape.fitting(base.tokenizer.for_chat().vocab_size)
        lengths, step_tokens = (settings.sequence_length,), _ENDLESS
    layout.check(shape)
    memory = Memory.of(shape, settings, hardware, ranks)
    tokens = fit_micro_batch(memory, settings, hardware, max(lengths), -(-step_tokens // layout.teams))
    return Workload(
        shape, settings.model_copy(update={"micro_batch_tokens": tokens}), lengths, hardware, ranks
    )
