"""Mask email addresses. Each `@` is looked at through a window of fixed size, so time is linear."""

import re
from collections.abc import Iterator

from pipeline.filters.safety.personal.spans import Span, replaced

STAND_IN = "email@example.com"
HINT = r"[^\s@]@[^\s@.]+\.[^\s@]"  # for RE2; every text with an address matches

MAX_LOCAL, MAX_DOMAIN = 64, 253  # RFC 5321
# Latin, Greek, Cyrillic and Devanagari. Chinese or Korean text touches an address with no space between.
_LETTERS = "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0386-\u052f\u0900-\u0963"
_AT = re.compile(rf"@(?<=[{_LETTERS}0-9_+-]@)(?=[{_LETTERS}0-9])")
_LOCAL_BACKWARDS = re.compile(rf"(?:[{_LETTERS}0-9_%+-]|[.'](?=[{_LETTERS}0-9_+-]))+")
_DOMAIN = re.compile(rf"(?:[{_LETTERS}0-9-]++\.)+(?:xn--[a-z0-9-]++|[{_LETTERS}]{{2,24}}+)")
_SCALE_OR_VERSION = re.compile(r"\d(?:\.\d+)?x\.|v?\d+\.[\dx]+[.-]")
_SURE_ENDINGS = {"com", "org", "net", "edu", "gov", "info", "io", "de", "fr", "uk", "ru", "cn", "jp", "in"}
_FILE_ENDINGS = {
    *("png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "ico", "pdf", "css", "js", "mjs", "ts", "json"),
    *("html", "txt", "xml", "yml", "yaml", "gz", "tgz", "rb", "service", "socket", "timer", "target"),
    *("localdomain", "localhost"),
}
_CODE_NAMES = {"self", "this", "np", "numpy", "jnp", "torch", "tf", "scipy"}  # as in x@self.weight


def mask_emails(text: str) -> tuple[str, int]:
    return replaced(text, find_emails(text), lambda _: STAND_IN)


def find_emails(text: str) -> Iterator[Span]:
    done = 0
    for found in _AT.finditer(text):
        if (span := _address_at(text, found.start(), done)) and text[span[0] : span[1]] != STAND_IN:
            yield span
            done = span[1]


def _address_at(text: str, at: int, earliest: int) -> Span | None:
    domain = _DOMAIN.match(text, at + 1, at + 1 + MAX_DOMAIN)
    before = domain and _LOCAL_BACKWARDS.match(text[max(at - MAX_LOCAL - 1, earliest) : at][::-1])
    if not domain or not before or before.end() > MAX_LOCAL:
        return None
    local, labels = before[0][::-1].lstrip("_%+-.'"), domain[0].split(".")
    if len(labels) > 2 and labels[-2] in _SURE_ENDINGS and labels[-1].istitle():
        labels.pop()  # the next sentence, after a missing space
    end = at + 1 + len(".".join(labels))
    return (at - len(local), end) if local and not _is_code(local, labels, text[end : end + 2]) else None


def _is_code(local: str, labels: list[str], after: str) -> bool:
    ending = labels[-1].lower()
    if local == "git" or after in (":/", ":~") or ending in _FILE_ENDINGS:
        return True
    if ending in _SURE_ENDINGS:
        return False
    is_call = len(ending) > 2 and after.startswith(("(", "[", "_"))
    return is_call or labels[0] in _CODE_NAMES or bool(_SCALE_OR_VERSION.match(".".join(labels)))
