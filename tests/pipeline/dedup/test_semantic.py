import json
import random
import shutil

import numpy as np
import pytest

from classifiers.neural.embedding import Embedder, passages
from core import extras
from core.errors import UsageError
from pipeline.dedup.semantic import SemanticDedup
from pipeline.insights.rules import rules_of
from tests.pipeline.dedup.in_memory import judge
from tests.runs import Recorder, ledger, prepare, run, words, write_jsonl, yield_of

VOCABULARY = ["[PAD]", "[UNK]", *words(0, 62).split()]
needs_extra = pytest.mark.skipif(
    bool(extras.missing("transformers")), reason="needs the extra `transformers`"
)


def text(first, last, seed=0):
    return " ".join(random.Random(seed).sample(VOCABULARY[2:][first:last], last - first))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """No layers, and an orthogonal vector for each word: the cosine of two texts is their shared share."""
    import tokenizers
    import torch
    import transformers
    from scipy.linalg import hadamard

    folder = tmp_path_factory.mktemp("encoder")
    config = transformers.BertConfig(
        vocab_size=64, hidden_size=128, num_hidden_layers=0, num_attention_heads=1
    )
    network = transformers.BertModel(config).requires_grad_(False)
    network.embeddings.word_embeddings.weight.copy_(torch.tensor(hadamard(128)[1:65]))
    network.embeddings.position_embeddings.weight.zero_()
    network.embeddings.token_type_embeddings.weight.zero_()
    network.save_pretrained(folder)
    splitter = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: n for n, w in enumerate(VOCABULARY)}, "[UNK]")
    )
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, pad_token="[PAD]").save_pretrained(folder)
    return str(folder)


@needs_extra
def test_a_reworded_copy_in_another_file_goes_and_names_its_twin(model, tmp_path):
    files = [[text(0, 50), text(50, 60)], [text(1, 51, seed=1), text(5, 55, seed=2)]]
    inputs = [write_jsonl(tmp_path / f"{n}.jsonl", texts) for n, texts in enumerate(files)]
    options = {"set": {"semantic_dedup.model": model}, "only": "minhash,semantic_dedup", "skip": "tokenize"}
    on_actors = []
    recorder = Recorder()

    def executor(phase, *rest):
        on_actors.extend([phase.title] * phase.runs_network)
        recorder(phase, *rest)

    report = run(inputs, tmp_path / "out", executor=executor, **options)
    rows = ledger(tmp_path / "out")
    first, second = sorted((row for row in rows if row["url"].endswith("/0")), key=lambda row: row["id"])
    assert [(row["id"], row["twin"]) for row in rows if row["reason"] or row["twin"]] == [
        (second["id"], first["id"])
    ]
    assert second["reason"] == "semantic_duplicate"
    assert second["semantic_dedup_similarity"] == pytest.approx(49 / 50, abs=0.002)
    assert on_actors == ["semantic_dedup keys"]
    assert any(used.name.endswith("model.safetensors") for used in yield_of(report, "semantic_dedup").models)


@needs_extra
def test_languages_are_kept_apart_and_those_that_the_model_lacks_are_counted(model):
    texts, languages = [text(0, 20)] * 3 + ["Река течёт.", "Сад цветёт."], ["en", "de", "de", None, None]
    rows = judge(SemanticDedup, texts, {"model": model}, language=languages)
    skipped = [None, "language:de", "language:de", "language:unknown", "language:unknown"]
    assert [(row["reason"], row["skipped"]) for row in rows] == [(None, why) for why in skipped]
    rows = judge(SemanticDedup, texts[:3], {"model": model, "languages": "all"}, language=languages[:3])
    assert [row["twin"] for row in rows] == [None, None, "1"]
    assert judge(SemanticDedup, texts[:1], {"model": model}, language="de")[0]["reason"] is None


@needs_extra
def test_a_text_without_tokens_matches_nothing(model):
    rows = judge(SemanticDedup, [" ", text(0, 9), " "], {"model": model})
    assert [row["reason"] for row in rows] == [None] * 3


@needs_extra
@pytest.mark.parametrize(("stages", "exact"), [("line_dedup", False), ("line_dedup, domain", True)])
def test_a_what_if_is_exact_unless_it_would_change_the_stage_before(model, tmp_path, stages, exact):
    (tmp_path / "recipe.yaml").write_text(f"stages: [{stages}, semantic_dedup: {{model: '{model}'}}]")
    job = prepare(
        write_jsonl(tmp_path / "a.jsonl", ["a"]), tmp_path / "out", tmp_path / "recipe.yaml", skip="tokenize"
    )
    rule = rules_of(job.stages)[-1]
    assert (rule.stage_is_exact, rule.stricter_is_exact, rule.looser_is_exact) == (exact,) * 3


def _called(kind):
    return lambda folder: (folder / "config.json").write_text(json.dumps({"architectures": [kind]}))


def _with_masked_word_head(folder):
    from safetensors.numpy import save_file

    _called("BertForMaskedLM")(folder)
    save_file({"cls.predictions.bias": np.zeros(1, np.float32)}, folder / "model.safetensors")


@needs_extra
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (_called("GPT2LMHeadModel"), "GPT2LMHeadModel, which was not trained to give sentence embeddings"),
        (_called("BertForSequenceClassification"), "Name a sentence-transformers model"),
        (_with_masked_word_head, "BertForMaskedLM, which was not trained"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b""), "is damaged"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "has no tokenizer.json"),
        (shutil.rmtree, "semantic_dedup.model: there is no"),
    ],
)
def test_a_wrong_model_is_refused_before_any_work(model, tmp_path, spoil, message):
    spoil(folder := shutil.copytree(model, tmp_path / "model"))
    with pytest.raises(UsageError, match=message):
        SemanticDedup(SemanticDedup.settings_type(model=str(folder)))


@needs_extra
def test_a_model_that_needs_code_from_the_hub_is_refused_without_an_offer_to_run_it(
    model, tmp_path, monkeypatch
):
    folder = shutil.copytree(model, tmp_path / "model")
    code = {name: f"owner/repo--modelling.{name}" for name in ("AutoConfig", "AutoModel")}
    config = {"architectures": ["OwnModel"], "model_type": "own", "auto_map": code}
    (folder / "config.json").write_text(json.dumps(config))
    questions = []
    monkeypatch.setattr("builtins.input", lambda question: questions.append(question) or "no")
    with pytest.raises(UsageError, match="custom code"):
        Embedder.find(str(folder), True, "semantic_dedup.model").embed(["a"])
    assert not questions


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match="Install the extra `transformers`"):
        SemanticDedup(SemanticDedup.settings_type())


def test_passages_cover_a_short_text_and_each_quarter_of_a_long_one():
    assert passages("a" * 300 + "b" * 300) == ["a" * 300, "b" * 300]
    assert passages("".join(letter * 1000 for letter in "абвг")) == [letter * 256 for letter in "абвг"]
