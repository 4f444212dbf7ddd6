"""What `decontaminate` found, in words."""

from core.formats.ledger import Row
from core.formats.report import BenchmarkFound, Report

BENCHMARKS_NAMED, ITEMS_NAMED = 20, 5


def benchmark_line(found: BenchmarkFound) -> str:
    line = f"{found.name}: {found.items_found:,} of {found.items:,} items found"
    line += f", in {found.documents:,} document(s)" * bool(found.documents)
    return line + f"; {found.items_uncheckable:,} too short to check" * bool(found.items_uncheckable) + "."


def contamination_notes(report: Report) -> list[str]:
    if not (found := report.contamination):
        return []
    benchmarks = sorted(found.benchmarks, key=lambda benchmark: -benchmark.items_found)
    lines = [f"Benchmark {benchmark_line(benchmark)}" for benchmark in benchmarks[:BENCHMARKS_NAMED]]
    if more := benchmarks[BENCHMARKS_NAMED:]:
        lines.append(f"{len(more):,} more benchmarks: {sum(own.items_found for own in more):,} items found.")
    fate = "The items found were cut out" if found.action == "cut" else "Documents with an item were dropped"
    common = f", but for {found.common_ngrams:,} common 13-grams" * bool(found.common_ngrams)
    folders = ", ".join(f"{name}/" for name in found.checked)
    return [*lines, f"{fate}. None is left in {folders}{common}. contamination.json lists them."]


def items_held(row: Row) -> list[str]:
    """For `why`."""
    if not (items := row.get("decontaminate_items")):
        return []
    named = ", ".join(" item ".join(item.rsplit("#", 1)) for item in items[:ITEMS_NAMED])
    more = f" and {len(items) - ITEMS_NAMED:,} more" * (len(items) > ITEMS_NAMED)
    return [f"{'it holds' if row['stage'] == 'decontaminate' else 'decontaminate cut out'} {named}{more}"]
