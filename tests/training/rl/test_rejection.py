import json
from unittest import mock

import pytest

from core.errors import RunError, UsageError
from crawlmill.cli import main
from tests.runs import write_jsonl
from tests.training import runs
from tests.training.rl import echo
from training.config.presets import load_sample_settings
from training.data.conversations import check_file
from training.launch.hardware import Hardware
from training.rejection import parts
from training.rejection.choosing import choose
from training.rejection.sample import SampleRequest, sample
from training.rl.episode import Episode

ASKED = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]


def answer(text, reward, *fates, **scores):
    messages = [*ASKED, {"role": "assistant", "content": text}]
    return Episode(1, [], messages, reward=reward, scores=scores, fates=list(fates))


def sampled(folder, out, ranks=1, data=None, **changes):
    data = data or echo.write_prompts(folder / "prompts.jsonl", 150)
    settings = load_sample_settings(None, echo.SAMPLING | {"answers": 4} | changes)
    request = SampleRequest(settings, str(echo.chat_model()), str(data), str(folder / out), ranks=ranks)
    return sample(request, runs.CPU, print)


def rows(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_the_best_whole_and_right_answer_is_kept_against_the_worst():
    group = [answer("cut", 9, "unfinished"), answer("wrong", 8, math=0), answer("b", 2), answer("a", 3)]
    choice = choose(3, [*group, answer("unscored", None), answer("", -9, "empty")], None)

    assert [turn["content"] for turn in (*choice.pair["chosen"], *choice.pair["rejected"])] == ["a", "b"]
    assert [turn.get("weight") for turn in choice.chat["messages"]] == [None, 0, None, None]
    assert choose(3, [answer("a", 1), answer("b", 1)], None).pair is None


@pytest.mark.parametrize(
    ("only", "reason"),
    [
        (answer("", 9, "empty"), "no_whole_answer"),
        (answer("a", None), "no_scored_answer"),
        (answer("a", 9, code=0), "no_right_answer"),
        (answer("a", 1), "below_min_reward"),
    ],
)
def test_a_prompt_with_no_good_answer_is_dropped_by_name(only, reason):
    assert choose(3, [only], 2).dropped == reason


def test_every_row_is_accounted_for_and_two_ranks_resume_to_the_same_files(tmp_path):
    data = echo.write_prompts(tmp_path / "prompts.jsonl", 150)
    with data.open("a") as file:
        file.write('oops\n{"question": "' + "long " * 20 + '", "answer": "#### 1"}\n')
    record = sampled(tmp_path, "out", data=data, max_bad_rows=1)
    files = {file.name: file.read_bytes() for file in (tmp_path / "out").glob("*.json*")}
    chats, dropped = rows(tmp_path / "out/chats.jsonl"), rows(tmp_path / "out/dropped.jsonl")

    assert record.dropped == {"malformed": 1, "too_long": 1, "no_right_answer": len(dropped)} and dropped
    assert sorted(row["row"] for row in chats + dropped) == list(range(1, 151)) and record.rows == 152
    assert all(chat["messages"][1]["content"][-1] == chat["messages"][0]["content"][-1] for chat in chats)
    assert check_file("dpo", tmp_path / "out/pairs.jsonl", 0) == record.pairs > 100

    first, *later = sorted((tmp_path / "out/parts").glob("part-*"))
    for file in (*later, *(tmp_path / "out").glob("*.json*")):
        file.unlink()
    made = first.stat().st_mtime_ns
    with pytest.raises(UsageError, match="its seed was 0"):
        sampled(tmp_path, "out", data=data, max_bad_rows=1, seed=1)
    sampled(tmp_path, "out", 2, data, max_bad_rows=1, sampling_rows=7)
    assert {name: (tmp_path / "out" / name).read_bytes() for name in files} == files
    assert len(later) == 2 and first.stat().st_mtime_ns == made


@pytest.mark.parametrize(("limit", "threads"), [("", 8), ("3", 3)])
def test_samplers_share_the_cores_within_the_users_limit(monkeypatch, limit, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    monkeypatch.setattr(parts, "fork_server", mock.Mock())
    monkeypatch.setattr(parts, "ProcessPoolExecutor", pool := mock.MagicMock())
    list(parts.make_parts(None, [], Hardware("cpu", "CPU", 16, 10**9), ranks=2))
    assert pool.call_args.args[-1][-1] == threads


def test_a_run_that_keeps_nothing_fails_and_says_why(tmp_path):
    with pytest.raises(RunError, match=r"150 dropped \(no_whole_answer\)"):
        sampled(tmp_path, "out", answer_tokens=1, temperature=0.3)


def test_the_command_overwrites_no_file_of_the_users(tmp_path, capsys):
    data = write_jsonl(tmp_path / "chats.jsonl", [{"question": "abq 1", "answer": "#### 1"}])
    call = ["sample", "--model", str(echo.chat_model()), "--data", str(data), "--preset", "tiny", "--out"]

    assert main([*call, str(tmp_path)]) == 2 and "no sampling wrote" in capsys.readouterr().err
    assert main([*call, str(tmp_path / "out")]) == 0 and "1 rows: 1 kept" in capsys.readouterr().out
