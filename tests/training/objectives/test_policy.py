"""PPO's and GRPO's losses and advantages, against arithmetic and TRL."""

import dataclasses
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.training.models import in_transformers, random_tokens, saved, small_model
from tests.training.shards import byte_tokenizer
from training.config.rl_settings import GrpoSettings, PpoSettings
from training.data.batch import Batch, Counts
from training.objectives.policy import Policy, grpo_loss, ppo_loss
from training.rl.advantages import gae, group_advantages
from training.rl.episode import Episode
from training.rl.experience import plain_batch, training_batches


@dataclasses.dataclass
class Known:
    """A policy whose chances and values at the written tokens are given."""

    chances: list
    values: list

    def read(self, model, batch, text=False):
        found = torch.zeros(2, batch.counts.tokens or 4)
        if batch.names:
            found[:, batch.targets[0] >= 0] = torch.stack(
                [torch.tensor(self.chances).log(), torch.tensor(self.values)]
            )
        return found


def episode(chances, reward, reference=None, values=()):
    written, logs = list(range(2, 2 + len(chances))), np.log([chances, reference or chances]).tolist()
    return Episode(1, [7] * (2 + len(chances)), [], written, *logs, list(values), reward)


def one_batch(groups, settings):
    (batch,) = training_batches(groups, settings, 10**6, lambda sums: sums)
    return batch


def test_group_advantages_by_hand():
    """With fault 19: equal rewards, and a lone one among missing ones, teach nothing."""
    assert group_advantages([1, 0, 0, 1]) == pytest.approx([0.866, -0.866, -0.866, 0.866], abs=1e-3)
    assert group_advantages([3, None, 1]) == pytest.approx([0.707, 0, -0.707], abs=1e-3)
    for rewards in ([1, 1, 1], [0.1] * 3, [1, None, None], [None] * 3):
        assert group_advantages(rewards) == [0, 0, 0]


@given(
    st.lists(st.tuples(st.floats(-9, 9), st.floats(-9, 9)), min_size=1, max_size=9),
    st.floats(0.1, 1),
    st.floats(0, 1),
)
def test_gae_is_the_weighted_mean_of_the_k_step_estimates(steps, discount, trace):
    """The paper's definition, in which the last estimate takes the weight of all later ones."""
    rewards, values = (np.array(column) for column in zip(*steps, strict=True))
    expected = []
    for start in range(len(steps)):
        left, later = len(steps) - start, [*values[start:], 0]
        estimates = [
            rewards[start : start + k] @ discount ** np.arange(k) + discount**k * later[k] - later[0]
            for k in range(1, left + 1)
        ]
        weights = [(1 - trace) * trace**k for k in range(left - 1)] + [trace ** (left - 1)]
        expected.append(np.dot(weights, estimates))
    assert gae(rewards, values, discount, trace) == pytest.approx(expected, abs=1e-9)


def test_ppo_by_hand():
    settings = PpoSettings(kl_weight=0.5, gae_lambda=0.5, value_weight=0.1, clip=0.2)
    # The first token is e^2 times likelier than under the reference, so it costs 1. Rewards: [-1, 4], [1].
    first = episode([0.5, 0.5], 4, [0.5 / math.e**2, 0.5], values=[1, 2])
    # Surprises: [-1 + 2 - 1, 4 - 2] and [1 - 1]. Advantages: [0 + 2 / 2, 2] and [0], or [0, 1, -1] whitened.
    unscored = episode([0.5], None, values=[9])
    batch = one_batch([[first], [unscored], [episode([0.5], 1, values=[1])]], settings)
    written = batch.targets[0] >= 0
    assert batch.experience.advantages[written].tolist() == pytest.approx([0, 1, -1], abs=1e-3)
    assert batch.experience.returns[written].tolist() == pytest.approx([2, 4, 1])

    # Ratios: [1, 1.5, 1.5]. The gain of the second is clipped to 1.2; the third's loss is not.
    terms = ppo_loss(None, batch, batch.counts, Known([0.5, 0.75, 0.75], [2.0, 1.0, 2.0]), settings)

    assert terms["policy_loss"].item() == pytest.approx((0 - 1.2 + 1.5) / 3, abs=1e-3)
    assert terms["value_loss"].item() == pytest.approx((0 + 9 + 1) / 2 / 3)
    assert terms["loss"].item() == pytest.approx(0.1 + 0.1 * 5 / 3, abs=1e-3)
    assert terms["clipped"].item() == pytest.approx(1 / 3)


def test_pretraining_text_adds_its_weighted_cross_entropy_and_nothing_else():
    text, step = plain_batch([episode([1, 1], 0)]), Counts(targets=5, text_targets=4)
    policy, settings = Known([1 / 2, 1 / 8], [3.0, 3.0]), PpoSettings(pretrain_weight=3)

    terms = ppo_loss(None, text, step, policy, settings)

    assert terms.pop("pretrain_loss").item() == pytest.approx(math.log(2))
    assert terms.pop("loss").item() == pytest.approx(3 * math.log(2)) and not any(terms.values())
    assert not any(ppo_loss(None, Batch.idle(), step, policy, settings).values())


@pytest.mark.parametrize(
    ("changes", "gain"),
    [({}, 1.2 + 0.5 - 0.8), ({"loss": "cispo", "max_ratio": 1.5}, (-1.5 - 0.5 * 3 + 0.5 * 3) * math.log(2))],
)
def test_grpo_by_hand(changes, gain):
    """Ratios [2, 1/2, 1/2] with advantages [+, +, -] / sqrt(2). Only the first differs from the reference."""
    settings = GrpoSettings(kl_weight=0.1, **changes)
    group = [episode([1 / 4, 1 / 4], 1, [1 / 4, 1 / 8]), episode([1 / 4], 0, [1 / 8])]
    batch = one_batch([group], settings)

    terms = grpo_loss(None, batch, batch.counts, Known([1 / 2, 1 / 8, 1 / 8], [0.0] * 3), settings)

    kl = 2 * (0.5 - math.log(0.5) - 1) / 3
    assert terms["kl"].item() == pytest.approx(kl)
    assert terms["loss"].item() == pytest.approx(-gain / math.sqrt(2) / 3 + 0.1 * kl, abs=1e-4)


@pytest.mark.parametrize("kind", ["grpo", "cispo", "ppo"])
def test_loss_and_gradients_equal_trls(tmp_path, kind):
    """TRL has no PPO trainer, but its GRPO takes per-token advantages, which gives PPO's policy term."""
    from datasets import Dataset
    from transformers import AutoTokenizer
    from trl import GRPOConfig, GRPOTrainer

    model, chance, lengths = small_model().requires_grad_(), np.random.default_rng(0), [5, 2, 4, 1]
    policy, ids = Policy(model.shape.vocab_size, 0.7), random_tokens(4, 8)
    episodes = [
        Episode(1, ids[n, : 3 + size].tolist(), [], [*range(3, 3 + size)]) for n, size in enumerate(lengths)
    ]
    for each, reward in zip(episodes, (1.0, 0.0, 0.5, 2.0), strict=True):
        now = policy.read(model, plain_batch([each]))[0][2:].detach().numpy()
        each.log_probs, each.reference = (now + chance.normal(0, 0.9, (2, len(now)))).tolist()
        each.reward, each.values = reward, chance.normal(size=len(now)).tolist()
    settings = (
        PpoSettings(value_weight=0)
        if kind == "ppo"
        else GrpoSettings(loss=kind.replace("grpo", "clip"), max_ratio=1.3)
    )
    whole, parts = (
        one_batch([episodes], settings),
        training_batches([episodes], settings, 12, lambda sums: sums),
    )
    objective = ppo_loss if kind == "ppo" else grpo_loss
    terms = [objective(model, part, whole.counts, policy, settings) for part in (*parts, Batch.idle())]
    (loss := sum(each["loss"] for each in terms)).backward()

    twin = in_transformers(saved(model, tmp_path / "model", byte_tokenizer().for_chat())).requires_grad_()
    config = GRPOConfig(
        str(tmp_path / "trl"),
        loss_type="cispo" if kind == "cispo" else "dapo",
        epsilon_high=1.3 if kind == "cispo" else None,
        beta=0.0 if kind == "ppo" else 0.04,
        use_bias_correction_kl=True,
        temperature=0.7,
        use_cpu=True,
        bf16=False,
        report_to="none",
    )
    prompts, tokenizer = (
        Dataset.from_dict({"prompt": ["a"]}),
        AutoTokenizer.from_pretrained(tmp_path / "model"),
    )
    trl = GRPOTrainer(twin, lambda completions, **_: [0.0], config, prompts, processing_class=tokenizer)
    mask = torch.arange(5) < torch.tensor(lengths)[:, None]
    old, reference, advantages, _ = (
        torch.zeros(4, 5).masked_scatter(mask, known[whole.targets[0] >= 0]) for known in whole.experience
    )
    inputs = {
        "prompt_ids": ids[:, :3],
        "prompt_mask": torch.ones(4, 3, dtype=torch.long),
        "completion_ids": ids[:, 3:],
        "completion_mask": mask.long(),
        "advantages": advantages,
        "old_per_token_logps": old,
        "ref_per_token_logps": reference,
        "num_items_in_batch": mask.sum().float(),
    }
    (expected := trl.compute_loss(twin.eval(), inputs)).backward()

    assert len(parts) > 1 and 0 < sum(each["clipped"] for each in terms) < 1
    assert loss.item() == pytest.approx(expected.item(), abs=1e-5)
    for name, parameter in twin.named_parameters():
        ours = model.get_parameter(name.removeprefix("model."))
        torch.testing.assert_close(ours.grad, parameter.grad, atol=1e-5, rtol=1e-3)
