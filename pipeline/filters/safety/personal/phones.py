"""Find phone numbers: by a country code, by North America's layout, or by a label just before them."""

import functools
import re
from collections.abc import Iterator

import phonenumbers
from phonenumbers import PhoneNumberType

from pipeline.filters.safety.personal.spans import (
    DASHES,
    DATE_OR_AMOUNT,
    SPACES,
    Span,
    before,
    crossed_out,
    digits_of,
    replaced,
)

FEWEST_DIGITS, MOST_DIGITS = 7, 15  # E.164's limit
FEWEST_WITH_COUNTRY = 9
ENDINGS_TRIED = 3  # another number may follow after a space
CONTEXT = 40

_GAP = f"[{SPACES}()./{DASHES}]"
# For RE2; every text with a number matches.
HINT = rf"\d(?:{_GAP}{{0,3}}\d){{6}}"
_RUN = re.compile(rf"[0-9](?:{_GAP}{{0,3}}+[0-9]){{6,}}+")
_OPENING = re.compile(r"(?:\(?\+ ?\(?|\()\Z")
_GROUP_END = re.compile(rf"[0-9](?=[{SPACES}/]|\.[{SPACES}]|\Z)")
_FIRST_OF_TWO = re.compile(r"(?:\D*+\d){10}[^/]*?(?= ?/(?:\D*+\d){7})")
_NORTH_AMERICAN = re.compile(
    rf"(?<![0-9])(?<![0-9][./{DASHES}])(?:1[{SPACES}.{DASHES}]?)?"
    rf"(?:\(\d{{3}}\)[{SPACES}{DASHES}]?\d{{3}}[{SPACES}.{DASHES}]|\d{{3}}[{SPACES}{DASHES}]\d{{3}}[{DASHES}]"
    rf"|\d{{3}}\.\d{{3}}\.)\d{{4}}(?![0-9]|[.{DASHES}][0-9])",
    re.ASCII,
)
_LABEL = re.compile(
    r"(?:(?<![^\W\d])(?:t[eé]l|tlf|tfno|(?:tele|cell ?)?phone|t[eé]l[eé](?:phone|fon[eo]?|foon)|telefonisch|"
    r"(?:telefon|handy|ruf|fax)nummer|fon|(?:tele)?fax|mobile?|mob|m[oó]vil|celular|cellulare|whatsapp|"
    r"hotline|helpline|(?:call|text|reach|contact) (?:me|us|him|her)|call(?= [^\d\s])|contact (?:no|number)|"
    r"(?:(?-i:P[hH]|ph)|cell)(?=:)|"
    r"тел|телефону?|факс|моб|फ़?ोन|मोबाइल|هاتف|جوال|điện thoại)"
    r"|电话|電話(?:番号)?|手机号?|手機|传真|전화(?:번호)?|โทร|☎|✆|📞)"
    r"(?:[\s.:：#*|()\"'=–-]{0,4}(?:numbers?|no|nr|nummer|is|at|on|unter|au|नंबर)){0,2}"
    r"[\s.:：#*|()\"'=–-]{0,5}"
    r"(?:[+(]{0,2}X[X ()./–-]{5,22}X ?(?:[,;/]|or|and) ?)?\Z",  # a first number, which the last round masked
    re.IGNORECASE,
)
_OTHER_LABEL = re.compile(
    r"\b(?:isbn|issn|doi|sku|mpn|part|model|item|order|serial|patent|case|invoice|ref|version)"
    r"(?: (?:no|number))?[\s.:#]{0,4}\Z",
    re.IGNORECASE,
)
_GLUED_BEFORE = re.compile(r"(?:[A-Za-z0-9_$€£]|[0-9],|[A-Za-z0-9][/_-])\Z")
_NO_PHONE_AFTER = re.compile(
    r"[_%]|[A-Za-z]{1,2}[0-9_]|,[0-9]{1,3}(?![0-9-])| ?(?:[%$€£=×^](?![^\W\d])|\* ?[0-9(])"
)


def mask_phones(text: str) -> tuple[str, int]:
    return replaced(text, find_phones(text), crossed_out)


def find_phones(text: str) -> Iterator[Span]:
    for run in _RUN.finditer(text):
        opening = _OPENING.search(before(text, run.start(), 4))
        start = run.start() - (len(opening[0]) if opening else 0)
        if end := _end_of_first(text, start, run.end()):
            yield start, end
            start = end
        for found in _NORTH_AMERICAN.finditer(text, start, run.end()):
            if _is_north_american(text, found):
                yield found.span()


def _end_of_first(text: str, start: int, stop: int) -> int | None:
    """Of a number that has a country code or a label."""
    lead, run = before(text, start, CONTEXT), text[start : min(stop, start + CONTEXT)]
    labelled = bool(_LABEL.search(lead))
    has_country = "+" in run[:2]
    if labelled and (found := _NORTH_AMERICAN.match(run)):  # other countries use this layout too
        return None if _kind(digits_of(found[0])) == PhoneNumberType.TOLL_FREE else start + found.end()
    is_sum = _GLUED_BEFORE.search(lead[-2:]) or lead.endswith(")")
    if not labelled and (is_sum or not has_country):
        return None
    run = first[0] if (first := _FIRST_OF_TWO.match(run)) else run
    ends = [found.end() for found in _GROUP_END.finditer(run)]
    numbers = [run[:end] for end in ends if FEWEST_DIGITS <= len(digits_of(run[:end])) <= MOST_DIGITS]
    numbers = [
        number
        for number in numbers[: -ENDINGS_TRIED - 1 : -1]
        if not _NO_PHONE_AFTER.match(text, start + len(number))
    ]
    for number in numbers if has_country else ():
        is_decimal = DATE_OR_AMOUNT.fullmatch(number.lstrip("(+ "))
        if len(digits_of(number)) >= FEWEST_WITH_COUNTRY and (labelled or not is_decimal):
            kind = _kind(f"+{digits_of(number.replace('(0)', ''))}")
            if kind != PhoneNumberType.UNKNOWN:
                return None if kind == PhoneNumberType.TOLL_FREE else start + len(number)
    if labelled and numbers and not DATE_OR_AMOUNT.fullmatch(numbers[0]):
        return start + len(numbers[0])
    return None


def _is_north_american(text: str, found: re.Match[str]) -> bool:
    lead = before(text, found.start(), CONTEXT)
    if _GLUED_BEFORE.search(lead[-2:]) and not (found[0].startswith("(") or lead[-2:-1].isdigit()):
        return False
    if _NO_PHONE_AFTER.match(text, found.end()) or _OTHER_LABEL.search(lead):
        return False
    return _kind(digits_of(found[0])) not in (PhoneNumberType.UNKNOWN, PhoneNumberType.TOLL_FREE)


@functools.lru_cache(maxsize=4096)
def _kind(number: str) -> int:
    """By the numbering plan of its country, which without a code is North America's."""
    try:
        return phonenumbers.number_type(phonenumbers.parse(number, "US"))
    except phonenumbers.NumberParseException:
        return PhoneNumberType.UNKNOWN
