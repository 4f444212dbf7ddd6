"""Keep the newest capture of each URL."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.config import Settings
from core.hashing import hash_strings
from pipeline.dedup.corpus_stage import CorpusStage, decided, reason_where
from pipeline.stage import Outcome, Reason

# The host ignores case and http and https give the same page; the rest is the server's business.
URL_PARTS = r"(?s)^(?i:https?://)?(?P<host>[^/?#]*)/?(?P<rest>.*)$"


class UrlDedup(CorpusStage[Settings]):
    name = "url_dedup"
    settings_type = Settings
    reasons = (Reason("older_capture", "the run has a newer capture of this URL, or one as new"),)

    def keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        captures = batch.select(["doc", "url", "date"]).filter(_is_capture(batch))
        date = captures["date"].cast(pa.int64())
        return pa.record_batch({"key": page_hashes(captures["url"]), "doc": captures["doc"], "date": date})

    def decision_query(self) -> str:
        return """
            SELECT doc, first(doc) OVER (PARTITION BY key ORDER BY date DESC, doc) AS twin
            FROM keys QUALIFY doc <> twin
        """

    def apply_decisions(self, batch: pa.RecordBatch, decisions: pa.Table | None) -> Outcome:
        twin = decided(batch, decisions, "twin", pa.string())
        skipped = reason_where(pc.invert(_is_capture(batch)), "no_url_or_date")
        return Outcome(reason_where(twin.is_valid(), "older_capture"), {"twin": twin}, skipped)


def page_hashes(urls: pa.StringArray) -> np.ndarray:
    parts = pc.extract_regex(urls, URL_PARTS)
    return hash_strings(
        pc.binary_join_element_wise(pc.utf8_lower(parts.field("host")), parts.field("rest"), "/")
    )


def _is_capture(batch: pa.RecordBatch) -> pa.BooleanArray:
    """Undated rows that share a URL are more often a page's sections than its versions."""
    return pc.and_(batch["date"].is_valid(), pc.not_equal(batch["url"].fill_null(""), ""))
