import pytest
import torch

from tests.training.tuning.honest import HONEST
from tests.training.tuning.planted import FAULTS
from training.ops.head.cross_entropy import summed_cross_entropy
from training.ops.linear import linear
from training.ops.op import Variant
from training.tuning import oracle as oracle_module
from training.tuning.case import Case, laid_out
from training.tuning.inputs import Draw
from training.tuning.oracle import Oracle

CPU = torch.device("cpu")
TYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
RIGHT = Variant("right", linear.reference.run)


def product(dtype):
    """Of its 64 rows, row 16 is zero and row 32 is tiny."""
    case = Draw(0, dtype, CPU).linear(1, 64, 48, 40)
    return Oracle(case), case.answers(RIGHT.run)


@TYPES
@pytest.mark.parametrize("row", [5, 32])
def test_one_wrong_number_is_found_and_placed_even_in_a_tiny_row(dtype, row, monkeypatch):
    monkeypatch.setattr(oracle_module, "_NUMBERS_AT_ONCE", 300)
    oracle, answers = product(dtype)
    output = answers["output"][0]
    assert oracle.judge(answers) is None
    output[row, 7] += output[row].abs().max() / 4
    assert str(oracle.judge(answers)).startswith(
        f"output: {float(output[row, 7]):.7g} at [0, {row}, 7] should"
    )


@pytest.mark.parametrize(("factor", "word"), [(1.01, "too large"), (0.99, "too small")])
def test_a_bias_that_no_one_number_proves_is_found_in_bf16(factor, word):
    oracle, answers = product(torch.bfloat16)
    answers["gradient of x"] = (answers["gradient of x"].float() * factor).bfloat16()
    assert str(oracle.judge(answers)).startswith(f"gradient of x: {word} throughout")


@TYPES
def test_a_scalar_loss_is_judged(dtype):
    case = Draw(0, dtype, CPU).head(summed_cross_entropy, 2, 100, 16, 50)
    oracle, answers = Oracle(case), case.answers(HONEST["cross_entropy"].run)
    assert oracle.judge(answers) is None
    assert oracle.judge(answers | {"output": answers["output"] * 1.02}).part == "output"


@TYPES
def test_a_sum_that_cancels_is_allowed_the_rounding_of_its_terms(dtype):
    """The reference's 0 is exact, by luck. Terms of 100 explain one rounding of theirs, but not 25."""
    x, weight = torch.tensor([[100.0, -100.0]], dtype=dtype), torch.ones(1, 2, dtype=dtype)
    oracle = Oracle(Case(linear, (x, weight)))
    assert oracle.judge({"output": x.new_full((1, 1), 50 * torch.finfo(dtype).eps)}) is None
    assert oracle.judge({"output": x.new_full((1, 1), 25)})


def test_only_honest_overflow_is_excused():
    x = torch.tensor([[300.0], [2.0]], dtype=torch.float16)

    def judged(weight, *output):
        return Oracle(Case(linear, (x, x.new_tensor([[weight]])))).judge(
            {"output": x.new_tensor(output)[:, None]}
        )

    assert judged(300, torch.inf, 600) is None
    assert "should be 90000" in judged(300, 65504, 600).reason
    assert "should be 600" in judged(300, torch.inf, 700).reason
    assert judged(100, torch.inf, 200).reason == "not finite: inf at [0, 0] should be 30000"


def test_a_variant_that_overwrites_cannot_spoil_the_next_trial():
    def clobbers(x, weight):
        output = RIGHT.run(x, weight.clone())
        weight.data.zero_()
        return output

    def clobbers_upstream(x, weight):
        output = RIGHT.run(x, weight)
        output.register_hook(lambda upstream: upstream.neg_().neg())
        return output

    oracle, _ = product(torch.float32)
    assert str(oracle.check(Variant("", clobbers))) == "weight: overwritten"
    assert str(oracle.check(Variant("", clobbers_upstream))) == "upstream gradient: overwritten"
    assert oracle.check(RIGHT) is None


@pytest.mark.parametrize("layout", ["transposed", "sliced", "stepped", "offset", "expanded"])
def test_a_variant_gets_the_cases_own_strides(layout):
    x, seen = laid_out(torch.ones(3, 4), layout), []

    def looks(x, weight):
        output = RIGHT.run(x, weight)
        seen.append((x.stride(), x.storage_offset()))
        output.register_hook(lambda up: seen.append((up.stride(), up.storage_offset())))
        return output

    assert (
        Oracle(Case(linear, (x, torch.eye(4, requires_grad=True)), 0, layout)).check(Variant("", looks))
        is None
    )
    assert seen == [(x.stride(), x.storage_offset())] * 2 != [((4, 1), 0)] * 2


def test_fp8_is_allowed_its_rounding_but_not_a_wrong_scale():
    oracle, answers = product(torch.bfloat16)
    fp8 = torch.float8_e4m3fn
    x, weight = (part.detach().float() for part in oracle.case.arguments)
    x, weight = (
        (part * 448 / part.abs().max()).to(fp8).float() * part.abs().max() / 448 for part in (x, weight)
    )
    answers["output"] = (x @ weight.T).bfloat16()
    assert oracle.judge(answers, fp8) is None
    assert oracle.judge(answers)
    assert oracle.judge(answers | {"output": answers["output"] * 1.25}, fp8)


def test_answers_are_judged_against_anothers_if_given():
    oracle, answers = product(torch.float32)
    assert oracle.judge(answers, against=answers) is None
    assert oracle.judge(answers, against=answers | {"output": answers["output"] + 1e-2}).part == "output"


def test_the_autotuners_own_inputs_expose_faults_that_normal_values_hide():
    draw = Draw(0, torch.float16, CPU)
    for name, case in {
        "missing_eps": draw.rms_norm(1, 16, 32, 1e-5),
        "squares_overflow": draw.rms_norm(1, 16, 32, 1e-5),
        "largest_logit_not_subtracted": draw.head(summed_cross_entropy, 1, 16, 32, 100),
        "low_precision_accumulation": draw.linear(1, 128, 768, 16),
    }.items():
        assert Oracle(case).check(FAULTS[name].variant), name
