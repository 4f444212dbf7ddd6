import os
from collections import Counter

import pytest

from core.errors import RunError, UsageError
from pipeline.filters.pii import Pii
from pipeline.steps import filtering, plan, reading
from pipeline.tasks.phases import run_here
from tests.runs import Recorder, documents, ledger, prepare, result_bytes, run, token_rows, words, write_jsonl
from tests.warcs import members, response, write_mirror
from tokenizer.vocabulary import Tokenizer

SAMPLE = {"language.model": "py3langid"}
QUICK = {"only": "minhash,pii", "set": {"tokenize.vocab_size": 600}}


def pages(seed, count=10):
    return [(f"https://t.test/{seed}/{n}", f"<p>{words(f'{seed}-{n}', 60)}</p>") for n in range(count)]


class Stop(BaseException):
    pass


def stopping_after(tasks_allowed):
    """Does the next task's work too, and stops before it is committed."""
    left = [tasks_allowed]

    def executor(phase, tasks, finished):
        def counted(task, outcome):
            left[0] -= 1
            if left[0] < 0:
                raise Stop
            finished(task, outcome)

        run_here(phase, tasks, counted)

    return executor


def test_a_run_stopped_in_every_task_ends_with_the_same_files(sample_mirror, sample_run, tmp_path):
    stops = 0
    while True:
        try:
            run("latest", tmp_path, mirror=sample_mirror, set=SAMPLE, executor=stopping_after(1))
            break
        except Stop:
            stops += 1
            assert not (tmp_path / "manifest.json").exists()
    assert stops > 25
    assert result_bytes(tmp_path) == result_bytes(sample_run)
    assert len(list(tmp_path.glob("work/**/*.arrows"))) == len(list(sample_run.glob("work/**/*.arrows")))


def test_small_parts_partitions_and_split_reading_change_no_row(
    sample_mirror, sample_run, tmp_path, monkeypatch
):
    monkeypatch.setattr(reading, "BATCH_RECORDS", 16)
    monkeypatch.setattr(reading, "PART_RECORDS", 32)
    monkeypatch.setattr(plan, "WORTH_SPLITTING_BYTES", 0)
    monkeypatch.setattr(filtering, "KEY_PARTITION_BYTES", 10_000)
    monkeypatch.setattr(filtering, "DECISION_PARTITION_BYTES", 50)
    recorder = Recorder()
    run("latest", tmp_path, mirror=sample_mirror, set=SAMPLE, workers=8, executor=recorder)
    assert {"minhash exchange", "line_dedup return"} <= recorder.phases
    records = Counter(row["source"] for row in ledger(sample_run)).values()
    assert len(list(tmp_path.glob("ledger/*"))) == sum(-(-count // 32) for count in records) > len(records)
    for read in (ledger, documents, token_rows):
        assert read(tmp_path) == read(sample_run)


def test_a_changed_setting_or_list_redoes_what_follows_it_and_equals_a_fresh_run(sample_mirror, tmp_path):
    listed = tmp_path / "en.txt"
    settings = SAMPLE | {"dirty_words.lists": str(listed), "dirty_words.min_count": 1}
    listed.write_text("granary\n")
    first = run("latest", tmp_path / "out", mirror=sample_mirror, set=settings)
    assert prepare("latest", tmp_path / "out", mirror=sample_mirror, set=settings).finished_report() == first

    listed.write_text("the\n")
    assert prepare("latest", tmp_path / "out", mirror=sample_mirror, set=settings).finished_report() is None
    recorder = Recorder()
    second = run("latest", tmp_path / "out", mirror=sample_mirror, set=settings, executor=recorder)
    run("latest", tmp_path / "fresh", mirror=sample_mirror, set=settings)
    assert second.documents < first.documents
    assert result_bytes(tmp_path / "out") == result_bytes(tmp_path / "fresh")
    assert not {"read", "minhash keys"} & recorder.phases


def test_going_back_to_earlier_settings_after_a_stop_reuses_nothing_stale(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [words(n, 30) for n in range(40)])
    run(source, tmp_path / "out", **QUICK)
    expected = result_bytes(tmp_path / "out")
    with pytest.raises(Stop):  # another order, in shards of the same size
        run(
            source,
            tmp_path / "out",
            only=QUICK["only"],
            set=QUICK["set"] | {"tokenize.seed": 1},
            executor=stopping_after(3),
        )
    run(source, tmp_path / "out", **QUICK)
    assert result_bytes(tmp_path / "out") == expected


def test_a_changed_input_and_a_deleted_result_are_noticed(tmp_path):
    sources = [write_jsonl(tmp_path / f"{name}.jsonl", [f"{name} old"]) for name in "ab"]
    run(sources, tmp_path / "out", **QUICK)
    write_jsonl(sources[1], ["b new"])
    os.utime(sources[1], (1, 1))
    recorder = Recorder()
    run(sources, tmp_path / "out", executor=recorder, **QUICK)
    assert [label for title, label in recorder.tasks if title == "read"] == ["b.jsonl"]
    assert sorted(row["text"] for row in documents(tmp_path / "out")) == ["a old", "b new"]

    expected = result_bytes(tmp_path / "out")
    (tmp_path / "out/tokens/shard-00000.arrow").unlink()
    assert prepare(sources, tmp_path / "out", **QUICK).finished_report() is None
    run(sources, tmp_path / "out", **QUICK)
    assert result_bytes(tmp_path / "out") == expected


def test_latest_stays_put_on_resume(tmp_path):
    write_mirror(tmp_path / "mirror", [pages("old")], "CC-MAIN-2026-01")
    with pytest.raises(Stop):
        run("latest", tmp_path / "out", mirror=tmp_path / "mirror", executor=stopping_after(0), **QUICK)
    write_mirror(tmp_path / "mirror", [pages("new")], "CC-MAIN-2026-05")
    assert run("latest", tmp_path / "out", mirror=tmp_path / "mirror", **QUICK).inputs == ["CC-MAIN-2026-01"]
    assert run("latest", tmp_path / "other", mirror=tmp_path / "mirror", **QUICK).inputs == [
        "CC-MAIN-2026-05"
    ]


def test_a_cut_or_missing_file_fails_by_name_and_the_rest_is_kept(tmp_path):
    mirror, out = tmp_path / "mirror", tmp_path / "out"
    _, cut, missing = write_mirror(mirror, [pages(n) for n in range(3)])
    whole = {path: (mirror / path).read_bytes() for path in (cut, missing)}
    records = members([response(*page) for page in pages(1)])
    (mirror / cut).write_bytes(b"".join(records[:6]) + records[6][:200])
    (mirror / missing).unlink()

    with pytest.raises(RunError, match=r"(?s)2 of 3 files failed.*00001\.warc\.gz.*00002\.warc\.gz"):
        run("latest", out, mirror=mirror, max_failed=1, **QUICK)
    assert not (out / "manifest.json").exists()

    report = run("latest", out, mirror=mirror, max_failed=2, **QUICK)
    assert {file.path: file.records_kept for file in report.failed_files} == {cut: 6, missing: 0}
    assert report.documents == 16
    assert all(path in (out / name).read_text() for path in whole for name in ("manifest.json", "README.md"))

    for path, content in whole.items():
        (mirror / path).write_bytes(content)
    recorder = Recorder()
    assert run("latest", out, mirror=mirror, executor=recorder, **QUICK).documents == 30
    assert {label for title, label in recorder.tasks if title == "read"} == {cut, missing}


def test_a_document_that_breaks_a_stage_goes_alone_but_a_broken_stage_fails_the_run(tmp_path, monkeypatch):
    real = Pii.apply

    def touchy(self, batch):
        if any("poison" in text for text in batch["text"].to_pylist()):
            raise ValueError("cannot cope")
        return real(self, batch)

    monkeypatch.setattr(Pii, "apply", touchy)
    run(write_jsonl(tmp_path / "one.jsonl", ["good", "poison", "fine"]), tmp_path / "one", **QUICK)
    assert [(row["stage"], row["reason"], row["error"]) for row in ledger(tmp_path / "one")] == [
        (None, None, None),
        ("pii", "stage_error", "ValueError('cannot cope')"),
        (None, None, None),
    ]
    with pytest.raises(RunError, match=r"all\.jsonl: ValueError: cannot cope"):
        run(write_jsonl(tmp_path / "all.jsonl", [f"poison {n}" for n in range(9)]), tmp_path / "all", **QUICK)
    assert not (tmp_path / "all/manifest.json").exists()


def test_a_folder_with_someone_elses_files_is_not_overwritten(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", ["text"])
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(UsageError, match=r"would replace its README\.md"):
        run(source, tmp_path, **QUICK)


def test_a_run_folder_inside_the_input_folder_is_no_input(tmp_path):
    for name in "abxy":
        write_jsonl(tmp_path / f"in/{name}.jsonl", [name])
    (tmp_path / "link").symlink_to(tmp_path / "in")
    for _ in range(2):
        run(tmp_path / "link", tmp_path / "link/out", limit=3, **QUICK)
        assert sorted(row["text"] for row in documents(tmp_path / "in/out")) == ["a", "b", "x"]
    with pytest.raises(UsageError, match="would replace its own input"):
        run([tmp_path / "in/out/documents", tmp_path / "in/a.jsonl"], tmp_path / "in/out", **QUICK)


def test_a_file_of_the_same_name_size_and_time_in_another_folder_is_read(tmp_path):
    for name in ("one", "two"):
        os.utime(write_jsonl(tmp_path / name / "a.jsonl", [name]), (1, 1))
        run(tmp_path / name, tmp_path / "out", **QUICK)
        assert [row["text"] for row in documents(tmp_path / "out")] == [name]


def test_a_word_list_renamed_to_another_language_is_a_change(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", ["plum plum plum plum"])
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/de.txt").write_text("plum")
    options = {
        "only": "dirty_words",
        "skip": "tokenize",
        "set": {"dirty_words.lists": str(tmp_path / "lists")},
    }
    assert run(source, tmp_path / "out", **options).documents == 1
    (tmp_path / "lists/de.txt").rename(tmp_path / "lists/en.txt")
    assert run(source, tmp_path / "out", **options).documents == 0


@pytest.mark.parametrize("name", ["report.json", "manifest.json"])
def test_a_damaged_summary_is_written_again(tmp_path, name):
    source = write_jsonl(tmp_path / "a.jsonl", ["text"])
    run(source, tmp_path / "out", **QUICK)
    (tmp_path / "out" / name).write_bytes(b"[1]".ljust((tmp_path / "out" / name).stat().st_size))
    assert prepare(source, tmp_path / "out", **QUICK).finished_report() is None
    assert (
        run(source, tmp_path / "out", **QUICK) == prepare(source, tmp_path / "out", **QUICK).finished_report()
    )


def test_neither_a_full_disk_nor_the_loss_of_every_file_is_allowed_for(tmp_path, monkeypatch):
    [path] = write_mirror(tmp_path / "mirror", [pages(0)])

    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"cannot write in .*No space left"):
        patch.setattr(reading, "write_piece", full)
        run("latest", tmp_path / "out", mirror=tmp_path / "mirror", max_failed=9, **QUICK)
    (tmp_path / "mirror" / path).unlink()
    with pytest.raises(RunError, match="no file could be read"):
        run("latest", tmp_path / "out", mirror=tmp_path / "mirror", max_failed=9, **QUICK)


def test_a_rerun_encodes_only_the_texts_that_are_new_to_it(sample_run, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_RECORDS", 7)
    texts = [words(n, 10 + n * 7 % 40) + " write to a@example.org" * (n % 9 == 0) for n in range(80)]
    source, encoded, real = write_jsonl(tmp_path / "a.jsonl", texts), [], Tokenizer.encode_documents
    monkeypatch.setattr(
        Tokenizer, "encode_documents", lambda self, own: encoded.extend(own.to_pylist()) or real(self, own)
    )
    base = {"tokenize.tokenizer": str(sample_run / "tokenizer"), "gopher.min_stop_words": 0}
    before = set()
    for least, only in ((30, "gopher"), (45, "gopher"), (15, "gopher,pii")):
        options = {"only": only, "set": base | {"gopher.min_words": least}}
        encoded.clear()
        run(source, tmp_path / "out", **options)
        kept = {row["text"] for row in documents(tmp_path / "out")}
        assert sorted(encoded) == sorted(kept - before) and kept != before
        run(source, tmp_path / f"fresh-{least}", **options)
        assert result_bytes(tmp_path / "out") == result_bytes(tmp_path / f"fresh-{least}")
        before = kept
