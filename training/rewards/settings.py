"""How the checks are weighted and bounded."""

from pydantic import Field

from core.config import Settings

MAX_RUBRIC_CHARACTERS = 20_000


class CheckSettings(Settings):
    math_weight: float = Field(1.0, ge=0, description="Weight of the final answer's check; 0 turns it off")
    code_weight: float = Field(1.0, ge=0, description="Weight of the program's tests; 0 turns them off")
    tools_weight: float = Field(1.0, ge=0, description="Weight of the tool calls' check; 0 turns it off")
    rubric_weight: float = Field(1.0, ge=0, description="Weight of the judge's score; 0 turns it off")
    rubric: str = Field(
        "", max_length=MAX_RUBRIC_CHARACTERS, description="What the judge looks for, in rows with no `rubric`"
    )
    program_seconds: int = Field(10, ge=1, le=3600, description="CPU time for a program and its tests")
    program_memory_mb: int = Field(1024, ge=64, le=1 << 20, description="Memory for a program, in MiB")
    max_turns: int = Field(4, ge=1, description="Most turns of the assistant in an episode with tools")
    threads: int = Field(4, ge=1, le=1024, description="Answers that each rank scores at once")

    def weight(self, kind: str) -> float:
        return float(getattr(self, f"{kind}_weight"))
