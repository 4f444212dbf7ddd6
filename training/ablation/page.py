"""An ablation in words and tables, as Markdown."""

from collections.abc import Iterator

from core.markdown import TextTable, escaped, markdown_table
from training.ablation.intervals import Mean
from training.ablation.report import Ablation, Result
from training.inference.text import for_terminal

PAGE_FILE = "ablation.md"
LOWER_IS_BETTER = ("bits_per_byte",)


def markdown(ablation: Ablation) -> str:
    results = ablation.results
    findings = [_finding(result, arm) for result in results for arm in result.differences]
    sections = [
        f"# Ablation: {', '.join(arm.name for arm in ablation.arms)}",
        "\n".join(f"- {escaped(finding)}" for finding in (*_warnings(ablation), *findings)),
        "## Scores",
        markdown_table(_scores(ablation)),
        f"Brackets hold {ablation.confidence:.0%} intervals. A mean's is over the {len(ablation.seeds)} "
        "seeds. A difference's is paired, covers the choice of texts or questions too, and is widened so "
        f"that all {len(findings)} hold together. Noise does not mean equal: it means that this experiment "
        "cannot tell.",
        "## Data",
        _method(ablation),
        markdown_table(_corpora(ablation)),
        "Overlap with the held-out files was removed before tokenizing, and the shards were searched again.",
        markdown_table(_overlap(ablation)),
    ]
    return for_terminal("\n\n".join(sections)) + "\n"


def _warnings(ablation: Ablation) -> Iterator[str]:
    for arm in ablation.arms:
        if arm.diverged_seeds:
            seeds = ", ".join(map(str, arm.diverged_seeds))
            yield f"Warning: {arm.name} ended no better than guessing with seed {seeds}. Lower pretrain.lr."
        if arm.same_data_as:
            yield f"Warning: {arm.name} and {arm.same_data_as} gave the very same data."


def _finding(result: Result, arm: str) -> str:
    baseline, difference = next(iter(result.arms)), result.differences[arm]
    where = f"{result.data}, {result.metric.replace('_', ' ')}"
    if difference.noise:
        finding = f"the difference between {arm} and {baseline} is noise"
    else:
        better = (difference.value < 0) == (result.metric in LOWER_IS_BETTER)
        finding = f"{arm} is {'better' if better else 'worse'} than {baseline} by {abs(difference.value):.4f}"
    guessing = result.chance and not {baseline, arm} & {*result.above_chance}
    return f"{where}: {finding}.{' Neither is shown to beat guessing.' if guessing else ''}"


def _with_interval(mean: Mean, sign: str = "") -> str:
    return f"{mean.value:{sign}.4f} ({mean.low:{sign}.4f} to {mean.high:{sign}.4f})"


def _scores(ablation: Ablation) -> TextTable:
    rows = []
    for result in ablation.results:
        metric = result.metric + (f" (chance {result.chance:.4f})" if result.chance else "")
        for arm, mean in result.arms.items():
            difference = result.differences.get(arm)
            compared = _with_interval(difference, "+") if difference else ""
            rows.append([result.data, metric, arm, _with_interval(mean), compared])
    return TextTable(["Data", "Metric", "Recipe", "Mean", f"Less {ablation.arms[0].name}"], rows, range(3, 5))


def _method(ablation: Ablation) -> str:
    assert ablation.tokenizer
    return (
        f"Each model has {ablation.parameters:,} parameters and trained on {ablation.tokens:,} tokens. All "
        f"use the tokenizer of {ablation.arms[0].name}: {escaped(ablation.tokenizer.name)}, "
        f"with {ablation.tokenizer.vocab_size:,} ids."
    )


def _corpora(ablation: Ablation) -> TextTable:
    rows = [
        [
            arm.name,
            *(f"{count:,}" for count in (arm.records, arm.documents, arm.unique_tokens)),
            f"{arm.epochs:.3f}",
            ", ".join(map(str, arm.skipped_steps)),
        ]
        for arm in ablation.arms
    ]
    header = ["Recipe", "Records", "Documents", "Unique tokens", "Epochs", "Skipped steps, by seed"]
    return TextTable(header, rows, range(1, 6))


def _overlap(ablation: Ablation) -> TextTable:
    rows = [
        [arm.name, found.name, *(f"{count:,}" for count in counts)]
        for arm in ablation.arms
        for found in arm.overlap
        for counts in [(found.items, found.items_uncheckable, found.items_found, found.documents)]
    ]
    return TextTable(
        ["Recipe", "File", "Items", "Too short to check", "Found", "In documents"], rows, range(2, 6)
    )
