"""Find bank account and identity numbers. An IBAN or a CPF proves itself, and the others need a label."""

import re
from collections.abc import Callable, Iterator

from stdnum import iban
from stdnum.br import cpf
from stdnum.in_ import aadhaar
from stdnum.iso7064 import mod_11_2
from stdnum.us import rtn, ssn

from pipeline.filters.safety.personal.spans import (
    DASHES,
    DATE_OR_AMOUNT,
    SPACES,
    Span,
    before,
    digits_of,
    replaced,
)

CONTEXT = 64
_ACCOUNT = (
    r"\b(?:account|acct|a/c)\.? ?(?:number|no\b|#)|\bbank account\b|\bkonto(?:nummer|-?nr)|"
    r"\bnum[eé]ro de compte|\bn[uú]mero de (?:cuenta|conta)|खाता संख्या|口座番号|银行账号"
)
# A label, and the check of the digits after it.
_LABELLED: dict[str, Callable[[str], bool]] = {
    r"\bssn\b|\bsocial security (?:number|no\b|#)": ssn.is_valid,
    r"\baadha?ar\b|\buidai\b|आधार": aadhaar.is_valid,
    r"\brouting\b|\baba\b|\brtn\b": rtn.is_valid,
    r"\bcpf\b": cpf.is_valid,
    r"身份证": lambda digits: len(digits) == 18 and mod_11_2.is_valid(digits),
    _ACCOUNT: lambda digits: 7 <= len(digits) <= 20,
}
# For RE2; every text with a number matches.
HINT = rf"[A-Z]{{2}}\d\d(?:[{SPACES}]?[A-Z0-9]{{4}}){{2}}|\.\d{{3}}-\d\d|(?i:{'|'.join(_LABELLED)})"

_FILLER = r"(?:[\s.:：#*|()\"'=-]{0,4}(?:numbers?|no|card|transit|is|was|संख्या|नंबर|号码?)){0,3}"
_CHECKS = [
    (re.compile(rf"(?:{label}){_FILLER}[\s.:：#*|()\"'=-]{{0,5}}\Z", re.IGNORECASE), check)
    for label, check in _LABELLED.items()
]
_GAP = f"[{SPACES}.{DASHES}]"
_NUMBER = re.compile(
    rf"\d(?:(?<=(?<![A-Za-z0-9])[A-Z]{{2}}\d)\d(?P<iban>(?:[{SPACES}]?[A-Z0-9]{{4}}){{2,7}}"
    rf"(?:[{SPACES}]?[A-Z0-9]{{1,3}})?)|(?<![A-Za-z0-9].)(?:{_GAP}?\d){{6,}}+(?:(?<=\d{{17}})X)?)(?![A-Za-z0-9])",
    re.ASCII,
)
_GROUP_END = re.compile(rf"[{SPACES}]|\Z")
_CPF = re.compile(r"\d{3}\.\d{3}\.\d{3}-\d\d")
_SIGN = re.compile("[A-Z0-9]")
LONGEST = 48  # an IBAN's 34 characters and their spaces


def mask_accounts(text: str) -> tuple[str, int]:
    return replaced(text, find_accounts(text), lambda number: _SIGN.sub("X", number))


def find_accounts(text: str) -> Iterator[Span]:
    for found in _NUMBER.finditer(text):
        start = found.start()
        if found["iban"]:
            checks = [_of_iban(text[start - 2 : start])]
        elif _CPF.fullmatch(found[0]):
            checks = [cpf.is_valid]
        elif DATE_OR_AMOUNT.fullmatch(found[0]):
            continue
        else:
            lead = before(text, start, CONTEXT)
            checks = [_of_digits(check) for label, check in _CHECKS if label.search(lead)]
        if checks:  # another number, or a word in capitals, may follow after a space
            ends = [end.start() for end in _GROUP_END.finditer(found[0]) if end.start() <= LONGEST]
            for end in reversed(ends):
                if any(check(found[0][:end]) for check in checks):
                    yield start, start + end
                    break


def _of_iban(country: str) -> Callable[[str], bool]:
    return lambda number: iban.is_valid(country + number, check_country=False)


def _of_digits(check: Callable[[str], bool]) -> Callable[[str], bool]:
    return lambda number: check(digits_of(number) + "X" * number.endswith("X"))
