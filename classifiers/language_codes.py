"""One code for each language: fastText's where it has one, else the shortest that ISO 639 gives."""

import re
from collections.abc import Sequence

import langcodes

_SCRIPTED = re.compile(r"([a-z]{3})_([A-Z][a-z]{3})")
_NO_LANGUAGE = ("und", "zxx", "mis", "mul")
# Where fastText's code, which is Wikipedia's, is not the standard one, or covers more.
_FASTTEXT = {
    "bho": "bh",
    "dgo": "doi",
    "egl": "eml",
    "fil": "tl",
    "gsw": "als",
    "hbs": "sh",
    "knn": "gom",
    "kok": "gom",
    "nb": "no",
    "pbt": "ps",
    "quy": "qu",
}
_ALSO_IN_LATIN = ("gom",)  # besides languages usually in Cyrillic, for which Latin is a second standard


def code_of(iso: str) -> str:
    """`hin` is `hi`. The main member of a macrolanguage takes its two letters, so `cmn` is `zh`."""
    if iso in _FASTTEXT:
        return _FASTTEXT[iso]
    language = langcodes.Language.get(iso)
    own, wider = language.language or iso, language.prefer_macrolanguage().language or iso
    return _FASTTEXT.get(own) or (wider if len(wider) == 2 else own)


def standard_code(typed: str) -> str | None:
    """The code of the language that `typed` names in any part of ISO 639, or None."""
    if typed in _FASTTEXT.values():
        return typed
    if not re.fullmatch("[a-z]{2,3}", typed) or typed in _NO_LANGUAGE or not langcodes.tag_is_valid(typed):
        return None
    return code_of(typed)


def names_a_language(label: str) -> bool:
    """True of `de`, `DEU` and `de-AT`."""
    return standard_code(re.split("[-_]", label.lower())[0]) is not None


def codes_of_labels(labels: Sequence[str]) -> dict[str, str]:
    """The code for each label like `hin_Deva`. Other labels are not listed, nor are those for noise.

    A language has one code in all its scripts. But romanised text, which most corpora in the language
    do not want, has its own: `hi-Latn`.
    """
    matches = filter(None, map(_SCRIPTED.fullmatch, labels))
    parts = {found[0]: found.groups() for found in matches if found[1] not in _NO_LANGUAGE}
    not_latin = {iso for iso, script in parts.values() if script != "Latn"}
    codes = {}
    for label, (iso, script) in parts.items():
        code = code_of(iso)
        romanised = script == "Latn" and iso in not_latin and not _may_be_latin(code)
        codes[label] = f"{code}-Latn" if romanised else code
    return codes


def _may_be_latin(code: str) -> bool:
    return code in _ALSO_IN_LATIN or langcodes.Language.get(code).maximize().script in ("Latn", "Cyrl")
