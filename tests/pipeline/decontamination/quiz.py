"""A small benchmark, and the stage run on it."""

from pipeline.decontamination.stage import ITEMS, Decontaminate
from tests.runs import write_jsonl
from tests.support import batch_of, run_stage

LONG = (
    "Ingrid's bakery on Große Straße sells 1,250 well-browned rye loaves each week, and gives the unsold "
    "fifth to a shelter. How many loaves does the shelter get in a year, if the bakery never closes?"
)
NINE_WORDS = "Which gas do green plants release in bright daylight?"
SHORT, CHOICES = "What melts glaciers?", ["warm air", "moonlight", "pebbles", "penguins"]
ROWS = [
    {"question": LONG, "answer": "13,000"},
    {"question": f"Question: {NINE_WORDS}", "choices": ["oxygen", "neon"]},
    {"question": SHORT, "choices": CHOICES},
    {"question": "Why?", "choices": ["A.", "no"]},
]


def write_quiz(folder, rows=ROWS):
    return str(write_jsonl(folder / "quiz.jsonl", rows))


def judged(benchmark, texts, **settings):
    return run_stage(Decontaminate, batch_of(texts), benchmarks=str(benchmark), **settings)


def found(benchmark, texts, **settings):
    """The numbers of the items in each text."""
    names = judged(benchmark, texts, **settings).columns[ITEMS].to_pylist()
    return [[int(name.rpartition("#")[2]) for name in own or ()] for own in names]
