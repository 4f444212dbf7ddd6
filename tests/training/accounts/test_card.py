import json

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from core.errors import UsageError
from training.accounts.card import model_card, write_card
from training.accounts.record import DataUsed, StageRecord, TrainingRecord, Usage

H100 = "NVIDIA H100 80GB HBM3"
WEB = DataUsed(
    path="/home/private/web/",
    fingerprint="aa",
    tokens=3000,
    epochs=1.5,
    recipe="/home/private/mine.yaml",
    inputs=["CC-MAIN-2025-05", "/home/private/extra.jsonl"],
    languages={"no": 2, "en": 9},
    newest_capture="2025-01-26",
)
CHATS = DataUsed(
    path="/home/private/chats.jsonl", fingerprint="bb", tokens=70, epochs=1, rows=9, kept=7, cut=1
).model_copy(update={"dropped": {"too_long": 2}})


def stage(name="pretrain", data=WEB, device=H100, watts=None, **changes):
    usage = Usage(
        device=device,
        ranks=8,
        flops=2e20,
        device_hours=1000,
        elapsed_seconds=400,
        useful_seconds=370,
        interruptions=3,
    )
    values = {
        "fingerprint": "f",
        "finished": "2025-03-01",
        "base_model": None,
        "settings": {"watts": watts, "kg_co2_per_kwh": 0.5, "intended_use": "Tests.", "excluded_use": name},
        "parameters": 1234,
        "context": 64,
        "steps": 50,
        "skipped_steps": 1,
        "tokens": data.tokens,
        "validation": {"loss": 2.5},
        "validation_by_group": {"language no": 3.25},
    }
    return StageRecord(stage=name, model_fingerprint="cc", data=[data], usage=usage, **values | changes)


def record(*stages):
    return TrainingRecord(crawlmill_version="0.1.0", stages=list(stages))


def test_the_card_names_the_kernels_of_tuned_stages_only():
    card = model_card(record(stage(kernels={"attention": "varlen", "rope": "triton"}), stage("sft", CHATS)))
    assert "- Pretraining's kernels: attention varlen, rope triton." in card and "SFT's kernels" not in card


def test_the_card_accounts_for_every_stage():
    card = model_card(record(stage(), stage("sft", CHATS, "CPU", 10, base_model="/home/private/model")))
    for expected in [
        "| Pretraining | web | aa | 3,000 | 1.50 | The recipe mine.yaml on CC-MAIN-2025-05, extra.jsonl |",
        "| chats.jsonl | bb | 70 | 1.00 | 9 rows; 7 kept, 1 of them shortened; 2 dropped as too_long |",
        f"| {H100} | 8 | 2.00e+20 | 1,000 | 700 | 350 |",
        "| CPU | 8 | 2.00e+20 | 1,000 | 10 | 5 |",
        "| Total |  |  | 4.00e+20 | 2,000 | 710 | 355 |",
        "| SFT | 50 | 1 | 3 | 400 | 92.5% |",
        "| Pretraining | language no | loss | 3.2500 |",
        "Knowledge cut-off: 2025-01-26,",
        "Excluded: sft",
    ]:
        assert expected in card
    assert "private" not in card
    front = ModelCard(card).data
    assert (front.language, front.base_model, front.library_name) == (["en", "no"], None, "transformers")


def test_unknown_power_gives_no_estimate_and_no_total():
    card = model_card(record(stage(), stage("sft", CHATS, "CPU")))
    assert "| 1,000 | unknown | unknown |" in card and "| 2,000 | unknown | unknown |" in card


@pytest.mark.parametrize(("base", "on_hub"), [("owner/base-1B", "owner/base-1B"), ("/private/base-1B", None)])
def test_a_base_model_sets_the_cut_off(base, on_hub):
    card = model_card(record(stage("sft", CHATS, base_model=base)))
    assert ModelCard(card).data.base_model == on_hub
    assert "base-1B" in card and "private" not in card and "cut-off: that of the base model" in card


def test_undated_documents_leave_the_cut_off_open():
    undated = stage(data=WEB.model_copy(update={"newest_capture": None}))
    assert "cut-off: unknown" in model_card(record(undated))
    assert "cut-off: 2025-01-26 or later" in model_card(record(stage(), undated))


def test_evaluations_are_shown_by_group_and_stay_text(tmp_path):
    hostile = "<img src=x>|[a](b)\n# c"
    groups = {"algebra": {"value": 0.25, "count": 4}, hostile: {"value": 1, "count": 2}}
    result = {
        "data": "/x/quiz.csv",
        "metric": "accuracy",
        "value": 0.5,
        "count": 6,
        "shots": 0,
        "groups": groups,
    }
    (tmp_path / "evaluations.json").write_text(json.dumps({"format_version": 1, "results": [result]}))
    data = WEB.model_copy(update={"inputs": [hostile], "languages": {"\n---\n": 1}})
    (tmp_path / "training.json").write_text(record(stage(data=data)).model_dump_json())
    write_card(tmp_path)
    card = ModelCard.load(tmp_path / "README.md").text
    assert "| quiz.csv | accuracy | all | 0 | 6 | 0.5000 |\n" in card
    assert "| quiz.csv | accuracy | algebra | 0 | 4 | 0.2500 |\n" in card
    page = MarkdownIt().enable("table").render(card)
    assert "<td>&lt;img src=x&gt;|[a](b) # c</td>" in page and "<img" not in page and "<a " not in page


@pytest.mark.parametrize(
    ("text", "message"), [("{", "missing or damaged"), ('{"format_version": 2}', "Upgrade")]
)
def test_an_unreadable_record_is_named(tmp_path, text, message):
    (tmp_path / "training.json").write_text(text)
    with pytest.raises(UsageError, match=f"training.json .*{message}"):
        write_card(tmp_path)


def test_experts_and_the_fates_of_answers_are_shown():
    tuned = stage("grpo", CHATS, active_parameters=456, answers={"sampled": 2000, "cut_off": 7})
    card = model_card(record(stage(), tuned))
    assert "# A language model of 1,234 parameters, 456 of them active for a token" in card
    assert "a mixture of SwiGLU experts" in card and "- GRPO: sampled 2,000, cut_off 7" in card
    assert "no safety evaluation" in card and "## Safety" not in card


@pytest.mark.parametrize(
    ("kind", "tag", "title", "limit"),
    [
        ("reward", "text-classification", "# A reward model", "It writes no text"),
        ("pretrain", "text-generation", "# A language model", "It continues text"),
    ],
)
def test_an_average_is_of_the_kind_of_its_parts_and_costs_nothing(kind, tag, title, limit):
    average = stage("average", device="none", settings={}, validation={}, validation_by_group={})
    card = model_card(record(stage(kind), average.model_copy(update={"data": []})))
    assert ModelCard(card).data.pipeline_tag == tag
    assert title in card and limit in card and "then Averaging" in card
    assert "| Averaging" not in card and "| unknown" not in card
