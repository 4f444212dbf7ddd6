"""The one trainer: gradients of any objective over a step's microbatches, and their update."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.distributed.fsdp import FSDPModule
from torch.distributed.tensor import DTensor

from training.config.settings import TrainSettings
from training.data.batch import Batch, Counts
from training.data.sources import Share
from training.loop.optimizer import Optimizer
from training.loop.sharding import sharded_model
from training.loop.world import World
from training.model.balance import balance_measures, counting, move_biases, no_loads
from training.model.shape import Shape
from training.model.weights import local, replicas
from training.objectives import Objective
from training.parallel.layout import Layout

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
        self.layout = Layout.of(settings, world.size)
        team, member = divmod(world.rank, self.layout.team)
        self.leads_team = member == 0  # whose figures count, as the whole team has the same
        self.share = Share(team, self.layout.teams, settings.micro_batch_tokens or 1)
        self.model = sharded_model(shape, settings, world)
        self._trained: dict[str, Tensor] = dict(self.model.named_parameters())
        # With the routers' biases, which are saved and averaged too. Every rank holds those whole.
        self.parameters = self._trained | dict(self.model.named_buffers())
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
        counts, evened = self._agreed(batches)
        averaged_over = self.layout.copies * self.layout.shards  # by FSDP, where we need the sum
        sums: dict[str, Tensor] = {}
        loads = no_loads(self.model)
        is_lone_gpu = self.layout.shards == 1 and self.world.device.type == "cuda"
        for number, batch in enumerate(evened, 1):
            # With hybrid sharding, the slow link between copies is crossed once a step.
            cast(FSDPModule, self.model).set_requires_all_reduce(number == len(evened))
            if is_lone_gpu:  # which then casts its weights once a step
                cast(FSDPModule, self.model).set_reshard_after_backward(number == len(evened))
            with counting(self.model, loads if batch.counts.tokens else None):  # an idle batch is no load
                terms = self.objective(self.model, batch.to(self.world.device), counts)
            (terms["loss"] * (scale * averaged_over)).backward()
            _add(sums, terms)
            self.beat()
        return self._gradient(sums, counts, scale, loads)

    def _gradient(
        self, sums: dict[str, Tensor], counts: Counts, scale: float, loads: Tensor | None
    ) -> Gradient:
        """All figures cross the ranks in one collective, and reach the host in the step's one read."""
        reached = {name: parameter for name, parameter in self._trained.items() if parameter.grad is not None}
        squares = torch.stack(torch._foreach_norm(_gradients(list(reached.values())))).double().square()
        parts = [self._once(sums), squares, squares[:0] if loads is None else loads.flatten().double()]
        totals = self.world.sum(torch.cat(parts))
        terms, squares, tokens = totals.cpu().split([len(part) for part in parts])
        measures, by_layer = dict(zip(sums, terms.tolist(), strict=True)), defaultdict[str, float](float)
        for (name, parameter), square in zip(reached.items(), squares.tolist(), strict=True):
            layer = ".".join(name.split(".")[: 2 if name.startswith("layers.") else 1])
            by_layer[layer] += square / replicas(parameter)
        if loads is not None:
            loads = totals[-len(tokens) :].view(loads.shape).long()
            measures |= balance_measures(tokens)
        norms = {layer: math.sqrt(square) / scale for layer, square in by_layer.items()}
        return Gradient(measures, counts, norms, scale, loads)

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
        counts, evened = self._agreed(batches)
        if not counts.targets:
            return {}
        sums: dict[str, Tensor] = {}
        with self.reading():
            for batch in evened:
                _add(sums, self.objective(self.model, batch.to(self.world.device), counts))
                self.beat()
        return dict(zip(sums, self.world.sum(self._once(sums)).tolist(), strict=True))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """For passes with no gradient. They are too few to be worth compiling."""
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            yield
        for module in (self.model, *self.model.layers):  # or the next pass would use these gathered weights
            cast(FSDPModule, module).reshard()

    def evened(self, batches: Sequence[Batch]) -> list[Batch]:
        """Every pass gathers weights from all ranks, so all must make as many."""
        return self._agreed(batches)[1]

    def _agreed(self, batches: Sequence[Batch]) -> tuple[Counts, list[Batch]]:
        """The whole step's counts, and the batches evened. It takes one collective, on the host."""
        passes = torch.zeros(self.share.ranks, dtype=torch.int64)
        passes[self.share.rank] = len(batches)
        own = torch.tensor([Counts(), *(batch.counts for batch in batches)]).sum(0)
        counts, passes = self.world.sum(torch.cat([own, passes]) * self.leads_team).tensor_split([len(own)])
        idle = [Batch.idle() for _ in range(int(passes.max()) - len(batches))]
        return Counts(*counts.tolist()), [*batches, *idle]

    def _once(self, sums: dict[str, Tensor]) -> Tensor:
        terms = torch.stack(list(sums.values()))
        return terms if self.leads_team else torch.zeros_like(terms)


def _gradients(parameters: list[Tensor]) -> list[Tensor]:
    return [local(parameter.grad) for parameter in parameters if parameter.grad is not None]


def _add(sums: dict[str, Tensor], terms: dict[str, Tensor]) -> None:
    for name, term in terms.items():
        sums[name] = term.detach().double() + sums.get(name, 0)
