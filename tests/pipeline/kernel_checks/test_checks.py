import ast
import importlib
import inspect
import re
import sys
from pathlib import Path
from random import Random
from unittest.mock import Mock

import pytest
from numba.extending import is_jitted

from pipeline.dedup import kernels as dedup
from pipeline.extraction import plain
from pipeline.extraction.parsing import slimming
from pipeline.extraction.scoring import forest
from pipeline.filters.content import token_kl
from pipeline.kernel_checks import check_kernels
from pipeline.kernel_checks.case import Case, Row, draw_case
from pipeline.kernel_checks.catalogue import CHECKS
from pipeline.kernel_checks.check import Check, each_row
from pipeline.kernel_checks.uncompiled import interpreted
from pipeline.kernels import buffers, counts, line_kinds, text

ROOT = Path(__file__).parents[3]
CASES = 100
CHECK = {check.name: check for check in CHECKS}


@pytest.fixture(scope="module", autouse=True)
def clean():
    """It also compiles the kernels, which numba could not do once some are replaced."""
    return {result.name: result for result in check_kernels(CASES, seed=0)}


@pytest.mark.parametrize("name", [check.name for check in CHECKS])
def test_a_kernel_equals_its_plain_version(clean, name):
    assert clean[name].mismatch is None, clean[name].mismatch
    assert clean[name].cases == CASES


def all_kernels():
    """The Python function of everything that numba compiles, in any package."""
    found = set()
    for path in (path for package in ROOT.glob("*/__init__.py") for path in package.parent.rglob("*.py")):
        name, source = ".".join(path.relative_to(ROOT).with_suffix("").parts), path.read_text()
        if not name.startswith("tests") and re.search(
            r"(?m)^\s*(from|import) (numba|\S+\.compiled)\b", source
        ):
            module = importlib.import_module(name)
            found |= {value.py_func for value in vars(module).values() if is_jitted(value)}
            found |= {getattr(module, part) for part in re.findall(r"@kernel_part\ndef (\w+)", source)}
    return found


def callees(function):
    for node in ast.walk(ast.parse(inspect.getsource(function))):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            yield function.__globals__.get(node.func.id)
        elif isinstance(node, ast.Call) and isinstance(owner := getattr(node.func, "value", None), ast.Name):
            yield getattr(function.__globals__.get(owner.id), node.func.attr, None)


def test_every_kernel_is_reached_by_a_check(monkeypatch):
    kernels, called = all_kernels(), []
    with monkeypatch.context() as patch:
        for module in {sys.modules[kernel.__module__] for kernel in kernels}:
            for name, value in list(vars(module).items()):
                if is_jitted(value):
                    spy = Mock(value, py_func=value.py_func)
                    spy.side_effect = lambda *given, real=value: called.append(real.py_func) or real(*given)
                    patch.setattr(module, name, spy)

        def calls(version, case):
            called.clear()
            version(case, **case.settings)
            return set(called)

        pending = []
        for check in CHECKS:
            case = Case((Row("a b", "p", 1),), {name: values[0] for name, values in check.settings.items()})
            pending += calls(check.kernel, case) - calls(check.plain, case)  # what both call only makes input
    reached = set()
    while pending:
        if (kernel := pending.pop()) in kernels - reached:
            reached.add(kernel)
            pending += [getattr(callee, "py_func", callee) for callee in callees(kernel)]

    assert len(kernels) > 80
    assert [f"{kernel.__module__}.{kernel.__name__}" for kernel in kernels - reached] == []


def edited(function, right, wrong):
    source = inspect.getsource(function)
    assert right in source
    namespace = dict(function.__globals__)
    exec(source[source.index("def ") :].replace(right, wrong), namespace)
    return namespace[function.__name__]


FAULTS = {
    "text.split_lines": (text, "_split_lines", "i += 2 if", "i += 1 if"),
    "text.strip": (text, "_strip", "classes[points[starts[i]]] & SPACE", "points[starts[i]] <= 32"),
    "text.without_kinds": (line_kinds, "_without_kinds", "line < kind_offsets[row + 1]", "line < len(kinds)"),
    "rules.mark_counts": (counts, "_mark_counts", " = dots = 0", " = 0; dots = dots if row else 0"),
    "token_kl.count": (token_kl, "_count", "n * length // counted", "n"),
    "token_kl.divergences": (token_kl, "_divergences", "np.zeros(len(rows))", "np.zeros(len(rows), 'f2')"),
    "extract.forest": (forest, "_add_leaves", "first + 32, len", "first + 31, len"),
}


def test_planted_faults_fail_their_own_checks_and_no_other(monkeypatch):
    for module, name, right, wrong in FAULTS.values():
        monkeypatch.setattr(module, name, interpreted(edited(getattr(module, name).py_func, right, wrong)))
    monkeypatch.setattr(text, "string_buffers", edited(buffers.string_buffers, "4 * column.offset", "0"))
    monkeypatch.setattr(dedup, "minhash_signatures", Mock(side_effect=MemoryError("planted")))
    # As a stale cache would have it: the machine code is not that of the source.
    monkeypatch.setattr(
        slimming._slim, "py_func", edited(slimming._slim.py_func, ", _LESS)", ", _AMPERSAND)")
    )
    planted = {*FAULTS, "text.code_points", "dedup.minhash_signatures", "extract.slim"}

    failed = {check.name for check in CHECKS if check.run(CASES if check.name in planted else 10, 0).mismatch}

    assert failed == planted


def test_a_mismatch_shows_the_least_input_and_both_answers(monkeypatch):
    _, name, right, wrong = FAULTS["text.split_lines"]
    monkeypatch.setattr(text, name, interpreted(edited(text._split_lines.py_func, right, wrong)))

    assert CHECK["text.split_lines"].run(CASES, 0).mismatch.splitlines() == [
        r"input:  Case(rows=(Row(text='\r\n', kinds='', mode=0),), settings={}, margin='', nulls=False)",
        "kernel: [['', '']]",
        "plain:  [['']]",
    ]


def test_a_kernel_is_not_run_where_its_source_reads_out_of_range(monkeypatch):
    monkeypatch.setattr(
        plain._guess, "py_func", edited(plain._guess.py_func, "len(offsets) - 1", "len(offsets)")
    )
    check = CHECK["extract.guess_line_kinds"]

    assert "kernel: not run\nplain:  raised IndexError" in check.run(CASES, 0).mismatch


def test_control_characters_are_escaped_and_long_answers_cut_at_their_difference():
    def answer(ending):
        return each_row(lambda row: "é" * 5000 + ending if "\x1b" in row.text else "")

    mismatch = Check("made up", answer("right"), answer("\x9b"), ["\x1b[2J"]).run(CASES, 0).mismatch

    assert all(line.isascii() and line.isprintable() and len(line) < 500 for line in mismatch.split("\n"))
    assert all(part in mismatch for part in (r"text='\x1b'", r"\xe9right", r"\xe9\x9b"))


def test_the_seed_alone_decides_the_cases():
    def drawn(seed):
        seen = []
        Check("made up", seen.append, lambda case: None).run(20, seed)
        return seen

    assert drawn(1) == drawn(1) != drawn(2)


def test_cases_are_hostile():
    cases = [draw_case(Random(seed), "ab", {}, True) for seed in range(300)]
    texts = [row.text for case in cases for row in case.rows]

    assert {len(character.encode()) for character in "".join(texts)} == {1, 2, 3, 4}
    assert any("\r\n" in text for text in texts) and max(map(len, texts)) > 1000
    assert {(case.texts.offset > 0, case.texts.null_count > 0) for case in cases} == {
        (sliced, nulls) for sliced in (False, True) for nulls in (False, True)
    }
    assert not all(case.rows for case in cases)
