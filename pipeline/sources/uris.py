"""What kind of place a URI names."""

import ipaddress
import re
from urllib.parse import urlsplit

from core.object_store import is_s3

AS_MIRROR = "mirror+"  # before s3://, it marks a file that is read with the mirror's credentials


def is_http(uri: str) -> bool:
    return uri[:8].lower().startswith(("http://", "https://"))


def is_on_s3(uri: str) -> bool:
    return is_s3(uri.removeprefix(AS_MIRROR))


def is_local(uri: str) -> bool:
    """Whether this is a plain path."""
    return "://" not in uri


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def shown(uri: str) -> str:
    """The URI for a message: without the password or signed query that it may carry."""
    if is_local(uri):
        return uri
    uri = uri.removeprefix(AS_MIRROR)
    return re.sub(r"://[^/]*@", "://", uri.partition("?")[0] if is_http(uri) else uri)
