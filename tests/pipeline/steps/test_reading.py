"""Pages on their way from a file into batches."""

import pyarrow as pa
import pytest

from pipeline.extraction.stage import Extract
from pipeline.stage import Outcome
from pipeline.steps import reading
from tests.runs import run, words
from tests.warcs import members, response


@pytest.mark.parametrize("room", [0, 1 << 20])
def test_each_row_has_its_own_page_even_one_that_outgrows_the_batch(tmp_path, monkeypatch, room):
    monkeypatch.setattr(reading, "BATCH_BYTES", 2000)
    monkeypatch.setattr(reading, "LAST_PAGE_BYTES", room)
    sizes = [20, 30, 40, 5000, 20, 300, 10]
    pages = {f"https://a.test/{n}": f"<p>{words(n, size)}</p>".encode() for n, size in enumerate(sizes)}
    missing = ("https://a.test/1", "https://a.test/4")
    records = [response(url, page, "404 No" if url in missing else "200 OK") for url, page in pages.items()]
    (tmp_path / "a.warc.gz").write_bytes(b"".join(members(records)))
    seen = {}

    def spy(self, batch):
        seen.update(zip(batch["url"].to_pylist(), batch["html"].to_pylist(), strict=True))
        return Outcome(pa.nulls(len(batch), pa.string()), {"text": batch["url"]})

    monkeypatch.setattr(Extract, "apply", spy)
    run(tmp_path / "a.warc.gz", tmp_path / "out", recipe="unfiltered", skip="tokenize")

    assert seen == {url: page for url, page in pages.items() if url not in missing}
