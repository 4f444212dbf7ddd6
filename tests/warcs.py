"""Write WARC files and mirrors byte by byte, and serve a folder over loopback HTTP with faults."""

import base64
import contextlib
import gzip
import hashlib
import json
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

SNAPSHOT = "CC-MAIN-2026-01"
DATE = "2026-01-05T12:00:00Z"


def record(kind, url, block, headers=None):
    """One record. A header given as None is left out."""
    fields = {
        "WARC-Type": kind,
        "WARC-Date": DATE,
        "WARC-Record-ID": f"<{uuid.uuid5(uuid.NAMESPACE_URL, f'{kind} {url}').urn}>",
        "WARC-Target-URI": url,
        "WARC-Block-Digest": "sha1:" + base64.b32encode(hashlib.sha1(block).digest()).decode(),
        "Content-Length": len(block),
        **(headers or {}),
    }
    return b"WARC/1.0\r\n" + _header_lines(fields) + block + b"\r\n\r\n"


def response(url, body, status="200 OK", http=None, warc=None):
    body = body.encode() if isinstance(body, str) else body
    fields = {"Content-Type": "text/html; charset=utf-8", "Content-Length": len(body), **(http or {})}
    return record("response", url, f"HTTP/1.1 {status}\r\n".encode() + _header_lines(fields) + body, warc)


def _header_lines(fields):
    return "".join(f"{k}: {v}\r\n" for k, v in fields.items() if v is not None).encode() + b"\r\n"


def members(records):
    """Each record as a gzip member, as Common Crawl stores them."""
    return [gzip.compress(one, mtime=0) for one in records]


def write_warc(path, pages):
    """`pages` holds (url, html) pairs or ready records. A name ending in .gz gets a member for each."""
    records = [page if isinstance(page, bytes) else response(*page) for page in pages]
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(members(records) if path.suffix == ".gz" else records))
    return path


def write_mirror(root, files, snapshot=SNAPSHOT):
    """Add a snapshot with one WARC file for each list of pages, and return the listed paths."""
    root = Path(root)
    paths = [f"crawl-data/{snapshot}/segments/1.0/warc/CC-MAIN-{n:05d}.warc.gz" for n in range(len(files))]
    for path, pages in zip(paths, files, strict=True):
        write_warc(root / path, [record("warcinfo", None, b"isPartOf: test\r\n"), *pages])
    write_listing(root, paths, snapshot)
    return paths


def write_listing(root, paths, snapshot=SNAPSHOT):
    folder = root / "crawl-data" / snapshot
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "warc.paths.gz").write_bytes(gzip.compress("".join(f"{p}\n" for p in paths).encode()))
    ids = sorted((crawl.name for crawl in folder.parent.iterdir()), reverse=True)
    (root / "collinfo.json").write_text(json.dumps([{"id": name, "name": name} for name in ids]))


@dataclass(frozen=True)
class Fault:
    """How one GET goes wrong."""

    status: int | None = None  # answer with this and an XML error body
    headers: dict = field(default_factory=dict)  # added to the answer, or replacing its own
    cut_after: int | None = None  # close the connection after this many bytes of the body
    ignore_range: bool = False
    silent: bool = False  # never answer
    body: bytes | None = None  # serve this in place of the file


@dataclass
class Server:
    url: str
    faults: dict  # the end of a path -> an iterator of Faults, one for each GET; may be changed while serving
    requests: list = field(default_factory=list)  # (method, path, headers)

    def gets(self, ending=""):
        """The headers of each GET of a path with this ending."""
        return [sent for method, path, sent in self.requests if method == "GET" and path.endswith(ending)]


@contextlib.contextmanager
def serve(folder, faults=None):
    """Serve a folder, with Range. For example `faults={"00001.warc.gz": [Fault(503)] * 5}`."""
    stopping = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(urlsplit(self.path).path)
            server.requests.append((self.command, path, self.headers))
            pending = [one for end, one in server.faults.items() if path.endswith(end)]
            fault = next(pending[0], Fault()) if pending and self.command == "GET" else Fault()
            if fault.silent:
                stopping.wait()
                return
            status, headers, body = _answer(Path(folder) / path.lstrip("/"), self.headers["Range"], fault)
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers, **fault.headers}.items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                with contextlib.suppress(ConnectionError):
                    self.wfile.write(body[: fault.cut_after])

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        server = Server(
            f"http://127.0.0.1:{http.server_port}", {k: iter(v) for k, v in (faults or {}).items()}
        )
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            stopping.set()
            http.shutdown()


def _answer(file, wanted_range, fault):
    if fault.status or not file.is_file():
        return fault.status or 404, {}, b'<?xml version="1.0"?><Error><Code>SlowDown</Code></Error>'
    body = file.read_bytes() if fault.body is None else fault.body
    headers = {"ETag": f'"{hashlib.sha1(body).hexdigest()}"'}
    if not wanted_range or fault.ignore_range:
        return 200, headers, body
    first, _, last = wanted_range.removeprefix("bytes=").partition("-")
    start, end = int(first), min(int(last or len(body)), len(body) - 1)
    if start >= len(body):
        return 416, {}, b""
    return 206, {**headers, "Content-Range": f"bytes {start}-{end}/{len(body)}"}, body[start : end + 1]
