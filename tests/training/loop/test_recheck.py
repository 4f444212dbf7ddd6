"""A sampled step is compared with the references: it changes nothing, and it stops on corruption."""

import runpy
from collections import Counter
from functools import partial

import pytest
import torch

from core.errors import RunError
from tests.training import runs
from tests.training.mixtures import EXPERTS
from tests.training.tuning.isolation import faults
from training.accounts.kernels import read_kernels
from training.loop import recheck
from training.loop.run import Run, Watcher
from training.loop.saving.state import checkpoint_steps
from training.loop.trainer import Trainer
from training.model.weights import local
from training.ops.attention import attend
from training.ops.op import Variant
from training.ops.swiglu import swiglu
from training.tuning.isolation import fusion, shrink
from training.tuning.rechecking.replay import Replay

SMALL = runs.SHAPE.model_dump() | {"layers": 1, "width": 32, "ffn_width": 36}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return runs.write_counting_run(tmp_path_factory.mktemp("data"), documents=40, validation=0)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """A variant that is caught here is banned from it."""
    monkeypatch.setenv("CRAWLMILL_KERNELS", str(tmp_path_factory.mktemp("kernels")))


def job_for(data, out, **changes):
    settings = {"model": SMALL, "steps": 3, "batch_tokens": 64, "recheck_every": 1, "tune": False}
    return runs.job_for(data, out, **settings | changes)


def started(job, world):
    job.out.mkdir(exist_ok=True)
    run = Run(job, world, Watcher(print, print, lambda: None))
    run.resume()
    return run


def test_one_step_in_each_stretch_is_sampled_at_a_place_that_the_seed_decides():
    sampled = [step for step in range(1, 2001) if recheck.is_sampled(step, 10, seed=0)]
    assert [(step - 1) // 10 for step in sampled] == list(range(200))
    assert len(Counter(step % 10 for step in sampled)) == 10
    assert sampled != [step for step in range(1, 2001) if recheck.is_sampled(step, 10, seed=1)]
    assert not recheck.is_sampled(1, 0, seed=0)


@pytest.mark.parametrize(
    ("changes", "doubted"),
    [
        ({"precision": "fp16", "activation_checkpointing": True}, False),
        ({"precision": "bf16", "model": SMALL | {"experts": EXPERTS}, "steps": 2}, True),
    ],
)
def test_it_changes_no_bit_of_a_run_even_with_a_second_opinion(data, tmp_path, monkeypatch, changes, doubted):
    if doubted:
        monkeypatch.setattr(recheck, "WIDEST_TOLERANCE", 0)
    outs = tmp_path / "without", tmp_path / "with"
    for every, out in enumerate(outs):
        runs.train_here(job_for(data, out, recheck_every=every, **changes))
    torch.testing.assert_close(*map(runs.weights, outs), atol=0, rtol=0)
    for name in ("loss", "grad_norm", "tokens", "loss_scale", "expert_imbalance"):
        assert runs.metrics(outs[0], name) == runs.metrics(outs[1], name)
    passed = runs.events(outs[1], "rechecked")
    assert [event["step"] for event in passed] == runs.metrics(outs[1], "step")
    assert all(event["gap"] > 0 and ("second_opinion" in event) == doubted for event in passed)
    assert not runs.events(outs[0], "rechecked")


def test_its_time_is_no_part_of_the_steps(data, tmp_path, monkeypatch):
    now, backward = [0], Trainer.backward

    def taking_a_second(*arguments):
        now[0] += 1
        return backward(*arguments)

    monkeypatch.setattr(Trainer, "backward", taking_a_second)
    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    with runs.alone() as world:
        run = started(job := job_for(data, tmp_path), world)
        assert run.take(job.schedule.step(1))["tokens_per_second"] == 64
    assert run.state.useful_seconds == runs.events(tmp_path, "rechecked")[0]["seconds"] == 1


def test_a_kernel_that_goes_wrong_later_stops_the_run_and_is_then_left_out(data, tmp_path, monkeypatch):
    library, update = swiglu.variants["library"], Trainer.update
    late = Variant("library", lambda *arguments: (faults.LAST_TILE if late_by else library).run(*arguments))
    late_by, job = [], job_for(data, tmp_path, tune=True, checkpoint_every=1)
    monkeypatch.setitem(swiglu.variants, "library", late)
    monkeypatch.setattr(Trainer, "update", lambda *arguments: (update(*arguments), late_by.append(1)))
    with pytest.raises(RunError, match=r"at step 2, .*\nOn rank 0, swiglu \(library\) is wrong") as error:
        runs.train_here(job)
    assert "Step 1 was the last to pass" in str(error.value) and "now rejects" in str(error.value)
    assert late_by == checkpoint_steps(tmp_path) == runs.metrics(tmp_path, "step") == [1]
    [event] = runs.events(tmp_path, "corruption")
    assert (event["step"], event["cause"], event["op"], event["last_passed"]) == (2, "kernel", "swiglu", 1)

    late_by.clear()  # so that it passes the tuner again
    runs.train_here(other := job_for(data, tmp_path / "other", tune=True, steps=1, batch_tokens=32))
    assert read_kernels(other.out / "kernels.json").winners["swiglu"] == "reference"

    late_by.clear()
    monkeypatch.setenv("CRAWLMILL_KERNELS", str(tmp_path / "empty"))
    runs.train_here(job_for(data, tmp_path, tune=True, micro_batch_tokens=32))
    assert read_kernels(tmp_path / "kernels.json").winners["swiglu"] == "reference"
    assert [event["step"] for event in runs.events(tmp_path, "rechecked")] == [1, 2, 3]


def test_a_kernel_that_is_right_only_one_call_at_a_time_stops_the_run(data, tmp_path, monkeypatch):
    monkeypatch.setattr(swiglu, "order", (faults.SHARED_WORKSPACE,))
    with pytest.raises(RunError, match="Each call is right alone"):
        runs.train_here(job_for(data, tmp_path, model=SMALL | {"layers": 2}))


def test_a_gap_that_was_explained_is_not_doubted_again(data, tmp_path, monkeypatch):
    monkeypatch.setitem(recheck.TOLERANCES, "bf16", 1e-4)
    runs.train_here(job_for(data, tmp_path, precision="bf16", steps=2))
    assert ["second_opinion" in event for event in runs.events(tmp_path, "rechecked")] == [True, False]


def test_one_flipped_bit_in_a_gradient_is_laid_to_the_hardware(data, tmp_path, monkeypatch):
    gradient = Run._gradient

    def flipping(run, batches):
        result = gradient(run, batches)
        local(run.trainer.parameters["layers.0.mlp.up_proj.weight"].grad).view(torch.int32)[3, 5] ^= 1 << 30
        return result

    monkeypatch.setattr(Run, "_gradient", flipping)
    with pytest.raises(RunError, match=r"up_proj.weight is off.*\nIt did not repeat.*gradients of rank 0"):
        runs.train_here(job_for(data, tmp_path))


def test_miscompiled_blocks_stop_the_run_and_sound_ones_pass_a_second_opinion(data, tmp_path, monkeypatch):
    monkeypatch.setattr(swiglu, "order", ())  # its reference has the sigmoid
    monkeypatch.setattr(fusion, "MOST_HALVINGS", 0)
    monkeypatch.setattr(shrink, "MOST_COMPILED_TRIALS", 0)
    torch_compile, changes = torch.compile, {"compile": True, "mask": "causal", "steps": 1}
    torch.compiler.reset()
    with monkeypatch.context() as patch:
        patch.setattr(torch, "compile", partial(torch_compile, backend="eager"))
        patch.setattr(recheck, "WIDEST_TOLERANCE", 0)
        runs.train_here(job_for(data, tmp_path / "sound", **changes))
    assert "second_opinion" in runs.events(tmp_path / "sound", "rechecked")[0]

    monkeypatch.setattr(torch, "compile", partial(torch_compile, backend=faults.tanh_for_sigmoid))
    with pytest.raises(RunError, match=r"compiled blocks are wrong.*Fusion is at fault.*\n.*compile=false"):
        runs.train_here(job_for(data, tmp_path / "wrong", **changes))
    with pytest.raises(SystemExit, match=r"block \(compiled\) is wrong"):
        runpy.run_path(runs.events(tmp_path / "wrong", "corruption")[0]["script"])


def _faults_on_the_second_rank(world, job):
    run, messages, flips = started(job, world), [], [1] * world.rank

    def flip(_module, _arguments, x):
        return x * 1.5 if flips and swiglu.interceptor is None and flips.pop() else x

    run.trainer.model.layers[0].input_layernorm.register_forward_hook(flip)
    for step in (1, 2, 3):
        swiglu.order = (faults.LAST_TILE,) if (step, world.rank) == (3, 1) else swiglu.defaults
        try:
            run.take(job.schedule.step(step))
        except RunError as error:
            messages.append(str(error))
    return messages, run.state.updates


def test_two_ranks_stop_together_and_name_the_one_at_fault(data, tmp_path):
    first, second = runs.on_ranks(2, _faults_on_the_second_rank, job_for(data, tmp_path, ranks=2))
    (hardware, kernel), updates = first
    assert first == second and updates == 1
    assert "at step 1" in hardware and "activations of rank 1." in hardware
    assert "On rank 1, swiglu (last_tile) is wrong" in kernel and "Step 2 was the last" in kernel
    with pytest.raises(SystemExit, match="is wrong"):
        runpy.run_path(runs.events(tmp_path, "corruption")[1]["script"])


def test_with_no_memory_for_the_references_it_says_so_and_goes_on(data, tmp_path, monkeypatch):
    def refuse(_gradient):
        raise torch.OutOfMemoryError

    def too_large(*arguments):
        """In the backward pass, when the later layers already have gradients."""
        (output := attend.variants["sdpa"].run(*arguments)).register_hook(refuse)
        return output

    runs.train_here(job_for(data, tmp_path / "without", recheck_every=0, steps=2))
    monkeypatch.setattr(attend, "reference", Variant("reference", too_large))
    said = runs.train_here(job_for(data, tmp_path / "with", steps=2))
    assert said[0].startswith("Step 1 is not rechecked. The references ran out of memory")
    torch.testing.assert_close(*(runs.weights(tmp_path / out) for out in ("with", "without")), atol=0, rtol=0)

    # A rank with peers cannot leave a pass, so it fails as a restart can mend, and the next attempt goes on.
    monkeypatch.setattr("torch.distributed.fsdp.FSDPModule.reset_iter_state", None, raising=False)
    job = job_for(data, tmp_path / "restarted", steps=2)
    with pytest.raises(RuntimeError, match="goes on without it"):
        runs.train_here(job)
    assert runs.train_here(job)[0].startswith("No step is rechecked.") and job.finished_record()


def test_long_rows_get_the_reference_attention_in_fewer_layers_by_turns(data, tmp_path, monkeypatch):
    seen, reference = [], attend.reference.run
    job = job_for(data, tmp_path, model=SMALL | {"layers": 4}, sequence_length=64)
    with runs.alone() as world:
        run = started(job, world)
        for step, layers in ((1, {1, 3}), (2, {0, 2})):
            replay = Replay(run.trainer, run.feed.batches(step), step, 1)
            spy = lambda *arguments, replay=replay: (seen.append(replay._layer), reference(*arguments))[1]  # noqa: E731
            monkeypatch.setattr(attend, "reference", Variant("reference", spy))
            assert replay.by_references() and set(seen) == layers
            seen.clear()
