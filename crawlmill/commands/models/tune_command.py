"""`crawlmill tune`: its flags, and what it does and prints."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from core.console import say
from core.errors import RunError, UsageError
from crawlmill.commands.models.train_command import STAGES, preset_of
from crawlmill.commands.models.training_flags import add_setting_flags, overrides_of

if TYPE_CHECKING:
    from pipeline.kernel_checks import KernelCheck
    from training.accounts.kernels import Kernels
    from training.tuning.autotuner.workload import Workload
    from training.tuning.survey import Survey

FUZZED_CASES = 100


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    parser = command("tune", "prove and time the kernels at a model's shapes, and fuzz them; needs no data")
    parser.set_defaults(action=tune, extra="train")
    add = parser.add_argument
    add("--model", metavar="DIR_OR_HUB_ID", help="take this model's shape")
    add("--stage", choices=STAGES, default="pretrain", help="the stage to tune for (default: pretrain)")
    add_setting_flags(parser, "KEY=VALUE")
    add(
        "--fuzz",
        type=int,
        default=FUZZED_CASES,
        metavar="N",
        help="random cases to try (default: %(default)s; 0 skips)",
    )
    add("--seed", type=int, default=0, metavar="N", help="chooses those cases")
    add("--fresh", action="store_true", help="measure again, and replace what the cache holds")
    add("--out", default="faults", metavar="DIR", help="for scripts that show a mismatch (default: faults)")
    add("--json", action="store_true", help="print the results as JSON")


def tune(options: Namespace) -> None:
    for flag in ("fuzz", "seed"):
        if not 0 <= getattr(options, flag) < 1 << 32:
            raise UsageError(f"--{flag} takes a whole number from 0 to {(1 << 32) - 1:,}.")

    import torch
    from upath import UPath

    from core import storage
    from pipeline.kernel_checks import check_kernels
    from training.config.presets import load_settings
    from training.launch.hardware import Hardware
    from training.launch.inputs import local_path
    from training.tuning.autotuner.tuner import Tuner
    from training.tuning.survey import ban_silent_faults, survey
    from training.tuning.without_data import planned_workload

    out = local_path(options.out, "--out")
    storage.check_no_file_in_the_way(UPath(out), f"--out {out}")
    settings = load_settings(options.stage, preset_of(options), overrides_of(options))
    hardware = Hardware.detect()
    workload = planned_workload(settings, options.model, options.ranks, hardware, options.offline)
    torch.set_num_threads(hardware.threads_of_a_rank(workload.ranks))
    say(_described(workload))

    device = torch.device(hardware.kind)
    tuner = Tuner(workload, device, say, fresh=options.fresh, retries_wrong=True)
    kernels = tuner.choose()
    tuner.diagnose(kernels, out)
    if cached := [name for name in kernels.ops if name not in tuner.tried]:
        say(f"From the cache, which --fresh replaces: {', '.join(cached)}.")
    mismatches = sum(len(contest.with_verdict("wrong")) for contest in kernels.ops.values())
    fuzzed, curation = None, []
    if options.fuzz:
        say(f"Fuzzing {options.fuzz:,} cases of seed {options.seed}.")
        fuzzed = survey(options.fuzz, options.seed, device, settings.compile is not False, out, say)
        ban_silent_faults(fuzzed, tuner, kernels)
        say("Checking the curation kernels.")
        curation = list(check_kernels(options.fuzz, options.seed))

    mismatches += len(fuzzed.faults if fuzzed else ()) + sum(bool(check.mismatch) for check in curation)
    if options.json:
        _print_json(kernels, workload, fuzzed, curation, mismatches)
    else:
        _print_text(kernels, workload, fuzzed, curation)
    if mismatches:
        raise RunError(f"found {mismatches} mismatch(es). The results say where.")


def _described(workload: "Workload") -> str:
    passes = " and ".join(f"{rows:,} x {length:,}" for rows, length in workload.passes())
    return (
        f"{workload.shape.parameters:,} parameters with model.vocab_size={workload.shape.vocab_size}, "
        f"passes of {passes} tokens, {workload.settings.precision}, {workload.hardware.name}."
    )


def _print_text(
    kernels: "Kernels", workload: "Workload", fuzzed: "Survey | None", curation: "list[KernelCheck]"
) -> None:
    from crawlmill.commands.printing import print_table
    from training.tuning.autotuner import telling

    print_table(telling.table(kernels))
    lines = [f"{op}: {note}." for op, contest in kernels.ops.items() for note in contest.notes]
    lines += [*telling.warnings(kernels, workload.settings), telling.winners_line(kernels)]
    if fuzzed:
        lines += [
            f"In {each.trials:,} trial(s), first {each.first}. {each.diagnosis}" for each in fuzzed.faults
        ]
        lines.append(
            f"Fuzzing: {fuzzed.trials:,} trials of {fuzzed.cases:,} cases, "
            f"{'some' if fuzzed.compiled else 'none'} compiled; {len(fuzzed.faults)} fault(s)."
        )
        wrong = [
            f"{check.name} differs from its plain version: {check.mismatch}"
            for check in curation
            if check.mismatch
        ]
        cases = sum(check.cases for check in curation)
        lines += [*wrong, f"Curation: {len(curation)} kernels on {cases:,} cases; {len(wrong)} fault(s)."]
    print(*lines, sep="\n")


def _print_json(
    kernels: "Kernels",
    workload: "Workload",
    fuzzed: "Survey | None",
    curation: "list[KernelCheck]",
    mismatches: int,
) -> None:
    import dataclasses
    import json

    from training.tuning.autotuner import telling

    results = kernels.model_dump() | {
        "winners": kernels.winners,
        "warnings": list(telling.warnings(kernels, workload.settings)),
        "fuzzing": fuzzed and dataclasses.asdict(fuzzed),
        "curation": [
            {"name": each.name, "cases": each.cases, "mismatch": each.mismatch} for each in curation
        ],
        "mismatches": mismatches,
    }
    print(json.dumps(results, indent=2))
