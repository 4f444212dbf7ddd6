import json
import re
import socket
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from classifiers.labelling import endpoint
from crawlmill.cli import main
from tests.runs import documents, run, write_jsonl

KEY = "sk-not-a-real-key"


def says(content):
    return 200, {}, json.dumps({"choices": [{"message": {"role": "assistant", "content": content}}]})


def by_number(number):
    return says(str(number % 6))


@contextmanager
def serve(answer=by_number):
    """`answer` takes the number of the page that is asked about."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(body | {"path": self.path, "key": self.headers["Authorization"]})
            status, headers, text = answer(int(re.search(r"Page (\d+)", body["messages"][0]["content"])[1]))
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(text)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", requests
        server.shutdown()


@pytest.fixture
def waits(monkeypatch):
    """They are noted, and not sat out."""
    noted = []
    monkeypatch.setattr(endpoint.tenacity, "sleep_using_event", lambda event: noted.append)
    return noted


@pytest.fixture
def label(tmp_path, monkeypatch):
    monkeypatch.setenv(endpoint.KEY_VARIABLE, f"{KEY}\n")
    pages = write_jsonl(tmp_path / "pages.jsonl", [{"id": n, "text": f"Page {n}"} for n in range(60)])

    def call(url, *flags, sample=6, inputs=pages):
        out = ["--out", str(tmp_path / "labels.jsonl"), "--sample", str(sample)]
        return main(["classifier", "label", str(inputs), "--endpoint", url, "--model", "judge", *out, *flags])

    return call


def rows(folder):
    return [json.loads(line) for line in (folder / "labels.jsonl").read_text().splitlines()]


def test_labels_are_marked_and_the_key_is_only_sent(label, tmp_path, capsys):
    with serve() as (url, requests):
        assert label(url) == 0

    assert len(rows(tmp_path)) == 6
    for row in rows(tmp_path):
        assert (row["text"], row["score"]) == (f"Page {row['id']}", int(row["id"]) % 6)
        assert row["labelled_by"] == "model:judge"
    sent = {(request["path"], request["key"], request["model"]) for request in requests}
    assert sent == {("/v1/chat/completions", f"Bearer {KEY}", "judge")}
    assert "5: Reference quality" in requests[0]["messages"][0]["content"]
    assert KEY not in "".join([*capsys.readouterr(), (tmp_path / "labels.jsonl").read_text()])


def test_a_run_is_labelled_with_classes(label, tmp_path):
    run(tmp_path / "pages.jsonl", tmp_path / "run", only="extract", skip="tokenize")
    with serve(lambda number: says(["**Math**", "code."][number % 2])) as (url, _):
        assert label(url, "--classes", "math, code", sample=99, inputs=tmp_path / "run") == 0

    expected = {row["id"]: ["math", "code"][int(row["text"][5:]) % 2] for row in documents(tmp_path / "run")}
    assert {row["id"]: row["label"] for row in rows(tmp_path)} == expected


def test_a_second_try_asks_only_for_what_is_missing(label, tmp_path):
    file = tmp_path / "labels.jsonl"
    with serve() as (url, requests):
        label(url, "--concurrency", "1", sample=10)
        whole = file.read_bytes()
        file.write_bytes(b"".join(whole.splitlines(keepends=True)[:5])[:-20])  # as after a kill
        requests.clear()
        assert label(url, sample=10) == 0
        assert (len(requests), file.read_bytes()) == (6, whole)
        assert label(url, sample=12) == 0
        assert len(requests) == 8


def test_a_file_of_something_else_is_left_alone(label, tmp_path, capsys):
    with serve() as (url, _):
        label(url)
        assert label(url, "--model", "another") == label(url, "--classes", "a,b") == 2
        (tmp_path / "labels.jsonl").write_text("my notes")
        assert label(url) == 2
    assert (tmp_path / "labels.jsonl").read_text() == "my notes"
    assert capsys.readouterr().err.count("is not a label by this model and rubric") == 3


def test_requests_run_side_by_side_up_to_the_limit(label):
    together, inside, counts = threading.Barrier(3, timeout=60), set(), []

    def answer(number):
        inside.add(number)
        counts.append(len(inside))
        together.wait()
        inside.remove(number)
        return by_number(number)

    with serve(answer) as (url, _):
        assert label(url, "--concurrency", "3", sample=12) == 0
    assert max(counts) == 3


def test_throttling_is_waited_out(label, waits, tmp_path):
    later = format_datetime(datetime.now(UTC) + timedelta(seconds=300), usegmt=True)
    faults = [(429, {"Retry-After": "7"}, ""), (503, {}, ""), (429, {"Retry-After": later}, "")]
    with serve(lambda number: faults.pop(0) if faults else by_number(number)) as (url, _):
        assert label(url, sample=1) == 0
    assert waits == [7, 2, pytest.approx(300, abs=100)]
    assert len(rows(tmp_path)) == 1


def test_a_wait_past_the_bound_ends_the_work_and_keeps_it(label, waits, tmp_path, capsys):
    good = [says("3"), says("4")]
    with serve(lambda _: good.pop() if good else (429, {"Retry-After": "3600"}, "quota")) as (url, _):
        assert label(url, "--concurrency", "1") == 1
    assert "HTTP 429, 'quota', and asks for a wait of 3,600 s" in capsys.readouterr().err
    assert (len(rows(tmp_path)), waits) == (2, [])


def test_a_server_that_is_not_there(label, waits, capsys):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert label(f"http://127.0.0.1:{unheard.getsockname()[1]}", sample=1) == 1
    assert "gave up on 127.0.0.1" in capsys.readouterr().err
    assert len(waits) == 2


def test_a_refused_key_is_not_printed(label, capsys):
    with serve(lambda _: (401, {}, f"Incorrect key: {KEY}")) as (url, _):
        assert label(url) == 1
    error = capsys.readouterr().err
    assert "Incorrect key: [key]" in error and endpoint.KEY_VARIABLE in error and KEY not in error


def test_rows_without_text_are_a_mistake_with_a_way_out(label, tmp_path, capsys):
    with serve() as (url, _):
        assert label(url, inputs=write_jsonl(tmp_path / "other.jsonl", [{"body": "Page 1"}])) == 2
    assert "Its fields: body. Rename the right one to `text`." in capsys.readouterr().err


def test_a_model_that_takes_no_temperature(label):
    refusal = [(400, {}, "Unsupported value: 'temperature'")]
    with serve(lambda number: refusal.pop() if refusal else by_number(number)) as (url, requests):
        assert label(url, "--concurrency", "1", sample=2) == 0
    assert [request.get("temperature") for request in requests] == [0, None, None]


def test_nonsense_and_refusals_are_counted_skips(label, tmp_path, capsys):
    bad = [
        says("Bananas"),
        says("7"),
        says(None),
        (200, {}, "<html>"),
        (200, {}, "{}"),
        (400, {}, "too long"),
    ]
    with serve(lambda number: bad[number] if number < len(bad) else by_number(number)) as (url, _):
        assert label(url, sample=60) == 0
    assert "Skipped: nonsense (5), refused (1)." in capsys.readouterr().out
    assert sorted(int(row["id"]) for row in rows(tmp_path)) == list(range(6, 60))


@pytest.mark.parametrize(("sample", "asked"), [(3, 3), (60, 20)])
def test_mostly_nonsense_is_an_error_and_comes_early(label, capsys, sample, asked):
    with serve(lambda _: says("\x1b[2JBananas")) as (url, requests):
        assert label(url, sample=sample) == 1
    error = capsys.readouterr().err
    assert f"no usable answer for {asked} of {asked} documents" in error and "\x1b" not in error
    assert len(requests) <= asked + 8


@pytest.mark.parametrize(
    "flags",
    [
        ["--sample", "0"],
        ["--classes", "a,A"],
        ["--rubric", "absent.md"],
        ["--endpoint", "v1"],
        ["--out", "."],
        ["--out", "memory://a.jsonl"],
        ["--out", f"{__file__}/a.jsonl"],
    ],
)
def test_a_mistake_in_the_call_asks_nothing(label, flags):
    with serve() as (url, requests):
        assert (label(url, *flags), requests) == (2, [])
