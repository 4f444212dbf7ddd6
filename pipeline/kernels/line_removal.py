"""Take lines out of texts, and keep `line_kinds` in step."""

from collections.abc import Container

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def remove_lines(batch: pa.RecordBatch, rows: np.ndarray, lines: np.ndarray) -> dict[str, pa.Array]:
    """The columns `text` and `line_kinds`, less these lines of these rows. `rows` is in order."""
    changed, starts = np.unique(rows, return_index=True)
    texts, kinds = (batch[name].take(changed).to_pylist() for name in ("text", "line_kinds"))
    for n, doomed in enumerate(np.split(lines, starts)[1:]):
        texts[n], kinds[n] = without_lines(texts[n].split("\n"), kinds[n], set(doomed.tolist()))
    mask = pa.array(np.bincount(changed, minlength=len(batch)) > 0)
    return {
        name: pc.replace_with_mask(batch[name], mask, pa.array(values, pa.string()))
        for name, values in (("text", texts), ("line_kinds", kinds))
    }


def without_lines(lines: list[str], kinds: str, doomed: Container[int]) -> tuple[str, str]:
    """Also closes the gaps that removal opens: blank lines at either end, or doubled ones."""
    kept: list[int] = []
    just_removed = False
    for number, line in enumerate(lines):
        blank = not line.strip()
        if number in doomed or (blank and just_removed and not (kept and lines[kept[-1]].strip())):
            just_removed = True
        else:
            kept.append(number)
            just_removed = False
    while kept and not lines[kept[-1]].strip():
        kept.pop()
    return "\n".join(lines[number] for number in kept), "".join(kinds[number] for number in kept)
