"""A script that shows a fault in a fresh process, with its inputs beside it."""

import itertools
import re
import textwrap
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from training.ops.catalogue import OPS
from training.ops.op import Variant
from training.tuning.case import Case
from training.tuning.fuzzing.programs import Program
from training.tuning.isolation.source import Source
from training.tuning.oracle import Oracle

SCRIPT_FILE, INPUTS_FILE = "reproduce.py", "inputs.pt"
_SCRIPT = '''\
"""{summary}

It exits with 1 while the fault is there, and with 0 once it is mended. Found with torch {version}.
"""

import sys
from pathlib import Path

import torch

sys.path += {roots}
{imports}

inputs = torch.load(Path(__file__).with_name("{inputs}"), weights_only=True)
op = {op}
variant = {variant}
arguments = (
{arguments}
)

oracle = {oracle}({case}(op, arguments, seed={seed}, upstream_layout="{layout}"))
for _ in range({runs}):
    if mismatch := oracle.check(variant):
        sys.exit(f"{{op.name}} ({{variant.name}}) is wrong. {{mismatch}}")
print(f"{{op.name}} ({{variant.name}}) agrees with its float64 reference.")
'''


def write_script(case: Case, variant: Variant, folder: Path, summary: str, runs: int) -> Path:
    source = Source()
    lines = (f"    {source.of(value, name)},{_remark(value)}" for name, value in case.named().items())
    comes_with_op = isinstance(case.op, Program) or (case.op.name not in OPS and variant in case.op.defaults)
    own_variant = comes_with_op and case.op.variants.get(variant.name) is variant
    text = _SCRIPT.format(
        summary=textwrap.fill(summary.replace("\\", "/").replace('"', "'"), 105),
        version=torch.__version__,
        arguments="\n".join(lines),
        op=source.of(case.op),
        variant=f"op.variants[{variant.name!r}]" if own_variant else source.of(variant),
        oracle=source.of(Oracle),
        case=source.of(type(case)),
        imports="\n".join(source.imports()),
        roots=source.roots(),
        inputs=INPUTS_FILE,
        seed=case.seed,
        layout=case.upstream_layout,
        runs=runs,
    )
    own = _new_folder(folder.resolve(), re.sub(r"\W+", "_", f"{case.op.name} {variant.name}")[:80])
    with (own / INPUTS_FILE).open("wb") as stream:
        torch.save(source.tensors, stream)  # which keeps strides and offsets, as safetensors would not
    (own / SCRIPT_FILE).write_text(text)
    return own / SCRIPT_FILE


def _remark(value: Any) -> str:
    if not isinstance(value, Tensor):
        return ""
    strides = "" if value.is_contiguous() else f", strides {value.stride()}"
    return f"  # {tuple(value.shape)} {str(value.dtype).removeprefix('torch.')}{strides}"


def _new_folder(parent: Path, name: str) -> Path:
    """Other ranks may be writing theirs."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = parent / (name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder
