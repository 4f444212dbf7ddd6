"""Tuning as a run meets it: its record, the cache, other ranks and the compiled block."""

import dataclasses
import json
import shutil
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch.nn.functional import silu

from core.errors import UsageError
from tests.training import runs
from tests.training.tuning.planted import miscompiling_backend
from training.accounts.kernels import read_kernels, winners_in
from training.launch.folder import claimed
from training.loop.world import World
from training.ops.catalogue import OPS
from training.ops.op import Variant
from training.ops.swiglu import swiglu
from training.tuning.autotuner import cache, tuner
from training.tuning.autotuner.contest import Referee
from training.tuning.autotuner.workload import Workload
from training.tuning.before_training import tuned

job_for = partial(runs.job_for, tune=True)
TUNING = "Proving and timing the kernels at this model's shapes."


def too_large(gate, up):
    return 1.01 * silu(gate) * up


WRONG = Variant("too_large", too_large)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return runs.write_counting_run(tmp_path_factory.mktemp("data"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CRAWLMILL_KERNELS", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def one_op(monkeypatch):
    """Where the others would only cost time."""
    calls = Workload.calls
    monkeypatch.setattr(Workload, "calls", lambda workload: {"swiglu": calls(workload)["swiglu"]})


def with_wrong_default(variant=WRONG):
    defaults = (variant, *swiglu.defaults)
    variants = {each.name: each for each in defaults}
    return mock.patch.multiple(swiglu, defaults=defaults, order=defaults, variants=variants)


class Lone(World):
    def gather(self, value):
        return [value]


def tune(job, world=None):
    """What it said, the job that it gave, and the orders in force meanwhile."""
    said = []
    claim = nullcontext() if world else claimed(job)
    with claim, tuned(job, world or Lone(0, 1, torch.device("cpu")), said.append, lambda: None) as given:
        return said, given, {name: [variant.name for variant in op.order] for name, op in OPS.items()}


def test_a_run_with_a_wrong_default_equals_an_untuned_one_with_the_right_default(data, tmp_path):
    runs.train_here(job_for(data, tmp_path / "plain", steps=2, tune=False))
    with with_wrong_default():
        said = runs.train_here(job_for(data, tmp_path / "out", steps=2))
        assert swiglu.order[0] is WRONG
    torch.testing.assert_close(
        runs.weights(tmp_path / "out"), runs.weights(tmp_path / "plain"), rtol=0, atol=0
    )
    [script] = (tmp_path / "out/faults").glob("*/*.py")
    assert any(
        line.startswith("Rejected swiglu (too_large) as wrong") and str(script) in line for line in said
    )
    assert winners_in(tmp_path / "out")["swiglu"] == "library" and winners_in(tmp_path / "plain") == {}


def test_tuning_leaves_the_random_state_alone_and_outlives_the_isolator(data, tmp_path, one_op, monkeypatch):
    monkeypatch.setattr(tuner, "isolate", mock.Mock(side_effect=KeyError("lost")))
    state = torch.get_rng_state()
    with with_wrong_default(Variant("noisy", lambda gate, up: gate * torch.rand_like(up))):
        said, _, orders = tune(job_for(data, tmp_path / "out"))
    assert "The isolator failed" in said[-1] and orders["swiglu"] == ["library", "reference"]
    assert torch.equal(state, torch.get_rng_state())


def test_the_cache_serves_only_the_same_shapes_type_and_versions(data, tmp_path, one_op, monkeypatch):
    def tunes(name, **changes):
        return TUNING in tune(job_for(data, tmp_path / name, **changes))[0]

    assert tunes("a") and not tunes("b", lr=1e-3, seed=1)
    assert tunes("c", batch_tokens=64) and tunes("d", precision="bf16")
    with mock.patch.object(torch, "get_num_threads", lambda: 99):
        assert tunes("e")
    monkeypatch.setattr(cache, "_versions", partial(dict, cache._versions(), torch="1.0"))
    assert tunes("f")


def test_a_resumed_run_keeps_its_choices_without_the_cache(data, tmp_path, folder, one_op):
    job, hold = job_for(data, tmp_path / "out"), Referee.hold
    unusual = {"order": ["reference", "library"]}
    with mock.patch.object(Referee, "hold", lambda *given: hold(*given).model_copy(update=unusual)):
        tune(job)
    shutil.rmtree(folder)
    said, _, orders = tune(job)
    assert said == [] and orders["swiglu"] == unusual["order"]
    said, _, orders = tune(job_for(data, job.out, micro_batch_tokens=32))
    assert "differ from the last attempt's" in said[1] and orders["swiglu"] == ["library", "reference"]


DAMAGE = {
    "cut": lambda text: text[:100],
    "empty": lambda text: "",
    "foreign": lambda text: '["another program"]',
    "edited": lambda text: text.replace('"library"', '"unknown"'),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_cache_and_record_are_rebuilt_with_a_word(data, tmp_path, folder, one_op, damage):
    tune(job := job_for(data, tmp_path / "out"))
    files = [job.out / "kernels.json", *folder.iterdir()]
    for file in files:
        file.write_text(damage(file.read_text()))
    assert tune(job)[0][:3] == [*(f"{file} is damaged or foreign, and is rebuilt." for file in files), TUNING]
    assert [read_kernels(file).winners for file in files] == [{"swiglu": "library"}] * 2


def test_a_newer_versions_record_is_refused_and_kept(data, tmp_path, one_op):
    tune(job := job_for(data, tmp_path / "out"))
    record = job.out / "kernels.json"
    record.write_text(newer := json.dumps(json.loads(record.read_text()) | {"format_version": 2}))
    with pytest.raises(UsageError, match="newer crawlmill"):
        tune(job)
    assert record.read_text() == newer


def test_another_shapes_file_is_foreign(data, tmp_path, folder, one_op):
    tune(job_for(data, tmp_path / "a"))
    [ours] = folder.iterdir()
    tune(job_for(data, tmp_path / "b", batch_tokens=64))
    next(file for file in folder.iterdir() if file != ours).replace(ours)
    assert "damaged or foreign" in tune(job_for(data, tmp_path / "c"))[0][0]


def test_of_two_runs_that_tune_at_once_the_first_to_finish_decides(data, tmp_path, one_op):
    hold = Referee.hold

    def overtaken(*given):
        with mock.patch.object(Referee, "hold", hold):
            tune(job_for(data, tmp_path / "quick"))
        return hold(*given).model_copy(update={"order": ["reference", "library"]})

    with mock.patch.object(Referee, "hold", overtaken):
        assert tune(job_for(data, tmp_path / "slow"))[2]["swiglu"] == ["library", "reference"]


def test_a_passing_failure_is_not_cached(data, tmp_path, one_op):
    run = mock.Mock(side_effect=MemoryError())
    with with_wrong_default(Variant("hungry", run)):
        assert "hungry" not in tune(job_for(data, tmp_path / "a"))[2]["swiglu"]
        run.side_effect = swiglu.reference.run
        assert tune(job_for(data, tmp_path / "b"))[2]["swiglu"][0] == "hungry"


def test_an_unwritable_cache_and_an_idle_fp8_are_said_once(data, tmp_path, folder):
    folder.touch()
    said, *_ = tune(job_for(data, tmp_path / "out", fp8=True))
    assert sum("cannot be written" in line for line in said) == 1
    assert said[-1].startswith("fp8=true has no effect: FP8 needs a GPU")
    said, *_ = tune(job_for(data, tmp_path / "out", fp8=True, tune=False))
    assert "no effect with tune=false" in said[0] and not (tmp_path / "out/kernels.json").exists()


def tune_with_a_bad_second_device(world, job, folder):
    variant = WRONG if world.rank else dataclasses.replace(WRONG, run=swiglu.reference.run)
    with with_wrong_default(variant), mock.patch.dict("os.environ", CRAWLMILL_KERNELS=str(folder)):
        said, _, orders = tune(job, world)
    return said, orders


def test_what_one_rank_rejects_no_rank_runs(data, tmp_path, folder):
    job = job_for(data, tmp_path / "out", ranks=2)
    (said, first), (unsaid, second) = runs.on_ranks(2, tune_with_a_bad_second_device, job, folder)
    assert first == second and first["swiglu"] == ["library", "reference"]
    assert unsaid == [] and Path(said[-1].split()[-1]).is_file()  # the second rank's script


def test_a_recomputed_block_is_proven_with_the_variants_that_have_won(data, tmp_path, one_op, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function: function)  # as dynamo does after a graph break
    saves_more = Variant("saves_more", lambda gate, up: 1.01 * swiglu.reference.run(gate, up))
    monkeypatch.setattr(tuner, "isolate", mock.Mock(return_value=""))
    with with_wrong_default(saves_more):
        _, job, _ = tune(job_for(data, tmp_path / "out", compile=True, activation_checkpointing=True))
    assert job.settings.compile


def refusing_backend(_graph, _inputs):
    raise RuntimeError("no compiler")


EXPERTS = {"model.experts": {"count": 4, "per_token": 2, "ffn_width": 16}, "precision": "bf16"}


@pytest.mark.parametrize(
    ("backend", "changes", "verdict"),
    [("eager", EXPERTS, "proven"), (miscompiling_backend, {}, "wrong"), (refusing_backend, {}, "failed")],
)
def test_a_block_that_compiles_wrongly_or_not_at_all_runs_eagerly(
    data, tmp_path, monkeypatch, backend, changes, verdict
):
    monkeypatch.setattr(Workload, "calls", lambda _: {})
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    monkeypatch.setattr(tuner, "isolate", lambda case, *_: f"Isolated {case.op.name}.")
    said, job, _ = tune(job_for(data, tmp_path / "out", compile=True, mask="causal", **changes))
    [block] = read_kernels(job.out / "kernels.json").ops.values()
    assert block.entries["compiled"].verdict == verdict and job.settings.compile == (verdict == "proven")
    assert ("compile=false" in said[-1]) == (verdict != "proven")
    assert (block.entries["compiled"].diagnosis == "Isolated block.") == (verdict == "wrong")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_proves_every_variant_that_suits_it_and_the_compiled_block(data, tmp_path):
    from training.launch.hardware import Hardware

    job = job_for(data, tmp_path / "out", hardware=Hardware.detect(), fp8=True)
    with runs.alone("cuda") as world:
        _, given, _ = tune(job, world)
    contests = read_kernels(job.out / "kernels.json").ops.values()
    verdicts = {entry.verdict for contest in contests for entry in contest.entries.values()}
    assert verdicts <= {"proven", "unsuited", "off"} and given.settings.compile == job.settings.compile
