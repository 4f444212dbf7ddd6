import re
import textwrap
import unicodedata

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.decontamination import BENCHMARKS, items_found, plant, read_jsonl
from pipeline.decontamination.stage import ITEMS, Decontaminate, DecontaminateSettings
from tests.pipeline.decontamination.quiz import CHOICES, LONG, NINE_WORDS, SHORT, found, judged, write_quiz
from tests.runs import words
from tests.support import batch_of, run_stage, shared


@pytest.fixture(scope="module")
def quiz(tmp_path_factory):
    return write_quiz(tmp_path_factory.mktemp("quiz"))


def in_a_page(text):
    return f"{words(1, 200)} {text} {words(2, 200)}"


def test_layout_and_spelling_do_not_hide_an_item(quiz):
    start = " ".join(LONG.split()[:12])  # its apostrophe, comma and hyphen make it 15 words
    forms = [
        textwrap.fill(start, 12),
        start.upper(),
        start.replace("'", "’").replace(" ", "\xa0 \t"),
        re.sub(r"[',-]", "", start),
        start.replace("bakery", "bak-\r\nery").replace("loaves", "loa\xadves"),
        start.replace("rye", "**ｒｙｅ**").replace("Ingrid", unicodedata.normalize("NFD", "Íngrid")),
    ]
    assert found(quiz, [*forms, *map(in_a_page, forms)]) == [[1]] * 12


def test_thirteen_words_count_and_twelve_do_not(tmp_path):
    item = words(0, 40).split()
    quiz = write_quiz(tmp_path, [{"question": " ".join(item)}])
    runs = [" ".join(item[first : first + count]) for count in (13, 12) for first in (0, 9, 40 - count)]
    inside_words = [f"x{runs[1]}", f"{runs[1]}x"]

    assert found(quiz, [*map(in_a_page, runs + inside_words)]) == [[1]] * 3 + [[]] * 5


VOCABULARY = st.lists(st.sampled_from(["alpha", "Über", "слово"]), max_size=30)


@given(VOCABULARY, st.integers(0, 30), st.integers(0, 30), VOCABULARY, st.sampled_from([" ", "\n", ", "]))
def test_it_agrees_with_sets_of_13_grams(tmp_path_factory, before, first, count, after, gap):
    item = [["alpha", "Über", "слово"][n * n // 7 % 3] for n in range(30)]
    quiz = write_quiz(tmp_path_factory.getbasetemp() / "sets", [{"text": " ".join(item)}])
    page = before + item[first : first + count] + after
    ours, theirs = ({tuple(text[n : n + 13]) for n in range(len(text) - 12)} for text in (item, page))

    assert found(quiz, [gap.join(page).swapcase()]) == [[1] if ours & theirs else []]


def test_a_short_question_is_matched_whole_or_with_its_choices(quiz):
    lettered = "\n".join(f"({letter}) {choice}" for letter, choice in zip("ABCD", CHOICES[::-1], strict=True))
    planted = [NINE_WORDS, f"{SHORT}\n{lettered}", f"{SHORT} {', '.join(CHOICES)}"]
    clean = [NINE_WORDS.replace("daylight", "rooms"), SHORT, lettered, "\nA.\n", "Why? A. no"]

    assert found(quiz, [*map(in_a_page, planted + clean)]) == [[2], [3], [3]] + [[]] * 5
    assert found(quiz, [NINE_WORDS], min_words=12) == [[]]


def test_a_long_answer_counts_but_not_a_short_one_or_a_row_of_numbers(tmp_path):
    numbers = " ".join(map(str, range(1, 32)))
    rows = [
        {"question": words(3, 9), "answer": words(4, 14)},
        {"question": f"{words(5, 13)} {numbers}", "answer": words(6, 12)},
    ]
    assert found(write_quiz(tmp_path, rows), [words(4, 14), words(6, 12), f"May {numbers}"]) == [[1], [], []]


@pytest.mark.parametrize(
    ("item", "common_phrase"),
    [
        ("小明的面包店每个星期卖出一千二百个黑麦面包，剩下的五分之一送给附近的收容所。收容所一年得到多少个？",
         "剩下的五分之一送给附近的收容所"),
        ("ร้านขนมปังของสมชายขายขนมปังได้สัปดาห์ละหนึ่งพันก้อนและมอบส่วนที่เหลือให้บ้านพักคนชราใกล้ตลาด",
         "และมอบส่วนที่เหลือให้บ้านพัก"),
    ],
)  # fmt: skip
def test_scripts_without_spaces_need_about_as_many_words(tmp_path, item, common_phrase):
    quiz = write_quiz(tmp_path, [{"question": item}])
    page = "前文" + textwrap.fill(item[3:], 7) + "后文"
    assert found(quiz, [page, common_phrase]) == [[1], []]


def test_every_item_of_a_page_is_named_and_the_best_match_first(quiz):
    outcome = judged(quiz, [f"{NINE_WORDS} {LONG}", "", "…", "😀ﬃ" * 1000])

    assert outcome.columns[ITEMS].to_pylist() == [["quiz.jsonl#1", "quiz.jsonl#2"], None, None, None]
    assert outcome.reasons.to_pylist() == ["benchmark_overlap", None, None, None]
    assert judged(quiz, []).columns[ITEMS].type == outcome.columns[ITEMS].type


def test_cutting_takes_200_characters_each_side_and_short_pieces(quiz):
    left, right = "é" * 450, "ü" * 450
    pages = [f"{left} {LONG} {right}", f"{left[:398]} {LONG} {right[:397]}", f"{left[:399]} {LONG}", left]
    outcome = judged(quiz, pages, action="cut")

    # The window takes the space on the left, and on the right the question mark too.
    assert outcome.columns["text"].to_pylist() == [f"{left[:251]}\n{right[:252]}", "", left[:200], left]
    assert outcome.reasons.to_pylist() == [None, "nothing_left", None, None]


def test_cutting_leaves_whole_words_and_each_line_its_kind(quiz):
    lines = [words(1, 40), words(2, 50), *textwrap.wrap(LONG, 60), words(3, 50), "", words(4, 40)]
    kinds = "ct" + "p" * (len(lines) - 5) + "fpc"
    batch = batch_of(["\n".join(lines)], line_kinds=kinds)
    columns = run_stage(Decontaminate, batch, benchmarks=quiz, action="cut").columns

    # A word and its space take 7 characters, so each window reaches into the 29th word.
    kept = [lines[0], words(2, 21), " ".join(words(3, 50).split()[29:]), "", lines[-1]]
    assert columns["text"].to_pylist() == ["\n".join(kept)]
    assert columns["line_kinds"].to_pylist() == ["ctfpc"]


def test_more_than_ten_pieces_drop_the_document(quiz):
    pages = [f" {LONG} ".join(words(n, 100) for n in range(pieces)) for pieces in (10, 11)]
    assert judged(quiz, pages, action="cut").reasons.to_pylist() == [None, "too_many_pieces"]


def test_pieces_that_join_into_an_item_drop_the_document(quiz):
    start, end = NINE_WORDS.split("release")
    page = f"{words(1, 50)} {start}release {'x' * 198} {LONG} {'x' * 197} {end} {words(2, 50)}"
    assert judged(quiz, [page], action="cut").reasons.to_pylist() == ["benchmark_overlap"]


def test_200_real_items_in_real_pages_are_found_and_no_clean_page_is_flagged():
    folder = shared("data/text")
    pages = pq.read_table(shared("data/pages/wcxb_dev.parquet"), columns=["main_text"])[0].to_pylist()
    pages += [row["text"] for row in read_jsonl(folder / "dolma_cc_2019_unlabelled.jsonl.gz")]
    pages = [page for page in pages if page]
    stage = Decontaminate(DecontaminateSettings(benchmarks=[str(folder / name) for name in BENCHMARKS]))
    texts, names = plant(folder, pages, 100)

    assert [name in items for name, items in zip(names, items_found(stage, texts)[0], strict=True)] == [
        True
    ] * 200
    assert len(pages) > 2000 and not any(items_found(stage, pages)[0])


@pytest.mark.parametrize("stored", ["NFC", "NFD"])
def test_korean_syllables_match_their_letters(stored, tmp_path):
    question = "빵집에서 아침마다 호밀빵 열두 개를 굽는다면 일주일에는 모두 몇 개를 굽습니까"
    quiz = write_quiz(tmp_path, [{"question": unicodedata.normalize(stored, question)}])
    assert found(quiz, [unicodedata.normalize(form, question) for form in ("NFC", "NFD")]) == [[1], [1]]
