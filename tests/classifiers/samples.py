"""Synthetic texts and models for the tests of classifiers. No bundled model was trained on these."""

import random

import fasttext

from tests.support import shared

ENGLISH = (
    "The old mill stands where the river leaves the valley, and for two centuries it ground the "
    "grain of every farm within a day's walk. When the railway arrived in 1871, cheaper flour "
    "came with it. The last miller kept the wheel turning for another decade, mostly out of "
    "habit, before the building was sold to the parish."
)
GERMAN = (
    "Die alte Mühle steht dort, wo der Fluss das Tal verlässt. Zwei Jahrhunderte lang mahlte sie "
    "das Getreide aller Höfe der Umgebung. Als die Eisenbahn kam, wurde das Mehl billiger, und "
    "der letzte Müller gab sein Handwerk schließlich auf. Heute gehört das Gebäude der Gemeinde, "
    "die darin ein kleines Museum betreibt."
)
NORWEGIAN = (
    "Den gamle møllen ligger der elva renner ut av dalen. I to hundre år malte den kornet fra "
    "alle gårdene i nærheten. Da jernbanen kom, ble melet billigere, og den siste mølleren måtte "
    "etter hvert gi opp."
)
CODE = {
    "C": (
        "#include <stdio.h>\nint main(void) {\n    char buf[64];\n"
        '    while (fgets(buf, sizeof buf, stdin))\n        printf("%zu\\n", strlen(buf));\n'
        "    return 0;\n}"
    ),
    "Python": (
        "def ugt(dst, src, k):\n    for zk, vl in src.items():\n        if zk not in dst:\n"
        "            dst[zk] = vl * k\n    return dst"
    ),
    "Scala": (
        "object Mill extends App {\n  val sacks = List(3, 4).map(_ * 2)\n"
        "  def weigh(s: Seq[Int]): Int = s.foldLeft(0)(_ + _)\n  println(weigh(sacks))\n}"
    ),
    "Erlang": (
        "-module(mill).\n-export([grind/1]).\n\ngrind([]) -> ok;\ngrind([Sack | Rest]) ->\n"
        '    io:format("~p~n", [Sack]),\n    grind(Rest).'
    ),
    "Verilog": (
        "module counter(input clk, input rst, output reg [3:0] q);\n"
        "  always @(posedge clk) begin\n    if (rst) q <= 4'b0000;\n    else q <= q + 1;\n  end\n"
        "endmodule"
    ),
    "tutorial": (
        "To read a file line by line, open it in a with block and loop over the handle. The function "
        "below returns a list of strings.\ndef read(path):\n    with open(path) as f:\n"
        "        return [line.strip() for line in f]\nCall read('a.txt') and print the result."
    ),
}
MATH = {
    "LaTeX": (
        "The Gaussian integral is found by squaring it and passing to polar coordinates:\n"
        "$$I^2 = \\int_0^{2\\pi} \\int_0^\\infty e^{-r^2} r \\, dr \\, d\\theta = \\pi$$\n"
        "so that $I = \\sqrt{\\pi}$."
    ),
    "proof": (
        "Claim: no rational number has square two. If p/q did, in lowest terms, then p² = 2q², so p "
        "is even. Writing p = 2k gives q² = 2k², so q is even too, which is a contradiction."
    ),
    "word problem": (
        "A miller fills 12 sacks an hour and works 7 hours. He sells half of the sacks. How many are "
        "left?\nHe fills 12 * 7 = 84 sacks, so 84 / 2 = 42 are left."
    ),
}
GENERAL = {
    "history": ENGLISH,
    "German": GERMAN,
    "Chinese": ("老磨坊坐落在河流离开山谷的地方，两百年来为附近的农场磨面。1871年铁路通车以后，面粉便宜了。"),
    "shop": (
        "Stone-ground flour, 2 kg $8.50 $6.99\nRye flour, 1 kg $4.25\n"
        "Proving basket (25 cm) $19.00\nBuy 2, save 10%\nFree delivery over $50"
    ),
    "sports": (
        "Round 14\nMillbrook 3-1 Eastfield\nOakham 0-0 Stanton\nRidley 2-4 Weir Town\n"
        "1. Millbrook 14 10 2 2 31:12 +19 32\n2. Weir Town 14 9 3 2 28:14 +14 30"
    ),
    "recipe": (
        "Mix 500 g of flour, 1/2 tsp of salt and 350 ml of water. Leave for 2 hours, divide into 4 "
        "pieces and bake at 230 °C for 25-30 minutes."
    ),
}


def lid_path():
    return str(shared("data/models/lid.176.ftz"))


def train_classifier(path, quantize=False, good="good", bad="bad"):
    """Calls a text of "wheat" good, and one of "chaff" bad."""
    lines = [f"__label__{good} wheat w{n}\n__label__{bad} chaff c{n}\n" for n in range(200)]
    path.with_suffix(".txt").write_text("".join(lines))
    model = fasttext.train_supervised(str(path.with_suffix(".txt")), dim=4, lr=1, thread=1, verbose=0)
    if quantize:
        model.quantize(qnorm=True)
    model.save_model(str(path))
    return path


def grain(count, seed=0):
    """Rows of distinct texts whose `score` is how many of five words are "wheat" and not "chaff"."""
    draw, rows = random.Random(seed), []
    for n in range(count):
        words = ["wheat"] * (n % 6) + ["chaff"] * (5 - n % 6)
        draw.shuffle(words)
        rows.append({"text": " ".join([*words, f"sack{seed}-{n}"]), "score": n % 6})
    return rows
