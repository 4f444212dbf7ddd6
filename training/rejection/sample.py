"""A run of rejection sampling: its checks, its folder, and the record that marks it whole."""

import math
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pydantic
from upath import UPath

from core import storage
from core.errors import RunError, UsageError
from core.formats.status import OUTER_LEASE
from core.lease import Lease
from tokenizer.vocabulary import Tokenizer
from training.accounts.record import FORMAT_VERSION, read_versioned
from training.config.rl_settings import SAMPLING_OPERATIONS, SampleSettings
from training.data.examples import ExampleCounts
from training.launch.chat_inputs import place_for, store
from training.launch.folder import difference
from training.launch.hardware import Hardware
from training.launch.inputs import local_path
from training.launch.preflight import ranks_on
from training.launch.progress import SECONDS_BETWEEN_LINES, listed_counts
from training.model.hub_config import locate_checked, model_fingerprint
from training.rejection.parts import Parts, make_parts
from training.rl.episode import UNSCORED
from training.rl.grading import Judge, Rewards
from training.rl.prompts import PromptSource, check_chats, write_prompts
from training.rl.tally import SAMPLED

CHATS_FILE, PAIRS_FILE, DROPPED_FILE = "chats.jsonl", "pairs.jsonl", "dropped.jsonl"
RECORD_FILE, PARTS_FOLDER = "sampling.json", "parts"
_PLAN = f"{PARTS_FOLDER}/sampling-plan.json"


@dataclass(frozen=True)
class SampleRequest:
    settings: SampleSettings
    model: str
    data: str
    out: str
    reward: str | None = None
    judge: Judge | None = None
    ranks: int | None = None
    offline: bool = False


class SampleRecord(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    identity: dict[str, Any]  # all that decides the result
    rows: int  # chats + dropped
    chats: int
    pairs: int
    dropped: dict[str, int]
    answers: dict[str, int]  # by fate
    mean_reward: float | None  # of all answers
    best_reward: float | None  # the mean of those kept

    def outcome(self) -> str:
        dropped = "".join(f", {count:,} dropped ({reason})" for reason, count in self.dropped.items())
        fates = listed_counts(self.answers)
        gain = f" Reward {self.best_reward:.3f}, from {self.mean_reward:.3f} over all." if self.chats else ""
        return (
            f"{self.rows:,} rows: {self.chats:,} kept{dropped}. {self.pairs:,} pairs.{gain} Answers: {fates}."
        )


def sample(request: SampleRequest, hardware: Hardware, say: Callable[[str], None]) -> SampleRecord:
    """Repeat it to resume."""
    settings, ranks = request.settings, ranks_on(hardware, request.ranks)
    out, data = local_path(request.out, "--out"), local_path(request.data, "--data")
    model = locate_checked(request.model, request.offline)
    check_chats(request.model, tokenizer := Tokenizer.load(model, offline=True))
    rewards = Rewards.of(settings.rewards, request.reward, request.judge, request.offline)
    with ExitStack() as stack:
        staged = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="crawlmill-"))) / "prompts.arrow"
        counts = write_prompts(data, tokenizer, staged, settings, rewards, settings.max_bad_rows)
        digest, stored = place_for(staged, out / PARTS_FOLDER)
        values = settings.model_dump(mode="json", exclude=SAMPLING_OPERATIONS | {"max_bad_rows": True})
        identity = {"data": digest, "model": model_fingerprint(model), **rewards.identity, **values}
        _check_folder(out, identity)
        stack.enter_context(Lease(UPath(out / OUTER_LEASE)))
        if record := _check_folder(out, identity):
            say(f"{out} is up to date.")
        else:
            storage.write_json(UPath(out / _PLAN), {"format_version": FORMAT_VERSION, "identity": identity})
            store(staged, stored)
            source = PromptSource(stored, np.arange(counts.kept), np.arange(0), settings.seed, rewards)
            parts = Parts(model, source, settings, out / PARTS_FOLDER)
            for warning in rewards.warnings(source.longest):
                say(warning)
            _make_missing(parts, hardware, ranks, say)
            record = _collect(parts, out, counts, identity)
    if not record.chats:
        raise RunError(
            f"no answer was good enough to keep. {record.outcome()} Raise `answers` or answer_tokens."
        )
    return record


def _check_folder(out: Path, identity: dict[str, Any]) -> SampleRecord | None:
    """The record, if this run has finished."""
    storage.check_no_file_in_the_way(UPath(out), f"--out {out}")
    found = read_versioned(out / RECORD_FILE)
    plan = found or read_versioned(out / _PLAN)
    if not isinstance(plan, dict) or "identity" not in plan:
        for name in (CHATS_FILE, PAIRS_FILE, DROPPED_FILE, RECORD_FILE):
            if (out / name).exists():
                raise UsageError(f"{out} has a {name} that no sampling wrote. Choose another --out.")
        return None
    if (found or any((out / PARTS_FOLDER).glob("part-*.json"))) and (
        change := difference(plan["identity"], identity)
    ):
        raise UsageError(f"{out} holds another run: {change}. Choose another --out, or delete the folder.")
    whole = found and all((out / name).exists() for name in (CHATS_FILE, PAIRS_FILE))
    return SampleRecord.model_validate(found) if whole else None


def _make_missing(parts: Parts, hardware: Hardware, ranks: int, say: Callable[[str], None]) -> None:
    missing = [part for part in parts.all if not parts.file(part).exists()]
    prompts, shown_at = len(parts.source.train), time.monotonic()
    left = sum(map(len, missing))
    say(f"Sampling {parts.settings.answers} answers to each of {left:,} prompts, on {ranks} rank(s).")
    for part in make_parts(parts, missing, hardware, ranks):
        left -= len(part)
        if time.monotonic() > shown_at + SECONDS_BETWEEN_LINES:
            shown_at = time.monotonic()
            say(f"prompt {prompts - left:,} of {prompts:,}")


def _collect(parts: Parts, out: Path, counts: ExampleCounts, identity: dict[str, Any]) -> SampleRecord:
    dropped, answers, kept = Counter(counts.dropped), Counter[str](), Counter[str]()
    all_rewards = best_rewards = 0.0
    with ExitStack() as stack:
        names = {"chat": CHATS_FILE, "pair": PAIRS_FILE, "dropped": DROPPED_FILE}
        files = {kind: stack.enter_context(storage.create(UPath(out / name))) for kind, name in names.items()}
        for part in parts.all:
            made = orjson.loads(parts.file(part).read_bytes())
            answers.update(made["tally"]["answers"])
            all_rewards += math.fsum(made["tally"]["values"].get("reward", ()))
            for choice in made["choices"]:
                if reason := choice["dropped"]:
                    dropped[reason] += 1
                    choice["dropped"] = {"row": choice["row"], "reason": reason}
                else:
                    best_rewards += choice["chat"]["reward"]
                for kind in filter(choice.get, files):
                    kept[kind] += 1
                    files[kind].write(orjson.dumps(choice[kind]) + b"\n")
    scored = answers[SAMPLED] - answers[UNSCORED]
    record = SampleRecord(
        identity=identity,
        rows=counts.rows,
        chats=kept["chat"],
        pairs=kept["pair"],
        dropped=dropped,
        answers=answers,
        mean_reward=all_rewards / scored if scored else None,
        best_reward=best_rewards / kept["chat"] if kept["chat"] else None,
    )
    storage.write_bytes(UPath(out / RECORD_FILE), record.model_dump_json(indent=2).encode())
    return record
