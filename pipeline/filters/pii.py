"""Replace email addresses and public IP addresses with reserved stand-ins. Drops nothing."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.config import Settings
from pipeline.filters.safety import emails, ip_addresses
from pipeline.stage import Outcome, Stage


class PiiSettings(Settings):
    emails: bool = Field(True, description="Mask email addresses")
    ip_addresses: bool = Field(True, description="Mask public IPv4 and IPv6 addresses")


class Pii(Stage[PiiSettings]):
    name = "pii"
    settings_type = PiiSettings

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        texts, counts = self._mask(batch["text"])
        columns = {"text": texts, "line_kinds": batch["line_kinds"], **counts}
        return Outcome(pa.nulls(len(batch), pa.string()), columns)

    def masked(self, texts: pa.StringArray) -> pa.StringArray:
        return self._mask(texts)[0]

    def _mask(self, texts: pa.StringArray) -> tuple[pa.StringArray, dict[str, pa.Array]]:
        columns = {}
        for kind, hint, mask_kind in (
            ("emails", emails.HINT, emails.mask_emails),
            ("ip_addresses", ip_addresses.HINT, ip_addresses.mask_ip_addresses),
        ):
            counts = np.zeros(len(texts), np.int32)
            if getattr(self.settings, kind) and len(texts):
                # RE2 rules out most texts, so that only a few become Python strings.
                suspect = pc.match_substring_regex(texts, hint).fill_null(False)
                masked = [mask_kind(text) for text in texts.filter(suspect).to_pylist()]
                counts[suspect.to_numpy(zero_copy_only=False)] = [count for _, count in masked]
                texts = pc.replace_with_mask(
                    texts, suspect, pa.array([text for text, _ in masked], pa.string())
                )
            columns[f"pii_{kind}"] = pa.array(counts)
        return texts, columns
