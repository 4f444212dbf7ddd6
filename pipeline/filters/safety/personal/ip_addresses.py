"""Mask public IP addresses, and tell them from version and section numbers."""

import ipaddress
import re

IPV4_STAND_IN, IPV6_STAND_IN = "192.0.2.1", "2001:db8::1"  # RFC 5737 and RFC 3849
# For RE2; every text with an address matches. Public IPv6 addresses all lie in 2000::/3.
HINT = r"\d\.\d{1,3}\.\d{1,3}\.\d|[23][0-9a-fA-F]{3}:[0-9a-fA-F]{1,4}:"

CONTEXT = 48  # characters looked at on each side
LONGEST_LABEL = 16
_IPV4 = re.compile(r"\d(?<![A-Za-z0-9]\d)(?<!\d\.\d)\d{0,2}(?:\.\d{1,3}){3}(?![A-Za-z0-9]|\.\d)", re.ASCII)
_IPV6 = re.compile(
    r"[23](?<![A-Za-z0-9].)(?<![0-9a-f]{4}:.)[0-9a-f]{3}:[0-9a-f]{1,4}:[0-9a-f:]{1,35}+"
    r"(?:\.\d{1,3}\.\d{1,3}\.\d{1,3})?+(?![a-z0-9:])",
    re.ASCII | re.IGNORECASE,
)
_NUMBERING_BEFORE = re.compile(
    r"(?:(?i:\b(?:v|ver|vers|build|firmware|rev|revision|sections?|sec|chapter|clause|paragraph|oid)"
    r"|versi[oó]n(?:s|e|en)?|versão|версия|版本|バージョン|§)[\s.:=\"'(>：]{0,4}"
    r"|(?<![/\w.])[A-Z][a-z][A-Za-z]+/)\Z"  # as in a User-Agent's Chrome/120.1.0.0
)
_NUMBERING_AFTER = re.compile(r"\.(?:zip|exe|jar|tar|tgz|dll|msi|apk|dmg|deb|rpm)\b|[ -]?(?:beta|rc)\d*\b")
_NETWORK_WORDS = re.compile(
    r"(?<![a-z])(?:ips?|ipv4|addr|address(?:es)?|dns|nameserver|resolver|host|ping|gateway|proxy|visitor|"
    r"ssh|inet|connect(?:ed|ing|ion)?)(?![a-z])|://\Z",
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"\d+(?:\.\d{3}){3}")
_CURRENCY = re.compile(r"[$€£₫]|\b(?:Rp|IDR|VND|EUR|euros?|pesos)\b", re.IGNORECASE)
_PORT_OR_PREFIX = re.compile(r":\d{2,5}\b|/(?:8|16|24|32)\b")
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_RESOLVERS = {"8.8.8.8", "8.8.4.4", "9.9.9.9"}
SMALL_PART = 30


def mask_ip_addresses(text: str) -> tuple[str, int]:
    count = 0

    def ipv6(found: re.Match[str]) -> str:
        nonlocal count
        whole = found[0]
        for address in (whole, whole.rpartition(":")[0]):  # a port or a colon may follow
            if _is_public(address):
                count += 1
                return IPV6_STAND_IN + whole[len(address) :]
        return whole

    def ipv4(found: re.Match[str]) -> str:
        nonlocal count
        if not _is_public(found[0]) or _is_numbering(found):
            return found[0]
        count += 1
        return IPV4_STAND_IN

    return _IPV4.sub(ipv4, _IPV6.sub(ipv6, text)), count


def _is_public(candidate: str) -> bool:
    try:
        address = ipaddress.ip_address(candidate)
    except ValueError:
        return False
    return address.is_global and not address.is_multicast


def _is_numbering(found: re.Match[str]) -> bool:
    before = found.string[max(found.start() - CONTEXT, 0) : found.start()]
    after = found.string[found.end() : found.end() + CONTEXT]
    labelled = _NUMBERING_BEFORE.search(before, len(before) - LONGEST_LABEL) or _NUMBERING_AFTER.match(after)
    if labelled or found[0].endswith(".0.0.0"):
        return True
    if _THOUSANDS.fullmatch(found[0]) and _CURRENCY.search(f"{before[-5:]} {after[:7]}"):
        return True
    # Under 0.2% of addresses look like this, but nearly all version and section numbers do.
    first, *rest = map(int, found[0].split("."))
    looks_numbered = first <= SMALL_PART and (max(rest) <= SMALL_PART or 0 in rest)
    if not looks_numbered or found[0] in _RESOLVERS:
        return False
    return not (_NETWORK_WORDS.search(_SENTENCE_END.split(before)[-1]) or _PORT_OR_PREFIX.match(after))
