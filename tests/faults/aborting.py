"""An extractor whose native code aborts on a marked page. A child process imports it, so it is light."""

import os
import resource

import pyarrow as pa

from pipeline.stage import Outcome


def extract(batch):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    pages = [page.decode() for page in batch["html"].to_pylist()]
    if any("<template>" in page for page in pages):
        os.abort()
    kinds = pa.array(["p"] * len(pages), pa.string())
    return Outcome(
        pa.nulls(len(pages), pa.string()), {"text": pa.array(pages, pa.string()), "line_kinds": kinds}
    )
