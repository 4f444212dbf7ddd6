import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.extraction.parsing.document import parse
from pipeline.extraction.parsing.slimming import slim
from pipeline.extraction.scoring import wording
from pipeline.extraction.scoring.features import Layout, distances, running_sum
from pipeline.extraction.scoring.fitting import PARAMETERS, Example, fit_scorer
from pipeline.extraction.scoring.forest import Forest
from pipeline.extraction.scoring.labels import label_blocks, word_f1
from pipeline.extraction.scoring.outline import ANCESTRY, ancestry
from pipeline.extraction.scoring.scorer import Scorer, bundled_scorer, feature_names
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
    assert bundled_scorer().features == feature_names(layout("<p>x"))


def test_text_counts_by_hand():
    columns = [wording.SIZE, wording.COMMAS, wording.STOPS, wording.DIGITS, wording.CAPITALS, wording.WORDS]
    assert layout("<p>Zé, 語 99. A.").counts[:, columns].tolist() == [[14, 1, 2, 2, 2, 3]]


@given(st.lists(st.sampled_from(["<div>", "</div>", "<p>x</p>"]), max_size=30))
def test_containers_match_plain_python(pieces):
    page = layout("".join(pieces) + "<p>x</p>")
    parents, below = page.document.nodes["parent"], {}
    ancestors = [[holder] for holder in page.document.blocks["holder"].tolist()]
    for block, chain in enumerate(ancestors):
        while chain[-1]:
            chain.append(parents[chain[-1]])
        for node in chain:
            below.setdefault(node, []).append(block)
    for block, chain in enumerate(ancestors):
        nearest = next((below[node] for node in chain if len(below[node]) > 1), [block])
        assert list(range(page.firsts[0, block], page.lasts[0, block])) == nearest


def test_class_weights_are_summed_along_the_ancestors():
    page = layout("<div class='aa bb'><p class=cc>x</p></div>")
    rows = ancestry(page.document.nodes, page.places, np.array([10, 30, -50], np.int8))
    found = dict(zip(ANCESTRY, rows[page.document.blocks["holder"][0]], strict=True))
    assert (found["own_mean"], found["least"], found["most"], found["sum"]) == (-50, -50, 20, -30)


def test_distances_count_what_lies_between():
    before, after = distances(np.array([True, False, False, True]), running_sum(np.array([1, 2, 4, 8])))
    assert (before[1:].tolist(), after[:-1].tolist()) == ([0, 2, 6], [6, 4, 0])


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
