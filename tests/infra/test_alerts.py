import re
import shutil

import pytest

from dashboard.prometheus import GAUGES, STATES
from tests.infra.files import INFRA, broken_copy, documents, output, refusal, run

FOLDER = INFRA / "prometheus"
RULES = documents((FOLDER / "alerts.yaml").read_text())[0]["groups"][0]["rules"]
CASES = documents((FOLDER / "alerts.test.yaml").read_text())[0]["tests"]
EXPORTED = {f"crawlmill_{name}": {"run", *labels} for name, (_, *labels) in GAUGES.items()}


def check_config(folder):
    (folder / "dashboard-token").write_text("a token")
    return run("promtool", "check", "config", "prometheus.yaml", cwd=folder)


def test_promtool_takes_the_config_and_its_rules(tmp_path):
    assert f"{len(RULES)} rules found" in output(check_config(shutil.copytree(FOLDER, tmp_path / "copy")))


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("prometheus.yaml", "scrape_timeout: 50s", "scrape_timeout: 2m", "timeout greater"),
        ("alerts.yaml", "[3h])", "[3h]", "parse error"),
    ],
)
def test_promtool_refuses_a_mistake(tmp_path, file, old, new, cause):
    assert cause in refusal(check_config(broken_copy(f"prometheus/{file}", old, new, tmp_path)))


def test_each_alert_fires_when_it_should_and_not_before():
    output(run("promtool", "test", "rules", "alerts.test.yaml", cwd=FOLDER))
    seen = {(c["alertname"], "exp_alerts" in c) for case in CASES for c in case["alert_rule_test"]}
    assert seen == {(rule["alert"], fires) for rule in RULES for fires in (True, False)}


def test_the_rule_tests_notice_a_changed_rule(tmp_path):
    folder = broken_copy("prometheus/alerts.yaml", "60 * 86400", "61 * 86400", tmp_path)
    done = run("promtool", "test", "rules", "alerts.test.yaml", cwd=folder)
    assert "CrawlmillNoNewSnapshot" in refusal(done)


def test_the_rules_are_tested_on_series_that_the_dashboard_exports():
    series = [given["series"] for case in CASES for given in case.get("input_series", ())]
    ours = [one for one in series if one.startswith("crawlmill_")]
    for one in ours:
        labels = dict(re.findall(r'(\w+)="([^"]*)"', one))
        assert set(labels) == EXPORTED[one.partition("{")[0]], one
        assert "state" not in labels or labels["state"] in STATES, one
    used = {name for rule in RULES for name in re.findall(r"crawlmill_\w+", rule["expr"])}
    assert used == {one.partition("{")[0] for one in ours}
