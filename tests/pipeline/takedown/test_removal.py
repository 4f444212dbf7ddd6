import hashlib
import shutil
from collections import Counter
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core import storage
from core.errors import RunError
from core.formats.manifest import Manifest
from core.formats.report import Report
from core.formats.status import LEASE
from core.lease import Lease
from crawlmill.cli import main
from dashboard.curation_run import CurationRun
from dashboard.views import pages, what_if, yields
from flows.request import Call, Request
from pipeline.curate import curate
from pipeline.ledger.explain import explain
from pipeline.ledger.finish import up_to_date
from pipeline.steps.cleaning import clean
from pipeline.takedown.listing import Takedowns
from pipeline.takedown.removal import take_down
from tests.runs import documents, ledger, prepare, result_bytes, run, token_rows, words, write_jsonl

SPLITS = ("tokens", "validation", "annealing")
LISTED = Takedowns(sites=("gone.test",), urls=("stays.test/0",))
SECRET = "zqsecretqz"
OPTIONS = {
    "only": "line_dedup,minhash,gopher,mix",
    "set": {
        "gopher.min_stop_words": 0,
        "mix.shares": {"general": 1},
        "mix.tokens": 40_000,
        "mix.max_epochs": 3,
        "mix.annealing": {"fraction": 0.2, "shares": {"general": 1}},
        "tokenize.vocab_size": 512,
        "tokenize.validation_fraction": 0.2,
        "tokenize.shard_tokens": 3000,
        "monitor.samples": 10,
    },
}


def is_listed(url):
    return "gone.test" in url or url == "https://stays.test/0"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Listed pages hold SECRET: kept ones, short ones, a line that they share, and a copy on another site."""
    rows = []
    for n in range(90):
        url = f"https://{'shop.gone' if n % 3 == 1 and n < 60 else 'stays'}.test/{n}"
        text = words(n, 10 if n % 7 == 1 else 60)
        rows.append({"url": url, "text": f"{SECRET} {text}\nAll by {SECRET}" if is_listed(url) else text})
    rows.insert(5, rows[4] | {"url": "https://mirror.test/"})
    folder = tmp_path_factory.mktemp("takedown")
    return [write_jsonl(folder / "a.jsonl", rows[:61]), write_jsonl(folder / "b.jsonl", rows[61:])]


@pytest.fixture(scope="module")
def before(inputs):
    run(inputs, inputs[0].parent / "before", **OPTIONS)
    return storage.locate(inputs[0].parent / "before")


def copy_of(root, folder):
    return storage.locate(shutil.copytree(root, folder / "copy"))


@pytest.fixture(scope="module")
def after(before, tmp_path_factory):
    root = copy_of(before, tmp_path_factory.mktemp("after"))
    take_down(root, LISTED)
    return root


def holding_the_secret(root):
    """The top folders."""
    found = set()
    for path in (path for path in root.rglob("*") if path.is_file()):
        content = path.read_bytes()
        if path.suffix in (".parquet", ".arrows"):
            table = (
                pq.read_table(path) if path.suffix == ".parquet" else pa.ipc.open_stream(content).read_all()
            )
            content = str(table.to_pylist()).encode()
        found |= {path.relative_to(root).parts[0]} if SECRET.encode() in content else set()
    return found


def test_the_pages_leave_every_file_and_the_others_stay_in_order(before, after):
    gone = {row["id"] for row in documents(before) if is_listed(row["url"])}
    assert documents(after) == [row for row in documents(before) if row["id"] not in gone]
    for split in SPLITS:
        remaining = [row for row in token_rows(before, split) if row["id"] not in gone]
        assert token_rows(after, split) == remaining != token_rows(before, split)
    assert holding_the_secret(before) >= {"documents", "insights", "work"}
    assert holding_the_secret(after) == set()

    for old, new in zip(ledger(before), ledger(after), strict=True):
        reason = "listed_site" if "gone.test" in old["url"] else "listed_url"
        assert (new["stage"], new["reason"]) == ("takedown", reason) if old["id"] in gone else new == old


def test_the_report_and_the_manifest_tell_what_the_files_hold(after):
    report, rows = Report.load(after), ledger(after)
    drops, entering = Counter(row["stage"] for row in rows), len(rows)
    for stage in report.stages:
        assert (stage.entered, stage.dropped, stage.kept) == (
            entering,
            drops[stage.name],
            entering - stage.dropped,
        )
        assert stage.dropped == sum(reason.dropped for reason in stage.reasons)
        entering = stage.kept
    assert report.documents == entering == len(documents(after))

    for split, told in zip(SPLITS, (report.train, report.validation, report.annealing), strict=True):
        lengths = [len(row["input_ids"]) for row in token_rows(after, split)]
        assert (told.documents, told.tokens) == (len(lengths), sum(lengths))
    [general], trained = report.mix, {row["id"]: len(row["input_ids"]) for row in token_rows(after)}
    assert (general.tokens_used, general.documents_used) == (report.train.tokens, len(trained))
    assert general.tokens_available == sum(trained.values()) < general.tokens_used
    assert report.annealing_tokens == {"general": report.annealing.tokens}
    assert f"Kept {report.documents} of 91" in (after / "README.md").read_text()

    files = {file.path: file.sha256 for file in Manifest.load(after).files}
    assert files == {path: hashlib.sha256((after / path).read_bytes()).hexdigest() for path in files}
    assert files.keys() >= {*result_bytes(after), "takedowns.json"}


def test_why_the_dashboard_a_mix_and_the_loader_work_afterwards(before, after, tmp_path):
    assert "dropped by takedown: listed_site" in explain(after, "shop.gone.test/4")[0]
    shown = CurationRun("after", after)
    site = yields.funnel(shown, yields.Slice(site="shop.gone.test"))
    assert (site["in"]["documents"], site["kept"]["documents"]) == (20, 0)
    assert [len(page["text"]) for page in pages.samples(shown, None, None, yields.Slice())["documents"]] == [
        419
    ] * 10
    assert what_if.what_if(shown, "gopher.min_words", 100)["outcome"]["documents"] == 0

    job = Request.check_mix(Call([after], tmp_path, offline=True)).job()
    with job.claimed() as lease:
        assert curate(job, lease).documents == shown.report.documents

    pytest.importorskip("torch")
    from training.data.stream import TokenStream

    stream = TokenStream(after.path)
    assert set(stream.read(0, stream.tokens).documents) == {row["id"] for row in token_rows(after)}


def test_no_rerun_brings_the_pages_back(inputs, after, tmp_path):
    root = copy_of(after, tmp_path)
    assert up_to_date(prepare(inputs, root, **OPTIONS)).documents == Report.load(after).documents
    shutil.rmtree(root / "documents")
    run(inputs, root, **OPTIONS)
    assert result_bytes(root) == result_bytes(after)
    assert holding_the_secret(root) == set()


def test_a_takedown_that_is_killed_at_every_write_ends_the_same(before, after, tmp_path, monkeypatch):
    """Each try is let write one result file more."""
    root, create = copy_of(before, tmp_path), storage.create
    for allowed in (0, 1, 2, 3, 9, 30):
        writes = count()

        def dying(path, allowed=allowed, writes=writes):
            if "work" not in path.relative_to(root).parts and next(writes) == allowed:
                raise KeyboardInterrupt
            return create(path)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(storage, "create", dying)
            take_down(root, LISTED)
        with pytest.raises(RunError, match=r"takedown .* has not finished"):
            Report.load(root)
    take_down(root, LISTED)
    assert result_bytes(root) == result_bytes(after)
    assert Manifest.load(root) == Manifest.load(after)


def test_lists_add_up_in_a_cleaned_run_in_an_object_store(before, after, tmp_path):
    root = storage.locate(f"memory://{tmp_path.name}")
    root.fs.put(f"{before}/", root.path, recursive=True)
    clean(root)
    take_down(root, Takedowns(urls=LISTED.urls))
    take_down(root, Takedowns(sites=LISTED.sites))
    assert Manifest.load(root) == Manifest.load(after)
    assert not Manifest.load(root).changed(root)


def test_a_list_that_meets_nothing_changes_no_result_and_keeps_the_work(before, tmp_path, capsys):
    root = copy_of(before, tmp_path)
    (tmp_path / "list.txt").write_text("elsewhere.test")
    assert main(["takedown", str(root), "--list", str(tmp_path / "list.txt")]) == 0
    assert "no record is listed" in capsys.readouterr().out
    assert result_bytes(root) == result_bytes(before)
    assert "work" in holding_the_secret(root)
    assert Takedowns.stored_in(root).sites == ("elsewhere.test",)


def test_a_folder_in_use_or_not_whole_is_left_alone(before, tmp_path):
    root = copy_of(before, tmp_path)
    with Lease(root / LEASE), pytest.raises(RunError, match="another run"):
        take_down(root, LISTED)
    (root / "tokens/shard-00001.arrow").unlink()
    with pytest.raises(RunError, match="files of tokens are missing"):
        take_down(root, LISTED)
    assert Report.load(root) == Report.load(before)
