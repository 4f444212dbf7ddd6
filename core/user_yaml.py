"""YAML as users write it, in a file or after --set."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from core.errors import UsageError
from core.user_files.text import read_text

MAX_CHARACTERS, MAX_DEPTH = 1 << 20, 20
_PASTED_SPACES = re.compile(r"(?:^[ \xa0-]*|:)\xa0[ \xa0]*", re.MULTILINE)  # as web pages indent


def spelling(name: Any) -> str:
    """A key as we spell it, whatever its letter case and separator."""
    return str(name).strip().lower().replace("-", "_")


def read_yaml(path: Path, what: str) -> Any:
    text = read_text(path, MAX_CHARACTERS, f"Put a {what}'s long lists in files of their own.")
    text = _PASTED_SPACES.sub(lambda found: found[0].replace("\xa0", " "), text)
    return _parse(text, str(path), "Indent with spaces, and quote text that has `: ` or `#`.", has_lines=True)


def parse_override(
    text: str, form: str = "STAGE.KEY=VALUE, such as language.keep=[en,de]"
) -> tuple[str, Any]:
    """One --set argument. Its value is YAML, as in a file."""
    key, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--set {text}: write it as {form}.")
    return key, _parse(value, f"--set {key}", "Quote a value that is meant as plain text.")


def _parse(source: str, where: str, advice: str, has_lines: bool = False) -> Any:
    yaml = YAML(typ="safe", pure=True)  # YAML 1.2, in which Norwegian's `no` is a string
    yaml.max_depth = MAX_DEPTH
    try:
        # A file may end in `---`, which begins an empty document.
        first, *others = [*yaml.compose_all(source)] or [None]
        for other in (other for other in others if other.value):
            raise _fault(other, "it has a second document, after `---`")
        return first and yaml.constructor.construct_document(_checked(first))
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark and has_lines else ""
        cause = getattr(error, "problem", None) or (str(error) or "a wrong tag").splitlines()[0]
        cause = cause.partition(" with value ")[0]  # of a duplicate key, which may be a secret
        raise UsageError(f"{where}{line}: not valid YAML: {cause}. {advice}") from None


def _checked(root: Node) -> Node:
    """Refuse what YAML allows and nobody means. Aliases count as if written out, before any is."""
    size, waiting = 0, [(root, 1)]
    while waiting:
        node, depth = waiting.pop()
        size += len(node.value) or 1
        if size > MAX_CHARACTERS or depth > MAX_DEPTH:
            raise _fault(
                node, f"its aliases make it over {MAX_CHARACTERS:,} characters or {MAX_DEPTH} levels"
            )
        if isinstance(node, ScalarNode):
            if not node.style and node.value.startswith(tuple("“”„‘’")):
                raise _fault(node, "curly quotes, as a word processor types them, do not quote")
        elif isinstance(node, MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, ScalarNode) and not key.style and key.value != "<<":
                    if spelling(key.value) in seen:
                        raise _fault(key, f'found duplicate key "{key.value[:60]}"')
                    seen.add(spelling(key.value))
                waiting += [(key, depth + 1), (value, depth + 1)]
        else:
            waiting += [(member, depth + 1) for member in node.value]
    return root


def _fault(node: Node, cause: str) -> MarkedYAMLError:
    return MarkedYAMLError(problem=cause, problem_mark=node.start_mark)
