"""The reward model's loss against arithmetic and TRL, and its export against transformers."""

import math

import pytest
import torch

from core.errors import UsageError
from tests.runs import write_jsonl
from tests.training import runs
from tests.training.models import saved, small_model
from tests.training.objectives.test_dpo import PAIRS
from training.data.batch import Batch
from training.inference.reward_model import RewardModel
from training.launch.job import read_record
from training.model.hub_files import load_model
from training.model.llama import Llama
from training.model.shape import RewardShape
from training.objectives import reward
from training.objectives.reward import reward_loss
from training.sample.dialogues import write_pairs


def small_scorer():
    model = Llama(small_model().shape.with_heads(RewardShape))
    model.load_state_dict(small_model().state_dict(), strict=False)
    torch.nn.init.normal_(model.score.weight, 0, 0.2, torch.Generator().manual_seed(0))
    return model


def job_on(folder, rows, out="out", **changes):
    if not (folder / "base").exists():
        saved(small_model(), folder / "base")
    file = write_jsonl(folder / "rows.jsonl", rows)
    return runs.job_for(
        file, folder / out, "reward", base=folder / "base", **{"validation_share": 0} | changes
    )


def in_transformers(folder):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model, report = AutoModelForSequenceClassification.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    return model, AutoTokenizer.from_pretrained(folder)


def test_a_ranking_is_the_mean_of_its_untied_pairs_and_weighs_as_one_pair(tmp_path, monkeypatch):
    ranking = {"prompt": "Pick", "answers": ["c", "a", "b", "d"], "ranks": [2, 1, 2, 3]}
    batch = job_on(tmp_path, [ranking, PAIRS[0]]).source.batch([0, 1])
    scores = torch.tensor([6.0, 2, 3, 1, 1, 4]).log()  # a, c, b, d; chosen, rejected
    monkeypatch.setattr(reward, "sequence_scores", lambda *_: scores)

    terms = reward_loss(None, batch, batch.counts)

    chances = [6 / 8, 6 / 9, 6 / 7, 2 / 3, 3 / 4]  # the better one's share of each pair; c and b are tied
    assert terms["loss"].item() == pytest.approx((-math.log(math.prod(chances)) / 5 - math.log(1 / 5)) / 2)
    assert terms["accuracy"].item() == pytest.approx(0.5)


def test_loss_and_gradients_equal_trls(tmp_path):
    from datasets import Dataset
    from trl import RewardConfig, RewardTrainer

    job, model = job_on(tmp_path, PAIRS), small_scorer()
    parts, whole = [job.source.batch(part) for part in ([0], [1, 2, 3])], job.source.batch(range(4))
    (
        loss := sum(reward_loss(model, part, whole.counts)["loss"] for part in (*parts, Batch.idle()))
    ).backward()

    twin, tokenizer = in_transformers(saved(model, tmp_path / "scorer", job.tokenizer))
    roles = {"prompt": "user", "chosen": "assistant", "rejected": "assistant"}
    rows = [{key: [{"role": roles[key], "content": text}] for key, text in pair.items()} for pair in PAIRS]
    config = RewardConfig(str(tmp_path / "trl"), use_cpu=True, bf16=False, report_to="none")
    trl = RewardTrainer(twin, config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer)
    (expected := trl.compute_loss(twin, trl.data_collator(list(trl.train_dataset)))).backward()

    assert loss.item() == pytest.approx(expected.item(), abs=1e-5) and abs(loss.item() - math.log(2)) > 0.01
    for name, parameter in twin.named_parameters():
        ours = model.get_parameter(name.removeprefix("model."))
        torch.testing.assert_close(ours.grad, parameter.grad, atol=1e-5, rtol=1e-4)


def test_the_score_is_the_last_real_tokens_when_pad_is_the_end_token(tmp_path):
    """Fault 16. transformers, told of no pad token, reads the last position of one chat."""
    tokenizer = runs.byte_tokenizer().for_chat()
    tokenizer._config["pad_token"] = tokenizer.decode([tokenizer.end_of_turn_id])
    folder = saved(small_scorer(), tmp_path, tokenizer)
    texts = ["Hi", "Hello", "And now?", "Now we rest."]
    chat = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    ids = torch.tensor([tokenizer.render_chat(chat).ids.tolist()])
    expected = in_transformers(folder)[0](ids).logits.item()

    scorer, longer = RewardModel.load(str(folder)), [*chat[:3], {"role": "assistant", "content": "So " * 9}]
    scores = [scorer.score([chat])[0], scorer.score([longer, chat])[1], scorer.score([chat, longer])[0]]

    assert (ids == tokenizer.pad_id).sum() == 4 and ids[0, -1] == tokenizer.pad_id
    assert scores == pytest.approx([expected] * 3, abs=1e-5)
    assert scorer.score([chat * 9, chat[:2]]) == [None, pytest.approx(scorer.score([chat[:2]])[0])]


def test_one_rank_equals_two_and_starts_at_ln_2(tmp_path):
    rows = [*PAIRS, {"prompt": "Best?", "ranked": ["Yes", "Maybe", "No"]}]
    runs.train_here(job_on(tmp_path, rows, "one", steps=4, batch_size=3, lr=1e-3))
    runs.supervised(
        job_on(tmp_path, rows, "two", ranks=2, micro_batch_tokens=1, steps=4, batch_size=3, lr=1e-3)
    )

    losses = runs.metrics(tmp_path / "one", "loss")
    assert losses[0] == pytest.approx(math.log(2)) and losses[-1] < 0.69
    assert runs.metrics(tmp_path / "two", "loss") == pytest.approx(losses, abs=1e-5)


def test_held_out_accuracy_rises_and_the_result_is_no_language_model(tmp_path):
    write_pairs(data := tmp_path / "pairs.jsonl")
    base = runs.write_model(tmp_path / "base")
    job = runs.job_for(
        data, tmp_path / "out", "reward", base=base, lr=2e-3, batch_size=8, validation_share=0.2
    )
    runs.train_here(job)

    assert read_record(job.out).stages[-1].validation["accuracy"] > 0.9
    with pytest.raises(UsageError, match="holds a reward model"):
        load_model(str(job.out))
    with pytest.raises(UsageError, match="holds a reward model"):
        runs.job_for(data, tmp_path / "dpo", "dpo", base=job.out)
    with pytest.raises(UsageError, match="holds no reward model"):
        RewardModel.load(str(base))
