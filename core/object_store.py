"""How S3 is recognised, opened and seen to fail. Light to import, unlike the file systems."""

from typing import Any

from botocore.exceptions import BotoCoreError

FAILURES = (OSError, BotoCoreError)  # s3fs passes on the second kind, as for a store that does not answer
# Other machines write too, so no listing is remembered. The block is what a look into a large file fetches.
S3_OPTIONS: dict[str, Any] = {"use_listings_cache": False, "default_block_size": 8 << 20}


def is_s3(uri: str) -> bool:
    return uri.startswith(("s3://", "s3a://"))
