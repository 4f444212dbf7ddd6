"""Copies of the metrics for TensorBoard and Weights & Biases. Training never depends on them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from core import console, extras

Log = Callable[[int, dict[str, float]], None]


class _TensorBoard:
    def __init__(self, folder: Path, run_id: str, settings: dict[str, Any]) -> None:
        self._folder, self._step = folder / "tensorboard", 0
        self._writer: Any = None

    def log(self, step: int, values: dict[str, float]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        if self._writer is None or step < self._step:  # hide the steps that a restart or rollback undid
            self.close(failed=False)
            self._writer = SummaryWriter(str(self._folder), purge_step=step)
        self._step = step
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)

    def close(self, failed: bool) -> None:
        if self._writer:
            self._writer.close()


class _WeightsAndBiases:
    def __init__(self, folder: Path, run_id: str, settings: dict[str, Any]) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # the user asked only for metrics to be sent
        import wandb

        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "crawlmill"),
            id=run_id,
            resume="allow",
            dir=folder,
            settings=wandb.Settings(console="off", quiet=True),
        )
        self._run.config.update(settings, allow_val_change=True)
        # W&B's own step may only rise, so it would drop what is redone after a restart.
        self._run.define_metric("*", step_metric="step")

    def log(self, step: int, values: dict[str, float]) -> None:
        self._run.log({**values, "step": step})

    def close(self, failed: bool) -> None:
        self._run.finish(exit_code=int(failed))


_KINDS: dict[str, type[_TensorBoard | _WeightsAndBiases]] = {
    "tensorboard": _TensorBoard,
    "wandb": _WeightsAndBiases,
}


def check_trackers(names: Sequence[str]) -> None:
    for name in names:
        extras.require(name, "the setting `trackers`")


@contextmanager
def open_trackers(
    names: Sequence[str],
    folder: Path,
    run_id: str,
    settings: dict[str, Any],
    say: Callable[[str], None] = console.say,
) -> Iterator[Log]:
    """Gives `log(step, values)`. The same `run_id` continues a W&B run. A tracker that fails is left out."""
    trackers: dict[str, _TensorBoard | _WeightsAndBiases] = {}

    @contextmanager
    def guarded(name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            say(f"{name} failed and gets no more metrics; metrics.jsonl has them all. {error!r}")
            if broken := trackers.pop(name, None):
                with suppress(Exception):
                    broken.close(failed=True)

    def log(step: int, values: dict[str, float]) -> None:
        for name in list(trackers):
            with guarded(name):
                trackers[name].log(step, values)

    failed = True
    try:
        for name in dict.fromkeys(names):
            with guarded(name):
                trackers[name] = _KINDS[name](folder, run_id, settings)
        yield log
        failed = False
    finally:
        for name in list(trackers):
            with guarded(name):
                trackers.pop(name).close(failed)
