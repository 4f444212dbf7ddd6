"""A webhook on loopback, and the service's config and snapshots for tests."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.runs import words
from tests.warcs import write_mirror

FIRST, SECOND, THIRD = "CC-MAIN-2026-04", "CC-MAIN-2026-08", "CC-MAIN-2026-12"
SECRET = "T000/B000/not-for-logs"


def publish(mirror, snapshot, *files):
    """Each file is a list of seeds. A seed gives the same text in any snapshot, but another URL."""
    pages = [
        [
            (f"https://{snapshot.lower()}.test/{seed}", f"<article><p>{words(seed, 120)}.</p>")
            for seed in seeds
        ]
        for seeds in files
    ]
    return write_mirror(mirror, pages, snapshot)


def write_config(folder, **keys):
    base = {"out": "out", "mirror": "mirror", "offline": True, "only": ["minhash"], "skip": ["tokenize"]}
    (folder / "service.yaml").write_text(json.dumps(base | {"workers": 1} | keys))
    return folder / "service.yaml"


@dataclass
class Receiver:
    url: str
    refusals: list = field(default_factory=list)  # the statuses of the next answers
    taken: list = field(default_factory=list)

    @property
    def events(self):
        return [(notice["event"], notice["job"], notice["snapshot"]) for notice in self.taken]


@contextlib.contextmanager
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.refusals.pop(0) if server.refusals else 200
            if status == 200:
                server.taken.append(notice)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        server = Receiver(f"http://127.0.0.1:{http.server_port}/{SECRET}")
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            http.shutdown()
