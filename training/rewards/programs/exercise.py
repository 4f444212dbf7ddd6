"""A row's tests, and the score of a reply's program against them."""

import ast
import re
import sys
import textwrap
from typing import Any, Self

import pydantic

from core.user_files.bad_rows import BadRow
from training.data.conversations import text_of, without_thinking
from training.rewards.programs.sandbox import NOT_STARTED, PASSED, Sandbox
from training.rewards.score import Score

MAX_CHARACTERS = 200_000  # of a program, and of its tests
_TEST_FIELDS = ("test", "tests", "test_list")
_SETUP_FIELDS = ("test_imports", "test_setup_code")
_FENCE = re.compile(r"^[ \t]*```(.*)\n?", re.MULTILINE)
_PYTHON_TAGS = ("", "python", "python3", "py")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTABLE = (sys.stdlib_module_names | {"solution"}) - {"unittest"}


class Exercise(pydantic.BaseModel, frozen=True, extra="forbid"):
    tests: str  # a script that raises if the program is wrong
    start: str = ""  # the code that the prompt shows, which an answer may continue or replace
    function: str = ""

    @classmethod
    def of(cls, fields: dict[str, Any], prompt: str) -> Self | None:
        if not (given := [name for name in _TEST_FIELDS if fields.get(name)]):
            return None
        tests = "\n".join(_lines(fields.get(name, ""), name) for name in (*_SETUP_FIELDS, *given))
        function = text_of(fields.get("entry_point", ""), "entry_point").strip()
        is_code = function and f"def {function}(" in prompt and _parsed(_completed(prompt))
        return cls(tests=_runnable(tests, function), start=prompt if is_code else "", function=function)

    def asked(self, prompt: str) -> str:
        """The model must be told the names that the tests use."""
        if self.start:
            return f"Complete this function, in one code block.\n\n```python\n{prompt.strip()}\n```"
        if self.function:
            return prompt if self.function in prompt else f"{prompt}\n\nName it `{self.function}`."
        example = re.search(r"^assert .*", self.tests, re.MULTILINE)
        if not example or example[0] in prompt:
            return prompt
        return f"{prompt}\n\nAnswer with one block of Python, which passes tests such as:\n{example[0]}"

    def score(self, reply: str, sandbox: Sandbox) -> Score:
        code = self._code_in(without_thinking(reply))
        if not code.strip():
            return Score(0.0, "no_program")
        if len(code) > MAX_CHARACTERS:
            return Score(0.0, "program_too_long")
        indented = re.sub(r"\A\s*\n", "", code)[0] in " \t"
        if self.start and indented and f"def {self.function}(" not in code:
            sources = [f"{self.start.rstrip()}\n{code}"]
        else:
            sources = [_completed(self.start), textwrap.dedent(code)]
        verdict = sandbox.verdict(sources, self.tests)
        return Score(1.0) if verdict == PASSED else Score(None if verdict == NOT_STARTED else 0.0, verdict)

    def _code_in(self, reply: str) -> str:
        """The last block that defines the function, or anything. A reply without a block is all code."""
        parts = _FENCE.split(reply)  # text, tag, block, the closing fence's tag, text, ...
        tagged = zip(parts[1::4], parts[2::4], strict=True)
        blocks = [block for tag, block in tagged if tag.strip().lower() in _PYTHON_TAGS and block.strip()]
        for sign in (f"def {self.function}(", "def ", "class "):
            if defining := [block for block in blocks if sign in block]:
                return defining[-1]
        return blocks[0] if blocks else parts[0]


def _lines(value: Any, name: str) -> str:
    return "\n".join(text_of(line, name) for line in (value if isinstance(value, list) else [value]))


def _completed(start: str) -> str:
    """A prompt may stop at its function's colon."""
    return f"{start.rstrip()} pass" if start.rstrip().endswith(":") else start


def _parsed(source: str) -> ast.Module | None:
    try:
        return ast.parse(source) if len(source) <= MAX_CHARACTERS else None
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return None


def _runnable(tests: str, function: str) -> str:
    """With calls of the functions that hold the assertions, as tests that never run would pass anything."""
    if not (tree := _parsed(tests)):
        raise BadRow(f"its tests are not Python of at most {MAX_CHARACTERS:,} characters")
    if missing := sorted(_imported(tree) - _IMPORTABLE):
        raise BadRow(
            f"its tests import {missing[0][:40]}. They must be plain `assert` statements with the standard "
            "library, and no unittest or pytest"
        )
    if function and not function.isidentifier():
        raise BadRow("`entry_point` is not the name of a function")
    defined = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    calls = [f"{node.name}()" for node in defined if node.name.startswith("test") and not node.args.args]
    if function and any(node.name == "check" and len(node.args.args) == 1 for node in defined):
        calls.append(f"check({function})")
    script = "\n".join([tests, *calls])
    if not _can_fail(ast.parse(script)):
        raise BadRow("its tests run no `assert`; a function `check` needs an `entry_point`")
    return script


def _imported(tree: ast.Module) -> set[str]:
    names = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "." for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names}


def _can_fail(tree: ast.Module) -> bool:
    """Whether an assertion stands in the script itself, or in a definition that it comes to name."""
    unnamed = {node.name: node for node in tree.body if isinstance(node, _DEFINITIONS)}
    reached: list[ast.AST] = [node for node in tree.body if not isinstance(node, _DEFINITIONS)]
    while reached:
        for node in ast.walk(reached.pop()):
            if isinstance(node, ast.Assert | ast.Raise):
                return True
            if isinstance(node, ast.Name) and node.id in unnamed:
                reached.append(unnamed.pop(node.id))
    return False
