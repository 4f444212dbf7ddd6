"""The script that runs inside the sandbox, where there is only the standard library."""

import ast
import errno
import marshal
import os
import random
import resource
import sys
import types
from typing import Any


class _CheckedComparisons(ast.NodeTransformer):
    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        sides: list[ast.expr] = [
            ast.Call(ast.Name("_checked", ast.Load()), [side], []) for side in (node.left, *node.comparators)
        ]
        node.left, *node.comparators = sides
        return node


def _checked(value: Any) -> Any:
    """An object that equals everything would pass most tests."""
    try:
        equals_anything = (value == object()) is True
    except AttributeError:  # an honest __eq__ may expect its own kind
        equals_anything = False
    assert not equals_anything
    return value


def _verdict(sources: list[str], tests: str) -> str:
    # Under this name, a demonstration that waits for __main__ does not run.
    names = vars(sys.modules.setdefault("solution", types.ModuleType("solution")))
    try:
        tree = ast.fix_missing_locations(_CheckedComparisons().visit(ast.parse(tests)))
        checks = compile(tree, "tests", "exec")
        for source in sources:
            exec(compile(source, "solution", "exec"), names)
        names.update(__name__="__main__", _checked=_checked)
        exec(checks, names)
    except AssertionError:
        return "tests_failed"
    except SyntaxError:
        return "syntax_error"
    except SystemExit:
        return "program_exited"
    except MemoryError:
        return "program_out_of_memory"
    except BaseException as error:
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG)
        return "program_filled_disk" if is_full else "program_raised"
    return "passed"


def main() -> None:
    token, limits, sources, tests = marshal.loads(sys.stdin.buffer.read())
    os.ftruncate(0, 0)  # or the program could read the token there
    for name, wanted in limits.items():
        limit = getattr(resource, name)
        most = resource.getrlimit(limit)[1]
        resource.setrlimit(limit, (wanted if most == resource.RLIM_INFINITY else min(wanted, most),) * 2)
    random.seed(0)
    out, write, leave = os.dup(1), os.write, os._exit
    write(out, b"started\n")
    write(out, f"{token} {_verdict(sources, tests)}\n".encode())
    leave(0)  # before the program's exit handlers


if __name__ == "__main__":
    main()
