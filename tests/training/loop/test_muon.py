"""Muon against torch's own, the singular value decomposition, and one rank."""

import pytest
import torch

from tests.training import runs
from tests.training.loop.test_trainer import LONG, SHORT, packed
from training.config.presets import load_settings
from training.loop.muon import orthogonalised
from training.loop.trainer import Trainer
from training.model.shape import Experts
from training.model.weights import fill, random_rows
from training.objectives.next_token import next_token_loss

LR, STEPS = 1e-2, 3
MIXTURE = runs.SHAPE.model_copy(
    update={"experts": Experts(count=3, per_token=2, ffn_width=15, dense_layers=1, balance_rate=0)}
)


@pytest.mark.parametrize("sizes", [(8, 20), (20, 8)])
def test_each_singular_value_follows_the_quintic_and_zeros_stay_zeros(sizes):
    matrices = torch.randn(3, *sizes, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    matrices[1] *= 1000
    matrices[2] = 0
    left, values, right = torch.linalg.svd(matrices[:2], full_matrices=False)
    values = values / values.norm(dim=1, keepdim=True)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5

    found = orthogonalised(matrices)

    torch.testing.assert_close(found[:2], 0.2 * 20**0.5 * left @ values.diag_embed() @ right)
    assert not found[2].any()


def moves(world, shape, steps=STEPS, **layout):
    """How far each weight went, and its last gradient."""
    changes = {"precision": "fp32", "clip_norm": 0, "optimizer": "muon", "adam_eps": 1e-4}
    trainer = Trainer(shape, load_settings("pretrain", None, changes | layout), next_token_loss, world)
    fill(trainer.model, random_rows(trainer.model, 0, world.device))
    first = {name: value.clone() for name, value in trainer.whole_weights()}
    for _ in range(steps):
        trainer.update(
            trainer.backward(
                [packed(each) for each in (SHORT, LONG)[trainer.share.rank :: trainer.share.ranks]]
            ),
            LR,
        )
    gradients = {name: value.grad.full_tensor() for name, value in trainer.model.named_parameters()}
    return {name: value - first[name] for name, value in trainer.whole_weights()}, gradients


def test_steps_follow_torchs_muon_and_adamw():
    """torch iterates in bf16, which leaves a few percent."""
    model = runs.plain_model()
    named = dict(model.named_parameters())
    first = {name: value.detach().clone() for name, value in named.items()}
    inner = [value for name, value in named.items() if name.startswith("layers.") and value.dim() == 2]
    norms = {"params": [value for value in named.values() if value.dim() == 1], "weight_decay": 0}
    optimizers = [
        torch.optim.Muon(inner, LR, weight_decay=0.1, momentum=0.95, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([{"params": [model.embed_tokens.weight]}, norms], LR, (0.9, 0.95), 1e-4, 0.1),
    ]
    for _ in range(STEPS):
        model.zero_grad()
        batch = packed(SHORT, LONG)
        next_token_loss(model, batch, batch.counts)["loss"].backward()
        for optimizer in optimizers:
            optimizer.step()

    with runs.alone() as world:
        found, _ = moves(world, runs.SHAPE)

    for name, value in named.items():
        expected = value.detach() - first[name]
        assert (found[name] - expected).norm() < 0.08 * expected.norm(), name


def moves_in_each_layout(world):
    layouts = [{}, {"tensor_ranks": 2}, {"tensor_ranks": 2, "context_ranks": 2}]
    return [moves(world, MIXTURE, **layout)[0] for layout in layouts]


def test_four_ranks_equal_one_in_any_layout_and_each_expert_is_its_own_matrix():
    name = "layers.1.mlp.experts.up_proj.weight"
    with runs.alone() as world:
        expected, _ = moves(world, MIXTURE)
        moved, gradients = moves(world, MIXTURE, steps=1)

    for found in runs.on_ranks(4, moves_in_each_layout)[-1]:
        torch.testing.assert_close(found, expected, atol=2e-5, rtol=0)
    decay = 0.1 * runs.plain_model(MIXTURE).get_parameter(name)
    alone = torch.cat([orthogonalised(part[None])[0] for part in gradients[name].chunk(3)])
    torch.testing.assert_close(moved[name], -LR * (alone + decay), atol=1e-5, rtol=0)


def test_a_run_learns_and_resumes_to_the_same_weights(tmp_path):
    data, out = runs.write_counting_run(tmp_path / "data"), tmp_path / "out"
    job = runs.job_for(data, out, optimizer="Muon", steps=12, checkpoint_every=6, lr=2e-2)
    runs.train_here(job)
    whole, losses = runs.weights(out), runs.metrics(out, "loss")
    (out / "checkpoints/step-00000012/checkpoint.json").unlink()

    said = runs.train_here(job)

    assert losses[-1] < losses[0] / 2
    assert any("Resuming from step 6" in line for line in said)
    torch.testing.assert_close(runs.weights(out), whole, atol=0, rtol=0)
