"""The update of the weights from their gradients."""

from typing import Any

import torch
from torch import Tensor

from training.config.settings import TrainSettings

MOMENTS = ("exp_avg", "exp_avg_sq")


class Optimizer:
    def __init__(self, parameters: dict[str, Tensor], settings: TrainSettings, device: torch.device) -> None:
        self._parameters, self._device = parameters, device
        matrices, norms = ([p for p in parameters.values() if p.dim() == dims] for dims in (2, 1))
        groups: list[dict[str, Any]] = [{"params": matrices}, {"params": norms, "weight_decay": 0.0}]
        self._adamw = torch.optim.AdamW(
            groups,
            betas=settings.betas,
            eps=settings.adam_eps,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self.reset(0)

    def reset(self, updates: int) -> None:
        """Zero moments, ready to be trained or loaded into."""
        self.zero_grad()
        for parameter in self._parameters.values():
            self._adamw.state[parameter] = {
                "step": torch.tensor(float(updates), device=self._device),
                **{moment: torch.zeros_like(parameter) for moment in MOMENTS},
            }

    def moments(self) -> dict[str, dict[str, Tensor]]:
        """Under names that do not depend on torch's own."""
        state, named = self._adamw.state, self._parameters.items()
        return {moment: {name: state[value][moment] for name, value in named} for moment in MOMENTS}

    def zero_grad(self) -> None:
        for parameter in self._parameters.values():
            parameter.grad = None

    def step(self, lr: float) -> None:
        for group in self._adamw.param_groups:
            group["lr"] = lr
        self._adamw.step()
