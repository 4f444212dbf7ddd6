"""Train an IsoFLOP grid, one run after another, and fit what comes out."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

from upath import UPath

from core import storage
from core.errors import RunError, UsageError
from core.formats.report import Report
from core.formats.status import OUTER_LEASE
from core.lease import Lease
from core.user_yaml import spelling
from training.config.presets import load_settings
from training.config.settings import PretrainSettings
from training.data.lineage import unique_tokens
from training.data.shard_files import load_manifest
from training.launch.hardware import Hardware
from training.launch.inputs import MOST_EPOCHS, local_path
from training.launch.job import WORK_FOLDER, Job
from training.launch.preflight import Request, preflight
from training.launch.supervisor import supervise
from training.loop.guard import DIVERGED
from training.scaling.fit import FORMAT_VERSION, Fit, fit_runs
from training.scaling.grid import Point, make_grid
from training.scaling.plots import check_plot, plot
from training.scaling.runs import read_runs

RUNS_FILE, FIT_FILE, PLOT_FILE, MODELS_FOLDER = "runs.csv", "fit.json", "scaling.png", "models"
# These count steps or tokens, so they would give runs of different lengths different schedules.
SAME_SCHEDULE: dict[str, Any] = {"decay_steps": None, "warmup_steps": None, "phases": [], "anneal": None}


@dataclass(frozen=True)
class SweepRequest:
    data: str
    out: str
    budgets: Sequence[float]
    sizes: int
    tokens_per_parameter: float
    preset: str
    overrides: Mapping[str, Any]
    ranks: int | None = None
    yes: bool = False


@dataclass(frozen=True)
class Sweep:
    out: Path
    runs: list[tuple[Point, Job]]

    @classmethod
    def check(cls, request: SweepRequest, hardware: Hardware) -> Self:
        """Every run's preflight. Writes nothing."""
        out, data = local_path(request.out, "--out"), local_path(request.data, "--data")
        check_plot(out / PLOT_FILE)
        for name in (RUNS_FILE, FIT_FILE, PLOT_FILE):
            if (out / name).exists() and not (out / MODELS_FOLDER).is_dir():
                raise UsageError(f"{out} has a {name} that no sweep wrote. Choose another --out.")
        base, vocab_size = _base_settings(request), load_manifest(data)[1].vocab_size
        points = make_grid(base, vocab_size, request.budgets, request.sizes, request.tokens_per_parameter)
        _check_data(data, max(points, key=lambda point: point.tokens), request.yes)
        runs = []
        for point in points:
            folder = str(out / MODELS_FOLDER / point.name)
            own = Request("pretrain", point.settings, str(data), folder, ranks=request.ranks, yes=True)
            try:
                runs.append((point, preflight(own, hardware)))
            except UsageError as error:
                which = f"the run of {point.parameters:,} parameters, a size that --flops and --sizes set"
                raise UsageError(f"{which}: {error}") from None
        return cls(out, runs)

    def outline(self) -> list[str]:
        return [
            f"{point.budget:.3g} FLOPs: {point.parameters:,} parameters ({job.shape.layers} layers of width "
            f"{job.shape.width}) on {point.tokens:,} tokens, {job.data[0].epochs:.2f} epochs"
            for point, job in self.runs
        ]

    def run(self, say: Callable[[str], None]) -> Fit:
        table = io.StringIO()
        rows = csv.writer(table, lineterminator="\n")
        rows.writerow(["parameters", "tokens", "loss", "budget", "folder"])
        with Lease(UPath(self.out / OUTER_LEASE)):
            for number, ((point, job), line) in enumerate(zip(self.runs, self.outline(), strict=True), 1):
                say(f"Run {number} of {len(self.runs)}, {line}.")
                tokens, loss = _trained(job, say) or (point.tokens, "diverged")
                rows.writerow(
                    [point.parameters, tokens, loss, f"{point.budget:g}", job.out.relative_to(self.out)]
                )
            for name in (FIT_FILE, PLOT_FILE):  # of an earlier grid
                (self.out / name).unlink(missing_ok=True)
            storage.write_bytes(UPath(self.out / RUNS_FILE), table.getvalue().encode())
            try:
                fit, fitted = fit_runs(read_runs(self.out / RUNS_FILE))
            except UsageError as error:
                raise RunError(f"{error} They are in {self.out / RUNS_FILE}.") from None
            plot(fit, fitted, self.out / PLOT_FILE)
            storage.write_bytes(UPath(self.out / FIT_FILE), fit.to_json().encode())
        return fit


def _base_settings(request: SweepRequest) -> PretrainSettings:
    for key in request.overrides:
        name = spelling(key).removeprefix("pretrain.").partition(".")[0]
        if name in ("steps", "tokens", "budget_tokens", *SAME_SCHEDULE):
            raise UsageError(f"--set {key}: a sweep sets each run's length and schedule. Leave it out.")
    settings = load_settings("pretrain", request.preset, {**request.overrides, **SAME_SCHEDULE})
    if cast(PretrainSettings, settings).model is None:
        raise UsageError(f"the preset {request.preset} has no pretrain.model. Add one, or `base: tiny`.")
    return cast(PretrainSettings, settings)


def _check_data(data: Path, longest: Point, yes: bool) -> None:
    available, validation = unique_tokens(data), Report.load(UPath(data)).validation
    if not (validation and validation.tokens):
        raise UsageError(
            f"{data} has no validation document, so its models would have no loss to fit. "
            "Curate more, or with a higher tokenize.validation_fraction."
        )
    if longest.tokens > MOST_EPOCHS * available and not yes:
        raise UsageError(
            f"{longest.budget:.3g} FLOPs train the smallest model on {longest.tokens:,} tokens, and {data} "
            f"has {available:,}. Past {MOST_EPOCHS} epochs the law does not hold. Lower --flops or "
            "--tokens-per-parameter, curate more data, or add --yes."
        )


def _trained(job: Job, say: Callable[[str], None]) -> tuple[int, float] | None:
    """Its tokens and validation loss, or None if it diverged, now or in an earlier call."""
    mark = UPath(job.out / WORK_FOLDER / f"diverged-{job.fingerprint}.json")
    record = job.finished_record()
    if not record and not mark.exists():
        try:
            record = supervise(job, say)
        except RunError as error:
            if not str(error).startswith(DIVERGED):
                raise
            storage.write_json(mark, {"format_version": FORMAT_VERSION, "cause": str(error)})
    if record and not job.is_no_better_than_guessing():
        return record.stages[-1].tokens, record.stages[-1].validation["loss"]
    say(f"It diverged, or ended no better than guessing: see {job.out}.")
    return None
