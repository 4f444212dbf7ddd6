"""The file system of an input. A mirror on S3 has credentials apart from the output's."""

import os
from typing import Any

from core.object_store import S3_OPTIONS, is_s3
from pipeline.sources.uris import AS_MIRROR

OFFICIAL_BUCKET, OFFICIAL_REGION = "s3://commoncrawl", "us-east-1"
OFFICIAL_ENDPOINT = f"https://s3.{OFFICIAL_REGION}.amazonaws.com"
_OPTIONS = {  # s3fs's names for what follows CRAWLMILL_MIRROR_
    "key": "ACCESS_KEY_ID",
    "secret": "SECRET_ACCESS_KEY",
    "token": "SESSION_TOKEN",
    "profile": "PROFILE",
}


def file_system(uri: str) -> tuple[Any, str]:
    """And the path in it. Each node reads its own environment, so no secret travels or is stored."""
    import fsspec

    plain = uri.removeprefix(AS_MIRROR)
    options = S3_OPTIONS | (_mirror_options(uri) if is_mirror(uri) else {}) if is_s3(plain) else {}
    return fsspec.url_to_fs(plain, **options)


def is_mirror(uri: str) -> bool:
    return uri.startswith(AS_MIRROR) or _in_official_bucket(uri)


def is_official_bucket(root: str) -> bool:
    return root.removeprefix(AS_MIRROR) == OFFICIAL_BUCKET and endpoint_of(root) == OFFICIAL_ENDPOINT


def endpoint_of(uri: str) -> str | None:
    """The output's endpoint is never Common Crawl's."""
    usual = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if not is_mirror(uri):
        return usual
    return _setting("ENDPOINT_URL") or (OFFICIAL_ENDPOINT if _in_official_bucket(uri) else usual)


def _mirror_options(uri: str) -> dict[str, Any]:
    options = {option: _setting(name) for option, name in _OPTIONS.items()}
    region = _setting("REGION") or (OFFICIAL_REGION if _in_official_bucket(uri) else None)
    given = options | {"endpoint_url": endpoint_of(uri), "client_kwargs": region and {"region_name": region}}
    return {option: value for option, value in given.items() if value}


def _in_official_bucket(uri: str) -> bool:
    return f"{uri.removeprefix(AS_MIRROR)}/".startswith(f"{OFFICIAL_BUCKET}/")


def _setting(name: str) -> str | None:
    return os.environ.get(f"CRAWLMILL_MIRROR_{name}", "").strip() or None
