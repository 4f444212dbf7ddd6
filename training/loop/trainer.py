"""The one trainer: gradients of any objective over a step's microbatches, and their update."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.distributed.fsdp import FSDPModule
from torch.distributed.tensor import DTensor
from torch.nn.utils import get_total_norm

from training.config.settings import TrainSettings
from training.data.batch import Batch, Counts
from training.data.sources import Share
from training.loop.optimizer import Optimizer
from training.loop.sharding import sharded_model
from training.loop.world import World
from training.model.balance import balance_measures, counting, move_biases, no_loads
from training.model.shape import Shape
from training.model.weights import local
from training.objectives import Objective

# The others hold the model near a reference, and no gradient could pull a router's bias back to it.
BALANCED_STAGES = ("pretrain", "sft", "reward")


@dataclass(frozen=True)
class Gradient:
    """A step before its update. Every rank holds the same figures."""

    measures: dict[str, float]
    counts: Counts
    layer_norms: dict[str, float]  # from the input to the output
    scale: float  # of the stored gradients; the norms are free of it
    loads: Tensor | None = None  # each expert's tokens, where there are experts

    @property
    def norm(self) -> float:
        return math.hypot(*self.layer_norms.values())


class Trainer:
    def __init__(
        self,
        shape: Shape,
        settings: TrainSettings,
        objective: Objective,
        world: World,
        beat: Callable[[], None] = lambda: None,
    ) -> None:
        self.settings, self.objective, self.world, self.beat = settings, objective, world, beat
        self.share = Share(world.rank, world.size, settings.micro_batch_tokens or 1)
        self.model = sharded_model(shape, settings, world)
        self._trained: dict[str, Tensor] = dict(self.model.named_parameters())
        # With the routers' biases, which are saved and averaged too. Every rank holds those whole.
        self.parameters = self._trained | dict(self.model.named_buffers())
        self._layers: dict[str, list[Tensor]] = {}
        for name, parameter in self._trained.items():
            layer = ".".join(name.split(".")[: 2 if name.startswith("layers.") else 1])
            self._layers.setdefault(layer, []).append(parameter)
        self.optimizer = Optimizer(self._trained, shape, settings)

    def whole_weights(self) -> Iterator[tuple[str, Tensor]]:
        """All that a saved model holds, gathered one tensor at a time. Every rank must read to the end."""
        for name, parameter in self.parameters.items():
            held = parameter.detach()
            yield name, held.full_tensor() if isinstance(held, DTensor) else held.clone()
            self.beat()

    def tensors(self) -> dict[str, dict[str, Tensor]]:
        """What a checkpoint holds."""
        weights = {name: value.detach() for name, value in self.parameters.items()}
        return {"weights": weights, **self.optimizer.moments()}

    def backward(self, batches: Sequence[Batch], scale: float = 1.0) -> Gradient:
        self.optimizer.zero_grad()
        counts, evened = self._counted(batches), self.evened(batches)
        sums: dict[str, Tensor] = {}
        loads = no_loads(self.model)
        for number, batch in enumerate(evened, 1):
            # With hybrid sharding, the slow link between copies is crossed once a step.
            cast(FSDPModule, self.model).set_requires_all_reduce(number == len(evened))
            with counting(self.model, loads if batch.counts.tokens else None):  # an idle batch is no load
                terms = self.objective(self.model, batch.to(self.world.device), counts)
            (terms["loss"] * (scale * self.world.size)).backward()  # FSDP averages, and we need the sum
            _add(sums, terms)
            self.beat()
        copies = self.world.size // (self.settings.shard_ranks or self.world.size)
        squares = {
            layer: get_total_norm(_gradients(parameters)).double().square() / copies
            for layer, parameters in self._layers.items()
        }
        totals = self._over_ranks(sums | squares)
        norms = {layer: math.sqrt(totals.pop(layer)) / scale for layer in squares}
        if loads is not None:
            totals |= balance_measures(self.world.sum(loads))
        return Gradient(totals, counts, norms, scale, loads)

    def update(self, gradient: Gradient, lr: float) -> None:
        limit = self.settings.clip_norm
        factor = (limit / gradient.norm if 0 < limit < gradient.norm else 1) / gradient.scale
        if factor != 1:
            torch._foreach_mul_(_gradients(list(self._trained.values())), factor)
        self.optimizer.step(lr)
        if gradient.loads is not None and self.settings.stage in BALANCED_STAGES:
            move_biases(self.model, gradient.loads)

    def measure(self, batches: Sequence[Batch]) -> dict[str, float]:
        """The objective's terms, or none if no rank has a target."""
        counts = self._counted(batches)
        if not counts.targets:
            return {}
        sums: dict[str, Tensor] = {}
        with self.reading():
            for batch in self.evened(batches):
                _add(sums, self.objective(self.model, batch.to(self.world.device), counts))
                self.beat()
        return self._over_ranks(sums)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """For passes with no gradient. They are too few to be worth compiling."""
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            yield
        for module in (self.model, *self.model.layers):  # or the next pass would use these gathered weights
            cast(FSDPModule, module).reshard()

    def evened(self, batches: Sequence[Batch]) -> list[Batch]:
        """Every pass gathers weights from all ranks, so all must make as many."""
        return [*batches, *(Batch.idle() for _ in range(self.world.max(len(batches)) - len(batches)))]

    def _counted(self, batches: Sequence[Batch]) -> Counts:
        own = torch.tensor([Counts(), *(batch.counts for batch in batches)]).sum(0)
        return Counts(*self.world.sum(own).tolist())

    def _over_ranks(self, values: dict[str, Tensor]) -> dict[str, float]:
        return dict(zip(values, self.world.sum(torch.stack(list(values.values()))).tolist(), strict=True))


def _gradients(parameters: list[Tensor]) -> list[Tensor]:
    return [local(parameter.grad) for parameter in parameters if parameter.grad is not None]


def _add(sums: dict[str, Tensor], terms: dict[str, Tensor]) -> None:
    for name, term in terms.items():
        sums[name] = term.detach().double() + sums.get(name, 0)
