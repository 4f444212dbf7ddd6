"""A report as rows of text, which the terminal and the dataset card both show."""

from core.formats.report import Report, StageYield
from core.markdown import TextTable
from pipeline.ledger.contamination import contamination_notes

SKIPS_NAMED = 6


def yield_table(report: Report) -> TextTable:
    rows = []
    for stage in report.stages:
        reasons = sorted(
            (reason for reason in stage.reasons if reason.dropped), key=lambda reason: -reason.dropped
        )
        share = f"{stage.kept / report.records:.1%}" if report.records else "-"
        counts = [f"{count:,}" for count in (stage.entered, stage.dropped, stage.kept)]
        rows.append([stage.name, *counts, share, ", ".join(f"{r.name} {r.dropped:,}" for r in reasons)])
    return TextTable(["stage", "in", "dropped", "kept", "yield", "reasons"], rows, range(1, 5))


def mix_table(report: Report) -> TextTable | None:
    if "mix" not in report.settings:
        return None
    rows = [
        [
            group.name,
            f"{group.share_asked:.1%}",
            f"{group.share_reached:.1%}",
            f"{group.tokens_used:,}",
            f"{group.tokens_short:,}",
            f"{group.epochs:.2f}",
            f"{group.documents_left_out:,}",
        ]
        for group in report.mix
    ]
    return TextTable(
        ["group", "asked", "reached", "tokens", "short by", "epochs", "docs left out"], rows, range(1, 7)
    )


def notes(report: Report) -> list[str]:
    """What a reader of the tables would otherwise miss."""
    lines = [f"Yield alarm: {alarm.message}." for alarm in report.alarms]
    lines += [
        f"Failed file {file.path} ({file.records_kept:,} records used): {file.error}"
        for file in report.failed_files
    ]
    lines += [
        f"{stage.name} did not fully judge: {_skips(stage)}." for stage in report.stages if stage.skipped
    ]
    lines += report.notes + _uncovered(report) + contamination_notes(report)
    if report.annealing:
        groups = ", ".join(f"{name} {tokens:,}" for name, tokens in report.annealing_tokens.items())
        lines.append(f"The annealing split has {report.annealing.tokens:,} tokens{groups and ': '}{groups}.")
    if any(group.tokens_short for group in report.mix):
        lines.append(
            "The mix is short of some groups. mix.max_epochs repeats them; mix.strict uses less of the rest."
        )
    available = sum(group.tokens_available for group in report.mix)
    if report.train and 2 * report.train.tokens < available:
        lines.append(
            f"The mix uses only {report.train.tokens:,} of {available:,} tokens. "
            "For more, change mix.shares or mix.tokens, or --skip mix."
        )
    models = [f"{stage.name}: {_models(stage)}" for stage in report.stages if stage.models]
    if models:
        lines.append(f"Models and lists. {'; '.join(models)}.")
    if report.tokenizer:
        lines.append(f"Tokenizer: {report.tokenizer.name}, {report.tokenizer.vocab_size:,} ids.")
    return lines


def headline(report: Report) -> str:
    text = f"Kept {report.documents:,} of {report.records:,} records from {report.files:,} file(s)"
    if report.train and report.validation:
        text += f": {report.train.tokens:,} training and {report.validation.tokens:,} validation tokens"
    return text + "."


def _uncovered(report: Report) -> list[str]:
    stages: dict[str, list[str]] = {}
    for stage in report.stages:
        if stage.uncovered_languages:
            stages.setdefault(", ".join(stage.uncovered_languages), []).append(stage.name)
    return [f"Languages not covered by {', '.join(names)}: {codes}." for codes, names in stages.items()]


def _skips(stage: StageYield) -> str:
    counts = list(stage.skipped.items())
    named = ", ".join(f"{cause} {count:,}" for cause, count in counts[:SKIPS_NAMED])
    rest = sum(count for _, count in counts[SKIPS_NAMED:])
    return f"{named}, others {rest:,}" if rest else named


def _models(stage: StageYield) -> str:
    names = [model.name for model in stage.models]
    return ", ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more"
