"""The dataset card: README.md in Hugging Face's layout."""

import json

from core.formats.report import Report
from core.markdown import escaped, markdown_table
from pipeline.ledger.views import headline, mix_table, notes, yield_table

INPUTS_NAMED = 20


def dataset_card(report: Report) -> str:
    configs = [{"config_name": "documents", "data_files": "documents/*.parquet"}]
    front = f"language: {json.dumps(list(report.languages))}\nconfigs: {json.dumps(configs)}"
    inputs = [f"- {escaped(name)}" for name in report.inputs[:INPUTS_NAMED]]
    if len(report.inputs) > INPUTS_NAMED:
        inputs.append(f"- and {len(report.inputs) - INPUTS_NAMED:,} more, listed in `report.json`")
    mix = mix_table(report)
    sections = [
        f"---\n{front}\n---",
        f"# A dataset curated by crawlmill with the recipe {escaped(report.recipe)}",
        f"{headline(report)} `recipe.yaml` has every setting, and `ledger/` the fate of every record.",
        "## Inputs",
        "\n".join(inputs),
        "## Yield",
        markdown_table(yield_table(report)),
        *(["## Mix", markdown_table(mix)] if mix else []),
        "## Notes",
        "\n".join(f"- {escaped(note)}" for note in [*notes(report), _caution(report)]),
    ]
    return "\n\n".join(sections) + "\n"


def _caution(report: Report) -> str:
    masked = [kind for kind, chosen in report.settings.get("pii", {}).items() if chosen is True]
    unless = "nothing" if "extract" in report.settings else "what the mixed runs' own cards say"
    return (
        f"Masked: {', '.join(masked) or unless}. Other personal data, and offensive or false text, "
        "may remain. The text belongs to its authors."
    )
