"""Find payment card numbers. One long number in ten passes Luhn's check, so layout and context count too."""

import re
from collections.abc import Iterator

from stdnum import luhn

from pipeline.filters.safety.personal.spans import (
    DASHES,
    SPACES,
    Span,
    before,
    crossed_out,
    digits_of,
    replaced,
)

CONTEXT = 80
_GAP = f"[{SPACES}{DASHES}]"
HINT = rf"[2-6]\d{{3}}{_GAP}?\d{{4}}{_GAP}?\d\d{_GAP}?\d\d{_GAP}?\d"  # for RE2; every card matches
_CARD = re.compile(
    rf"[2-6](?<![\w/=].)(?<!\d[.{DASHES}].)\d{{3}}"
    rf"(?:\d{{10,15}}|({_GAP})(?:\d{{4}}\1\d{{4}}\1\d{{4}}|\d{{6}}\1\d{{4,5}}))(?!\w|[.,{DASHES}]\d)",
    re.ASCII,
)
_ISSUED = re.compile(
    r"4\d{15}(?:\d{3})?"  # Visa
    r"|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard
    r"|3[47]\d{13}"  # American Express
    r"|3(?:0[0-5]|[689]\d)\d{11}"  # Diners Club
    r"|35(?:2[89]|[3-8]\d)\d{12}"  # JCB
    r"|62\d{14,17}"  # UnionPay
    r"|(?:60\d|64[4-9]|65\d|508)\d{13}"  # Discover and RuPay
    r"|220[0-4]\d{12}"  # Mir
)
_CARD_WORDS = re.compile(
    r"(?<![a-z])(?:(?:credit|debit|master)?cards?(?:number)?|visa|amex|jcb|rupay|cc|cv[vc]2?|expiry|pay(?:ment)?|"
    r"paid|tarjeta|carte|carta|cartão)(?![a-z])|karte|карт[аеуы]|卡|カード|카드|कार्ड",
    re.IGNORECASE,
)
_EXPIRY = re.compile(r"[ |,;:]{1,3}(?:0[1-9]|1[0-2])[/|](?:20)?\d\d(?![\d/])")
_NUMBER_BEFORE, _NUMBER_AFTER = re.compile(r"\d[\s|]{1,4}\Z"), re.compile(r"[\s|]{1,4}\d")


def mask_cards(text: str) -> tuple[str, int]:
    return replaced(text, find_cards(text), crossed_out)


def find_cards(text: str) -> Iterator[Span]:
    for found in _CARD.finditer(text):
        digits = digits_of(found[0])
        if _ISSUED.fullmatch(digits) and luhn.is_valid(digits) and _reads_as_card(found):
            yield found.span()


def _reads_as_card(found: re.Match[str]) -> bool:
    """Bare digits may be an id or a constant, and groups among other numbers a table."""
    lead = before(found.string, found.start(), CONTEXT)
    rest = found.string[found.end() : found.end() + CONTEXT // 2]
    if _CARD_WORDS.search(f"{lead} {rest}") or _EXPIRY.match(rest):
        return True
    return bool(found[1]) and not (_NUMBER_BEFORE.search(lead) or _NUMBER_AFTER.match(rest))
