import gzip
import json

import pytest

from core.errors import UsageError
from pipeline.filters.rules.c4 import C4
from pipeline.filters.rules.gopher import Gopher
from pipeline.filters.rules.repetition import Repetition
from tests.pipeline.filters.rules.pages import STAGES, judge, prose, through_all
from tests.support import shared

PROSE = prose()
SOURCE = (
    "  function first(a) {\n    const b[] = a[0];\n\n    return b; // JavaScript, lorem ipsum\n  }\n  }\n  }"
)
TABLE = "\n".join(f"{2000 + row} | {row * 37} | {row * row}.5" for row in range(40))
CHINESE = (
    "长江发源于青藏高原，自西向东流入东海。沿岸分布着许多重要的城市和港口。\n"
    "每年夏季雨水增多，河水随之上涨。当地居民很早就学会了修筑堤坝、开挖水渠。\n"
    "如今航运依然繁忙，货船日夜往来不息。科学家也在努力保护江中的珍稀鱼类。"
)
THAI = (
    "แม่น้ำเจ้าพระยาไหลผ่านภาคกลางของประเทศและออกสู่ทะเลที่อ่าวไทย ผู้คนตั้งบ้านเรือนอยู่ริมฝั่งมานานหลายร้อยปี\n"
    "ในฤดูฝนระดับน้ำจะสูงขึ้นจนบางครั้งท่วมพื้นที่เกษตร ชาวนาจึงขุดคลองและสร้างคันดินเพื่อป้องกันความเสียหาย\n"
    "ทุกวันนี้เรือโดยสารยังคงรับส่งนักท่องเที่ยวตลอดทั้งวัน ส่วนนักวิจัยกำลังศึกษาวิธีอนุรักษ์ปลาที่หายาก"
)


def rows(name):
    with gzip.open(shared(f"data/text/{name}.jsonl.gz"), "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@pytest.mark.parametrize(
    ("block", "kind", "name"),
    [(SOURCE, "c", "code"), ("$$\\frac{a[0]}{b}$$" + "\n$$x = 1$$" * 6, "f", "math"), (TABLE, "t", "tables")],
)
def test_spared_lines_are_neither_measured_nor_changed(block, kind, name):
    text, block_kinds = f"{block}\n{PROSE}", kind * (block.count("\n") + 1)
    assert through_all([text], line_kinds=block_kinds + "p" * 8) == ([None], [text])
    for stage in STAGES:
        found, alone = judge(stage, text, block_kinds + "p" * 8, spare=[name]), judge(stage, PROSE)
        differing = {key for key in found if found[key] != alone[key]}
        assert differing <= {"text", "line_kinds", "repetition_gross_repetition"}
    others = [other for other in ("code", "math", "tables", "languages") if other != name]
    assert through_all([text], others, line_kinds=block_kinds + "p" * 8)[0] != [None]


def test_line_kinds_follow_the_lines_that_c4_keeps():
    found = judge(C4, "Menu\n  x = 1\nOne two three.\rFour five six.\nShare\na | b", "pcppt")
    assert (found["text"], found["line_kinds"]) == ("  x = 1\nOne two three.\nFour five six.\na | b", "cppt")


def test_inline_latex_is_left_alone_but_prices_are_not_latex():
    text = PROSE + "\nThe term $a_{i}[0]$ grows."
    assert through_all([text]) == ([None], [text])
    assert judge(C4, text, spare=["code"])["reason"] == "curly_bracket"
    assert judge(C4, PROSE + "\nPay $5 for {name} or $6.")["reason"] == "curly_bracket"


@pytest.mark.parametrize("domain", ["code", "math"])
def test_technical_documents_pass_whole_even_when_marked_as_prose(domain):
    assert through_all([SOURCE], domain=domain) == ([None], [SOURCE])
    assert through_all([SOURCE], [], domain=domain)[0] != [None]
    assert through_all([SOURCE], domain="general")[0] != [None]
    assert [judge(stage, SOURCE, domain=domain)["skipped"] for stage in STAGES] == [f"domain:{domain}"] * 4
    assert judge(Gopher, SOURCE, domain=domain)["gopher_alpha_words"] is None


def test_a_page_that_is_mostly_code_lines_counts_as_code():
    text, kinds = f"Try this:\n{SOURCE}", "p" + "c" * 7
    assert through_all([text], line_kinds=kinds, domain="general") == ([None], [text])
    assert judge(Gopher, text, kinds)["skipped"] == "lines:code"


def test_empty_tiny_and_grossly_repetitive_code_still_goes():
    reasons, _ = through_all([" \n", "x = 1", "print(total)\n" * 50], domain="code")
    assert reasons == ["empty", "gopher_short_technical_doc", "gross_repetition"]
    assert judge(Repetition, "a b c d " * 25, domain="code")["repetition_gross_repetition"] == 96 / 100


def test_tables_do_not_carry_a_page_without_prose():
    assert all(judge(stage, TABLE, "t" * 40)["reason"] for stage in STAGES)
    assert judge(Gopher, f"Results of the year.\n{TABLE}", "p" + "t" * 40)["reason"] == "gopher_short_doc"
    padded = PROSE + "\nsame | row | again" * 500
    assert judge(Repetition, padded, "p" * 8 + "t" * 500)["reason"] == "gross_repetition"


@pytest.mark.parametrize(("language", "text"), [("zh", CHINESE), ("th", THAI)])
def test_scripts_without_spaces_stay_but_their_junk_goes(language, text):
    assert through_all([text], language=language) == ([None], [text])
    assert through_all([text], [], language=language)[0] != [None]
    assert through_all([text], language=None)[0] != [None]
    junk = ["\n".join([text[:30]] * 20), text[:12], text[:25] * 40]
    assert all(through_all(junk, language=language)[0])


def test_a_language_without_a_profile_has_no_stop_words_and_says_so():
    found = judge(Gopher, PROSE, language="xx")
    assert (found["gopher_stop_words"], found["reason"], found["skipped"]) == (None, None, "language:xx")


def test_c4_fits_chinese():
    found = judge(
        C4, f"首页\n{CHINESE}", language="zh", max_word_length=20, require_terminal_punctuation=True
    )
    assert (found["text"], found["c4_sentences"], found["skipped"]) == (CHINESE, 6, None)


def test_an_unknown_thing_to_spare_is_refused():
    with pytest.raises(UsageError, match=r"gopher\.spare.*'tables'"):
        Gopher.settings_type.parse({"spare": ["table"]}, "gopher")


def test_word_problems_and_programs_stay_unchanged():
    problems = [f"{row['question']}\n{row['answer']}" for row in rows("gsm8k_test")]
    programs = [row["prompt"] + row["canonical_solution"] for row in rows("humaneval")]
    assert through_all(problems, domain="math") == ([None] * 1319, problems)
    assert through_all(programs, domain="code") == ([None] * 164, programs)
