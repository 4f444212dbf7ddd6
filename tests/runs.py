"""Run whole recipes in the test's own process, and read run folders as a user would."""

import json
import random
import string

import pyarrow as pa
import pyarrow.parquet as pq

from flows.request import Call, Request
from pipeline.curate import curate
from pipeline.tasks.phases import run_here


def words(seed, count):
    """Random words, so that texts of different seeds share nothing."""
    draw = random.Random(seed)
    return " ".join("".join(draw.choices(string.ascii_lowercase, k=6)) for _ in range(count))


def write_jsonl(path, rows):
    """A row that is a plain string becomes a text with a URL of its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    named = [
        {"url": f"https://t.test/{path.stem}/{n}", "text": r} if isinstance(r, str) else r
        for n, r in enumerate(rows)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in named))
    return path


def prepare(
    inputs,
    out,
    recipe="llama3",
    set=None,
    only=None,
    skip=(),
    workers=1,
    mirror=None,
    max_failed=0,
    limit=None,
    **more,
):
    call = Call(inputs, out, recipe, set or {}, only, skip, workers, limit, mirror, True, max_failed, **more)
    return Request.check(call).job()


def run(*arguments, executor=run_here, **options):
    job = prepare(*arguments, **options)
    with job.claimed() as lease:
        return curate(job, lease, executor)


class Recorder:
    """An executor that notes which phases had work to do."""

    def __init__(self):
        self.tasks = []

    def __call__(self, phase, tasks, finished):
        self.tasks += [(phase.title, task.label) for task in tasks]
        run_here(phase, tasks, finished)

    @property
    def phases(self):
        return {title for title, _ in self.tasks}


def ledger(out):
    return pq.read_table(sorted(out.glob("ledger/*.parquet"))).to_pylist()


def documents(out):
    return pq.read_table(sorted(out.glob("documents/*.parquet"))).to_pylist()


def shards(out, split="tokens"):
    return [
        pa.ipc.open_file(pa.memory_map(str(path))).read_all() for path in sorted(out.glob(f"{split}/*.arrow"))
    ]


def token_rows(out, split="tokens"):
    return pa.concat_tables(shards(out, split)).to_pylist()


def result_bytes(out):
    """Every file in the result folders, hidden ones too."""
    folders = ("documents", "ledger", "tokens", "validation", "annealing", "tokenizer", "insights", "index")
    return {str(p.relative_to(out)): p.read_bytes() for folder in folders for p in (out / folder).glob("*")}


def yield_of(report, name):
    return next(stage for stage in report.stages if stage.name == name)
