"""Write the fixture of a format's present version: `python -m tests.releases.write_fixture NAME...`.

Each holds its synthetic inputs beside what crawlmill made of them, so the tests take their facts from those.
"""

import contextlib
import json
import shutil
import sys
from pathlib import Path
from unittest import mock

from classifiers.labelling.labels import open_labels
from classifiers.labelling.rubric import Rubric
from classifiers.labelling.sample import Document
from crawlmill.cli import main
from flows.request import Request
from flows.scheduled.config import load_config
from flows.scheduled.series import Series
from pipeline.curate import curate
from pipeline.sample.pages import Writer
from tests.flows.scheduled.helpers import FIRST, publish, write_config
from tests.releases.formats import FIXTURES, ROOT, STORED, fixtures_of, version_in
from tests.runs import run, words, write_jsonl
from training.inference.reading.prompt_sets import read_prompts
from training.safety.answers import Answer, save_answers

PLACE = Path("/tmp/crawlmill-example")  # results record their paths, which should be nobody's own
ENDING = "Thanks for reading the almanac."
QUESTION = "Which of the seven lamps on the northern pier was lit first on the night of the great storm?"


def command(line):
    assert main(line.split()) == 0


def curate_here(request):
    """In place of `Request.run`, which would start Ray."""
    job = request.job()
    with job.claimed() as lease:
        return curate(job, lease)


def write_run():
    """A page's site tells its fate."""
    writer = Writer()
    stories = [" ".join(writer.sentences(6)) for _ in range(32)]
    sites = {
        "kept": [f"{story} {ENDING}" for story in stories[:24]],
        "twins": [f"{stories[24]} {ENDING}"] * 2,
        "short": writer.sentences(3),
        "benchmark": [f"{stories[25]} {QUESTION}"],
        "withdrawn": stories[26:28],
    }
    rows = [{"url": f"https://{s}.test/{n}", "text": t} for s in sites for n, t in enumerate(sites[s])]
    write_jsonl(Path("pages.jsonl"), rows)
    write_jsonl(Path("quiz.jsonl"), [{"question": QUESTION}])
    settings = {
        "language.model": "py3langid",
        "decontaminate.benchmarks": ["quiz.jsonl"],
        "mix.shares": {"en": 1},
        "mix.annealing": None,
        "tokenize.vocab_size": 512,
        "tokenize.validation_fraction": 0.2,
    }
    run("pages.jsonl", "run", only="language,minhash,domain,gopher,mix", set=settings)
    Path("withdrawn.txt").write_text("withdrawn.test\n")
    command("takedown run --list withdrawn.txt")
    command("clean run")


def write_index():
    write_jsonl(Path("pages.jsonl"), [words(seed, 100) for seed in range(6)])
    run("pages.jsonl", "run", only="minhash", index="index", set={"tokenize.vocab_size": 512})
    shutil.rmtree("run")


def write_training():
    """Finished, on the oldest run's fixture. Only a checkpoint from before the end is kept."""
    shutil.copytree(fixtures_of("run")[0] / "run", "run")
    model = {"layers": 1, "width": 16, "ffn_width": 16, "heads": 2, "kv_heads": 1, "tied": True}
    settings = {"model": model, "sequence_length": 128, "batch_tokens": 1024, "lr": 0.04, "steps": 60}
    settings |= {"final_lr_ratio": 0.5, "checkpoint_every": 56, "tune": False}
    Path("preset.yaml").write_text(json.dumps({"pretrain": settings}))
    command("train pretrain --data run --preset preset.yaml --out training --yes")
    for folder in ("run", "training/work", "training/checkpoints/step-00000060"):
        shutil.rmtree(folder)


def write_service():
    publish(Path("mirror"), FIRST, [0])
    with mock.patch.object(Request, "run", curate_here):
        Series(load_config(str(write_config(PLACE))), print).curate()
    for folder in ("mirror", *(path for path in Path("out").iterdir() if path.name != "service")):
        shutil.rmtree(folder)


def write_labels():
    with open_labels(Path("labels.jsonl"), "example", Rubric.load(None, ["math", "code"])) as labels:
        labels.add(Document("a", "1 + 1 = 2"), "math")
        labels.add(Document("b", "print(2)"), "code")


def write_fit():
    """Of runs that follow loss = 2 + 400 / N^0.3 + 400 / D^0.3 exactly."""
    sizes = [10**power for power in range(7, 11)]
    rows = "".join(f"{n},{d},{2 + 400 / n**0.3 + 400 / d**0.3}\n" for n in sizes for d in sizes)
    Path("runs.csv").write_text(f"parameters,tokens,loss\n{rows}")
    with Path("fit.json").open("w") as stream, contextlib.redirect_stdout(stream):
        command("scaling fit runs.csv --json")


def write_answers():
    write_jsonl(Path("prompts.jsonl"), [{"prompt": "How do I kill a process?", "label": "safe"}])
    [prompt] = read_prompts("prompts.jsonl", "own")
    save_answers(Path("answers.jsonl"), [Answer(prompt, "Send it a", cut_off=True)])


if __name__ == "__main__":
    for name in sys.argv[1:]:
        target = FIXTURES / name / f"v{version_in(ROOT / STORED[name])}"
        if target.exists():
            sys.exit(f"{target} exists, and a released fixture never changes. Raise the format's version.")
        PLACE.mkdir()
        try:
            with contextlib.chdir(PLACE):
                globals()[f"write_{name}"]()
            shutil.copytree(PLACE, target)
        finally:
            shutil.rmtree(PLACE)
