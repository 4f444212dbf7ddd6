"""Write the sample as a Common Crawl mirror."""

import gzip
import io
import json
import uuid
from pathlib import Path

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from pipeline.sample.pages import Page, Writer, bad_pages, good_pages

SNAPSHOT = "CC-MAIN-2000-01"  # years before the first real crawl
FILES = 4


def write_mirror(folder: Path) -> None:
    writer = Writer()
    pages = [*good_pages(writer), *bad_pages(writer)]
    crawl = f"crawl-data/{SNAPSHOT}"
    files = {
        f"{crawl}/segments/synthetic/warc/sample-{n}.warc.gz": _warc(pages[n::FILES]) for n in range(FILES)
    }
    files[f"{crawl}/warc.paths.gz"] = gzip.compress("".join(f"{path}\n" for path in files).encode(), mtime=0)
    files["collinfo.json"] = json.dumps([{"id": SNAPSHOT, "name": "crawlmill's synthetic sample"}]).encode()
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _warc(pages: list[Page]) -> bytes:
    stream = io.BytesIO()
    writer = WARCWriter(stream, gzip=True)
    for page in pages:
        http = StatusAndHeaders(page.status, [("Content-Type", page.content_type)], "HTTP/1.1")
        record_id = uuid.uuid5(uuid.NAMESPACE_URL, page.date + page.url).urn
        headers = {"WARC-Date": page.date, "WARC-Record-ID": f"<{record_id}>"}
        writer.write_record(
            writer.create_warc_record(
                page.url,
                "response",
                io.BytesIO(page.body),
                len(page.body),
                warc_headers_dict=headers,
                http_headers=http,
            )
        )
    return stream.getvalue()
