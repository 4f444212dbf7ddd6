"""The service's config file, and the mistakes that stop it at the start."""

import signal
import socket
from pathlib import Path

import pytest

from core.errors import UsageError
from crawlmill.cli import main
from flows.scheduled.config import load_config
from flows.scheduled.series import Series
from tests.flows.scheduled.helpers import SECRET, write_config


@pytest.fixture(autouse=True)
def signals_restored():
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


def test_the_example_passes_every_check():
    config = load_config(Path(__file__).parents[3] / "service.yaml")
    Series(config, print).check()
    assert config.limit, "`make serve` must not start on a whole snapshot"


@pytest.mark.parametrize("folder", ["compose", "kubernetes"])
def test_the_deployment_files_configs_load(folder):
    config = load_config(Path(__file__).parents[3] / "infra" / folder / "service.yaml")
    assert config.out.startswith("s3://") and config.dashboard.port == 8787


def test_keys_may_be_spelled_freely_and_paths_start_from_the_file(tmp_path):
    (tmp_path / "service.yaml").write_text(
        "Out: ../my runs\nMax-Failed-Files: 2\nDEDUP: Per-Snapshot\nsince: cc-main-2025-05\nschedule:\n"
        "timezone: europe/berlin\nagainst: other\nmirror: s3://commoncrawl\n"
        "set:\n  gopher: {min_words: 20}\n  monitor.bands: {total: [0, 1]}\n"
        "Dashboard: {Allow-Hosts: mill}\ntrain: {preset: tiny, SFT: chats.jsonl}\n"
    )
    config = load_config(tmp_path / "service.yaml")
    assert (config.out, config.name) == (str(tmp_path.parent / "my runs"), "my-runs")
    assert (config.max_failed_files, config.dedup, config.since) == (2, "per_snapshot", "CC-MAIN-2025-05")
    assert (config.schedule, config.timezone) == ("0 3 * * *", "Europe/Berlin")
    assert (config.against, config.mirror) == ([f"{tmp_path}/other"], "s3://commoncrawl")
    assert config.train.sft == f"{tmp_path}/chats.jsonl"
    assert config.set == {"gopher.min_words": 20, "monitor.bands": {"total": [0, 1]}}
    assert (config.dashboard.allow_hosts, config.dashboard.port) == (["mill"], 8787)
    assert load_config(write_config(tmp_path, dashboard=None)).dashboard is None


def test_a_recipe_is_looked_for_beside_the_config(tmp_path):
    (tmp_path / "mirror").mkdir()
    (tmp_path / "mine.yaml").write_text("stages: [gopher]")
    with pytest.raises(UsageError, match=r"It has: .*gopher, tokenize"):
        Series(load_config(write_config(tmp_path, recipe="mine.yaml")), print).check()


def test_the_webhook_may_come_from_the_environment_and_is_not_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("CRAWLMILL_WEBHOOK", f"https://hooks.test/{SECRET}\n")
    config = load_config(write_config(tmp_path))
    assert config.webhook.get_secret_value() == f"https://hooks.test/{SECRET}" and SECRET not in repr(config)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shedule": "0 3 * * *"}, "Did you mean 'schedule'?"),
        ({"dashboard": {"prot": 1}}, "dashboard: unknown setting 'prot'. Did you mean 'port'?"),
        ({"out": None}, "out: Field required"),
        ({"OUT": "other"}, "'out' is given twice"),
        ({"out": "service.yaml/runs"}, "is a file"),
        ({"name": "a/b"}, "name: use letters"),
        ({"schedule": "daily"}, "schedule: not a cron line"),
        ({"schedule": "0 0 31 2 *"}, "ever comes due"),
        ({"timezone": "Mars"}, "timezone: unknown time zone"),
        ({"since": "2025"}, "since: not a snapshot's id"),
        ({"dedup": "global"}, "'incremental' or 'per_snapshot'"),
        ({"limit": 0}, "limit: Input should be greater"),
        ({"recipe": "finweb"}, "Did you mean 'fineweb'?"),
        ({"set": {"gopher.min_wrods": 1}}, "Did you mean 'min_words'?"),
        ({"skip": ["gofer"]}, "`skip`: unknown stage"),
        ({"mirror": "absent"}, "is not a folder"),
        ({"against": "absent"}, "`against`"),
        ({"mirror": None}, "Leave out `offline`"),
        ({"set": {"pretrain.steps": 1}}, "Add `train.preset`"),
        ({"train": "tiny"}, "train: expected `key: value` pairs"),
        ({"train": {"preset": "tiny"}}, "does not tokenize"),
        ({"skip": [], "train": {"preset": "tinny"}}, "Did you mean 'tiny'?"),
        ({"skip": [], "train": {"preset": "tiny", "sft": "absent.jsonl"}}, "absent.jsonl"),
        ({"webhook": f"hooks.test/{SECRET}"}, "webhook: give a URL"),
    ],
)
def test_a_mistake_stops_the_service_before_it_writes_anything(tmp_path, capsys, keys, message):
    (tmp_path / "mirror").mkdir()
    config = write_config(tmp_path, **keys)
    assert main(["serve", str(config)]) == 2
    error = capsys.readouterr().err
    assert message in error and str(config) in error and SECRET not in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("section", ["prefect", "dashboard"])
def test_a_second_service_on_the_same_ports_is_refused(tmp_path, capsys, monkeypatch, section):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    (tmp_path / "mirror").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as held:
        ports = {"prefect": {"port": 0}, "dashboard": None, section: {"port": held.getsockname()[1]}}
        assert main(["serve", str(write_config(tmp_path, **ports))]) == 2
    assert f"Unless the service is running already, change `{section}" in capsys.readouterr().err
