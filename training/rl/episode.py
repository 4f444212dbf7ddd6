"""One try at a prompt, with all that is learnt of it on its way to the trainer."""

from dataclasses import dataclass, field

EMPTY, UNFINISHED, UNSCORED = "empty", "unfinished", "unscored"


@dataclass
class Episode:
    row: int  # of the user's file
    ids: list[int]  # the prompt, the model's turns and the tools' results
    messages: list[dict[str, str]]  # the same as text
    written: list[int] = field(default_factory=list)  # the places in `ids` of what the model sampled
    log_probs: list[float] = field(default_factory=list)  # this and the next two are of those tokens
    reference: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    reward: float | None = None
    scores: dict[str, float] = field(default_factory=dict)  # the reward's parts, before their weights
    fates: list[str] = field(default_factory=list)  # whatever befell it, by the names that are counted

    @property
    def is_whole(self) -> bool:
        return EMPTY not in self.fates and UNFINISHED not in self.fates
