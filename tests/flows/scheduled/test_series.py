"""Which snapshots a tick takes, and what the webhook hears. The runs are real, but in this process."""

import json
import threading

import pytest

from core.errors import RunError, UsageError
from core.lease import Lease
from core.storage import locate
from crawlmill.cli import main
from flows import crawl_to_model
from flows.request import Request
from flows.scheduled import webhook
from flows.scheduled.config import load_config
from flows.scheduled.series import Series
from pipeline.curate import curate
from pipeline.ledger.alarms import stop_on_alarms
from tests.flows.scheduled.helpers import FIRST, SECOND, SECRET, THIRD, publish, write_config
from tests.runs import ledger


@pytest.fixture
def taken(monkeypatch):
    """The snapshots for which a run was started."""
    snapshots = []

    def run(request):
        snapshots.append(request.plan.snapshot)
        job = request.job()
        with job.claimed() as lease:
            report = curate(job, lease)
        stop_on_alarms(job, report)
        return report

    monkeypatch.setattr(Request, "run", run)
    monkeypatch.setattr(webhook, "FIRST_WAIT_SECONDS", 0)
    return snapshots


@pytest.fixture
def mirror(tmp_path):
    return tmp_path / "mirror"


@pytest.fixture
def said():
    return []


@pytest.fixture
def series(tmp_path, said, taken):
    """Made anew for each tick, as in the service. With no filter, a run is at its quickest."""
    quick = {"only": ["extract"], "dedup": "per_snapshot"}
    return lambda **keys: Series(load_config(write_config(tmp_path, **quick | keys)), said.append)


def test_a_schedule_starts_at_the_newest_and_takes_later_ones_oldest_first(series, mirror, taken, said):
    publish(mirror, "CC-MAIN-2025-51", [0])
    publish(mirror, FIRST, [1])
    series().curate()
    series().curate()
    assert taken == [FIRST] and said[-1] == "No snapshot is new."
    publish(mirror, THIRD, [3])
    publish(mirror, SECOND, [2])
    series().curate()
    assert taken == [FIRST, SECOND, THIRD]


def test_a_snapshot_announced_before_its_listing_is_waited_for(series, mirror, taken, hook):
    publish(mirror, FIRST, [1])
    (mirror / "collinfo.json").write_text(json.dumps([{"id": SECOND}, {"id": FIRST}]))
    series(webhook=hook.url).curate()
    assert not taken and not hook.taken

    publish(mirror, THIRD, [3])
    (mirror / "collinfo.json").write_text(json.dumps([{"id": THIRD}, {"id": SECOND}, {"id": FIRST}]))
    with pytest.raises(RunError, match="does not exist"):  # now it holds a later one up
        series(webhook=hook.url).curate()
    assert hook.events == [("failed", "curate", SECOND)]

    publish(mirror, SECOND, [2])
    series().curate()
    assert taken == [SECOND, THIRD]


def test_a_failure_stops_the_tick_and_is_told_once_however_often_it_repeats(series, mirror, taken, hook):
    [broken] = publish(mirror, FIRST, [1])
    publish(mirror, SECOND, [2])
    (mirror / broken).unlink()
    for _ in range(3):
        with pytest.raises(RunError):
            series(since=FIRST, webhook=hook.url).curate()
    assert taken == [FIRST] * 3 and hook.events == [("failed", "curate", FIRST)]
    assert broken.rpartition("/")[2] in hook.taken[0]["text"]

    publish(mirror, FIRST, [1])
    series(since=FIRST, webhook=hook.url).curate()
    assert taken[3:] == [FIRST, SECOND] and len(hook.taken) == 1


def test_a_dead_webhook_keeps_the_result_and_gets_the_alarm_later(series, mirror, taken, hook, said):
    publish(mirror, FIRST, [1, 2])
    keys = {"webhook": hook.url, "set": {"monitor.bands.total": [0, 0.5]}}
    hook.refusals = [503] * webhook.ATTEMPTS
    series(**keys).curate()
    assert not hook.taken and not hook.refusals
    assert "status 503" in "".join(said) and SECRET not in "".join(said)

    hook.refusals = [429]
    series(**keys).curate()
    series(**keys).curate()
    assert taken == [FIRST] and hook.events == [("yield_alarm", "curate", FIRST)]
    assert [(alarm["stage"], alarm["share"]) for alarm in hook.taken[0]["alarms"]] == [("total", 1.0)]


def test_an_alarm_that_is_set_to_fail_holds_the_later_snapshots(series, mirror, taken, hook):
    publish(mirror, FIRST, [1])
    publish(mirror, SECOND, [2])
    strict = {"monitor": {"bands": {"total": [0, 0.5]}, "on_alarm": "fail"}}
    with pytest.raises(RunError):
        series(since=FIRST, webhook=hook.url, set=strict).curate()
    assert taken == [FIRST] and "outside its band" in hook.taken[0]["text"]


def test_a_notice_cannot_mention_or_link_and_is_sent_when_the_storage_fails(tmp_path, hook):
    (tmp_path / "out").write_text("a file, so no record can be written")
    config = load_config(write_config(tmp_path, webhook=hook.url))
    webhook.Webhook(config, print).tell(
        "failed", "curate", FIRST, "``` <!channel> & <https://a.test|x> \udcff"
    )
    assert hook.taken[0]["text"].splitlines() == [
        f"crawlmill out: curate of {FIRST} failed.",
        "```",
        r"''' &lt;!channel&gt; &amp; &lt;https://a.test|x&gt; \udcff",
        "```",
    ]


def test_backfill_takes_its_range_but_for_what_is_done(series, mirror, taken, tmp_path, capsys):
    for seed, snapshot in enumerate(("CC-MAIN-2025-51", FIRST, SECOND, THIRD)):
        publish(mirror, snapshot, [seed])
    series().curate()
    assert main(["backfill", str(tmp_path / "service.yaml"), FIRST.lower(), "latest"]) == 0
    assert taken == [THIRD, FIRST, SECOND]
    assert capsys.readouterr().out.split() == [
        str(tmp_path / "out" / name) for name in (FIRST, SECOND, THIRD)
    ]
    with pytest.raises(UsageError, match="older one first"):
        series().backfill(SECOND, FIRST)
    with pytest.raises(UsageError, match=f"Did you mean '{SECOND}'"):
        series().backfill("CC-MAIN-2026-09")


def test_a_run_waits_its_turn_and_skips_what_the_other_did(series, mirror, taken, tmp_path):
    publish(mirror, FIRST, [1])
    waiting, config = threading.Event(), series().config
    second = threading.Thread(target=Series(config, lambda line: waiting.set()).curate)
    with Lease(locate(tmp_path / "out/service/run-lease.json")):
        second.start()
        assert waiting.wait(60)
        (tmp_path / "out/service/curated").mkdir()
        (tmp_path / f"out/service/curated/{FIRST}.json").write_text('{"format_version": 1, "documents": 1}')
    second.join()
    assert not taken


@pytest.mark.parametrize(("dedup", "stage"), [("incremental", "incremental_dedup"), ("per_snapshot", None)])
def test_both_kinds_of_dedup_keep_one_tokenizer_through_cleaning(series, mirror, tmp_path, dedup, stage):
    publish(mirror, FIRST, [1, 2])
    publish(mirror, SECOND, [2, 3])
    series(since=FIRST, dedup=dedup, only=["minhash"], skip=[], clean=True).curate()
    first, second = tmp_path / "out" / FIRST, tmp_path / "out" / SECOND
    assert {row["url"][-1]: row["stage"] for row in ledger(second)} == {"2": stage, "3": None}
    assert (first / "tokenizer/tokenizer.json").read_bytes() == (
        second / "tokenizer/tokenizer.json"
    ).read_bytes()
    assert not list(second.glob("work/phases/*/*"))


def test_training_takes_the_newest_snapshot_once(series, mirror, taken, tmp_path, monkeypatch):
    trained = []

    def train_on(root, stages):
        trained.append([(stage.stage, stage.data, stage.out, stage.settings.steps) for stage in stages])
        return tmp_path / "model"

    monkeypatch.setattr(crawl_to_model, "train_on", train_on)
    publish(mirror, FIRST, [1])
    publish(mirror, SECOND, [2])
    keys = {"skip": [], "set": {"pretrain.steps": 3}, "train": {"preset": "tiny", "out": "models"}}
    for _ in range(2):
        series(since=FIRST, **keys).curate_and_train()
    assert taken == [FIRST, SECOND]
    assert trained == [[("pretrain", f"{tmp_path}/out/{SECOND}", f"{tmp_path}/models/{SECOND}/pretrain", 3)]]


def test_records_of_a_newer_format_are_refused(series, mirror, tmp_path):
    publish(mirror, FIRST, [1])
    (tmp_path / "out/service").mkdir(parents=True)
    (tmp_path / "out/service/first.json").write_text('{"format_version": 2}')
    with pytest.raises(UsageError, match="newer crawlmill"):
        series().check()
