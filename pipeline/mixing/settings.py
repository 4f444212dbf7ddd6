"""The settings of `mix` and `tokenize`."""

import re
from collections.abc import Collection
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from classifiers.language_codes import standard_code
from core.config import Settings, unknown_name
from core.user_yaml import spelling
from pipeline.sources.settings import Spelled

TRAINED = "train"
_LANGUAGE_CODE = re.compile("[a-z]{2,3}(-latn)?", re.IGNORECASE)


class Group(Settings):
    """A rule over a document's labels. Where their stages did not run, it counts as en and general."""

    languages: list[str] | None = Field(None, description="only these languages")
    except_languages: list[str] = Field([], description="none of these languages")
    domains: list[Literal["general", "math", "code"]] | None = Field(None, description="only these domains")
    sources: list[Spelled] | None = Field(None, description="only these named sources")


BUILT_IN_GROUPS = {
    "general": Group(languages=["en"], domains=["general"]),
    "math": Group(languages=["en"], domains=["math"]),
    "code": Group(languages=["en"], domains=["code"]),
    "multilingual": Group(except_languages=["en"]),
    "web": Group(),
}
CATCH_ALL = ("multilingual", "web")  # in the order of matching, after the single languages
Shares = dict[str, NonNegativeFloat]


class AnnealingSettings(Settings):
    fraction: float = Field(0.05, gt=0, le=1, description="its size, as a share of the training tokens")
    shares: Shares = Field(
        {"general": 0.4, "math": 0.3, "code": 0.3}, description="each group's share of its tokens"
    )


class MixSettings(Settings):
    shares: Shares = Field(
        {"general": 0.5, "math": 0.25, "code": 0.17, "multilingual": 0.08},
        description="the share of the tokens for each group, language or named source, scaled to sum to 1",
    )
    groups: dict[str, Group] = Field({}, description="your own groups; a document joins the first that fits")
    tokens: int | None = Field(None, ge=1, description="the total; null uses the largest-share group once")
    max_epochs: float = Field(1.0, gt=0, le=100, description="the most passes over a short group")
    strict: bool = Field(
        False, description="keep the shares exact, by lowering the total until no group is short"
    )
    annealing: AnnealingSettings | None = Field(None, description="a further split of the best documents")

    @model_validator(mode="after")
    def _shares_name_groups(self) -> Self:
        known = {**BUILT_IN_GROUPS, **self.groups}
        tables = [self.shares, *([self.annealing.shares] if self.annealing else [])]
        for shares in tables:
            for name in shares:
                if name not in known and not _LANGUAGE_CODE.fullmatch(name):
                    raise ValueError(f"{unknown_name('group', name, known)} Or give a language's code.")
                if name not in known and (code := standard_code(name.lower())) not in (None, name.lower()):
                    raise ValueError(f"unknown language '{name}'. Did you mean '{code}'?")
            if not any(shares.values()):
                raise ValueError("at least one share must be above 0.")
        for name in self.groups.keys() - {name for shares in tables for name in shares}:
            raise ValueError(f"the group '{name}' has no share. Add --set mix.shares.{name}=0.1.")
        return self

    def rules(self) -> dict[str, Group]:
        """In the order of matching: the user's own first, and then from narrow to wide."""
        known = {**BUILT_IN_GROUPS, **self.groups}
        languages = {code: Group(languages=[code]) for code in self.shares if code not in known}
        narrow = [name for name in self.shares if name in BUILT_IN_GROUPS and name not in CATCH_ALL]
        names = [*self.groups, *narrow, *languages, *CATCH_ALL]
        return {name: (known | languages)[name] for name in names if name in self.shares}

    @property
    def sources(self) -> set[str]:
        """The named sources that a group asks for."""
        return {name for group in self.groups.values() for name in group.sources or ()}


def source_groups(mix: dict[str, Any], sources: Collection[str]) -> dict[str, Any]:
    """The unchecked settings of `mix`, with a group for each named source that they give a share."""
    annealing = mix.get("annealing")
    tables = [mix.get("shares"), annealing.get("shares") if isinstance(annealing, dict) else None]
    named = [name for table in tables if isinstance(table, dict) for name in table]
    added = {name: {"sources": [spelling(name)]} for name in named if spelling(name) in sources}
    own = mix.get("groups") or {}
    return mix | {"groups": own | added | own} if added and isinstance(own, dict) else mix


class TokenizeSettings(Settings):
    tokenizer: str = Field(
        "cl100k_base", min_length=1, description=f"`cl100k_base`, `gpt2`, a hub id, a path, or `{TRAINED}`"
    )
    end_of_text: str | None = Field(
        None, description="the token that ends a document, if not the tokenizer's"
    )
    vocab_size: int = Field(32_768, ge=512, le=1 << 20, description="the most tokens of a trained tokenizer")
    dtype: Literal["auto", "uint16", "uint32"] = Field(
        "auto", description="`auto` is the smaller that holds every id"
    )
    shard_tokens: int = Field(100_000_000, ge=1, description="shards are even, and about this large at most")
    validation_fraction: float = Field(0.01, ge=0, lt=1, description="the share of documents held out")
    seed: int = Field(0, ge=0, lt=1 << 32, description="seeds the sampling and shuffling")

    @model_validator(mode="after")
    def _trained_has_its_own_end(self) -> Self:
        if self.tokenizer == TRAINED and self.end_of_text:
            raise ValueError("a tokenizer trained on the documents has its own end_of_text. Leave it out.")
        return self
