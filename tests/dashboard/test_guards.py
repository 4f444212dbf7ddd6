import csv
import io
import shutil
import socket

import duckdb
import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import UsageError
from crawlmill.cli import main
from dashboard import queries
from dashboard.app import api
from dashboard.downloads import to_csv
from dashboard.server import guard_for
from tests.dashboard.serving import ask, client_of, served
from tests.dashboard.test_runs import ROUTES

TOKEN = "0123456789abcdef"


@pytest.mark.parametrize("host", ["evil.test", "127.0.0.1.evil.test", "localhost@evil.test", "10.0.0.1", ""])
def test_a_foreign_host_is_refused(client, host):
    paths = ("/", "/api/runs", "/metrics", "/static/app.js")
    assert {client.get(path, headers={"Host": host}).status_code for path in paths} == {400}


@pytest.mark.parametrize("host", ["localhost:9000", "LOCALHOST.", "127.0.0.1", "[::1]:80"])
def test_loopback_goes_by_any_of_its_names(client, host):
    assert client.get("/api/runs", headers={"Host": host}).status_code == 200


def test_beyond_loopback_needs_a_token_and_still_refuses_foreign_names(varied):
    for token in ("", "short"):
        with pytest.raises(UsageError, match="CRAWLMILL_DASHBOARD_TOKEN"):
            guard_for("0.0.0.0", [], token)
    client = client_of(varied, guard=guard_for("0.0.0.0", ["Mill.test"], TOKEN))
    for host, status in (("mill.test:80", 200), ("10.0.0.1", 200), ("evil.test", 400)):
        assert client.get("/metrics", headers={"Host": host}, auth=("any", TOKEN)).status_code == status
    for wrong in ("", "Bearer", "Bearer x", f"Bearer {TOKEN}0", "Basic !", "Basic a", b"Bearer \xe9"):
        assert client.get("/", headers={"Authorization": wrong}).status_code == 401


def test_the_command_listens_on_loopback_and_takes_its_token_from_the_environment(varied):
    with served(varied, CRAWLMILL_DASHBOARD_TOKEN=TOKEN) as address, httpx.Client(trust_env=False) as web:
        assert address.startswith("http://127.0.0.1:")
        assert web.get(f"{address}/api/runs").status_code == 401
        assert web.get(f"{address}/api/runs", headers={"Authorization": f"Bearer {TOKEN}"}).json()["runs"]


def test_mistakes_in_the_call(varied, capsys, monkeypatch):
    monkeypatch.delenv("CRAWLMILL_DASHBOARD_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in (
            ([varied / "absent"], "is not a folder"),
            ([varied, "--port", 70000], "0 to 65535"),
            ([varied, "--port", taken.getsockname()[1]], "another --port"),
            ([varied, "--host", "0.0.0.0"], "beyond loopback"),
        ):
            assert main(["dashboard", *map(str, arguments)]) == 2
            assert message in capsys.readouterr().err


def test_no_route_reads_outside_the_given_folders(varied, tmp_path):
    for name in ("given/own", "given/linked_file", "outside"):
        shutil.copytree(varied, tmp_path / name)
    (tmp_path / "given/link").symlink_to(tmp_path / "outside")
    (tmp_path / "given/linked_file/insights/lines.parquet").unlink()
    (tmp_path / "given/linked_file/insights/lines.parquet").symlink_to(
        tmp_path / "outside/insights/lines.parquet"
    )
    client = client_of(tmp_path / "given")
    for name in (
        "../outside",
        "given/../outside",
        "given/link",
        str(tmp_path / "outside"),
        "given/own/..",
        "\0",
    ):
        assert {client.get(f"/api/{r}", params={"run": name, "q": "a"}).status_code for r in ROUTES} == {404}
    assert "leads out of" in client.get("/api/lines?run=given/linked_file").json()["error"]
    assert ask(client, "lines", run="given/own")["lines"]
    assert client.get("/static/%2e%2e/app.py").status_code == 404
    with pytest.raises(duckdb.PermissionException):
        queries.select(f"FROM '{varied}/ledger/*.parquet'")


@pytest.mark.parametrize("name", ["language", "domain", "site"])
def test_sql_in_a_filter_is_a_value_that_nothing_has(client, name):
    for text in ("en' OR '1'='1", "en'; DROP TABLE part; --", "$rate", "%"):
        assert ask(client, "yield", run="varied", **{name: text})["in"]["documents"] == 0
        assert ask(client, "samples", run="varied", **{name: text})["documents"] == []


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("yield", 400, "run: Field required"),
        ("runs?price=-1", 400, "price"),
        ("what-if?run=varied&threshold=nan", 400, "threshold"),
        ("what-if?run=varied&setting=gopher", 404, "no threshold named"),
        ("yield.csv?run=varied&by=id", 400, "by"),
        ("samples?run=varied&stage=gopher", 404, "no stage"),
        ("training?run=varied", 404, "not a training run"),
    ],
)
def test_a_mistaken_request_is_told_its_cause(client, path, status, message):
    response = client.get(f"/api/{path}")
    assert response.status_code == status and message in response.json()["error"]


def formulas_in(content):
    text = content.decode("utf-8-sig")
    cells = (c for d in ",;\t" for row in csv.reader(io.StringIO(text, newline=""), delimiter=d) for c in row)
    return [cell for cell in cells if cell.lstrip(" ").startswith(("=", "+", "-", "@"))]


@given(st.lists(st.text('=+-@ a,;"\t\r\n'), min_size=1, max_size=3))
def test_no_cell_is_a_formula_whatever_separator_a_spreadsheet_uses(cells):
    assert not formulas_in(to_csv((["a"], [cells])))


def test_the_downloads_of_a_hostile_run_hold_no_formula(hostile):
    client, run = client_of(hostile), {"run": hostile.name}
    for route, more in (("samples", {}), ("lines", {}), ("yield", {"by": "site"})):
        content = client.get(f"/api/{route}.csv", params=run | more).content
        assert b"'=" in content and not formulas_in(content)


def test_the_manual_lists_every_route(request):
    manual = (request.config.rootpath / "docs/dashboard.md").read_text()
    assert [route.path for route in api.routes if f"`{route.path}`" not in manual] == []
