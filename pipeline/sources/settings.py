"""The settings under `read`."""

import random
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer, StringConstraints, model_validator

from core.config import Settings, listed
from core.user_yaml import spelling
from pipeline.sources.uris import shown

HANG_SECONDS = 300.0
JITTER = 0.25  # waits only ever grow by it, so that the stated minimum holds

# They are tuned to web pages: a book is too long for `gopher`, and an encyclopedia repeats its headings.
WEB_FILTERS = [
    "line_dedup", "sites", "token_kl", "repetition", "ngram_coverage", "gopher", "c4", "fineweb",
    "refinedweb", "dirty_words", "quality",
]  # fmt: skip
Spelled = Annotated[str, BeforeValidator(spelling), StringConstraints(pattern=r"^\w+$")]


class NamedSource(Settings):
    inputs: Annotated[list[Annotated[str, PlainSerializer(shown)]], BeforeValidator(listed)] = Field(
        [], description="Files, folders, globs or URLs"
    )
    skip: Annotated[list[Spelled], BeforeValidator(listed)] = Field(
        WEB_FILTERS, description="The stages that pass its documents unjudged"
    )

    @model_validator(mode="wrap")
    @classmethod
    def _inputs_alone(cls, values: Any, validate: Any) -> Any:
        return validate({"inputs": values or []} if isinstance(values, str | list | None) else values)


class ReadSettings(Settings):
    sources: dict[Spelled, NamedSource] = Field({}, description="Inputs that are not the web, by name")
    max_bytes: int = Field(
        16 << 20, ge=1, le=1 << 30, description="The largest page, text or JSONL line, once decompressed"
    )
    text_field: str = Field("text", min_length=1, description="The JSONL or Parquet field with the text")
    url_field: str = Field("url", min_length=1, description="The JSONL or Parquet field with the URL")
    date_field: str = Field("date", min_length=1, description="The JSONL or Parquet field with the date")
    check_digests: bool = Field(
        True, description="Check WARC-Block-Digest in uncompressed WARC files, which have no other checksum"
    )
    keep_truncated: bool = Field(False, description="Keep the web pages that the crawler cut short")
    pdf: bool = Field(False, description="Take text from PDF records too; needs the extra `pdf`")
    retries: int = Field(20, ge=0, le=10_000, description="Retries in a row of a download that gains nothing")
    dead_retries: int = Field(
        3, ge=0, le=10_000, description="How many of those may meet a server that is silent or not there"
    )
    backoff_seconds: float = Field(1.0, ge=0, le=3600, description="The wait before the first retry")
    max_backoff_seconds: float = Field(5.0, ge=0, le=3600, description="Waits double until they reach this")
    timeout_seconds: float = Field(20.0, gt=0, le=3600, description="How long a server may stay silent")
    max_downloads: int | None = Field(
        None,
        ge=1,
        description="Downloads at once in the whole cluster; null is 10 from Common Crawl, 512 on S3",
    )
    hang_seconds: float = Field(
        HANG_SECONDS, gt=0, le=86_400, description="A page that holds any one stage for this long is dropped"
    )

    def wait_after(self, failures: int, at_least: float = 0.0) -> float:
        doubled = min(self.backoff_seconds * 2 ** min(failures - 1, 30), self.max_backoff_seconds)
        return max(doubled, self.backoff_seconds, at_least) * random.uniform(1, 1 + JITTER)
