"""Start the dashboard: in the test's process, or as users do."""

import contextlib
import os
import subprocess
import sys

from fastapi.testclient import TestClient

from core import storage
from dashboard.app import create_app
from dashboard.catalog import Catalog
from dashboard.guards import Guard
from tests.corpora import varied_pages
from tests.runs import run, write_jsonl

STAGES = "language,line_dedup,minhash,domain,gopher,c4,quality,pii,mix"
SETTINGS = {"language.model": "py3langid", "tokenize.vocab_size": 600, "quality.min_score": 0.2}


def curate_varied(out, inputs, only=STAGES, skip=(), **changes):
    if not inputs.exists():
        for n in range(3):
            write_jsonl(inputs / f"{n}.jsonl", varied_pages()[80 * n : 80 * (n + 1)])
    return run(inputs, out, only=only, skip=skip, set=SETTINGS | changes)


def client_of(*folders, guard=None):
    app = create_app(Catalog([storage.locate(folder) for folder in folders]), guard or Guard())
    return TestClient(app, base_url="http://127.0.0.1")


def ask(client, route, **parameters):
    response = client.get(f"/api/{route}", params=parameters)
    assert response.status_code == 200, response.text
    return response.json()


@contextlib.contextmanager
def served(*arguments, **environment):
    """Gives the address that the command prints."""
    command = [sys.executable, "-m", "crawlmill", "dashboard", *map(str, arguments), "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            yield process.stdout.readline().strip().rstrip("/")
        finally:
            process.terminate()
        assert "Traceback" not in process.communicate()[1] and process.returncode == 0
