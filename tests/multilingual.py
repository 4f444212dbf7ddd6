"""Good and bad documents in many languages, built from SIB-200's sentences and XQuAD's paragraphs.

The language profiles were fitted on the `train` sentences and the even articles. The rest is `test`.
"""

import functools
import gzip
import json
import random
from collections import Counter, defaultdict

from classifiers.language_codes import code_of
from tests.pipeline.filters.rules.pages import through_all
from tests.runs import ledger, run, write_jsonl
from tests.support import SHARED

SENTENCES, PARAGRAPHS = "data/text/multilingual.jsonl.gz", "data/text/xquad_wikipedia_paragraphs.jsonl.gz"
LID = SHARED / "data/models/lid.176.ftz"
MIN_KEPT = 0.9


def _rows(name):
    with gzip.open(SHARED / name, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@functools.cache
def sentences(split):
    """By SIB-200's label, such as hin_Deva."""
    found = defaultdict(list)
    for row in _rows(SENTENCES):
        if row["split"] == split:
            found[row["lang"]].append(row["text"])
    return dict(found)


@functools.cache
def articles(split):
    """By fastText's code: each article's paragraphs."""
    found = defaultdict(lambda: defaultdict(list))
    for row in _rows(PARAGRAPHS):
        found[row["lang"]][row["title"]].append(row["text"])
    return {code: list(titles.values())[split == "test" :: 2] for code, titles in found.items()}


def code(label):
    return code_of(label.split("_")[0])


def _runs(items, sizes):
    """Consecutive runs that share no item, so that deduplication has nothing to find."""
    start = 0
    for size in sizes * len(items):
        if start + size > len(items):
            return
        yield items[start : start + size]
        start += size


def good_documents(split):
    """For each way to build them, the texts of each label. Within one way, no two texts overlap."""
    sizes, by_label, by_code = [10, 12, 10, 15, 10, 20, 10, 30], sentences(split), articles(split)
    return {
        "10-30 sentences on one line": {k: list(map(" ".join, _runs(v, sizes))) for k, v in by_label.items()},
        "10-30 sentences, one a line": {
            k: list(map("\n".join, _runs(v, sizes))) for k, v in by_label.items()
        },
        "4 paragraphs of 3 sentences": {
            k: ["\n\n".join(map(" ".join, _runs(run, [3]))) for run in _runs(v, [12])]
            for k, v in by_label.items()
        },
        "articles of 5 paragraphs": {k: list(map("\n\n".join, v)) for k, v in by_code.items()},
        "2-3 paragraphs": {
            k: ["\n".join(run) for article in v for run in _runs(article, [2, 3])] for k, v in by_code.items()
        },
    }


def bad_documents(label, split, count):
    """For each kind of junk, texts made of the language's own words."""
    draw, every = random.Random(0), sentences(split)[label]
    chunks = [chunk.strip(".,:;!?\"'“”()।۔،。、，᱾|") for line in every for chunk in line.split()]
    if label.endswith(("Hans", "Jpan", "Thai")):
        size = 7 if label.endswith("Thai") else 3
        chunks = [chunk[i : i + size] for chunk in chunks for i in range(0, len(chunk), size)]
    terms = [chunk for chunk, times in Counter(chunks).items() if times == 1 and len(chunk) >= 3]

    def some(number):
        return draw.sample(terms, number)

    def around(junk):
        return "\n".join([*draw.sample(every, 4), junk, *draw.sample(every, 4)])

    kinds = {
        "one sentence": lambda: min(draw.sample(every, 3), key=len),
        "repeated line": lambda: around("\n".join([draw.choice(every)] * 8)),
        "repeated phrase": lambda: around(" ".join(some(3) * 40)),
        "menu": lambda: "\n".join(" ".join(some(draw.randint(1, 3))) for _ in range(60)),
        "keywords": lambda: " ".join(some(120)),
        "keywords with commas": lambda: "\n".join(", ".join(some(20)) + "." for _ in range(6)),
        "keywords as sentences": lambda: "\n".join(" ".join(some(20)) + "." for _ in range(6)),
        "symbol soup": lambda: around(" ".join(draw.choices([*"!?*&%@;()=+~^", "17", "§", "→"], k=200))),
    }
    return {kind: [make() for _ in range(count)] for kind, make in kinds.items()}


def by_rules(texts, label):
    """Each text's reason from the four rule stages alone, at their own defaults, given its true language."""
    return through_all(texts, language=code(label))[0]


def fates(documents, folder, model):
    """Run the default recipe. For each label, a count of the reasons, where None is kept."""
    rows = [
        {"url": f"https://t.test/{label}/{n}", "text": text}
        for label, texts in documents.items()
        for n, text in enumerate(texts)
    ]
    source, out = write_jsonl(folder / "in.jsonl", rows), folder / "out"
    run(str(source), out, set={"language.model": model}, skip=["tokenize"])
    found = {label: Counter() for label in documents}
    for row in ledger(out):
        found[row["url"].split("/")[3]][row["reason"]] += 1
    return found
