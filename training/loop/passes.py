"""Passes over data that change no weight: DPO's reference, losses by group, and the search for a NaN."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from upath import UPath

from core import storage
from core.errors import RunError
from training.data.batch import Batch
from training.data.sources import ExampleSource, Share, TokenSource
from training.loop.trainer import Trainer
from training.objectives.dpo import sequence_log_probs
from training.objectives.next_token import token_log_probs
from training.ops.head.cross_entropy import IGNORED


def reference_log_probs(
    trainer: Trainer, source: ExampleSource, read: int, share: Share, file: Path
) -> np.ndarray:
    """Of the first `read` training pairs and the held-out ones. The trainer must hold its first weights.

    They are stored, so that no second model is ever in memory and a resumed run computes nothing again.
    """
    world = trainer.world
    if not world.from_leader(file.exists()):
        groups = source.groups(np.append(source.at(0, min(read, len(source.train))), source.held_out), share)
        table = torch.zeros(len(source.train) + len(source.held_out), 2, dtype=torch.float64)
        with trainer.reading():
            for group, _ in itertools.zip_longest(groups, range(world.max(len(groups)))):
                batch = source.batch(group) if group else Batch.idle()
                log_probs = sequence_log_probs(trainer.model, batch.to(world.device))
                if group and trainer.leads_team:
                    table[group] = log_probs.view(-1, 2).cpu()
                trainer.beat()
        if spoiled := (~world.sum(table).isfinite()).any(1).nonzero().flatten().tolist():
            raise RunError(
                f"the starting model's log-probabilities are not finite in {trainer.settings.precision} for "
                f"{len(spoiled):,} pair(s), first {source.batch(spoiled[:1]).names[0]}. "
                "Give --set precision=fp32, or another --model."
            )
        if world.leads:
            with storage.create(UPath(file)) as stream:
                np.save(stream, table.numpy())
    return world.from_leader(np.load(file) if world.leads else None)


def losses_by_group(trainer: Trainer, source: TokenSource, length: int, share: Share) -> dict[str, float]:
    """The validation loss of each language and each domain."""
    most = trainer.settings.validation_tokens
    batches = trainer.evened(source.validation(length, most, share))
    sums: dict[str, np.ndarray] = defaultdict(partial(np.zeros, 2))
    with trainer.reading():
        for batch, starts in itertools.zip_longest(batches, source.validation_rows(length, most, share)):
            losses = -token_log_probs(trainer.model, batch.to(trainer.world.device)).cpu()
            trainer.beat()
            if starts is None or not trainer.leads_team:
                continue
            span = source.held_out.read(starts[0], len(losses))
            pieces = torch.stack([losses, batch.targets.flatten() != IGNORED]).split(span.lengths, 1)
            for piece, language, domain in zip(pieces, span.languages, span.domains, strict=True):
                for group in filter(
                    None, (language and f"language {language}", domain and f"domain {domain}")
                ):
                    sums[group] += piece.sum(1).numpy()
    parts, none = trainer.world.gather(dict(sums)), np.zeros(2)
    groups = sorted(set().union(*parts))
    totals = {group: sum((part.get(group, none) for part in parts), none) for group in groups}
    return {group: float(loss / count) for group, (loss, count) in totals.items() if count}


def first_spoiled_layer(trainer: Trainer, batches: Sequence[Batch]) -> str:
    """Where a non-finite value first shows in the forward pass. Gradients cannot tell, as all are spoiled."""
    model = trainer.model
    names = ["embed_tokens", *(f"layers.{n}" for n in range(len(model.layers))), "norm"]
    spoiled = [len(names)]

    def note(place: int, _module: Any, _inputs: Any, output: Tensor) -> None:
        if not output.isfinite().all():
            spoiled.append(place)

    with ExitStack() as hooks:
        for place, name in enumerate(names):
            hooks.enter_context(model.get_submodule(name).register_forward_hook(partial(note, place)))
        trainer.measure(batches)
    return [*names, "lm_head"][-trainer.world.max(-min(spoiled))]
