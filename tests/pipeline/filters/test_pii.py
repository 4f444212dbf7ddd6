import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.filters.pii import Pii
from pipeline.filters.safety.personal import emails, ip_addresses
from tests.support import batch_of, run_stage

EMAIL, IPV4, IPV6 = "email@example.com", "192.0.2.1", "2001:db8::1"


def mask(text):
    return ip_addresses.mask_ip_addresses(emails.mask_emails(text)[0])[0]


@pytest.mark.parametrize(
    "address",
    [
        "a@b.co",
        "First.Last+tag@mail.uni.ac.uk",
        "o'neil@163.com",
        "josé@münchen.de",
        "имя@почта.рф",
        "x@example.org",
    ],
)
@pytest.mark.parametrize(
    "around", ["{}", "Write to {}.", "<mailto:{}>", "'{}',", "请发{}联系", "see...{}: hello"]
)
def test_emails_are_masked(address, around):
    assert mask(around.format(address)) == around.format(EMAIL)


@pytest.mark.parametrize(
    "around", ["{}", "It came from {}.", "http://{}:8080/a", "({})", "地址{}。", "ip={}, next"]
)
@pytest.mark.parametrize("address", ["93.184.216.34", "8.8.8.8"])
def test_public_ipv4_is_masked(address, around):
    assert mask(around.format(address)) == around.format(IPV4)


@pytest.mark.parametrize("around", ["{}", "From {}.", "[{}]:443", "IPv6:{}", "{}: refused", "{}/64"])
@pytest.mark.parametrize("address", ["2606:4700:4700::1111", "2A00:1450:4001:81b:0:0:0:200e", "2620:fe::fe"])
def test_public_ipv6_is_masked(address, around):
    assert mask(around.format(address)) == around.format(IPV6)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Set DNS to 1.1.1.1", f"Set DNS to {IPV4}"),
        ("The visitor's IP was 5.6.7.8", f"The visitor's IP was {IPV4}"),
        ("::ffff:93.184.216.34", f"::ffff:{IPV4}"),
        ("93.184.216.1-93.184.216.9", f"{IPV4}-{IPV4}"),
        ("Ask bob@mail.com.Then wait", f"Ask {EMAIL}.Then wait"),
        ("a@b.com,c@d.com", f"{EMAIL},{EMAIL}"),
    ],
)
def test_only_the_address_changes(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "version 2.14.1.0, v3.1.4.2, Version: 93.184.216.34 and build 45.2.101.77",
        "4.2.1.3 Results\nSee § 44.3.2.1, or 7.8.2.1. An IP header is next. 2.3.1.1 Scope",
        "pkg==1.2.0.45 Chrome/120.0.0.0 Safari/99.1.22.3 tool-45.3.1.200.zip",
        "1.3.6.1.4.1.311 and 93.184.216.34.5 and 256.1.1.1 and 1.000.000.000 and 1.234.200.100 €",
        "10.0.0.1 192.168.1.1 172.16.0.9 127.0.0.1 0.0.0.0 255.255.255.0 224.0.0.251 203.0.113.7 100.64.0.1",
        "::1 fe80::1 fd00::2 2001:db8::7 a::b std::vector<a::b> x[2000::2] 2019:10:12",
        "20:01:30 2c:54:91:88:c9:e3",
        "@decorator\n@app.route('/') npm i pkg@1.2.3 @scope/pkg@latest lib@2.0.0-beta.rc",
        "logo@2x.png icon@1.5x.webp git@github.com:a/b.git scp me@box.net:/tmp getty@tty1.service",
        "y = x@self.weight + A@np.eye(3) + q@k.transpose(1, 2) + a@b.T",
        "medium.com/@some.name, meet @ noon.today",
    ],
)
def test_numbers_private_addresses_and_code_stay(text):
    assert mask(text) == text


def test_the_stage_masks_and_counts_each_row_alone():
    story = "version 2.14.1.0 and v3.1.4.2.\nA visitor from {} wrote to {} and {}."
    texts = ["plain", story.format("93.184.216.34", "a@b.org", "c@d.org"), "", "2620:fe::fe"]
    outcome = run_stage(Pii, batch_of(["cut off", *texts])[1:])
    assert {name: column.to_pylist() for name, column in outcome.columns.items()} == {
        "text": ["plain", story.format(IPV4, EMAIL, EMAIL), "", IPV6],
        "line_kinds": ["p", "pp", "p", "p"],
        "pii_emails": [0, 2, 0, 0],
        "pii_ip_addresses": [0, 1, 0, 1],
        **{
            f"pii_{kind}": [0] * 4
            for kind in ("phone_numbers", "card_numbers", "account_numbers", "secret_keys")
        },
    }
    assert outcome.reasons.null_count == 4


def test_each_kind_can_be_turned_off():
    batch = batch_of(["a@b.org 93.184.216.34"])
    assert run_stage(Pii, batch, emails=False).columns["text"].to_pylist() == [f"a@b.org {IPV4}"]
    assert run_stage(Pii, batch, ip_addresses=False).columns["text"].to_pylist() == [f"{EMAIL} 93.184.216.34"]


@given(st.one_of(st.ip_addresses(v=4), st.ip_addresses(network="2000::/3")))
def test_an_address_is_masked_if_the_standard_library_calls_it_public(address):
    public = address.is_global and not address.is_multicast and not str(address).endswith(".0.0.0")
    if address.version == 6 and str(address)[4:6] == "::":
        return  # reads as a slice, and no such network is in use
    stand_in = ipaddress.ip_address(mask(f"IP {address} left").split()[1])
    assert (stand_in != address) == public
    assert not public or not stand_in.is_global


PIECES = ["a", "é", "@", ".", ":", "\n", " ", "com", "93.184", "216.34", "2606:4700:", "b@c.de", "-", "中"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), max_size=5))
def test_the_stage_equals_the_plain_function_and_keeps_the_lines(texts):
    masked = run_stage(Pii, batch_of(texts), phone_numbers=False).columns["text"].to_pylist()
    assert masked == [mask(mask(mask(mask(text)))) for text in texts]
    assert [text.count("\n") for text in masked] == [text.count("\n") for text in texts]


@pytest.mark.parametrize("run", ["😀 ", "^", "a", "a.", "a@", "1.", "1", "2001:", "-@a-"])
def test_long_runs_end(run):
    text = run * 100_000
    assert mask(f"{text} a@b.org 93.184.216.34") == f"{text} {EMAIL} {IPV4}"
