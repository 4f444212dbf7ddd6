import json
import shutil

import pyarrow as pa
import pytest

from core.errors import RunError
from crawlmill.cli import main
from pipeline.decontamination import stage
from pipeline.mixing.tokenizing import PackedTokenizer
from tests.dashboard.serving import client_of
from tests.pipeline.decontamination.quiz import LONG, NINE_WORDS, write_quiz
from tests.runs import Recorder, documents, ledger, run, words, write_jsonl, yield_of

# Item 1 is in three pages and item 2 in two.
PLANTED = [LONG, LONG.upper(), f"{LONG}\n{NINE_WORDS}", NINE_WORDS, "", "", ""]
PAGES = [f"{words(n, 80)}\n{item}\n{words(n + 50, 80)}" for n, item in enumerate(PLANTED)]
SMALL_TOKENIZER = {"tokenize.vocab_size": 600}


@pytest.fixture(scope="module")
def quiz(tmp_path_factory):
    return write_quiz(tmp_path_factory.mktemp("quiz"))


def curated(folder, quiz, skip="tokenize", others=None, executor=None, **settings):
    inputs = folder / "in"
    if not inputs.exists():
        for name, pages in (("a", PAGES[::2]), ("b", PAGES[1::2])):
            write_jsonl(inputs / f"{name}.jsonl", pages)
    chosen = {f"decontaminate.{key}": value for key, value in {"benchmarks": quiz, **settings}.items()}
    chosen |= SMALL_TOKENIZER | (others or {})
    return run(
        inputs, folder / "out", set=chosen, only="decontaminate", skip=skip, executor=executor or Recorder()
    )


@pytest.fixture(scope="module")
def out(quiz, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dropped")
    curated(folder, quiz, skip=())
    return folder / "out"


def test_the_report_has_each_benchmark_and_item(out):
    stored, report = (json.loads((out / f"{name}.json").read_text()) for name in ("contamination", "report"))
    [benchmark], ids = stored["benchmarks"], {row["url"][-3:]: row["id"] for row in ledger(out)}

    assert sorted(row["text"] for row in documents(out)) == sorted(PAGES[4:])
    assert (stored["format_version"], benchmark["items"], benchmark["documents"]) == (1, 4, 4)
    assert [(item["item"], item["documents"]) for item in benchmark["found"]] == [(1, 3), (2, 2)]
    assert benchmark["found"][1]["examples"] == sorted([ids["a/1"], ids["b/1"]])
    assert benchmark["uncheckable"] == [4]
    checked = report["contamination"]["checked"]
    assert checked["documents"] == checked["tokens"] + checked["validation"] == 3
    assert '"contamination.json"' in (out / "manifest.json").read_text()


def test_the_report_the_card_and_why_say_so(out, tmp_path, capsys):
    line = "Benchmark quiz.jsonl: 2 of 4 items found, in 4 document(s); 1 too short to check."
    main(["report", str(out)])
    assert line in capsys.readouterr().out and line in (out / "README.md").read_text()
    main(["why", str(out), "https://t.test/a/1"])
    assert "it holds quiz.jsonl item 1, quiz.jsonl item 2" in capsys.readouterr().out
    main(["report", str(out), "--html", str(tmp_path / "page.html")])
    assert '<td class="name">quiz.jsonl</td><td class="number">4</td>' in (tmp_path / "page.html").read_text()
    [shown] = client_of(out).get("/api/yield?run=out").json()["contamination"]["benchmarks"]
    assert (shown["items_found"], shown["most_found"][0]["start"]) == (2, LONG[:80])


def test_cutting_keeps_the_rest_of_a_page(tmp_path, quiz, capsys):
    report = curated(tmp_path, quiz, action="cut")
    texts = {row["url"]: row["text"] for row in documents(tmp_path / "out")}

    assert (report.documents, report.contamination.benchmarks[0].documents) == (7, 4)
    assert texts["https://t.test/a/0"] == f"{words(0, 51)}\n{words(50, 80)[29 * 7 :]}"
    main(["why", str(tmp_path / "out"), "https://t.test/b/1"])
    assert "kept\n  decontaminate cut out quiz.jsonl item 2" in capsys.readouterr().out


@pytest.mark.parametrize("action", ["drop", "cut"])
def test_a_13_gram_in_too_many_documents_of_all_files_is_ignored(tmp_path, quiz, action):
    report = curated(tmp_path, quiz, max_documents=2, action=action)
    held = sorted(row["decontaminate_items"] or [] for row in ledger(tmp_path / "out"))

    assert held == [[]] * 5 + [["quiz.jsonl#2"]] * 2
    assert report.contamination.common_ngrams == 38 - 12  # the long item has 38 words
    assert main(["contamination", str(tmp_path / "out"), "--benchmark", quiz]) == 0
    assert curated(tmp_path, quiz, max_documents=3, action=action).contamination.common_ngrams == 0


def test_without_benchmarks_every_document_is_a_counted_skip(tmp_path, quiz, capsys):
    curated(tmp_path, quiz)
    report = curated(tmp_path, [], max_documents=10)

    assert (report.documents, report.contamination) == (7, None)
    assert yield_of(report, "decontaminate").skipped == {"no_benchmarks_named": 7}
    assert not (tmp_path / "out" / "contamination.json").exists()
    main(["report", str(tmp_path / "out")])
    assert "decontaminate did not fully judge: no_benchmarks_named 7" in capsys.readouterr().out


def test_a_changed_benchmark_is_applied_and_an_unchanged_one_reused(tmp_path):
    again, quiz = Recorder(), write_quiz(tmp_path, [{"question": NINE_WORDS}])
    assert curated(tmp_path, quiz).contamination == curated(tmp_path, quiz, executor=again).contamination
    assert not again.tasks
    assert curated(tmp_path, write_quiz(tmp_path, [{"question": LONG}])).documents == 4


def test_a_source_that_skips_the_stage_may_hold_items(tmp_path, quiz):
    drills = {"inputs": str(write_jsonl(tmp_path / "drills.jsonl", [LONG])), "skip": "decontaminate"}
    others = {"read.sources.drills": drills}
    assert curated(tmp_path, quiz, others=others).documents == 4


def test_a_bug_in_cutting_fails_the_run(tmp_path, quiz, monkeypatch):
    monkeypatch.setattr(stage, "_replaced", lambda column, new: column)
    with pytest.raises(RunError, match=r"2 benchmark item\(s\) are in documents/, such as quiz.jsonl#1 in"):
        curated(tmp_path, quiz, action="cut")
    assert not (tmp_path / "out" / "manifest.json").exists()


def test_an_item_that_is_only_in_the_tokens_fails_the_run(tmp_path, quiz, monkeypatch):
    def stale(packed, batch):
        return packed.unpack().encode_documents(pa.array([NINE_WORDS[:-1]] * len(batch)))

    monkeypatch.setattr(PackedTokenizer, "encode", stale)
    with pytest.raises(RunError, match=r"1 benchmark item\(s\) are in tokens/"):
        curated(tmp_path, quiz, skip=())


def test_the_command_checks_any_finished_run(out, quiz, tmp_path, capsys):
    other = write_quiz(tmp_path, [{"story": words(90, 20)}, {"story": words(55, 20)}])
    [holder] = [row["id"] for row in documents(out) if row["text"] == PAGES[5]]

    assert main(["contamination", str(out), "--benchmark", quiz]) == 0
    assert "quiz.jsonl: 0 of 4 items found; 1 too short to check." in capsys.readouterr().out
    assert main(["contamination", str(out), "--benchmark", other]) == 1
    assert capsys.readouterr().out.count(f"item 2 in {holder}") == 2  # its text, and its tokens

    copy = shutil.copytree(out, tmp_path / "copy")
    (copy / "tokens" / "shard-00000.arrow").unlink()
    assert main(["contamination", str(copy), "--benchmark", quiz]) == 1
    assert "tokens is not whole" in capsys.readouterr().err
