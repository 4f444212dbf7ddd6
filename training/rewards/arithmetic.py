"""The value of a short expression, written plainly or in LaTeX."""

import ast
import decimal
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal

MAX_CHARACTERS = 200
# With digits and exponents bounded, every step is quick: 9^9^9^9 overflows at once.
_BOUNDED = decimal.Context(prec=MAX_CHARACTERS, Emax=999, Emin=-999)
_OPERATORS: dict[type, Callable[..., Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_GROUP = r"\s*(\{[^{}]*\}|\d)"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\(?:left|right|[!,;: $])|[$€£¥₹]|\\[()\[\]]", ""),
        (r"\{,\}", ","),
        (r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!\d)", lambda number: number[0].replace(",", "")),
        (r"(?<![\d./^])(\d+)\s*\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"(\1+\2/\3)"),  # a mixed number
        (r"(?<![\d./^])(\d+) (\d+)/(\d+)", r"(\1+\2/\3)"),
        (r"\\times|\\cdot|[×·]", "*"),
        (r"\\div|÷", "/"),
        (r"[−–]", "-"),
        (r"\\pi|π", " pi"),
        (r"\^", "**"),
        (r"(?<![\d.])0+(?=\d)", ""),
    ]
]
_INNERMOST = [
    (re.compile(rf"\\[dt]?frac{_GROUP}{_GROUP}"), r"((\1)/(\2))"),
    (re.compile(rf"\\sqrt{_GROUP}"), r" sqrt(\1)"),
    (re.compile(r"(?<![a-z}])\{([^{}]*)\}"), r"(\1)"),
]
_IMPLIED_PRODUCT = re.compile(r"(\d|\)|pi)\s*(?=\(|pi|sqrt)")


def value_of(text: str) -> Decimal | None:
    """None unless all of `text` is arithmetic with a real value below 1e1000."""
    if len(text) > MAX_CHARACTERS:
        return None
    source = _as_python(text)
    if not re.fullmatch(r"(?:[0-9.+\-*/%() ]|(?<=[0-9.])[eE](?=[-+]?[0-9])|pi|sqrt)+", source):
        return None
    try:
        with decimal.localcontext(_BOUNDED):
            value = _evaluate(ast.parse(source, mode="eval").body, source)
    except (SyntaxError, ValueError, ArithmeticError, MemoryError, RecursionError):
        return None
    return value if value.is_finite() else None


def _as_python(text: str) -> str:
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    before = None
    while text != before:
        before = text
        for pattern, replacement in _INNERMOST:
            text = pattern.sub(replacement, text)
    return _IMPLIED_PRODUCT.sub(r"\1*", " ".join(text.split()))


def _evaluate(node: ast.expr, source: str) -> Decimal:
    match node:
        case ast.Constant():
            return +Decimal(source[node.col_offset : node.end_col_offset])
        case ast.Name("pi"):
            return Decimal(math.pi)
        case ast.Call(ast.Name("sqrt"), [inner]):
            return _evaluate(inner, source).sqrt()
        case ast.UnaryOp(sign, inner):
            return _OPERATORS[type(sign)](_evaluate(inner, source))
        case ast.BinOp(left, step, right) if type(step) in _OPERATORS:
            return _OPERATORS[type(step)](_evaluate(left, source), _evaluate(right, source))
    raise ValueError("not arithmetic")
