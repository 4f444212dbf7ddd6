"""One op's contest: who is rejected and why, and who wins."""

import dataclasses
import itertools
from types import SimpleNamespace

import pytest
import torch

from tests.training.tuning.isolation import faults
from tests.training.tuning.planted import planted
from training.accounts.kernels import Entry
from training.ops.attention import attend
from training.ops.op import Op, Variant
from training.ops.swiglu import swiglu
from training.tuning.autotuner import calls, contest, timing
from training.tuning.autotuner.calls import Cost
from training.tuning.autotuner.contest import Referee, Rules
from training.tuning.autotuner.proof import LAST_BITS

RULES = Rules(torch.float32, torch.device("cpu"), Cost(10**8, 10**12))
SMALL, LONG = calls.swiglu(1, rows=2, time=9, width=24), calls.swiglu(1, rows=2, time=512, width=8)
RIGHT = swiglu.variants["library"].run
ATTENTION = calls.attention(1, True, rows=2, time=40, kv_heads=2, group=2, size=16)


def held(*offered, default=RIGHT, reference=swiglu.reference.run, made=(SMALL,), **rules):
    op = Op("swiglu", reference, Variant("usual", default))
    op.offer(*offered)

    def of_this_op(call):
        def make(draw, **sizes):
            return dataclasses.replace(call.make(draw, **sizes), op=op)

        return dataclasses.replace(call, make=make)

    return Referee(op, dataclasses.replace(RULES, **rules)).hold([of_this_op(call) for call in made])


def raising(error, when=lambda gate: True, otherwise=RIGHT):
    def run(gate, up):
        if when(gate):
            raise error
        return otherwise(gate, up)

    return run


def wrong_on_its_third_run():
    runs = itertools.count(1)
    return lambda gate, up: RIGHT(gate, up) + (next(runs) == 3)


def other_last_bits():
    runs = itertools.count()
    return lambda gate, up: RIGHT(gate, up) * (1 + next(runs) % 2 * 2**-23)


@pytest.mark.parametrize(
    ("kernel", "verdict", "reason"),
    [
        (
            raising(RuntimeError("backend raised:\nNo C++ compiler\nMore")),
            "failed",
            "raised: No C++ compiler",
        ),
        (raising(torch.OutOfMemoryError("CUDA out of memory")), "out of memory", "CUDA"),
        (lambda gate, up: torch.empty(1 << 60, dtype=torch.uint8), "out of memory", "allocate"),
        (lambda gate, up: RIGHT(gate, up) * torch.nan, "wrong", "output: not finite"),
        (lambda gate, up: RIGHT(gate, up.detach()), "wrong", "gradient of up"),
        (lambda gate, up: RIGHT(gate, up) + 0 * up.data.neg_(), "wrong", "up: overwritten"),
        (wrong_on_its_third_run(), "wrong", "when repeated, output"),
        (faults.SHARED_WORKSPACE.run, "wrong", "when repeated, gradient"),
        (other_last_bits(), "unrepeatable", LAST_BITS),
    ],
)
def test_a_bad_variant_is_rejected_with_its_reason_and_the_others_go_on(kernel, verdict, reason):
    result = held(Variant("bad", kernel), Variant("good", RIGHT))
    assert result.entries["bad"].verdict == verdict and reason in result.entries["bad"].reason
    assert result.order == ["usual", "reference", "good"]


def test_a_wrong_default_never_runs():
    result = held(Variant("good", RIGHT), default=lambda gate, up: 1.01 * RIGHT(gate, up))
    assert result.entries["usual"].verdict == "wrong" and result.order == ["reference", "good"]


def test_variants_that_are_off_or_unsuited_are_never_called():
    never = raising(AssertionError())
    offered = Variant("a", never, setting="fp8"), Variant("b", never, lambda *_: False)
    result = held(*offered, Variant("c", RIGHT, setting="compile"), settings=frozenset({"compile"}))
    assert [result.entries[name].verdict for name in "abc"] == ["off", "unsuited", "proven"]


@pytest.mark.parametrize("fault", ["mask_off_by_one", "leak_across_documents"])
def test_the_documents_of_a_call_expose_a_wrong_mask(fault):
    with planted(fault, default=True):
        result = Referee(attend, RULES).hold([ATTENTION])
    assert result.entries[fault].verdict == "wrong" and result.winner == "sdpa"


def wraps_around(gate, up):
    return RIGHT(gate, up[:, torch.arange(up.shape[1]) % 256])


@pytest.mark.parametrize("offered", [[], [Variant("good", RIGHT)]], ids=["alone", "disputed"])
def test_the_reference_judges_a_default_that_is_wrong_only_at_the_real_shape(offered):
    allowance = Cost(LONG.cost.values // 3, 10**12)
    result = held(*offered, default=wraps_around, made=[LONG], allowance=allowance)
    assert list(result.with_verdict("wrong")) == ["usual"]
    assert set(result.order) == {"reference", *(variant.name for variant in offered)}


@pytest.mark.parametrize("limit", ["allowance", "error"])
def test_float64_takes_fewer_tokens_and_a_fault_of_the_real_shape_is_still_found(limit):
    def too_large(gate):
        return gate.dtype == torch.float64 and gate.numel() > 256 * 8

    error = AssertionError() if limit == "allowance" else torch.OutOfMemoryError()
    result = held(
        Variant("narrow index", wraps_around),
        reference=raising(error, too_large, swiglu.reference.run),
        made=[LONG],
        allowance=Cost(3 * 256 * 8, 10**12) if limit == "allowance" else RULES.allowance,
    )
    assert result.notes == [f"float64 could afford only rows=1, time=256 of {LONG}"]
    assert "at the real shape" in result.entries["narrow index"].reason and result.winner == "usual"


def test_a_right_kernel_is_not_judged_by_the_references_own_rounding_in_bf16():
    call = calls.attention(1, False, rows=4, time=512, kv_heads=4, group=1, size=64)
    rules = Rules(torch.bfloat16, torch.device("cpu"), Cost(call.cost.values // 2, 10**12))
    referee = Referee(attend, rules, {"sdpa": Entry(verdict="proven")})
    referee._compare_at_real_shape(call, rules.case(call), [attend.variants["sdpa"]])
    assert referee.entries["sdpa"].verdict == "proven"


def test_a_variant_that_suits_only_the_real_shape_is_still_compared():
    large = Variant("large", wraps_around, lambda gate, _: gate.shape[1] > 256)
    result = held(large, made=[LONG], allowance=Cost(3 * 256 * 8, 10**12))
    assert result.entries["large"].verdict == "wrong"


def test_a_variant_without_room_at_the_real_shape_is_out():
    hungry = raising(torch.OutOfMemoryError(), lambda gate: len(gate) > 1)
    assert held(Variant("hungry", hungry), made=[LONG]).entries["hungry"].verdict == "out of memory"


def test_without_any_reference_the_default_stays_and_is_not_called_proven():
    result = held(Variant("new", RIGHT), reference=raising(torch.OutOfMemoryError()))
    assert {entry.verdict for entry in result.entries.values()} == {"unproven"}
    assert result.order == ["usual", "reference"]


@pytest.fixture
def taking(monkeypatch):
    """Makes kernels that move a clock of our own, by their calls' width."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(contest, "SMALLEST_TO_RANK", 0)

    def kernel(seconds, right=RIGHT):
        def run(gate, up):
            clock.now += seconds(gate.shape[-1]) if callable(seconds) else seconds
            return right(gate, up)

        return run

    return kernel


def test_the_fastest_right_variant_wins_but_only_by_a_clear_margin(taking):
    usual = {"default": taking(10), "reference": taking(9.2)}
    wrong = Variant("wrong", taking(1, lambda gate, up: gate * up))
    assert held(wrong, Variant("close", taking(9.5)), **usual).winner == "usual"
    result = held(wrong, Variant("fast", taking(8)), Variant("fastest", taking(5)), **usual)
    assert result.order == ["fastest", "fast", "usual", "reference"]


def test_times_are_weighed_by_how_often_each_call_is_made(taking):
    made = [calls.swiglu(10, rows=1, time=9, width=8), SMALL]
    offered = (
        Variant("good at the rare", taking({8: 4, 24: 1}.get)),
        Variant("only the frequent", taking(1), lambda gate, _: gate.shape[-1] == 8),
    )
    result = held(*offered, default=taking({8: 3, 24: 10}.get), reference=taking(100), made=made)
    seconds = [result.entries[name].seconds for name in ("usual", "good at the rare", "only the frequent")]
    assert seconds == [10 * 3 + 10, 10 * 4 + 1, 10 * 1 + 10] and result.winner == "only the frequent"


def test_speed_that_costs_memory_or_repeatability_does_not_win(taking):
    hungry = Variant("hungry", taking(1, swiglu.reference.run))  # it keeps the sigmoid too
    assert held(hungry, default=taking(10), reference=taking(100)).winner == "usual"
    assert held(default=taking(10), reference=taking(5)).winner == "reference"
    assert held(default=taking(10), reference=taking(5, other_last_bits())).winner == "usual"


def test_no_clock_decides_among_tiny_calls(taking, monkeypatch):
    monkeypatch.setattr(contest, "SMALLEST_TO_RANK", SMALL.cost.values + 1)
    assert held(Variant("fast", taking(1)), default=taking(10), reference=taking(100)).winner == "usual"
