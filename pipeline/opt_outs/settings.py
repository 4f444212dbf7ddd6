"""The settings under `opt_out` and `robots`."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer, field_validator

from core.config import Settings, listed
from pipeline.sources.uris import shown

# Those that gather training data. To bar a search engine or an assistant says nothing about training.
AI_AGENTS = (
    "GPTBot", "ClaudeBot", "anthropic-ai", "Google-Extended", "Applebot-Extended", "Meta-ExternalAgent",
    "FacebookBot", "CCBot", "Bytespider", "AI2Bot", "Ai2Bot-Dolma", "cohere-training-data-crawler",
    "DeepSeekBot", "Diffbot",
)  # fmt: skip
_AGENT = re.compile(r"\*|(?!.*\.(?:txt|json|csv)$)\w[\w .-]*", re.IGNORECASE)


class OptOutSettings(Settings):
    noai: bool = Field(True, description="Drop pages that say `noai` in X-Robots-Tag or a robots meta tag")
    tdm: bool = Field(True, description="Drop pages whose header or meta tag reserves text and data mining")


class RobotsSettings(Settings):
    agents: Annotated[tuple[str, ...], BeforeValidator(listed)] = Field(
        AI_AGENTS, description="Drop a page that robots.txt bars to one of these by name; `*` is a name"
    )
    tdm: bool = Field(True, description="Drop pages that their site's tdmrep.json reserves")
    captures: Annotated[tuple[Annotated[str, PlainSerializer(shown)], ...], BeforeValidator(listed)] = Field(
        (),
        description="More WARC files with robots.txt captures: files, folders, globs, URLs or snapshot ids",
    )

    @field_validator("agents")
    @classmethod
    def _are_names(cls, agents: tuple[str, ...]) -> tuple[str, ...]:
        for agent in agents:
            is_list = len(words := agent.lower().split()) > 1 and {*words} & {*map(str.lower, AI_AGENTS)}
            if is_list or not _AGENT.fullmatch(agent.strip()):
                raise ValueError(
                    f"{agent!r:.60} is not a crawler's name. List names like [GPTBot, ClaudeBot]"
                )
        return tuple(agent.strip() for agent in agents)

    @field_validator("captures")
    @classmethod
    def _stay_put(cls, captures: tuple[str, ...]) -> tuple[str, ...]:
        if "latest" in map(str.lower, captures):
            raise ValueError("`latest` could change before a run resumes. Give the snapshot's id")
        return captures
