"""YAML as users write it, in a file or after --set."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from core.errors import UsageError

MAX_BYTES, MAX_DEPTH = 1 << 20, 20


def spelling(name: Any) -> str:
    """A key as we spell it, whatever its letter case and separator."""
    return str(name).strip().lower().replace("-", "_")


def read_yaml(path: Path, what: str) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(
            f"{path} is over 1 MiB, the limit for a {what}. Put long lists in files of their own."
        )
    return _parse(path.read_bytes(), str(path), "Save it as UTF-8, indented with spaces.")


def parse_override(
    text: str, form: str = "STAGE.KEY=VALUE, such as language.keep=[en,de]"
) -> tuple[str, Any]:
    """One --set argument. Its value is YAML, as in a file."""
    key, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--set {text}: write it as {form}.")
    return key, _parse(value, f"--set {key}", "Quote a value that is meant as plain text.")


def _parse(source: str | bytes, where: str, advice: str) -> Any:
    yaml = YAML(typ="safe", pure=True)  # YAML 1.2, in which Norwegian's `no` is a string
    yaml.max_depth = MAX_DEPTH
    try:
        return yaml.load(source)
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark and isinstance(source, bytes) else ""
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        cause = cause.partition(" with value ")[0]  # of a duplicate key, which may be a secret
        raise UsageError(f"{where}{line}: not valid YAML: {cause}. {advice}") from None
