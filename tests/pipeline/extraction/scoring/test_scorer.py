import lightgbm
import numpy as np
import pytest

from pipeline.extraction.learning.example import Example
from pipeline.extraction.learning.fitting import PARAMETERS, fit_scorer
from pipeline.extraction.parsing.document import parse
from pipeline.extraction.parsing.markup import name_hash
from pipeline.extraction.parsing.slimming import slim
from pipeline.extraction.scoring import wording
from pipeline.extraction.scoring.columns import ROW, column_names
from pipeline.extraction.scoring.context import add_context
from pipeline.extraction.scoring.features import describe
from pipeline.extraction.scoring.forest import Forest
from pipeline.extraction.scoring.labels import label_blocks, word_f1
from pipeline.extraction.scoring.layout import COMPANIES, Layout
from pipeline.extraction.scoring.lexicon import SLOTS, Lexicon, weigh
from pipeline.extraction.scoring.scorer import Scorer, bundled_scorer
from pipeline.extraction.train import site_of


def layout(page):
    return Layout(parse(slim(page.encode())))


def test_the_forest_predicts_what_lightgbm_does():
    random = np.random.default_rng(0)
    rows = random.integers(-20, 20, (3000, 6)).astype(np.float32) / 7
    labels = (rows[:, 0] * rows[:, 1] + random.normal(size=3000) > rows[:, 2]).astype(float)
    booster = lightgbm.train(PARAMETERS, lightgbm.Dataset(rows, labels, params=PARAMETERS), 30)
    assert Forest.from_lightgbm(booster).probabilities(rows) == pytest.approx(booster.predict(rows), abs=1e-6)


def test_the_bundled_model_was_trained_on_the_present_features():
    assert bundled_scorer().features == column_names()
    assert len(column_names()) == ROW.itemsize // 4


def test_text_counts_by_hand():
    columns = [wording.SIZE, wording.COMMAS, wording.STOPS, wording.DIGITS, wording.CAPITALS, wording.WORDS]
    assert layout("<p>Zé, 語 99. A.").counts[:, columns].tolist() == [[14, 1, 2, 2, 2, 3]]


def weights(**words):
    table = np.zeros(SLOTS, np.int8)
    table[[name_hash(word) % SLOTS for word in words]] = list(words.values())
    return table


def test_class_weights_are_summed_along_the_ancestors():
    page, none = layout("<div class='aa bb'><p class=cc>x</p></div>"), weights()
    rows = weigh(page, Lexicon(weights(aa=10, bb=30, cc=-50), none, none), describe(page))
    assert rows[["class_mean", "classes_least", "classes_most", "classes_sum"]].item() == (-50, -50, 20, -30)


def test_a_heading_speaks_for_its_subsections_and_the_element_it_opens():
    page, none = layout("<h1>Wall</h1><div><h2>Related</h2><h3>Pier</h3><p>x</div><h2>End</h2>"), weights()
    rows = weigh(page, Lexicon(none, none, weights(related=-80)), describe(page))
    assert rows["heading_opening"].tolist() == [0, -40, 0, 0, 0]  # over one word and one more
    assert rows["outer_opening"].tolist() == [0, 0, -40, -40, 0]
    assert rows["least_opening"].tolist() == [0, -40, -40, -40, 0]


def test_the_way_from_the_title_counts_the_elements_that_close():
    rows = describe(layout(f"<p>a<main><article><h1>T</h1><p>{'x' * 90}</article><p>b</main><p>c"))
    assert rows["title_steps"].tolist() == [3, 0, 1, 2, 3]
    assert rows["title_prose"].tolist() == [90, 0, 0, 90, 90]


def test_the_second_pass_sees_what_lies_between_main_blocks():
    page = layout("<p>a<p>bb<p>cccc<p>dddddddd")
    rows = add_context(page, np.array([1.0, 0, 0, 1]), describe(page))
    assert (rows["since_main"][1:].tolist(), rows["until_main"][:-1].tolist()) == ([0, 2, 6], [6, 4, 0])
    assert rows["company_score"]["mean"][0, COMPANIES.index("after")] == pytest.approx(8 / (14 + 1))


def test_word_f1_by_hand():
    assert word_f1("A b, b", "a B c d") == pytest.approx(2 * 2 / 7)


def test_a_block_is_main_text_only_as_often_as_the_reference_has_it():
    body = "one two three four five"
    shares, words = label_blocks(["Tides", body, "Share this page", body], f"Tides\n{body}")
    assert (shares.tolist(), words.tolist()) == ([1, 1, 0, 0], [1, 5, 3, 5])


def test_subdomains_are_one_site():
    urls = ["https://a.example.com/x", "http://example.com", "https://www.example.co.uk/"]
    assert [site_of(url) for url in urls] == ["example.com", "example.com", "example.co.uk"]


def test_training_learns_a_class_name_and_gives_the_same_file_twice(tmp_path):
    random = np.random.default_rng(0)

    def example(site):
        texts = [" ".join(f"w{n}" for n in random.integers(0, 999, 12)) for _ in range(10)]
        wanted = random.permutation(10) < 5
        markup = "".join(f"<p class={'yea' if w else 'nay'}>{t}" for t, w in zip(texts, wanted, strict=True))
        return Example.of(site, layout(markup), "\n".join(np.array(texts)[wanted]))

    examples, unseen = [example(f"site{n}") for n in range(60)], example("unseen")
    for name in ("a.npz", "b.npz"):
        fit_scorer(examples).save(tmp_path / name)
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    scores = Scorer.load(tmp_path / "a.npz").probabilities(unseen.page)
    assert (scores > 0.5).tolist() == (unseen.labels > 0.5).tolist()
