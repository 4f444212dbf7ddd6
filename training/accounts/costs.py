"""What a model card says of the cost of training: compute, energy, emissions and interruptions."""

from core.markdown import TextTable, escaped, markdown_table
from training.accounts import devices
from training.accounts.record import STAGE_NAMES, StageRecord


def compute(stages: list[StageRecord]) -> list[str]:
    rows, amounts, notes = [], [], []
    for stage in stages:
        usage, name, factor = stage.usage, STAGE_NAMES[stage.stage], stage.settings["kg_co2_per_kwh"]
        watts = stage.settings.get("watts") or devices.watts(usage.device)
        kwh = None if watts is None else devices.energy_kwh(usage.device_hours, watts)
        amounts.append([usage.flops, usage.device_hours, kwh, kwh and devices.co2_kg(kwh, factor)])
        rows.append([name, usage.device, f"{usage.ranks:,}", *_amounts(amounts[-1])])
        if watts is None:
            notes.append(f"{name}: no estimate, as the device's power is unknown and `watts` was not set.")
        else:
            notes.append(f"{name}: {watts:,g} W a device, and {factor:g} kg of CO2eq a kWh.")
        if stage.kernels:
            chosen = ", ".join(f"{op} {variant}" for op, variant in stage.kernels.items())
            notes.append(f"{name}'s kernels: {escaped(chosen)}.")
    if len(stages) > 1:
        totals = [None if None in column else sum(column) for column in zip(*amounts, strict=True)]
        rows.append(["Total", "", "", *_amounts(totals)])
    header = ["Stage", "Device", "Ranks", "FLOPs", "Device hours", "kWh", "kg CO2eq"]
    return [
        markdown_table(TextTable(header, rows, range(2, 7))),
        "Energy and emissions are estimates from rated power, not measurements. They leave out the rest of "
        "the machine, cooling, curation and any base model. On a CPU, a device is a core.",
        "\n".join(f"- {note}" for note in notes),
    ]


def _amounts(values: list[float | None]) -> list[str]:
    flops, *others = values
    shown = ["unknown" if n is None else f"{n:,.0f}" if n >= 100 else f"{n:.3g}" for n in others]
    return [f"{flops:.2e}", *shown]


def interruptions(stages: list[StageRecord]) -> list[str]:
    rows = []
    for stage in stages:
        usage = stage.usage
        counts = [stage.steps, stage.skipped_steps, usage.interruptions, usage.elapsed_seconds]
        effective = f"{usage.useful_seconds / usage.elapsed_seconds:.1%}" if usage.elapsed_seconds else "-"
        rows.append([STAGE_NAMES[stage.stage], *(f"{count:,.0f}" for count in counts), effective])
    header = ["Stage", "Steps", "Skipped", "Interruptions", "Seconds", "Effective training time"]
    return [
        markdown_table(TextTable(header, rows, range(1, 6))),
        "Effective training time is the share spent on steps whose update is in this model.",
    ]
