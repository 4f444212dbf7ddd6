"""Drop the pages whose own headers or meta tags opt out, before any work is spent on them."""

import numpy as np
import pyarrow as pa

from pipeline.extraction.page import PageLimitError
from pipeline.opt_outs.settings import OptOutSettings
from pipeline.opt_outs.signals import Signals, meta_signals, signals_of
from pipeline.sources.records import PDF_TYPE
from pipeline.stage import Outcome, Reason, Stage

TDM_RESERVATION = "opt_out_tdm"  # the ledger's column


class OptOut(Stage[OptOutSettings]):
    name = "opt_out"
    settings_type = OptOutSettings
    reasons = (
        Reason("noai_header", "its X-Robots-Tag header says noai", setting="noai"),
        Reason("noai_meta", "its robots meta tag says noai", setting="noai"),
        Reason("tdm_header", "its header reserves text and data mining", setting="tdm"),
        Reason("tdm_meta", "its meta tag reserves text and data mining", setting="tdm"),
    )

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        headers = (batch[name].to_pylist() for name in ("content_type", "robots_header", "tdm_header"))
        reasons, reservations, skipped = [], [], []
        for html, content_type, directives, reservation in zip(batch["html"], *headers, strict=True):
            header, (meta, skip) = signals_of(directives, reservation), _in_markup(html, content_type)
            reasons.append(self._reason(header, meta))
            reservations.append(header.tdm if meta.tdm is None else meta.tdm)
            skipped.append(skip)
        return Outcome(
            pa.array(reasons, pa.string()),
            {TDM_RESERVATION: pa.array(reservations, pa.int8())},
            pa.array(skipped, pa.string()),
        )

    def _reason(self, header: Signals, meta: Signals) -> str | None:
        if self.settings.noai and (header.noai or meta.noai):
            return "noai_header" if header.noai else "noai_meta"
        if not self.settings.tdm:
            return None
        if meta.tdm is not None:  # it overrides the header, either way
            return "tdm_meta" if meta.tdm else None
        return "tdm_header" if header.tdm else None


def _in_markup(html: pa.LargeBinaryScalar, content_type: str | None) -> tuple[Signals, str | None]:
    """With the cause, if the markup could not be read."""
    if not html.is_valid:
        return Signals(), "text_only"
    if content_type == PDF_TYPE:
        return Signals(), "pdf_metadata"
    try:
        return meta_signals(np.frombuffer(html.as_buffer(), np.uint8), content_type), None
    except PageLimitError as error:
        return Signals(), str(error)
