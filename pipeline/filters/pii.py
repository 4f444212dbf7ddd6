"""Replace addresses, personal numbers and secret keys with stand-ins. Drops nothing."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.config import Settings
from pipeline.filters.safety.personal import accounts, cards, emails, ip_addresses, phones, secret_keys
from pipeline.filters.safety.personal.spans import hinted
from pipeline.stage import Outcome, Stage

# By setting, an RE2 hint and the masking. The surest come first: an IBAN's digits may look like a card's.
KINDS = {
    "secret_keys": (secret_keys.HINT, secret_keys.mask_secret_keys),
    "emails": (emails.HINT, emails.mask_emails),
    "ip_addresses": (ip_addresses.HINT, ip_addresses.mask_ip_addresses),
    "account_numbers": (accounts.HINT, accounts.mask_accounts),
    "card_numbers": (cards.HINT, cards.mask_cards),
    "phone_numbers": (phones.HINT, phones.mask_phones),
}
MOST_ROUNDS = 4


class PiiSettings(Settings):
    emails: bool = Field(True, description="Mask email addresses")
    ip_addresses: bool = Field(True, description="Mask public IPv4 and IPv6 addresses")
    phone_numbers: bool = Field(True, description="Mask phone numbers, except toll-free ones")
    card_numbers: bool = Field(True, description="Mask payment card numbers")
    account_numbers: bool = Field(True, description="Mask bank account and identity numbers")
    secret_keys: bool = Field(True, description="Mask access tokens and private keys")


class Pii(Stage[PiiSettings]):
    name = "pii"
    version = 3
    settings_type = PiiSettings

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        texts, counts = self._mask(batch["text"])
        measures = {f"pii_{kind}": pa.array(counts[kind]) for kind in PiiSettings.model_fields}
        columns = {"text": texts, "line_kinds": batch["line_kinds"], **measures}
        return Outcome(pa.nulls(len(batch), pa.string()), columns)

    def masked(self, texts: pa.StringArray) -> pa.StringArray:
        return self._mask(texts)[0]

    def _mask(self, texts: pa.StringArray) -> tuple[pa.StringArray, dict[str, np.ndarray]]:
        counts = {kind: np.zeros(len(texts), np.int32) for kind in KINDS}
        # RE2 rules out most texts, so that only a few become Python strings.
        suspects = {kind: hinted(texts, KINDS[kind][0]) for kind in KINDS if getattr(self.settings, kind)}
        chosen = np.any([np.zeros(len(texts), bool), *suspects.values()], axis=0)
        masked = []
        for row, text in zip(np.flatnonzero(chosen), texts.filter(chosen).to_pylist(), strict=True):
            kinds = [kind for kind, suspect in suspects.items() if suspect[row]]
            for _ in range(MOST_ROUNDS):  # masking one number may set its neighbour free
                unmasked = text
                for kind in kinds:
                    text, count = KINDS[kind][1](text)
                    counts[kind][row] += count
                if text == unmasked:
                    break
            masked.append(text)
        return pc.replace_with_mask(texts, pa.array(chosen), pa.array(masked, pa.string())), counts
