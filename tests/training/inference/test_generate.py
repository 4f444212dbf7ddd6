import math

import numpy as np
import pytest
import torch

from core.errors import RunError, UsageError
from tests.training.models import random_tokens, small_model
from tests.training.shards import byte_tokenizer
from training.inference.generate import Sampling, generate

PROMPTS = [random_tokens(length, seed=length).tolist() for length in (1, 17, 6)]


class Stopping:
    """All that generation asks of a tokenizer."""

    def __init__(self, *stop_ids, vocab_size=256):
        self.stop_ids, self.vocab_size = stop_ids, vocab_size


def naive(model, prompt, count, vocab_size=256):
    """Greedy, with no cache, batch or padding."""
    ids = list(prompt)
    for _ in range(count):
        ids.append(int(model(torch.tensor([ids]))[0, -1, :vocab_size].argmax()))
    return ids[len(prompt) :]


@pytest.mark.parametrize("prompts", [PROMPTS[:1], PROMPTS[1:2] * 2, PROMPTS])
def test_cached_and_batched_generation_equals_the_naive_decoder(prompts):
    model = small_model()

    assert generate(model, prompts, Stopping(), 12) == [naive(model, prompt, 12) for prompt in prompts]


def test_long_prompts_are_read_in_pieces(monkeypatch):
    monkeypatch.setattr("training.inference.generate.PROMPT_TOKENS_AT_ONCE", 15)
    model = small_model()

    assert generate(model, PROMPTS, Stopping(), 4) == [naive(model, prompt, 4) for prompt in PROMPTS]


def test_a_stop_token_ends_its_own_row_and_no_other():
    model = small_model()
    whole = [naive(model, prompt, 12) for prompt in PROMPTS]
    stops = whole[0][2], whole[1][7]
    expected = [next((ids[: n + 1] for n, id_ in enumerate(ids) if id_ in stops), ids) for ids in whole]

    assert len(set(map(len, expected))) == 3
    assert generate(model, PROMPTS, Stopping(*stops), 12) == expected


def test_repeated_prompts_and_rows_that_leave_the_batch_change_no_sample():
    model, stopping, sampling = small_model(), Stopping(0, 1, vocab_size=12), Sampling(3)
    prompts = [PROMPTS[n % 3] for n in range(20)]

    made = generate(model, prompts, stopping, 12, sampling)

    assert len(set(map(len, made))) > 5
    for row, prompt in enumerate(prompts):
        ids, dice = list(prompt), np.random.default_rng([0, row])
        while len(ids) == len(prompt) or (ids[-1] > 1 and len(ids) < len(prompt) + 12):
            chances = (model(torch.tensor([ids]))[0, -1, :12] / 3).softmax(0)
            ids.append(int((chances.cumsum(0) < dice.random()).sum()))
        assert made[row] == ids[len(prompt) :]


def test_rows_that_pad_the_vocabulary_are_never_chosen():
    (made,) = generate(small_model(), PROMPTS[:1], Stopping(vocab_size=5), 20, Sampling(temperature=10))

    assert set(made) <= set(range(5))


def test_each_row_stops_where_its_own_context_is_full():
    model = small_model(context=20)

    made = generate(model, PROMPTS, Stopping(), 10**12)

    assert made == [naive(model, prompt, 20 - len(prompt)) for prompt in PROMPTS]


@pytest.mark.parametrize(("prompt", "cause"), [([], "is empty"), ([1] * 20, "20 tokens, .* context of 20")])
def test_a_prompt_that_leaves_nothing_to_do_is_refused(prompt, cause):
    with pytest.raises(UsageError, match=cause):
        generate(small_model(context=20), [prompt], byte_tokenizer(), 5)


@pytest.mark.parametrize(
    ("temperature", "top_p", "weights"),
    [
        (1, 1, [2, 8, 1, 5]),
        (0.5, 1, [4, 64, 1, 25]),
        (1, 0.8, [0, 8, 0, 5]),  # 8/16 falls short, and 13/16 reaches it
        (0.5, 0.6, [0, 1, 0, 0]),  # the temperature comes first: 64/94 reaches it
        (1e-320, 1, [0, 1, 0, 0]),
    ],
)
def test_evenly_spread_draws_fall_in_proportion_to_the_chances(temperature, top_p, weights):
    logits = torch.tensor([2.0, 8, 1, 5]).log().expand(1000, 4)

    picked = Sampling(temperature, top_p).pick(logits, np.arange(1000) / 1000)

    assert picked.bincount(minlength=4) / 1000 == pytest.approx(np.divide(weights, sum(weights)), abs=0.002)


def test_sampled_pairs_of_tokens_follow_the_models_joint_distribution():
    model, rows = small_model(), 3000
    chances = (model(torch.tensor([[7, first] for first in range(3)]))[..., :3] / 2).softmax(2)
    expected = rows * (chances[0, 0, :, None] * chances[:, 1]).flatten().numpy()

    pairs = generate(model, [[7]] * rows, Stopping(vocab_size=3), 2, Sampling(temperature=2))

    found = np.bincount([3 * first + second for first, second in pairs], minlength=9)
    assert ((found - expected) ** 2 / expected).sum() < 26.1  # chi-squared, 8 degrees of freedom, p = 0.001


def test_a_rows_sample_depends_on_the_seed_and_not_on_later_rows():
    def first_row(prompts, seed):
        return generate(small_model(), prompts, Stopping(), 10, Sampling(1, seed=seed))[0]

    assert first_row(PROMPTS, 1) == first_row(PROMPTS[:1], 1) != first_row(PROMPTS[:1], -1)


@pytest.mark.parametrize("values", [(-1, 1), (math.nan, 1), (math.inf, 1), (1, 0), (1, 1.5), (0, 0.9)])
def test_senseless_sampling_is_refused(values):
    with pytest.raises(UsageError):
        Sampling(*values)


def test_damaged_weights_give_an_error_and_no_text():
    model = small_model()
    model.norm.weight[0] = math.nan

    with pytest.raises(RunError, match="not finite"):
        generate(model, PROMPTS, byte_tokenizer(), 3)
