"""Take a step's backward pass again, with other kernels and no compiler."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from training.data.batch import Batch
from training.loop.sharding import recompute
from training.loop.trainer import Gradient, Trainer
from training.ops.catalogue import OPS
from training.ops.op import Op, intercepted
from training.tuning.rechecking.sketch import Sketch

Watch = Callable[[Op, tuple[Any, ...]], None]
SMALLER_SCALES = 3  # tries after an overflow in fp16, each at a quarter of the last scale
_BY_ELEMENT = ("rms_norm", "rope", "swiglu")  # their references keep several float32 copies of their input


@dataclass
class Replay:
    """Each pass leaves its gradients in the model, and every rank must make it."""

    trainer: Trainer
    batches: Sequence[Batch]
    step: int
    scale: float  # of the loss, for the references
    fitting_scale: float = 1  # at which the real step was taken
    _layer: int = 0
    _going_back: bool = False

    def sketch(self, gradient: Gradient) -> Sketch:
        return Sketch.of(self.trainer, gradient, self.step)

    def really(self) -> Gradient:
        return self.trainer.backward(self.batches, self.fitting_scale)

    def as_usual(self) -> Sketch:
        return self.sketch(self.really())

    def by_references(self) -> Sketch | None:
        """None if it is not finite."""

        def call(op: Op, *arguments: Any) -> Tensor:
            if op.name in _BY_ELEMENT:
                return recompute(op.reference.run, *arguments)
            return op.reference.run(*arguments)

        with self._eagerly(call):
            for tries in range(1 + SMALLER_SCALES * (self.scale > 1)):
                gradient = self.trainer.backward(self.batches, self.scale / 4**tries)
                if math.isfinite(gradient.norm + gradient.measures["loss"]):
                    return self.sketch(gradient)
        return None

    def uncompiled(self, watch: Watch | None = None) -> Sketch:
        """By the run's own kernels. `watch` sees each call once."""

        def call(op: Op, *arguments: Any) -> Tensor:
            if watch and not self._going_back:
                watch(op, arguments)
            return op.chosen_for(*arguments).run(*arguments)

        with self._eagerly(call):
            return self.as_usual()

    @contextmanager
    def _eagerly(self, call: Callable[..., Tensor]) -> Iterator[None]:
        def intercept(op: Op, *arguments: Any) -> Tensor:
            is_the_trainers = any(isinstance(each, Tensor) and each.requires_grad for each in arguments)
            if is_the_trainers and (op.name != "attention" or self._has_its_turn(arguments[0].shape[1])):
                return call(op, *arguments)
            return op.chosen_for(*arguments).run(*arguments)

        blocks: list[Any] = list(self.trainer.model.layers)
        with ExitStack() as stack:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(intercepted(OPS.values(), intercept))
            for layer, block in enumerate(blocks):
                stack.callback(setattr, block, "compute", block.compute)
                block.compute = partial(self._compute, layer, block.compute)
            yield

    def _compute(self, layer: int, compute: Callable[..., Any], *arguments: Any) -> Any:
        """Only a block's input is kept, so the pass needs less memory than a usual one."""
        self._enter(layer, False)
        recomputes_itself = self.trainer.settings.activation_checkpointing
        x, loads = compute(*arguments) if recomputes_itself else recompute(compute, *arguments)
        x.register_hook(lambda _: self._enter(layer, True))
        return x, loads

    def _enter(self, layer: int, going_back: bool) -> None:
        self._layer, self._going_back = layer, going_back
        self.trainer.beat()

    def _has_its_turn(self, time: int) -> bool:
        """The reference attention costs in proportion to time / width. All layers have the same kernel."""
        shape = self.trainer.model.shape
        return (self._layer + self.step) % min(shape.layers, math.ceil(time / shape.width)) == 0


@contextmanager
def shaken(trainer: Trainer, share: float, seed: int) -> Iterator[None]:
    """Passes in here have their embeddings off by about this share, each in the same way."""

    def shake(_module: Any, _tokens: Any, x: Tensor) -> Tensor:
        generator = torch.Generator(x.device).manual_seed(seed)
        return (x * (1 + share * torch.randn(x.shape, generator=generator, device=x.device))).to(x.dtype)

    with trainer.model.embed_tokens.register_forward_hook(shake):
        yield


@contextmanager
def traced(trainer: Trainer) -> Iterator[list[Tensor]]:
    """The norm of each block's output and of its gradient: this rank's own, before any sum over ranks."""
    norms: list[Tensor] = []

    def note(values: Tensor) -> None:
        norms.append(torch.linalg.vector_norm(values.detach(), dtype=torch.float32))

    def follow(_block: Any, _arguments: Any, x: Tensor) -> None:
        note(x)
        x.register_hook(note)

    with ExitStack() as stack:
        for block in trainer.model.layers:
            stack.enter_context(block.register_forward_hook(follow))
        yield norms
