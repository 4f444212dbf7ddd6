import gzip
import json
import re

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from hypothesis import given
from hypothesis import strategies as st

from pipeline.filters.pii import KINDS, Pii
from tests.support import batch_of, run_stage, shared


def masked(text, **settings):
    """The text, and the counts that are not 0."""
    columns = run_stage(Pii, batch_of([text]), **settings).columns
    counts = {kind: columns[f"pii_{kind}"][0].as_py() for kind in KINDS}
    return columns["text"][0].as_py(), {kind: count for kind, count in counts.items() if count}


@pytest.mark.parametrize(
    ("kind", "around", "number"),
    [
        ("phone_numbers", "Ring {} today", "+44 20 7946 0958"),
        ("phone_numbers", "{}", "+91 98765 43210"),
        ("phone_numbers", "Call me at {}.", "(415) 555-2671"),
        ("phone_numbers", "Suite 301 {}, daily", "415.555.2671"),
        ("phone_numbers", "Tel.: {}, Berlin", "030 / 226 343-0"),
        ("phone_numbers", "电话：{}。", "13812345678"),
        ("phone_numbers", "Tel: {} * Calls cost 10p", "0871 527 8802"),
        ("phone_numbers", "Ph: {}", "(02) 9876 5432"),
        ("card_numbers", "Card No.{}", "4111111111111111"),
        ("card_numbers", "I typed {} into it", "4111 1111 1111 1111"),
        ("card_numbers", "card: {}", "5555555555554444"),
        ("card_numbers", "{}", "3782-822463-10005"),
        ("account_numbers", "Pay to DE{} NOW", "89 3704 0044 0532 0130 00"),
        ("account_numbers", "IBAN:GB{}.", "82WEST12345698765432"),
        ("account_numbers", "Her SSN is {}.", "536-90-4399"),
        ("account_numbers", "Aadhaar no. {}", "2341 2341 2346"),
        ("account_numbers", "Routing number: {}", "021000021"),
        ("account_numbers", "de {} em", "390.533.447-05"),
        ("account_numbers", "Account number: {}", "31926819"),
    ],
)
def test_a_number_is_crossed_out_and_counted_unless_its_kind_is_off(kind, around, number):
    text = around.format(number)
    assert masked(text) == (around.format(re.sub(r"\w", "X", number)), {kind: 1})
    assert masked(text, **{kind: False}) == (text, {})


@pytest.mark.parametrize("between", [", ", " / ", "/", " or "])
def test_one_label_may_stand_for_two_phone_numbers(between):
    text = f"Tel: 030 12345678{between}030 87654321"
    assert masked(text) == (re.sub(r"\d", "X", text), {"phone_numbers": 2})


@given(st.integers(0, 10**14 - 1))
def test_of_ten_last_digits_only_luhns_makes_a_card(middle):
    body = f"4{middle:014d}"
    total = sum(sum(divmod(int(digit) * (2 - place % 2), 10)) for place, digit in enumerate(body))
    outcome = run_stage(Pii, batch_of([f"Visa {body}{last}" for last in range(10)]))
    assert outcome.columns["pii_card_numbers"].to_pylist() == [(total + n) % 10 == 0 for n in range(10)]


@given(st.integers(0, 10**18 - 1))
def test_an_iban_needs_its_check_digits(account):
    check = 98 - int(f"{account:018d}131400") % 97  # D is 13 and E is 14
    outcome = run_stage(Pii, batch_of([f"DE{n:02d}{account:018d}" for n in (check, check - 1)]))
    assert outcome.columns["pii_account_numbers"].to_pylist() == [1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "On 2024-03-15, 15.03.2024 or 03/15/2024 at 10:30:45. Call us 2019-2023, Tel. 10.00 - 18.00",
        "ISBN 978-0-306-40615-7, ISBN 0-306-40615-2, doi:10.1103/415.555.2671, part no. 415-555-2671",
        "x = 12+14155552671 and (a)+4930258172 and +3.14159265358 and 415-555-2671 = -2811",
        "pi is 3.4111111111111111, and id=4111111111111111, and 4111111111111111 seeds it",
        "| 2001 | 4111 1111 1111 1111 | 2005 |\n212 345 6789\n1,234,567,890 or 1 234 567 890",
        "Call 1-800-555-0199. Aadhaar no. 2341 2341 2347, SSN 000-12-3456, routing number 021000022",
        "Bank account: 25 000 000. Bank account 2019-05-06\nMobile 2019 2020 2021\npH: 5.5-6.5 7.0-7.5",
        "sk-" + "x" * 48 + " risk-assessment-for-the-whole-of-the-company-2024 commit " + "3f2a9c1d" * 5,
    ],
)
def test_dates_sums_codes_and_tables_stay(text):
    assert masked(text) == (text, {})


def test_no_number_of_the_math_and_code_benchmarks_is_masked():
    texts = []
    for name in ("gsm8k_test", "humaneval"):
        with gzip.open(shared(f"data/text/{name}.jsonl.gz")) as lines:
            texts += ["\n".join(json.loads(line).values()) for line in lines]
    assert run_stage(Pii, batch_of(texts)).columns["text"].to_pylist() == texts


RANDOM = "q7Rk2VwZ9mTb4XcN8sLd1HfJ6pGy3AeU5oWi0BnM"


@pytest.mark.parametrize(
    "key",
    [
        "AKIA" + "Q7RK2VWZ4MTB6XCN",
        "sk_live_" + RANDOM[:24],
        "sk-proj-" + RANDOM * 2,
        "AIza" + RANDOM[:35],
        "xoxb-1234567890-" + RANDOM,
        f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}",
    ],
    ids=range(6),
)
def test_a_token_is_known_by_its_start(key):
    assert masked(f'KEY="{key}" # mine') == ('KEY="REDACTED" # mine', {"secret_keys": 1})


def test_a_github_token_needs_its_checksum():
    token = "ghp_" + "zQWBuTSOoRi4A9spHcVY5ncnsDkxkJ" + "0mLq17"  # a published example, which opens nothing
    assert masked(token) == ("REDACTED", {"secret_keys": 1})
    assert masked(token[:-1] + "8")[1] == {}


@pytest.mark.parametrize(
    ("make", "layout"),
    [
        (lambda: rsa.generate_private_key(65537, 1024), "TraditionalOpenSSL"),
        (lambda: rsa.generate_private_key(65537, 1024), "PKCS8"),
        (lambda: ec.generate_private_key(ec.SECP256R1()), "TraditionalOpenSSL"),
        (ed25519.Ed25519PrivateKey.generate, "OpenSSH"),
    ],
)
def test_no_line_of_a_private_key_stays_and_its_public_key_does(make, layout):
    key, pem = make(), serialization.Encoding.PEM
    block = key.private_bytes(
        pem, getattr(serialization.PrivateFormat, layout), serialization.NoEncryption()
    ).decode()
    first, *body, last = block.splitlines()
    expected = "\n".join([first, *["REDACTED"] * len(body), last, ""])
    assert masked(block) == (expected, {"secret_keys": 1})
    assert masked(json.dumps(block))[0] == json.dumps(expected)
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo).decode()
    assert masked(public) == (public, {})


PIECES = ["+49 30 ", "2581 7265", "Tel. ", "4111 1111 ", "1111 1111", "DE89 3704 0044 0532 0130 00", "SSN "]
PIECES += ["536-90-4399", "415-555-2671", "AKIA", "Q7RK2VWZ4MTB6XCN", "\n", " ", "-", "é", "7"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_the_hints_hide_nothing_and_the_lines_stay(text):
    for hint, mask in KINDS.values():
        assert re.search(hint, text, re.ASCII) or mask(text) == (text, 0)
    assert masked(text)[0].count("\n") == text.count("\n")


@pytest.mark.parametrize("run", ["1", "1 ", "+1-", "4111 ", "DE89 ", "eyJ", "sk-", "MHcCAQEE ", "Tel. 1234x"])
def test_long_runs_end(run):
    text, _ = masked(f"{run * 20_000}\nor so. 4111 1111 1111 1111, AKIA" + "Q7RK2VWZ4MTB6XCN, 415-555-2671")
    assert text.endswith("XXXX XXXX XXXX XXXX, REDACTED, XXX-XXX-XXXX")
