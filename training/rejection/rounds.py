"""Llama 3's rounds: reward model, rejection sampling, SFT, DPO and an average. Each step resumes."""

import itertools
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import orjson
from upath import UPath

from core import storage
from core.config import unknown_name
from core.errors import UsageError
from core.user_yaml import spelling
from tokenizer.vocabulary import Tokenizer
from training.accounts.record import MODEL_FOLDER
from training.config.presets import load_sample_settings, load_settings
from training.config.rl_settings import SampleSettings
from training.config.settings import ChatSettings
from training.data.conversations import Kind
from training.data.example_rows import read_rows
from training.data.examples import write_examples
from training.launch.hardware import Hardware
from training.launch.inputs import local_path
from training.launch.preflight import Request, preflight, ranks_on
from training.launch.progress import outcome
from training.launch.supervisor import supervise
from training.loop.saving.state import CHECKPOINTS_FOLDER
from training.model.hub_config import locate_checked, read_shape
from training.parallel.layout import Layout
from training.rejection.averaging import average
from training.rejection.sample import CHATS_FILE, PAIRS_FILE, SampleRequest, sample
from training.rl.grading import Judge, Rewards
from training.rl.prompts import check_chats, write_prompts

TRAINED: tuple[Kind, ...] = ("reward", "sft", "dpo")
Work = Callable[[], str]  # it gives its outcome


@dataclass(frozen=True)
class Call:
    """The flags of `crawlmill rounds`, as given."""

    model: str
    pairs: str
    prompts: str
    out: str
    chats: str | None
    rounds: int
    runs: int  # of DPO in each round, which are averaged
    preset: str | None
    overrides: Mapping[str, Any]
    judge: Judge | None
    ranks: int | None
    offline: bool


@dataclass(frozen=True)
class Rounds:
    call: Call
    out: Path
    files: dict[str, Path]  # the user's own data for each stage
    settings: dict[str, ChatSettings]
    sampling: SampleSettings
    hardware: Hardware
    say: Callable[[str], None]

    @classmethod
    def checked(cls, call: Call, hardware: Hardware, say: Callable[[str], None]) -> Self:
        """A mistake in the last step's file or settings should not wait for the others to run."""
        own: dict[str, dict[str, Any]] = {stage: {} for stage in (*TRAINED, SampleSettings.stage)}
        for key, value in call.overrides.items():
            if (stage := spelling(key).partition(".")[0]) not in own:
                raise UsageError(f"--set {key}: {unknown_name('step', stage, own)} Write it as sft.lr=1e-5.")
            own[stage][key] = value
        out, pairs = local_path(call.out, "--out"), local_path(call.pairs, "--pairs")
        storage.check_no_file_in_the_way(UPath(out), f"--out {out}")
        if (out / MODEL_FOLDER).exists() and not (out / MODEL_FOLDER).is_symlink():
            raise UsageError(f"{out} has a {MODEL_FOLDER} that no rounds wrote. Choose another --out.")
        files = {"reward": pairs, "dpo": pairs, "sample": local_path(call.prompts, "--prompts")}
        files |= {} if call.chats is None else {"sft": local_path(call.chats, "--chats")}
        settings = {}
        for kind in TRAINED:
            found = load_settings(kind, call.preset, own[kind])
            assert isinstance(found, ChatSettings)
            settings[str(kind)] = found
        rounds = cls(
            call, out, files, settings, load_sample_settings(call.preset, own["sample"]), hardware, say
        )
        rounds._check_files()
        return rounds

    def steps(self) -> Iterator[tuple[str, Work]]:
        model = self.call.model
        for number in range(1, self.call.rounds + 1):
            folder = self.out / f"round-{number}"
            sampled, tuned = folder / "sample", str(folder / "sft")
            aligned = [folder / f"dpo-{run}" for run in range(1, self.call.runs + 1)]
            seed = (number - 1) * self.call.runs  # so that no two runs read their data in the same order
            work: dict[str, Work] = {
                "reward": partial(self._train, "reward", model, folder / "reward", seed, None),
                "sample": partial(self._sample, model, folder / "reward", sampled, seed),
                "sft": partial(self._train, "sft", model, Path(tuned), seed, sampled / CHATS_FILE),
                **{
                    out.name: partial(self._train, "dpo", tuned, out, seed + run, sampled / PAIRS_FILE)
                    for run, out in enumerate(aligned)
                },
                "average": partial(self._average, aligned, folder / MODEL_FOLDER, number == self.call.rounds),
            }
            yield from ((f"round {number}: {name}", each) for name, each in work.items())
            model = str(folder / MODEL_FOLDER)

    def _check_files(self) -> None:
        model = locate_checked(self.call.model, self.call.offline)
        ranks, shape = ranks_on(self.hardware, self.call.ranks), read_shape(model)
        for settings in self.settings.values():
            Layout.of(settings, ranks).check(shape)
        check_chats(self.call.model, tokenizer := Tokenizer.load(model, offline=True))
        weights = self.sampling.rewards
        # The reward model does not exist yet. All that matters here is that there will be one.
        rewards = replace(
            Rewards.of(weights, None, self.call.judge, True), model=model if weights.model_weight else None
        )
        with tempfile.TemporaryDirectory(prefix="crawlmill-") as scratch:
            staged = Path(scratch) / "examples.arrow"
            for kind in (kind for kind in TRAINED if kind in self.files):
                most, bad = self.settings[kind].sequence_length, self.settings[kind].max_bad_rows
                write_examples(kind, self.files[kind], tokenizer, staged, max_length=most, max_bad_rows=bad)
            write_prompts(
                self.files["sample"], tokenizer, staged, self.sampling, rewards, self.sampling.max_bad_rows
            )

    def _train(self, stage: str, model: str, out: Path, seed: int, sampled: Path | None) -> str:
        settings, given = self.settings[stage], list(filter(None, [self.files.get(stage), sampled]))
        data = given[0] if len(given) == 1 else _joined(given, out.with_name(f"{stage}-data.jsonl"))
        changes = {"seed": (settings.seed + seed) % 2**32}
        request = Request(
            stage,
            settings.model_copy(update=changes),
            str(data),
            str(out),
            model,
            self.call.ranks,
            self.call.offline,
        )
        job = preflight(request, self.hardware)
        self.say(job.nothing_to_do() or "\n".join(job.summary))
        record = job.finished_record() or supervise(job, self.say)
        storage.remove(UPath(out / CHECKPOINTS_FOLDER))  # each is three models' worth, and there are dozens
        return outcome(record)

    def _sample(self, model: str, reward: Path, out: Path, seed: int) -> str:
        call = self.call
        settings = self.sampling.model_copy(update={"seed": (self.sampling.seed + seed) % 2**32})
        request = SampleRequest(
            settings, model, call.prompts, str(out), str(reward), call.judge, call.ranks, call.offline
        )
        return sample(request, self.hardware, self.say).outcome()

    def _average(self, runs: Sequence[Path], out: Path, is_last: bool) -> str:
        average([run / MODEL_FOLDER for run in runs], out)
        if is_last:
            (self.out / MODEL_FOLDER).unlink(missing_ok=True)
            (self.out / MODEL_FOLDER).symlink_to(out.relative_to(self.out))
        return f"The mean of {len(runs)} run(s) is in {out}"


def _joined(files: Sequence[Path], out: Path) -> Path:
    """A bad row stays as a null, so that it is still counted. So does a cell that JSON cannot hold."""
    with storage.create(UPath(out)) as stream:
        for _, row in itertools.chain.from_iterable(map(read_rows, files)):
            stream.write(orjson.dumps(row, default=lambda _: None) + b"\n")
    return out
