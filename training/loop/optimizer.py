"""The update of the weights from their gradients: AdamW's, or Muon's for the blocks' matrices."""

from typing import Any

import torch
from torch import Tensor

from training.config.settings import TrainSettings
from training.loop.muon import Muon
from training.model.shape import Shape

MOMENTS = ("exp_avg", "exp_avg_sq")


class Optimizer:
    def __init__(self, parameters: dict[str, Tensor], shape: Shape, settings: TrainSettings) -> None:
        self._parameters = parameters
        by_muon = {n: p for n, p in parameters.items() if settings.optimizer == "muon" and Muon.takes(n)}
        self._muon = Muon(by_muon, shape, settings.muon_momentum, settings.weight_decay)
        self._by_adamw = {name: value for name, value in parameters.items() if name not in by_muon}
        matrices, norms = ([p for p in self._by_adamw.values() if p.dim() == dims] for dims in (2, 1))
        groups: list[dict[str, Any]] = [{"params": matrices}, {"params": norms, "weight_decay": 0.0}]
        self._adamw = torch.optim.AdamW(
            groups,
            betas=settings.betas,
            eps=settings.adam_eps,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        for parameter in self._by_adamw.values():
            self._adamw.state[parameter] = {
                "step": torch.zeros((), device=parameter.device),
                **{moment: torch.zeros_like(parameter) for moment in MOMENTS},
            }

    def reset(self, updates: int) -> None:
        """Zero moments, ready to be trained or loaded into."""
        self.zero_grad()
        for state in self._adamw.state.values():
            state["step"].fill_(updates)
        for tensors in self.moments().values():
            for tensor in tensors.values():
                tensor.zero_()

    def moments(self) -> dict[str, dict[str, Tensor]]:
        """Under names that do not depend on torch's own. Muon has only the first."""
        state, named = self._adamw.state, self._by_adamw.items()
        moments = {moment: {name: state[value][moment] for name, value in named} for moment in MOMENTS}
        moments["exp_avg"] |= self._muon.averages
        return moments

    def zero_grad(self) -> None:
        for parameter in self._parameters.values():
            parameter.grad = None

    def step(self, lr: float) -> None:
        for group in self._adamw.param_groups:
            group["lr"] = lr
        self._adamw.step()
        self._muon.step(lr)
