"""The best size and tokens for a budget, and what training them would take."""

import pydantic

from core.errors import UsageError
from training.accounts import devices
from training.scaling.fit import FORMAT_VERSION, Fit
from training.scaling.parametric import Law
from training.scaling.runs import FLOPS_PER_PARAMETER_TOKEN

# Epoch AI's fit of Chinchilla's runs (arXiv 2404.10102), and the FLOPs that those span.
PUBLISHED = Law(E=1.8172, A=482.01, B=2085.43, alpha=0.3478, beta=0.3658)
PUBLISHED_FLOPS = (1.4e18, 1.3e22)
FAR = 10  # times beyond the fitted runs' FLOPs
LEAST_FLOPS = 1e6


class Allocation(pydantic.BaseModel):
    parameters: int
    tokens: int

    def __str__(self) -> str:
        ratio = self.tokens / self.parameters
        return f"{self.parameters:.3g} parameters on {self.tokens:.3g} tokens ({ratio:,.1f} for each)"


class Plan(Allocation):
    format_version: int = FORMAT_VERSION
    flops: float
    loss: float
    isoflop: Allocation | None  # the other law's answer
    device: str
    mfu: float
    device_hours: float
    kwh: float
    co2_kg: float
    warnings: list[str]


def flops_per_hour(device: str, mfu: float) -> float:
    if not (peak := devices.peak_flops(device)):
        raise UsageError(
            f"no rating is known for the device {device!r}. Name a GPU as nvidia-smi does, "
            "such as 'H100 SXM', 'H100 PCIe', H200, B200, A100-SXM4-80GB or L40S."
        )
    return peak * mfu * 3600


def make_plan(flops: float, fit: Fit | None, device: str, mfu: float, kg_co2_per_kwh: float) -> Plan:
    if flops < LEAST_FLOPS:
        raise UsageError(f"{flops:g} FLOPs train no model. Give the whole run's budget, such as 1e21.")
    law, isoflop = fit or PUBLISHED, fit.isoflop.law if fit else None
    product = flops / FLOPS_PER_PARAMETER_TOKEN
    parameters, other = law.best_parameters(flops), isoflop.best_tokens(flops) if isoflop else None
    hours = flops / flops_per_hour(device, mfu)
    kwh = devices.energy_kwh(hours, devices.watts(device) or 0)
    return Plan(
        parameters=round(parameters),
        tokens=round(product / parameters),
        flops=flops,
        loss=law.loss(parameters, product / parameters),
        isoflop=Allocation(parameters=round(product / other), tokens=round(other)) if other else None,
        device=device,
        mfu=mfu,
        device_hours=hours,
        kwh=kwh,
        co2_kg=devices.co2_kg(kwh, kg_co2_per_kwh),
        warnings=_extrapolation(flops, *(fit.flops if fit else PUBLISHED_FLOPS))
        + (fit.doubts if fit else []),
    )


def _extrapolation(flops: float, least: float, most: float) -> list[str]:
    if (times := max(flops / most, least / flops)) <= FAR:
        return []
    side = "above the largest" if flops > most else "below the smallest"
    return [f"This budget is {_rounded(times)} times {side} fitted run, so the size and loss may be far off."]


def in_words(plan: Plan, law: str) -> str:
    lines = [f"{plan.flops:.3g} FLOPs are best spent on {plan}, for a loss of {plan.loss:.3f}, by {law}."]
    if plan.isoflop:
        lines.append(f"Its IsoFLOP law gives {plan.isoflop}.")
    lines.append(
        f"On {plan.device} at {plan.mfu:.0%} MFU that takes {_rounded(plan.device_hours)} device hours and "
        f"{_rounded(plan.kwh)} kWh, and emits {_rounded(plan.co2_kg)} kg CO2eq."
    )
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in plan.warnings)])


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e12 else f"{value:.3g}"
