import pytest

from core.errors import RunError
from core.lease import Lease
from core.storage import locate
from crawlmill.cli import main
from pipeline.curate import curate
from pipeline.steps import packing, plan
from tests.runs import documents, ledger, prepare, run, token_rows, words, write_jsonl

OPTIONS = {
    "only": "line_dedup,minhash,gopher",
    "set": {"tokenize.vocab_size": 600, "gopher.min_stop_words": 0},
}


def test_packing_tiny_files_changes_no_row(tmp_path, monkeypatch):
    for file in range(12):
        texts = [f"{words((file + n) % 17, 30 * n + 1)}\nA footer" for n in range(file % 5)]
        write_jsonl(tmp_path / f"in/{file}.jsonl", texts)
    run(tmp_path / "in", tmp_path / "apart", **OPTIONS)
    monkeypatch.setattr(plan, "MANY_FILES", 10)
    monkeypatch.setattr(packing, "PACK_PARTS", 4)
    run(tmp_path / "in", tmp_path / "packed", **OPTIONS)
    assert [len(list(tmp_path.glob(f"{name}/ledger/*"))) for name in ("apart", "packed")] == [9, 3]
    for read in (ledger, documents, token_rows):
        assert read(tmp_path / "packed") == read(tmp_path / "apart") != []


def test_cleaning_keeps_the_result_and_spares_a_run_at_work(tmp_path, capsys):
    source, out = write_jsonl(tmp_path / "a.jsonl", [words(0, 99)]), tmp_path / "out"
    report = run(source, out, **OPTIONS)
    with Lease(locate(out / "work/lease.json")):
        assert main(["clean", str(out)]) == 1
    assert "another run" in capsys.readouterr().err and list(out.glob("work/phases/*/*.arrows"))
    assert main(["clean", str(out)]) == 0
    assert "freed" in capsys.readouterr().out and not (out / "work/phases").exists()
    assert prepare(source, out, **OPTIONS).finished_report() == report
    assert main(["why", str(out), "https://t.test/a/0"]) == 0

    (out / "manifest.json").unlink()
    assert main(["clean", str(out)]) == 1 and "has not finished" in capsys.readouterr().err
    assert main(["clean", str(tmp_path)]) == 2 and not (tmp_path / "work").exists()


def test_a_driver_that_lost_its_lease_commits_nothing_more(tmp_path):
    job = prepare(write_jsonl(tmp_path / "a.jsonl", ["text"]), tmp_path / "out", **OPTIONS)

    with job.claimed() as lease, pytest.raises(RunError, match="took over"):
        lease.token, lease._sure_until = "another's", 0
        curate(job, lease)
    assert not list(tmp_path.glob("out/work/phases/*/*.json"))
