"""Synthetic texts, for the kinds of page that the real data has too few of."""

import random
import re
from collections.abc import Sequence

_GREEK = {"alpha": "α", "beta": "β", "theta": "θ", "lambda": "λ", "pi": "π", "sigma": "σ", "epsilon": "ε"}
# Each form in LaTeX, then as it is typed without. A, B and C are terms, V is a variable and N a number.
_TERMS = [
    ("A + B", "A + B"),
    ("A - B", "A − B"),
    ("A+B", "A - B"),
    ("NV", "NV"),
    ("V^N", "V^N"),
    ("V^{A}", "V²"),
    ("V_V", "V_V"),
    ("V_{V+N}", "V(N)"),
    ("f(A)", "f(A)"),
    ("(A)(B)", "(A)(B)"),
    ("|A|", "|A|"),
    (r"\frac{A}{B}", "(A)/(B)"),
    (r"\sqrt{A}", "√A"),
    (r"\sqrt{A}", "sqrt(A)"),
    (r"A \cdot B", "A · B"),
    (r"A \times B", "A × B"),
    (r"\left( A \right)", "(A)"),
    (r"\sum_{V=N}^{\infty} A", "∑ A"),
    (r"\int_N^V A \, dx", "∫ A dx"),
    (r"\lim_{V \to \infty} A", "lim V→∞ A"),
    (r"\sin A", "sin A"),
    (r"\cos(A)", "cos(A)"),
    (r"\log A", "ln(A)"),
    (r"\frac{\partial V}{\partial V}", "∂V/∂V"),
    (r"\mathbb{R}^V", "ℝ"),
    (r"\mathcal{V}(\mathbf{V})", "P(V)"),
    (r"\{ A \mid B \}", "{A, B}"),
    (r"\begin{pmatrix} A & B \\ N & N \end{pmatrix}", "(N, N)"),
]
_RELATIONS = [("=", "=")] * 7 + [
    (r"\leq", "≤"),
    (r"\ge", "≥"),
    ("<", "<"),
    (">", ">"),
    (r"\in", "∈"),
    (r"\neq", "≠"),
    (r"\subseteq", "⊆"),
    (r"\equiv", "≡"),
]
_DELIMITERS = [("$", "$", "$$", "$$")] * 3 + [
    (r"\(", r"\)", r"\[", r"\]"),
    (r"${\displaystyle ", "}$", r"$${\displaystyle ", "}$$"),
    ("$", "$", r"\begin{align} ", r" \end{align}"),
]
_BAIT = (
    "best cheap buy free online top near me discount deals price sale download review casino bonus slots "
    "loans pills now coupon hot new order for in to"
)
_ROWS = {
    "shop": [
        "W W $N.N $N.N",
        "W W W\n$N.99\nAdd to cart",
        "W W - N x N cm, N,N € (N)",
        "W (N) £N.N save N%",
        "$N - $N | W | N% off",
        "W W #N-N, size N/N, from $N,N00",
    ],
    "results": [
        "W N - N W",
        "W vs. W N:N (N:N)",
        "N. W W (W) N:N.N +N.N",
        "N | W | N | N | N | N:N | +N",
        "W def. W N-N, N-N (N), N-N",
        "N/N/20N W W N.N% -N.N",
        "   N. W, W        19N  W-W      N,N   (N,N - N,N - x - N,N)",
        "W Nm, W N   N.N.20N\n  N.  W W    N  W   N:N,N\n      N,N/+N,N - N,N",
    ],
}


def _fill(template: str, latex: bool, depth: int, rng: random.Random) -> str:
    def part(found: re.Match[str]) -> str:
        if found[0] == "N":
            return str(rng.randrange(rng.choice([4, 13, 100])))
        if found[0] != "V" and depth > 0 and rng.random() < 0.7:
            return _fill(rng.choice(_TERMS)[not latex], latex, depth - 1, rng)
        if found[0] != "V" and rng.random() < 0.4:
            return str(rng.randrange(20))
        if rng.random() < 0.15:
            name = rng.choice(list(_GREEK))
            return f"\\{name}" if latex else _GREEK[name]
        return rng.choice("xxxyyznnkabcfgtpqrmijuvXYGSTM")

    return re.sub("[ABVN]", part, template)


def formula(latex: bool, rng: random.Random) -> str:
    return _fill(f"A {rng.choice(_RELATIONS)[not latex]} B", latex, rng.randint(1, 3), rng)


def math_page(sentences: Sequence[str], prose: Sequence[str], rng: random.Random) -> tuple[str, str]:
    """Sentences of mathematics among a few of `prose`, in LaTeX or typed plainly, with the lines' kinds."""
    latex = rng.random() < 0.5
    opens, closes, opens_line, closes_line = rng.choice(_DELIMITERS) if latex else ("", "", "", "")
    other_prose, displayed = rng.choice([0, 0.2, 0.5]), rng.choice([0, 0.2, 0.6])
    if rng.random() < 0.15:  # as in a proof told in words
        in_words = [line for line in sentences if not re.search(r"\bF\b", line)]
        sentences, displayed, other_prose = in_words or sentences, 0, 0.1

    def part(found: re.Match[str]) -> str:
        if found[0] == "N":
            return str(rng.randint(1, 40))
        return opens + (formula(latex, rng) if found[0] == "F" else _fill("V", latex, 0, rng)) + closes

    lines, kinds = [], ""
    for _ in range(rng.randint(2, 14)):
        line = [re.sub(r"\b[FVN]\b", part, rng.choice(sentences)) for _ in range(rng.randint(1, 2))]
        line += [rng.choice(prose) for _ in range(2) if rng.random() < other_prose]
        lines.append(" ".join(line))
        kinds += "p"
        if rng.random() < displayed:
            lines.append(opens_line + formula(latex, rng) + closes_line)
            kinds += "f" if latex else "p"
    return "\n".join(lines), kinds


def table_page(kind: str, words: Sequence[str], rng: random.Random) -> tuple[str, str]:
    """A page of prices ("shop") or of scores ("results"), with the lines' kinds."""

    def part(found: re.Match[str]) -> str:
        return rng.choice(words).capitalize() if found[0] == "W" else str(rng.randrange(rng.choice([6, 100])))

    row = rng.choice(_ROWS[kind])
    text = "\n".join(re.sub("[WN]", part, row) for _ in range(rng.randint(4, 50)))
    return text, rng.choice("pptc") * (text.count("\n") + 1)


def keyword_spam(words: Sequence[str], rng: random.Random) -> str:
    """A few of a page's words, stuffed into phrases again and again."""
    keywords = rng.sample(words, min(len(words), rng.choice([8, 20, 60, 150])))
    keywords += rng.sample(_BAIT.split(), rng.choice([0, 3, 10, 20]))
    keywords += rng.choices(
        ["the", "and", "for", "in", "with", "our"], k=len(keywords) // rng.choice([3, 99])
    )
    separator, case = (
        rng.choice([" ", " ", ", ", " | ", "\n", ". "]),
        rng.choice([str.lower, str.lower, str.title]),
    )
    phrases = (" ".join(rng.choices(keywords, k=rng.randint(2, 6))) for _ in range(rng.randint(20, 120)))
    return case(separator.join(phrases))
