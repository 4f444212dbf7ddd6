"""Drop the pages that their site's robots.txt bars to an AI agent, or that its tdmrep.json reserves."""

from collections.abc import Iterator
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from pipeline.dedup.corpus_stage import CorpusStage, decided, reason_where
from pipeline.opt_outs import rules
from pipeline.opt_outs.settings import RobotsSettings
from pipeline.opt_outs.stage import TDM_RESERVATION
from pipeline.sources.records import ROBOTS_PATH
from pipeline.stage import Outcome, Reason

ROBOTS, TDMREP, PAGE = range(3)
# The key is the site's. `text` is a capture's rules, or a page's path and query.
KEYS = pa.schema(
    {"key": pa.uint64(), "kind": pa.int8(), "doc": pa.int64(), "date": pa.int64(), "text": pa.large_string()}
)
DECISIONS = pa.schema(
    {"doc": pa.int64(), "captured": pa.bool_(), "agent": pa.int32(), "reserved": pa.bool_()}
)
DEFAULT_PORTS = {"http": 80, "https": 443}


class Robots(CorpusStage[RobotsSettings]):
    name = "robots"
    settings_type = RobotsSettings
    reasons = (
        Reason("ai_agent_barred", "robots.txt bars an AI agent from it", "robots_agent", setting="agents"),
        Reason("tdm_file", "the site's tdmrep.json reserves text and data mining", setting="tdm"),
    )

    def keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        pages = zip(batch["doc"].to_pylist(), map(site_and_target, batch["url"].to_pylist()), strict=True)
        return _batch([(place[0], PAGE, doc, 0, place[1]) for doc, place in pages if place], KEYS)

    def capture_keys(self, captures: pa.RecordBatch) -> pa.RecordBatch:
        """One without rules for AI keeps its site and date alone, since it lifts those of an older one."""
        dates = captures["date"].cast(pa.int64()).fill_null(0).to_pylist()
        rows = []
        for url, date, body in zip(captures["url"].to_pylist(), dates, captures["body"], strict=True):
            if (place := site_and_target(url)) and place[1] == ROBOTS_PATH:
                rows.append(
                    (place[0], ROBOTS, None, date, rules.robots_rules(body.as_py(), self.settings.agents))
                )
            elif place:
                rows.append((place[0], TDMREP, None, date, rules.tdm_rules(body.as_py())))
        return _batch(rows, KEYS)

    def decision_query(self) -> str:
        return f"""
            FROM keys WHERE key IN (SELECT key FROM keys WHERE kind <> {PAGE}) ORDER BY key, kind, doc
        """

    def decide(self, keys: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        """A decision for each page of a site with a capture. The query gives a site's captures first."""
        site = None
        newest: dict[int, tuple[int, str]] = {}  # by kind. Of two as new, one with rules wins
        for batch in super().decide(keys):
            decisions = []
            for key, kind, doc, date, text in zip(*(c.to_pylist() for c in batch.columns), strict=True):
                if key != site:
                    site, newest = key, {}
                if kind != PAGE:
                    newest[kind] = max((date, text), newest.get(kind, (date, text)))
                    continue
                agent = rules.barred_agent(newest[ROBOTS][1], text) if ROBOTS in newest else None
                reserved = TDMREP in newest and rules.is_reserved(newest[TDMREP][1], text)
                decisions.append((doc, ROBOTS in newest, agent, reserved))
            yield _batch(decisions, DECISIONS)

    def apply_decisions(self, batch: pa.RecordBatch, decisions: pa.Table | None) -> Outcome:
        captured, agent, reserved = (
            decided(batch, decisions, name, DECISIONS.field(name).type) for name in DECISIONS.names[1:]
        )
        reserved = pc.and_(reserved.fill_null(False), self.settings.tdm)
        if TDM_RESERVATION in batch.column_names:  # what the page itself says overrides the file
            reserved = pc.and_(reserved, pc.not_equal(batch[TDM_RESERVATION].fill_null(1), 0))
        reasons = pc.coalesce(
            reason_where(agent.is_valid(), "ai_agent_barred"), reason_where(reserved, "tdm_file")
        )
        skipped = pc.coalesce(
            reason_where(pc.equal(batch["url"].fill_null(""), ""), "no_url"),
            reason_where(pc.invert(captured.fill_null(False)), "no_capture"),
        )
        agents = pa.array(self.settings.agents, pa.string())
        return Outcome(reasons, {"robots_agent": agents.take(agent)}, skipped)


def site_and_target(url: str | None) -> tuple[int, str] | None:
    """A hash of the scheme, host and port, and the path with its query. None if it is no web address."""
    try:
        parts = urlsplit((url or "").strip())
        host, port = (parts.hostname or "").rstrip("."), parts.port or DEFAULT_PORTS.get(parts.scheme)
        name = host.encode() if host.isascii() else host[:255].encode("idna")
    except ValueError:
        return None
    if not host or parts.scheme not in DEFAULT_PORTS:
        return None
    query = f"?{parts.query}" if "?" in (url or "").partition("#")[0] else ""
    return xxh3_64_intdigest(f"{parts.scheme} {port} ".encode() + name), (parts.path or "/") + query


def _batch(rows: list, schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch([[row[n] for row in rows] for n in range(len(schema))], schema=schema)
