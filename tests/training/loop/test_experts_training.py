"""Training a mixture of experts: on several ranks, its balance, and every stage."""

import math
import signal
from itertools import chain

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.nn.functional import cross_entropy

from tests.runs import write_jsonl
from tests.training import runs
from tests.training.loop.test_guard import Fault
from tests.training.loop.test_trainer import LONG, SHORT, packed
from tests.training.mixtures import small_mixture
from tests.training.objectives.test_dpo import PAIRS
from tests.training.objectives.test_sft import chat
from training.config.presets import load_settings
from training.loop.trainer import Trainer
from training.model.hub_files import load_model
from training.model.llama import Llama
from training.model.shape import RewardShape, ValueShape
from training.model.weights import fill
from training.objectives.next_token import next_token_loss

BIAS = "layers.1.mlp.gate.e_score_correction_bias"
RATE = 0.02
EXPERTS = {"count": 16, "per_token": 2, "ffn_width": 16, "shared": 0, "balance_rate": RATE}
MODEL = runs.SHAPE.model_dump() | {"experts": EXPERTS}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return runs.write_counting_run(tmp_path_factory.mktemp("data"))


def trainer_of(model, world, objective=next_token_loss, **changes):
    settings = load_settings("pretrain", None, {"precision": "fp32"} | changes)
    trainer, weights = Trainer(model.shape, settings, objective, world), model.state_dict()
    fill(trainer.model, lambda name, start, stop: weights[name][start:stop])
    return trainer


def by_parity():
    """Even tokens go to expert 0 and odd ones to expert 1, as the embedding's first number says."""
    model = small_mixture(shape={"layers": 1}, count=4, per_token=1)
    block = model.layers[0]
    model.embed_tokens.weight[:, 0] = torch.tensor([1.0, -1.0]).repeat(160)
    block.self_attn.o_proj.weight[0] = 0
    block.mlp.gate.weight.zero_()[:2, 0] = torch.tensor([0.2, -0.2])
    block.mlp.gate.e_score_correction_bias.zero_()
    return model


def steps_in_layouts(world, layouts):
    found = []
    for layout, changes in layouts:
        trainer = trainer_of(by_parity(), world, clip_norm=0, **changes)
        batches = [packed(document) for document in layout[world.rank]]
        trainer.measure(batches)
        trainer.backward(batches)  # as a step that is skipped
        trainer.update(gradient := trainer.backward(batches), 1e-3)
        gradients = {name: each.grad.full_tensor() for name, each in trainer.model.named_parameters()}
        found.append((gradient, gradients, dict(trainer.whole_weights())))
    return found


def test_ranks_that_use_different_experts_get_one_ranks_gradients_and_count_each_token_once():
    """Fault 6. In the second layout one rank makes two idle passes, and each block is computed twice."""
    even, odd, model = SHORT * 2, LONG * 2 % 256 + 1, by_parity().requires_grad_()
    losses = [cross_entropy(model(ids[None, :-1])[0], ids[1:], reduction="sum") for ids in (even, odd)]
    (sum(losses) / 43).backward()
    layouts = [
        ([[even], [odd]], {}),
        ([[], [even, odd]], {"activation_checkpointing": True}),
        ([[even], [odd]], {"shard_ranks": 1}),
    ]

    for gradient, gradients, weights in chain(*runs.on_ranks(2, steps_in_layouts, layouts)):
        assert gradient.loads.tolist() == [[3, 40, 0, 0]]
        assert gradient.measures == pytest.approx(
            {"loss": sum(losses).item() / 43, "expert_imbalance": 40 / (43 / 4), "idle_experts": 2}
        )
        expected = {name: parameter.grad for name, parameter in model.named_parameters()}
        torch.testing.assert_close(gradients, expected, atol=1e-5, rtol=0)
        assert gradients["layers.0.mlp.gate.weight"][:2].any(1).all()  # a lone expert's score learns too
        bias = weights["layers.0.mlp.gate.e_score_correction_bias"]
        assert bias.tolist() == pytest.approx([0.001, -0.001, 0.001, 0.001])


@pytest.mark.parametrize("kind", [RewardShape, ValueShape])
def test_whole_weights_make_the_same_model_after_a_step_in_bf16(kind):
    def squared(model, batch, _counts):
        return {"loss": model(batch.tokens).float().square().mean()}

    first, tokens = small_mixture(kind), LONG[None]
    with runs.alone() as world:
        trainer = trainer_of(first, world, squared, precision="bf16")
        trainer.update(trainer.backward([packed(SHORT, LONG)]), 1e-2)
        copy = Llama(first.shape).to(torch.bfloat16)
        copy.load_state_dict(dict(trainer.whole_weights()))
        with trainer.reading():
            assert torch.equal(copy(tokens), trainer.model(tokens))
    moves = copy.state_dict()[BIAS] - first.state_dict()[BIAS]
    assert moves.abs().tolist() == pytest.approx([0.001] * 5, abs=1e-7)  # neither rounded nor decayed


def test_on_two_ranks_no_expert_dies_and_without_balancing_some_do(data, tmp_path):
    settings = {"steps": 40, "lr": 4e-2, "model": MODEL}
    runs.supervised(runs.job_for(data, tmp_path / "on", ranks=2, **settings))
    runs.train_here(runs.job_for(data, tmp_path / "off", **settings, **{"model.experts.balance_rate": 0}))

    on, off = (runs.metrics(tmp_path / name)[-10:] for name in ("on", "off"))
    # A step of 160 tokens may pass a living expert by, but not step after step.
    assert sum(row["idle_experts"] for row in on) <= 2 and all(row["idle_experts"] for row in off)
    assert sum(row["expert_imbalance"] for row in on) < 0.7 * sum(row["expert_imbalance"] for row in off)
    assert on[-1]["validation_loss"] < 1  # the unigram entropy is over ln 64


def test_a_killed_run_and_one_resumed_on_fewer_ranks_give_the_same_average(data, tmp_path):
    settings = {"model": MODEL, "checkpoint_every": 2, "keep_checkpoints": 9}
    settings |= {"anneal": {"tokens": 4 * 160, "checkpoints": 2}}
    straight, killed = (runs.job_for(data, tmp_path / name, ranks=2, **settings) for name in "ab")
    runs.supervised(straight)
    runs.supervised(runs.sabotaged(killed, 8, signal.SIGKILL, rank=1, saved=6))
    assert runs.events(killed.out, "resumed")[0]["step"] == 6
    torch.testing.assert_close(runs.weights(killed.out), runs.weights(straight.out), atol=0, rtol=0)

    for file in ("training.json", "checkpoints/step-00000008/checkpoint.json"):
        (killed.out / file).unlink()
    runs.train_here(runs.job_for(data, killed.out, **settings))
    assert runs.events(killed.out, "resumed")[1]["step"] == 6
    torch.testing.assert_close(runs.weights(killed.out), runs.weights(straight.out), atol=5e-5, rtol=0)

    biases = [torch.zeros(16), torch.zeros(16)]
    for step, bias in zip((6, 8), biases, strict=True):
        dcp.load({"weights": {BIAS: bias}}, checkpoint_id=straight.out / f"checkpoints/step-{step:08d}")
    assert not torch.equal(*biases)
    torch.testing.assert_close(runs.weights(straight.out)[f"model.{BIAS}"], sum(biases) / 2)


def test_a_rollback_to_the_start_forgets_the_biases(data, tmp_path, monkeypatch):
    fault = Fault("layers.0.self_attn", math.nan, set(range(4, 9)), backward=False).install(monkeypatch)
    runs.train_here(runs.job_for(data, tmp_path, model=MODEL, steps=9))
    assert runs.events(tmp_path, "rolled back")[0]["step"] == 0 and len(fault.batches) == 9
    assert runs.weights(tmp_path)[f"model.{BIAS}"].abs().max() == pytest.approx(
        RATE
    )  # the ninth step's alone


def test_sft_goes_on_balancing_a_saved_mixture_and_dpo_keeps_its_biases(tmp_path):
    first = small_mixture()
    base = runs.write_model(tmp_path / "base", first.shape, first)
    chats = [{"messages": chat(pair["prompt"], pair["chosen"])} for pair in PAIRS]
    for stage, rows in (("sft", chats), ("dpo", PAIRS)):
        file = write_jsonl(tmp_path / f"{stage}.jsonl", rows)
        settings = {"steps": 4, "batch_size": 4, "lr": 2e-3, "validation_share": 0, "tune": True}
        runs.train_here(runs.job_for(file, tmp_path / stage, stage, base=base, **settings))
        losses, base = runs.metrics(tmp_path / stage, "loss"), tmp_path / stage
        assert losses[-1] < 0.9 * losses[0]
    assert runs.metrics(base, "preference_loss")[0] == pytest.approx(math.log(2))
    assert load_model(str(base))[0].shape == first.shape
    tuned, aligned = (runs.weights(tmp_path / stage)[f"model.{BIAS}"] for stage in ("sft", "dpo"))
    assert torch.equal(aligned, tuned) and not torch.equal(tuned, first.state_dict()[BIAS])
