"""The isolator's steps in their order, and what they find."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch

from training.ops.op import Variant
from training.tuning.case import Case
from training.tuning.isolation.calls import first_wrong_call
from training.tuning.isolation.fusion import Span, narrowest_span
from training.tuning.isolation.probe import Probe, pass_of
from training.tuning.isolation.script import write_script
from training.tuning.isolation.shrink import Shrinking, sizes
from training.tuning.isolation.steps import count_steps
from training.tuning.oracle import Mismatch, Oracle

RUNS = 4  # to see whether the fault comes every time
RUNS_IF_FITFUL = 20
MOST_RECOMPILATIONS = 1 << 10  # past its own limit of 8, the compiler would run eagerly and hide the fault


@dataclass(frozen=True)
class Diagnosis:
    op: str
    case: Case = field(repr=False)  # the smallest that shows the fault
    variant: Variant
    mismatch: Mismatch | None  # None if it did not come again
    findings: tuple[str, ...]
    fitful: bool = False
    fusion: bool = False  # whether the same code is right without the compiler
    span: Span | None = None
    script: Path | None = None  # None if it could not be written, and the findings say why

    def __str__(self) -> str:
        within = "" if self.op == self.case.op.name else f", within the {self.case.op.name}"
        verdict = f"is wrong {pass_of(self.mismatch)}: {self.mismatch}" if self.mismatch else "is in doubt"
        script = [f"To see it: python {self.script}"] if self.script else []
        return " ".join([f"{self.op} ({self.variant.name}{within}) {verdict}.", *self.findings, *script])


def isolate(case: Case, variant: Variant, folder: Path, beat: Callable[[], None] = lambda: None) -> Diagnosis:
    """`beat` is called before each trial. The script goes in a folder of its own within `folder`."""
    with torch._dynamo.config.patch(
        recompile_limit=MOST_RECOMPILATIONS,
        accumulated_recompile_limit=MOST_RECOMPILATIONS,
        automatic_dynamic_shapes=False,  # each trial gets the kernel that a fresh process would
    ):
        found = _diagnose(case, variant, beat)
    try:
        runs = RUNS_IF_FITFUL if found.fitful else RUNS
        script = write_script(found.case, found.variant, folder, str(found), runs)
    except (LookupError, OSError) as error:
        return dataclasses.replace(found, findings=(*found.findings, f"No script was written: {error}."))
    return dataclasses.replace(found, script=script)


def _diagnose(case: Case, variant: Variant, beat: Callable[[], None]) -> Diagnosis:
    oracle, once = Oracle(case), Probe(beat)
    seen = [once(oracle, variant) for _ in range(RUNS)]
    if fitful := not all(seen):
        seen += [once(oracle, variant) for _ in range(RUNS_IF_FITFUL - RUNS)]
    if not (wrong := list(filter(None, seen))):
        text = f"The fault did not come again in {len(seen)} runs, which points to a race or to the hardware."
        return Diagnosis(case.op.name, case, variant, None, (text,), fitful)
    findings = [f"It is not deterministic: {len(wrong)} of {len(seen)} runs were wrong."] * fitful
    probe, span = Probe(beat, RUNS_IF_FITFUL if fitful else 1), None
    eager = dataclasses.replace(variant, run=variant.unfused or variant.run, unfused=None)
    if fusion := bool(variant.unfused and not probe(oracle, eager)):
        span, text = narrowest_span(oracle, variant, wrong[0], probe)
        findings += ["Fusion is at fault: the same code is right without the compiler.", text]
    else:
        if variant.unfused:
            findings.append("Fusion is not at fault: the same code is wrong without the compiler.")
        if call := first_wrong_call(case, eager, probe):
            inner = _diagnose(call.case, call.variant, beat)
            told = (*findings, f"It is the first to diverge, at {call.place}.", *inner.findings)
            return dataclasses.replace(inner, findings=tuple(dict.fromkeys(told)))
    small = Shrinking(oracle, variant, wrong[0], probe)
    del oracle  # its answers are large
    small.drop_steps()
    small.cut_axes()
    if count_steps(small.case) < count_steps(case):
        findings.append(f"Of the program's {count_steps(case)} lines, {count_steps(small.case)} are needed.")
    if sizes(small.case) != sizes(case):
        findings.append(f"The input shrank from {sizes(case)} to {sizes(small.case)}.")
    op = span.op if span and span.op else case.op.name
    return Diagnosis(op, small.case, small.variant, small.mismatch, tuple(findings), fitful, fusion, span)
