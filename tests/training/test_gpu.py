"""What only a GPU can show. `make test-gpu` runs these."""

import dataclasses
import math
import signal
import warnings

import pytest
import torch
from torch.nn.functional import cross_entropy

from core.errors import RunError
from tests.training import runs
from training.launch.hardware import Hardware
from training.loop.run import Run, Watcher
from training.ops.attention import Documents, attend, before_ampere
from training.ops.catalogue import OPS
from training.ops.fp8 import has_fp8
from training.ops.head import chunked_head
from training.sample.dialogues import write_chats, write_pairs

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
LONGER = {"steps": 30, "checkpoint_every": 10, "batch_tokens": 512, "sequence_length": 64}


def relative_error(found, expected):
    return ((found.double() - expected).norm() / expected.norm()).item()


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Data, first weights, and the CPU's run from them in float32."""
    folder = tmp_path_factory.mktemp("gpu")
    data, base = runs.write_counting_run(folder / "data"), runs.write_model(folder / "base")
    runs.train_here(runs.job_for(data, folder / "cpu", base=base, **LONGER))
    return data, base, runs.metrics(folder / "cpu", "loss")


def gpu_job(start, out, **changes):
    """Untuned unless asked, as each tuning compiles kernels."""
    data, base, _ = start
    usual = {"hardware": Hardware.detect(), "tune": False, **LONGER}
    return runs.job_for(data, out, base=base, **usual | changes)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.bfloat16, 1e-2), (torch.float16, 2e-3), (torch.float32, 1e-4)]
)
@pytest.mark.parametrize("lengths", [(1, 130, 7, 162, 300), (300, 300)])
def test_attention_within_documents_equals_the_formula_in_float64(dtype, tolerance, lengths):
    torch.manual_seed(0)
    parts = [
        torch.randn(2, 300, heads, 64, device="cuda", dtype=dtype, requires_grad=True) for heads in (8, 2, 2)
    ]
    query, key, value = exact = [part.detach().double().requires_grad_() for part in parts]
    key, value = (part.flatten(0, 1).repeat_interleave(4, 1) for part in (key, value))
    allowed = torch.block_diag(*(torch.ones(n, n).tril() for n in lengths)).bool().cuda()
    scores = torch.einsum("qhd,khd->hqk", query.flatten(0, 1), key).masked_fill(~allowed, -math.inf) / 8
    expected = torch.einsum("hqk,khd->qhd", scores.softmax(-1), value).view(query.shape)

    found = attend(*parts, Documents.of(lengths, "cuda"))
    upstream = torch.randn_like(found)
    found.backward(upstream)
    expected.backward(upstream.double())

    assert relative_error(found, expected) < tolerance
    for part, twin in zip(parts, exact, strict=True):
        assert relative_error(part.grad, twin.grad) < tolerance


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_another_document_or_a_later_token_changes_no_logit(dtype):
    """Fault 9."""
    model, documents = runs.plain_model().to("cuda", dtype), Documents.of([5, 7], "cuda")
    tokens = torch.arange(12, device="cuda")[None]
    edited = tokens.clone()
    edited[0, [1, 11]] = 99
    before, after = (model(each, documents=documents)[0] for each in (tokens, edited))
    assert [torch.equal(a, b) for a, b in zip(before, after, strict=True)] == [
        True,
        *[False] * 4,
        *[True] * 6,
        False,
    ]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_row_of_128k_tokens_builds_no_time_by_time_mask(dtype):
    time, model = 1 << 17, runs.plain_model().to("cuda", dtype)
    tokens = torch.randint(256, (1, time), device="cuda")
    torch.cuda.reset_peak_memory_stats()
    model(tokens, documents=Documents.of([time - 1000, 1000], "cuda")).sum().backward()
    assert torch.cuda.max_memory_allocated() < time * time / 4  # a boolean one would take four times this


@pytest.mark.parametrize("variant", ["chunked", "compiled", "triton"])
def test_chunked_cross_entropy_equals_the_plain_one_in_float64(variant, monkeypatch):
    monkeypatch.setitem(chunked_head.LOGITS_AT_ONCE, "cuda", 256 * 50304)
    torch.manual_seed(0)
    hidden, head = (
        torch.randn(rows, 128, device="cuda").mul(0.5).bfloat16().requires_grad_() for rows in (1024, 50304)
    )
    targets = torch.randint(50304, (1024,), device="cuda").index_fill(
        0, torch.arange(0, 1024, 7).cuda(), -100
    )
    exact = [part.detach().double().requires_grad_() for part in (hidden, head)]
    expected = cross_entropy(exact[0] @ exact[1].T, targets)
    found = OPS["cross_entropy"].variants[variant].run(hidden, head, targets) / (targets >= 0).sum()
    (found + expected).backward()
    assert found.item() == pytest.approx(expected.item(), rel=1e-3)
    assert (
        relative_error(hidden.grad, exact[0].grad) < 2e-2 and relative_error(head.grad, exact[1].grad) < 2e-2
    )


@pytest.mark.parametrize(
    ("changes", "tolerance"),
    [
        ({"precision": "fp32", "compile": False}, 1e-3),
        ({"precision": "fp16", "compile": False, "micro_batch_tokens": 192, "tune": True}, 0.02),
        ({"tune": True, "recheck_every": 10}, 0.05),
        ({"activation_checkpointing": True}, 0.05),
    ],
    ids=[
        "fp32",
        "fp16 tuned, in uneven passes",
        "bf16 compiled, tuned and rechecked",
        "bf16 compiled and recomputed",
    ],
)
def test_training_follows_the_cpus_losses(start, tmp_path, changes, tolerance):
    runs.supervised(gpu_job(start, tmp_path, **changes))
    assert runs.metrics(tmp_path, "loss") == pytest.approx(start[2], abs=tolerance)
    assert start[2][-1] < start[2][0] - 2


@pytest.mark.parametrize("coarse", [False, True], ids=["Triton, eagerly", "FP8, compiled"])
def test_offered_kernels_follow_the_cpus_losses_and_a_step_waits_for_the_gpu_once(
    start, tmp_path, monkeypatch, coarse
):
    """That once is for the loss and the norms, after the last pass."""
    if before_ampere() or (coarse and not has_fp8()):
        pytest.skip("needs bf16, or FP8")
    for op in OPS.values():
        leading = [op.variants[name] for name in ["triton"] + ["fp8"] * coarse if name in op.variants]
        monkeypatch.setattr(op, "order", (*leading, *op.defaults))
    job = gpu_job(start, tmp_path, compile=coarse, micro_batch_tokens=256, recheck_every=0)
    *earlier, last = (job.schedule.step(number + 1) for number in range(job.schedule.steps))

    with runs.alone("cuda") as world:
        run = Run(job, world, Watcher(print, print, lambda: None))
        run.resume()
        losses = [run.take(step)["loss"] for step in earlier]
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                losses.append(run.take(last)["loss"])
            finally:
                torch.cuda.set_sync_debug_mode("default")

    waits = [
        f"{each.filename}:{each.lineno}" for each in caught if "called a synchronizing" in str(each.message)
    ]
    assert losses == pytest.approx(start[2], abs=0.1 if coarse else 0.05)
    assert len(waits) == 1 and "trainer.py" in waits[0], waits


def test_a_killed_rank_restarts_and_a_gpus_checkpoint_resumes_on_two_cpu_ranks(start, tmp_path):
    exact = {"precision": "fp32", "compile": False}
    runs.supervised(runs.sabotaged(gpu_job(start, tmp_path / "a", **exact), 15, signal.SIGKILL, saved=10))
    with pytest.raises(KeyboardInterrupt):
        runs.supervised(runs.sabotaged(gpu_job(start, tmp_path / "b", **exact), 15, signal.SIGTERM))
    runs.supervised(gpu_job(start, tmp_path / "b", hardware=runs.CPU, ranks=2))
    for out in (tmp_path / "a", tmp_path / "b"):
        assert runs.events(out, "resumed")[0]["step"] >= 10
        assert runs.metrics(out, "loss") == pytest.approx(start[2], abs=1e-3)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize(
    ("changes", "tolerance"),
    [
        ({"precision": "fp32", "compile": False}, 1e-3),
        ({"precision": "fp32", "compile": False, "context_ranks": 2}, 1e-3),
        ({"tensor_ranks": 2}, 0.05),
    ],
    ids=["sharded", "context ranks", "tensor ranks, in bf16 and compiled"],
)
def test_two_gpus_follow_the_cpus_losses(start, tmp_path, changes, tolerance):
    runs.supervised(gpu_job(start, tmp_path, ranks=2, **changes))
    assert runs.metrics(tmp_path, "loss") == pytest.approx(start[2], abs=tolerance)


def test_muon_in_bf16_follows_the_cpus_losses(start, tmp_path):
    runs.train_here(gpu_job(start, tmp_path / "cpu", optimizer="muon", hardware=runs.CPU))
    runs.supervised(gpu_job(start, tmp_path / "gpu", optimizer="muon", compile=False))
    expected = runs.metrics(tmp_path / "cpu", "loss")
    assert runs.metrics(tmp_path / "gpu", "loss") == pytest.approx(expected, abs=0.1)


def test_sft_then_dpo_learn_a_known_preference(start, tmp_path):
    write_chats(tmp_path / "chats.jsonl")
    write_pairs(tmp_path / "pairs.jsonl")
    shared = {"hardware": Hardware.detect(), "batch_size": 16, "validation_share": 0.2, "steps": 60}
    runs.supervised(
        runs.job_for(tmp_path / "chats.jsonl", tmp_path / "sft", "sft", base=start[1], lr=3e-3, **shared)
    )
    job = runs.job_for(
        tmp_path / "pairs.jsonl", tmp_path / "dpo", "dpo", base=tmp_path / "sft", lr=1e-3, **shared
    )
    runs.supervised(job)
    assert runs.metrics(job.out, "preference_loss")[0] == pytest.approx(math.log(2), abs=0.01)
    assert job.finished_record().stages[-1].validation["accuracy"] > 0.9


def test_running_out_of_memory_names_the_settings_and_is_not_retried(start, tmp_path):
    job = gpu_job(start, tmp_path, compile=False)
    huge = dataclasses.replace(
        job, base_folder=None, shape=job.shape.model_copy(update={"vocab_size": 1 << 31})
    )
    with pytest.raises(RunError, match=r"ran out of memory.*micro_batch_tokens"):
        runs.supervised(huge)
    assert len(runs.events(tmp_path, "started")) == 1
