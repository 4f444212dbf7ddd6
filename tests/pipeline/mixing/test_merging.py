import pytest

from core.errors import UsageError
from core.storage import locate
from dashboard.curation_run import CurationRun
from dashboard.shared_page import write_page
from flows.request import Call, Request
from pipeline.curate import curate
from pipeline.mixing.local_copy import copy_shards
from tests.runs import documents, result_bytes, run, token_rows, words, write_jsonl
from tokenizer.vocabulary import Tokenizer


def mix(folders, out, **overrides):
    job = Request.check_mix(Call(folders, out, overrides=overrides, offline=True)).job()
    with job.claimed() as lease:
        return curate(job, lease)


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    source = write_jsonl(folder / "a.jsonl", [words(n, 40) for n in range(30)])
    run(source, folder / "out", only="extract", set={"tokenize.vocab_size": 600})
    return folder / "out"


def test_all_documents_keep_their_labels_and_get_the_first_runs_tokenizer(sample_run, other, tmp_path):
    report = mix([other, sample_run], tmp_path)
    given, merged = documents(other) + documents(sample_run), documents(tmp_path)
    columns = ("url", "text", "language", "domain", "line_kinds", "date")
    assert {row["source_id"]: [row[c] for c in columns] for row in merged} == {
        row["id"]: [row[c] for c in columns] for row in given
    }
    assert report.records == report.documents == len(given) and "html" not in merged[0]
    for file in (other / "tokenizer").iterdir():
        assert (tmp_path / "tokenizer" / file.name).read_bytes() == file.read_bytes()
    tokenizer, texts = Tokenizer.load(other / "tokenizer", offline=True), {r["id"]: r["text"] for r in merged}
    rows = token_rows(tmp_path) + token_rows(tmp_path, "validation")
    assert {row["id"]: tokenizer.decode(row["input_ids"][:-1]) for row in rows} == texts
    assert "Masked: nothing" not in (tmp_path / "README.md").read_text()
    assert "mix" in write_page(locate(tmp_path), str(tmp_path / "page.html")).read_text()
    assert CurationRun("mix", locate(tmp_path)).report == report


def test_shares_apply_to_the_whole_and_a_change_is_followed(sample_run, other, tmp_path):
    mix([sample_run, other], tmp_path)
    report = mix([sample_run, other], tmp_path, **{"mix.shares": {"math": 1}})
    assert {row["domain"] for row in token_rows(tmp_path)} == {"math"}
    mix([sample_run, other], tmp_path / "fresh", **{"mix.shares": {"math": 1}})
    assert report.train.tokens and result_bytes(tmp_path) == result_bytes(tmp_path / "fresh")


def test_mistakes_are_named(other, tmp_path):
    for folders, out, overrides, message in (
        ([other], other, {}, "its own input"),
        ([other, tmp_path], tmp_path / "out", {}, "not a run folder"),
        ([other], tmp_path, {"gopher.min_words": 1}, "no 'gopher' stage"),
    ):
        with pytest.raises(UsageError, match=message):
            mix(folders, out, **overrides)


def test_a_local_copy_has_the_shards_and_fetches_only_what_changed(other, sample_run, tmp_path):
    copy_shards(locate(other), tmp_path)
    assert token_rows(tmp_path) == token_rows(other) and not (tmp_path / "documents").exists()
    stamp = (tmp_path / "tokens/shard-00000.arrow").stat().st_ino
    copy_shards(locate(other), tmp_path)
    assert (tmp_path / "tokens/shard-00000.arrow").stat().st_ino == stamp
    copy_shards(locate(sample_run), tmp_path)
    assert token_rows(tmp_path) == token_rows(sample_run)


def test_a_local_copy_replaces_no_file_of_the_users(other, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(UsageError, match="has other files"):
        copy_shards(locate(other), tmp_path)


def test_a_runs_name_is_a_group_with_its_own_share(sample_run, other, tmp_path):
    report = mix([sample_run, other], tmp_path, **{"mix.shares": {"web": 1, "out": 0}, "mix.annealing": None})
    sources = {row["id"]: row["source_name"] for row in documents(tmp_path)}
    assert {sources[row["id"]] for row in token_rows(tmp_path)} == {None}
    assert [(group.name, group.tokens_used > 0) for group in report.mix] == [("out", False), ("web", True)]


def test_a_mix_anneals_on_the_documents_that_their_runs_scored_best(sample_run, other, tmp_path):
    annealing = {"fraction": 0.2, "shares": {"general": 1}}
    mix([sample_run, other], tmp_path, **{"mix.annealing": annealing})
    scores = {row["id"]: row["quality_score"] for row in documents(sample_run)}
    rows = [row for row in documents(tmp_path) if row["mix_group"] == "general" and row["split"] == "train"]
    taken, left = (
        [scores.get(row["source_id"]) or 0 for row in rows if bool(row["annealing_group"]) == chosen]
        for chosen in (True, False)
    )
    assert min(taken) >= max(left) - 0.01  # the jitter
