"""Mask access tokens and private keys, which are known by how they begin."""

import re
import string
import zlib

STAND_IN = "REDACTED"
FEWEST_DIFFERENT = 6  # of a token's last 16 characters: a placeholder such as sk-xxxx has fewer

_TOKENS = (
    r"(?:AKIA|ASIA)[A-Z2-7]{16}",  # AWS
    r"(?:gh[pousr]|npm)_[A-Za-z0-9]{36}",  # GitHub and npm
    r"github_pat_\w{82}",
    r"glpat-[\w-]{20,}",  # GitLab
    r"xox[abeprs]-\d+-[A-Za-z0-9-]{20,}",  # Slack
    r"hooks\.slack\.com/services/T\w+/B\w+/\w{24}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{24,}",  # Stripe
    r"AIza[\w-]{35}",  # Google
    r"GOCSPX-[\w-]{28}",
    r"sk-(?:(?:proj|svcacct|admin|ant|or)-[\w-]{40,}|[A-Za-z0-9]{32,})",  # OpenAI and those that follow it
    r"hf_[A-Za-z]{34}",  # Hugging Face
    r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}(?:\.[\w-]+)?",  # a JWT, which an excerpt may cut short
)
_AWS_LABEL = r"(?i:secret_?access_?key|aws_?secret_?key)"
_HEADER = r"PRIVATE KEY(?: BLOCK)?-----"
# Line dedup may have removed the header. These begin PKCS #1, PKCS #8, SEC 1 and OpenSSH keys in base64.
_KEY_START = r"MII[A-Za-z0-9+/]{3}IBA(?:AK|DAN)|MIGHAgEAMBMG|MHcCAQEE|MC4CAQAwBQYDK2V|b3BlbnNzaC1rZXktdjE"
# For RE2; every text with a key matches.
_STARTS = (r"\b" + re.sub(r"\{\d\d+,?\}", "{10}", token.partition(r"\.eyJ")[0]) for token in _TOKENS)
HINT = "|".join([*_STARTS, _AWS_LABEL, _HEADER, _KEY_START])

_TOKEN = re.compile(rf"(?<![\w-])(?:{'|'.join(_TOKENS)})(?!\w)", re.ASCII)
_AWS_SECRET = re.compile(rf"({_AWS_LABEL}[\"' ]{{0,3}}[:=][\"' ]{{0,3}})([A-Za-z0-9+/]{{40}})(?![\w+/])")
_BREAK = r"(?:\s|\\[rn]){1,20}+"  # in JSON, a line break is written out
_BASE64 = "[A-Za-z0-9+/=]"
_PRIVATE_KEY = re.compile(
    rf"(?P<header>{_HEADER}(?:{_BREAK}(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{1,60}}+){{0,3}}"
    rf"(?:{_BREAK})?|(?<![A-Za-z0-9+/])(?={_KEY_START})|(?<=\\n)(?={_KEY_START}))"
    rf"(?P<body>{_BASE64}{{40,}}+(?:{_BREAK}{_BASE64}{{40,}}+)*+"
    rf"(?:{_BREAK}{_BASE64}++(?:(?<==)|(?=(?:{_BREAK}=\S{{4}})?{_BREAK}-----END)))?)"
)
_KEY_LINE = re.compile(rf"(\\[rn])|{_BASE64}+")
_BASE62 = string.digits + string.ascii_uppercase + string.ascii_lowercase


def mask_secret_keys(text: str) -> tuple[str, int]:
    count = 0

    def token(found: re.Match[str]) -> str:
        nonlocal count
        label, secret = found.groups() or ("", found[0])
        if not _is_real(secret):
            return found[0]
        count += 1
        return label + STAND_IN

    def private_key(found: re.Match[str]) -> str:
        return found["header"] + _KEY_LINE.sub(lambda line: line[1] or STAND_IN, found["body"])

    text, private_keys = _PRIVATE_KEY.subn(private_key, text)
    text = _TOKEN.sub(token, _AWS_SECRET.sub(token, text))
    return text, count + private_keys


def _is_real(token: str) -> bool:
    if re.match("(?:gh.|npm)_", token):  # these end in their CRC-32, in base 62
        checksum = sum(_BASE62.index(sign) * 62**place for place, sign in enumerate(token[:-7:-1]))
        return checksum == zlib.crc32(token[4:-6].encode())
    return len(set(token[-16:])) >= FEWEST_DIFFERENT
