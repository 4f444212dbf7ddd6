"""What one evaluation scores, read and checked before a model is loaded. No torch here."""

import re
from dataclasses import dataclass
from pathlib import Path

from core.config import user_path
from core.errors import UsageError
from training.inference.prompts import Prompted, with_prompts
from training.inference.reading.items import SPLITS, read_data
from training.inference.reading.layouts import Text
from training.model.hub_config import read_shape

USUAL_WINDOW = 4096
_BENCHMARKS = {"arc": "ARC", "mmlu": "MMLU", "truthfulqa": "TruthfulQA"}


@dataclass(frozen=True)
class Task:
    name: str  # of the data, in the results and the model card
    texts: list[Text]  # either this or the next is empty
    questions: list[Prompted]
    shots: int | None  # None for texts


def read_task(
    data: str, limit: int | None, shots: int, shots_from: str | None, seed: int, cloze: bool
) -> Task:
    if shots_from and not shots:
        raise UsageError("--shots-from needs --shots, the number of examples to take from it.")
    texts, questions = read_data(data, limit and limit + 1)  # one more shows whether any is left out
    style = questions[0].style if questions else None
    if shots and texts:
        raise UsageError(f"--shots is for questions, and {data} holds texts. Leave it out.")
    if cloze and style != "mmlu":
        raise UsageError(f"--cloze is for MMLU's layout, which {data} does not have. Leave it out.")
    pool = read_data(shots_from, limit=1)[1] if shots_from else questions
    if questions and not pool:
        raise UsageError(f"{shots_from} holds texts. Give --shots-from a file of questions.")
    name = data_name(data)
    if style and style not in re.findall("[a-z]+", name.lower()):
        name += f", {_BENCHMARKS[style]} layout"
    if limit and limit < len(texts or questions):  # so a part's score never replaces the whole's
        name += f", first {limit:,}"
    prompted = with_prompts(questions[:limit], pool, shots, seed, cloze)
    return Task(name, texts[:limit], prompted, None if texts else shots)


def data_name(data: str) -> str:
    """Every benchmark has a `test-00000-of-00001.parquet`, so such a name gets its folder's too."""
    path = user_path(data).absolute()
    path = path.resolve() if path.is_dir() else path  # a file in Hugging Face's cache links to a hash
    only_a_split = re.match(rf"{SPLITS}($|\.|-\d)", path.name)
    return f"{path.parent.name} {path.name}" if only_a_split else path.name


def window_for(model_folder: Path, asked: int | None) -> int:
    context = read_shape(model_folder).context  # 0 if it is unknown
    window = asked or min(context, USUAL_WINDOW) or USUAL_WINDOW
    if window > context > 0:
        raise UsageError(f"--window is {window:,}, but the model's context is {context:,}. Lower it.")
    return window
