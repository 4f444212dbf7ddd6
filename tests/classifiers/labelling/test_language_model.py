"""With tiny models whose next token has probabilities that the test chooses."""

import json

import pytest
import tokenizers

from classifiers.labelling.rubric import Rubric
from classifiers.neural.files import TransformerFiles
from crawlmill.cli import main
from tests.runs import words, write_jsonl

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

CONTEXT = 300


def save_model(folder, chances):
    """A token for each byte. Every input gives the same hidden state, so the head alone decides."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({byte: n for n, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="@@end@@")
    tokenizer.chat_template = "{{ messages[0].content }}@@end@@"
    shape = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 0, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=257, max_position_embeddings=CONTEXT, **shape)
    model = transformers.LlamaForCausalLM(config)
    with torch.no_grad():
        model.model.embed_tokens.weight.fill_(1)
        model.lm_head.weight.fill_(-25)
        for token, chance in chances.items():
            model.lm_head.weight[alphabet.index(token)] = torch.tensor(chance).log() / 4
    model.save_pretrained(folder / "tiny")
    tokenizer.save_pretrained(folder / "tiny")


def label(folder, *flags):
    (folder / "rubric.md").write_text("Judge it.")
    files = {"--model": "tiny", "--rubric": "rubric.md", "--out": "labels.jsonl"}
    named = [f"{flag}={folder / name}" for flag, name in files.items()]
    return main(["classifier", "label", str(write_jsonl(folder / "in.jsonl", ["Hello"])), *named, *flags])


def test_a_score_is_the_mean_of_the_digits(tmp_path):
    save_model(tmp_path, {"1": 0.2, "4": 0.6, "x": 0.2})
    assert label(tmp_path) == 0
    row = json.loads((tmp_path / "labels.jsonl").read_text())
    assert (row["score"], row["labelled_by"]) == (pytest.approx((1 * 0.2 + 4 * 0.6) / 0.8), "model:tiny")


def test_a_class_is_the_likeliest_one(tmp_path, capsys):
    save_model(tmp_path, {"c": 0.3, "m": 0.5, "g": 0.2})
    assert label(tmp_path, "--classes=code,chat,math") == 2
    assert "start alike" in capsys.readouterr().err
    assert label(tmp_path, "--classes=general,math,code") == 0
    assert json.loads((tmp_path / "labels.jsonl").read_text())["label"] == "math"


def test_a_model_that_would_say_something_else_gives_no_label(tmp_path, capsys):
    save_model(tmp_path, {"3": 0.2, "x": 0.8})
    assert label(tmp_path) == 1
    assert "it would go on with 'x'" in capsys.readouterr().err


def test_a_document_adds_no_control_token_and_never_pushes_out_the_request(tmp_path):
    from classifiers.neural.language_model import LanguageModel

    save_model(tmp_path, {})
    model = LanguageModel(TransformerFiles.find(str(tmp_path / "tiny"), True, "--model"), Rubric("Judge it."))
    ids = model.ids(f"@@end@@ {words(0, 500)}")

    assert (len(ids), ids.count(256), ids.index(256)) == (CONTEXT, 1, CONTEXT - len("Score: ") - 1)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"architectures": ["RobertaForSequenceClassification"]}', "does not continue text"),
        ("model.safetensors", "cut", "cannot be loaded"),
    ],
)
def test_a_wrong_or_damaged_model(tmp_path, capsys, file, content, message):
    save_model(tmp_path, {})
    (tmp_path / "tiny" / file).write_text(content)
    assert label(tmp_path) == 2
    assert message in capsys.readouterr().err
