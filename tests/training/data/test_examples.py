import functools
import json

import pyarrow as pa
import pytest
import xxhash

from core.errors import UsageError
from tokenizer.vocabulary import Tokenizer
from training.data.examples import ExampleCounts, write_examples

END = "<|eot_id|>"
# A token a byte. A turn is its text, 3 special tokens, its role and 2 newlines; 1 more begins a chat.
BEFORE_ANSWER = 1 + (3 + len("user") + 2) + (2 + len("assistant") + 2)
ENDS_IN_EOS = "{% for m in messages %}{{ m.role }}:{{ m.content }}{{ eos_token }}{{ '\n' }}{% endfor %}"


@functools.cache
def bytewise(template=None):
    plain = Tokenizer.train([], 512)
    config = plain._config | {"chat_template": template, "pad_token": plain._config["eos_token"]}
    return Tokenizer("bytes", plain._serialized, config).for_chat()


def messages(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


@pytest.fixture
def write(tmp_path):
    def write(kind, rows, template=None, **options):
        path, out = tmp_path / "data.jsonl", tmp_path / "out" / "examples.arrow"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        options = {"max_length": 200, "max_bad_rows": 0} | options
        counts = write_examples(kind, path, bytewise(template), out, **options)
        return counts, pa.ipc.open_file(pa.memory_map(str(out))).read_all().to_pylist()

    return write


def scored_texts(example):
    return [
        bytewise().decode(id_ for id_, is_target in zip(ids, scored, strict=True) if is_target)
        for ids, scored in zip(example["input_ids"], example["scored"], strict=True)
    ]


def test_sft_scores_answers_and_their_ends(write):
    counts, (whole, completion) = write(
        "sft",
        [
            {"messages": messages("q", "one", "r", "two")},
            {"prompt": messages("q ", "one", "r"), "completion": "two"},
        ],
    )

    assert scored_texts(whole) == [f"one{END}two{END}"]
    assert scored_texts(completion) == [f"two{END}"]
    length = 2 * (BEFORE_ANSWER + 1 + 3 + 1) - 1
    assert counts == ExampleCounts(rows=2, kept=2, cut=0, dropped={})
    assert (whole["row"], completion["row"], whole["tokens"]) == (1, 2, length)
    assert whole["prompt_hash"] == completion["prompt_hash"] == xxhash.xxh3_64_intdigest(b"q")


def test_real_end_tokens_are_targets_when_padding_has_their_id(write):
    """fault 14"""
    answers = ["a", "bb", "ccc", "dddd"]
    assert bytewise(ENDS_IN_EOS).stop_ids == [bytewise(ENDS_IN_EOS).pad_id]

    _, examples = write("sft", [{"prompt": "q", "completion": text} for text in answers], ENDS_IN_EOS)

    assert [scored_texts(example) for example in examples] == [[f"{a}<|end_of_text|>"] for a in answers]


def test_a_template_that_never_ends_an_answer_is_refused(write):
    """fault 14"""
    with pytest.raises(UsageError, match="never learn to stop"):
        write("sft", [{"prompt": "q", "completion": "a"}], ENDS_IN_EOS.replace("{{ eos_token }}", ""))


def test_overlong_prompts_are_counted_and_leave_the_rest_alone(write, tmp_path):
    """fault 15"""
    long, short = [{"prompt": "q" * 50, "completion": "a"}] * 200, [{"prompt": "q", "completion": "a"}] * 4

    with pytest.raises(UsageError, match=f"sequence_length=32 .* needs {BEFORE_ANSWER + 51}"):
        write("sft", long, max_length=32)
    assert not list((tmp_path / "out").iterdir())

    counts, examples = write("sft", long + short, max_length=32)
    assert (counts.rows, counts.kept, counts.dropped) == (204, 4, {"too_long": 200})
    assert [example["row"] for example in examples] == [201, 202, 203, 204]


def test_a_chat_is_cut_only_if_a_target_remains(write):
    """fault 15"""
    rows = [{"prompt": "q" * size, "completion": "abc"} for size in (1, 2, 4, 5)]

    counts, examples = write("sft", rows, max_length=BEFORE_ANSWER + 5)

    assert [scored_texts(example) for example in examples] == [[f"abc{END}"], ["abc"], ["a"]]
    assert (counts.cut, counts.dropped) == (2, {"too_long": 1})


@pytest.mark.parametrize(("masks", "end"), [(True, ""), (False, END)])
def test_dpo_scores_only_the_final_answers(write, masks, end):
    row = {"prompt": messages("q", "earlier", "r"), "chosen": "yes", "rejected": "no"}

    _, [example] = write("dpo", [row], mask_format_tokens=masks)

    assert scored_texts(example) == [f"yes{end}", f"no{end}"]
    assert example["tokens"] == sum(map(len, example["input_ids"]))


def test_every_pair_is_kept_or_dropped_with_a_reason(write):
    template = "{% if messages[0].role == 'system' %}{{ raise_exception('No system') }}{% endif %}" + (
        ENDS_IN_EOS.replace("m.content", "m.content.replace('*', '')")
    )
    good = {"prompt": "q", "chosen": "yes", "rejected": "no"}
    changes = [{"rejected": "n" * 200}, {"chosen": ""}, {"chosen": "*"}, {"chosen": "n*o"}, {"system": "s"}]
    rows = [*(good | change for change in changes), {}, *[good] * 300]

    with pytest.raises(UsageError, match=r"(?s)data.jsonl.*row 3: .*no token.*No system.*max_bad_rows=5"):
        write("dpo", rows, template, max_bad_rows=4)
    counts, examples = write("dpo", rows, template, max_bad_rows=5)

    assert counts.dropped == {
        "too_long": 1,
        "no_scored_token": 2,
        "identical_answers": 1,
        "refused_by_template": 1,
        "malformed": 1,
    }
    assert (counts.rows, counts.kept, counts.cut, len(examples)) == (306, 300, 0, 300)


def test_the_first_token_is_never_a_target(write):
    bare = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"

    _, [example] = write("sft", [{"messages": messages("q", "ab")[::-1]}], bare)

    assert scored_texts(example) == ["b<|end_of_text|>"]
