from tokenizer.sample import draw


def test_a_sample_is_bounded_even_and_free_of_the_files_order():
    """Two of the three languages share a file, one after the other."""
    a, b, c = ([f"{letter} " * 500] * 1000 for letter in "abc")

    sample = draw([a + b, c], 300_000)

    assert 250_000 < sum(map(len, sample)) <= 300_000
    assert all(0.25 < sample.count(texts[0]) / len(sample) < 0.42 for texts in (a, b, c))
    assert draw([c, a + b], 300_000) == sample


def test_new_words_weigh_sixteen_times_more():
    unspaced = [f"{number:0100d}" for number in range(1000)]

    assert len(draw([unspaced], 170_000)) == 170_000 // (100 + 16 * 100)
