"""Drop whole sites on which many pages are adult or list people's details (Llama 3, section 3.1.1)."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.config import Settings
from core.hashing import hash_strings
from pipeline.dedup.corpus_stage import CorpusStage, decided, reason_where
from pipeline.filters.dirty_words import DirtyWords, DirtyWordsSettings
from pipeline.filters.safety.blocklists import host_and_rest
from pipeline.filters.safety.personal.details import personal_details
from pipeline.filters.safety.registered_domains import registered_domain, suffix_file
from pipeline.stage import Outcome, too_high

MEASURES = {"pages": pa.int64(), "adult_share": pa.float64(), "personal_share": pa.float64()}


class SitesSettings(Settings):
    min_pages: int = Field(10, ge=1, lt=1 << 62, description="A site with fewer pages is not judged")
    max_adult_share: float | None = Field(
        0.3, ge=0, le=1, description="Highest share of a site's pages that are adult"
    )
    max_personal_share: float | None = Field(
        0.5, ge=0, le=1, description="Highest share of a site's pages that are heavy in personal details"
    )
    min_details: int = Field(
        3, ge=1, le=1000, description="Personal details, new to the site, that make a page heavy in them"
    )
    adult: DirtyWordsSettings = Field(  # --set can change a dict, but no model
        {},
        validate_default=True,
        description="A page is adult if `dirty_words` with these settings would drop it",
    )


class Sites(CorpusStage[SitesSettings]):
    name = "sites"
    settings_type = SitesSettings
    reasons = (
        too_high(name, "adult_site", "many of its site's pages are adult", "adult_share"),
        too_high(name, "personal_site", "many of its site's pages list people's details", "personal_share"),
    )
    # It changes no text. This makes it decide after line dedup, which then owes nothing to its thresholds.
    rewrites_text = True

    def __init__(self, settings: SitesSettings, offline: bool = False) -> None:
        super().__init__(settings, offline)
        self._adult = DirtyWords(settings.adult, offline)
        self._suffixes = suffix_file()
        self.files = [self._suffixes, *self._adult.files]

    def covers(self, language: str) -> bool:
        return self._adult.covers(language)

    def keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """A row for each page, and one for each detail of the pages that have enough."""
        hosts = _hosts(batch)
        pages = batch.filter(pa.array(map(bool, hosts), pa.bool_()))
        sites = pa.array([registered_domain(host, self._suffixes) for host in hosts if host], pa.string())
        adult = self._adult.apply(pages).reasons.is_valid()
        owners, details = personal_details(pages["text"], self.settings.min_details)
        rows = np.concatenate([np.arange(len(pages)), owners])
        return pa.record_batch(
            {
                "key": hash_strings(sites)[rows],
                "doc": pages["doc"].take(rows),
                "adult": adult.take(rows),
                "detail": pa.concat_arrays(
                    [pa.nulls(len(pages), pa.uint64()), pa.array(hash_strings(details))]
                ),
            }
        )

    def decision_query(self) -> str:
        # A detail counts for the first page that has it, so a footer makes one page heavy at most.
        return f"""
            WITH firsts AS (
                SELECT key, min(doc) AS doc FROM keys WHERE detail IS NOT NULL GROUP BY key, detail
            ), heavy AS (
                SELECT key FROM firsts GROUP BY key, doc HAVING count(*) >= {self.settings.min_details}
            ), sites AS (
                SELECT key, count(*) AS pages, count(*) FILTER (adult) AS adult_pages FROM keys
                WHERE detail IS NULL GROUP BY key HAVING pages >= {self.settings.min_pages}
            )
            SELECT doc, pages, adult_pages / pages AS adult_share,
                coalesce(heavy_pages, 0) / pages AS personal_share
            FROM keys JOIN sites USING (key)
            LEFT JOIN (SELECT key, count(*) AS heavy_pages FROM heavy GROUP BY key) USING (key)
            WHERE detail IS NULL
        """

    def apply_decisions(self, batch: pa.RecordBatch, decisions: pa.Table | None) -> Outcome:
        measures = {f"sites_{name}": decided(batch, decisions, name, kind) for name, kind in MEASURES.items()}
        no_url = reason_where(pc.equal(batch["url"].fill_null(""), ""), "no_url")
        skipped = pc.coalesce(no_url, reason_where(measures["sites_pages"].is_null(), "few_pages"))
        return Outcome(self.first_broken(measures), measures, skipped)


def _hosts(batch: pa.RecordBatch) -> list[str]:
    """Empty for a name without a dot, such as the `doi` of doi:10.1000/1."""
    hosts = (host_and_rest(url or "")[0] for url in batch["url"].to_pylist())
    return [host if "." in host or "[" in host else "" for host in hosts]
