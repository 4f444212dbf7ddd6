"""Small corpora whose pages fare in many ways."""

import random

from tests.runs import words

NOTICE = "Write to the desk at desk@gazette.org for more of this."
_PLAIN = "the mill and river have been with us to grind that grain of old into good flour for town".split()  # noqa: SIM905

HOSTILE_TEXTS = [
    "<script>window.pwned = 1</script>",
    "</pre></textarea><img src=x onerror='window.pwned = 1'>",
    "<svg onload=window.pwned=1><iframe src=javascript:parent.pwned=1>",
    "=HYPERLINK(1)\n+1;@SUM(1)\t-2",
    "'; DROP TABLE rows; -- {{ 7 * 7 }} ${7 * 7} \u202eflipped \x00",
]
HOSTILE_URLS = [
    "javascript:window.pwned=1",
    "JaVaScRiPt://a.test/%0awindow.pwned=1",
    'https://a.test/"onmouseover="window.pwned=1"><img src=x>',
    "https://<img src=x onerror=window.pwned=1>/",
    "=cmd|' OR 1=1 --",
    "data:text/html,<script>window.pwned=1</script>",
    "https://a.test/" + "long" * 5000,
]


def varied_pages(count=240, seed=0):
    """Of many lengths and degrees of noise, on five sites, with copies and a shared line."""
    draw, pages = random.Random(seed), []
    for n in range(count):
        noise, numbers = draw.random() ** 2, 0.4 * draw.random() ** 3
        lines = []
        for _ in range(draw.randint(1, 14)):
            line = [
                words(draw.random(), 1) if draw.random() < noise else draw.choice(_PLAIN) for _ in range(11)
            ]
            lines.append(
                " ".join(str(n) if draw.random() < numbers else word for word in line).capitalize() + "."
            )
        text = pages[-1]["text"] if n % 20 == 19 else "\n".join(lines + [NOTICE] * (n % 4 == 0))
        pages.append({"url": f"https://{'www.' * (n % 2)}site{n % 7 % 5}.test/{n}", "text": text})
    return pages


def hostile_pages():
    """Each text is once too short, and twice long enough: one copy is kept and one is a duplicate."""
    texts = [text + f" {words(n, 60)}" * long for n, text in enumerate(HOSTILE_TEXTS) for long in (0, 1, 1)]
    texts += [f"{HOSTILE_TEXTS[1]} =1\n=2+2 <b>shared</b>\n{words(n + 9, 60)}" for n in range(8)]
    return [{"url": HOSTILE_URLS[n % len(HOSTILE_URLS)], "text": text} for n, text in enumerate(texts)]
