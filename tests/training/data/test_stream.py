import json
import pickle
import shutil

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import RunError, UsageError
from core.formats.shards import VALIDATION
from tests.training.shards import byte_tokenizer, write_run
from tokenizer.vocabulary import Tokenizer
from training.data import stream as stream_module
from training.data.stream import TokenStream

END = byte_tokenizer().end_of_text_id
DOCUMENTS = [[n] * (n * 7 % 11) for n in range(100)]  # some are end-of-text alone
TOKENS = sum(len(ids) + 1 for ids in DOCUMENTS)
SHARD = "tokens/shard-00001.arrow"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("run"), DOCUMENTS, [[1, 2, 3], [4], [5, 6]], shard_documents=40)


@pytest.fixture(scope="module")
def stream(run):
    return TokenStream(run, seed=3)


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "copy")


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def replace_bytes(path, old, new):
    assert old in path.read_bytes() and len(old) == len(new)
    path.write_bytes(path.read_bytes().replace(old, new))


def test_rows_worked_by_hand(run):
    stream = TokenStream(run, VALIDATION, seed=None)
    rows = stream.rows(1, 3, 3)
    assert rows.tokens.tolist() == [[2, 3, END], [4, END, 5], [6, END, 1]]
    assert rows.targets.tolist() == [[3, END, -100], [END, -100, 6], [END, -100, 2]]
    assert rows.lengths == (3, 2, 1, 2, 1)
    assert rows.documents == [f"validation-{n}" for n in (0, 1, 2, 2, 0)]
    span = stream.read(1, 9)
    assert span.languages == ["en", "de", "en", "en"]
    assert span.domains == ["general", "math", "code", "general"]

    causal = stream.rows(1, 3, 3, document_mask=False)
    assert causal.targets.tolist() == [[3, END, 4], [END, 5, 6], [END, 1, 2]]
    assert (causal.lengths, causal.documents) == ((3, 3, 3), rows.documents)


def test_each_pass_holds_every_document_once_in_a_new_order(run, stream):
    passes = [stream.read(n * TOKENS, TOKENS) for n in range(8)] + [TokenStream(run, seed=4).read(0, TOKENS)]
    orders = [tuple(int(name.split("-")[1]) for name in span.documents) for span in passes]
    for span, order in zip(passes, orders, strict=True):
        assert sorted(order) == list(range(100))
        assert span.ids.tolist() == [id_ for n in order for id_ in (*DOCUMENTS[n], END)]
    assert stream.tokens == TOKENS and len(set(orders)) == len(orders)
    assert len({order[0] // 40 for order in orders}) > 1  # the shards move too


def test_the_order_is_random_states(stream):
    """Checkpoints store only a position, so the order may never change."""
    shards = np.random.RandomState([3, 1]).permutation(3)
    order = [
        40 * n + m for n in shards for m in np.random.RandomState([3, 1, n]).permutation([40, 40, 20][n])
    ]
    assert stream.read(TOKENS, TOKENS).documents == [f"tokens-{n}" for n in order]


@given(start=st.integers(0, 2 * TOKENS), rows=st.integers(1, 9), length=st.integers(1, 70))
def test_any_rows_are_a_slice_of_one_long_read(stream, start, rows, length):
    """Fault 7: what a position holds does not depend on what was read before."""
    whole = stream.read(0, 4 * TOKENS)
    here = slice(start, start + rows * length)
    packed = stream.rows(start, rows, length)
    assert packed.tokens.ravel().tolist() == whole.ids[here].tolist()
    assert (
        packed.targets.ravel().tolist()
        == np.where(whole.ids[here] == END, -100, whole.ids[1:][here]).tolist()
    )
    names = np.repeat(whole.documents, whole.lengths)[here]
    assert np.repeat(packed.documents, packed.lengths).tolist() == names.tolist()
    ends = [n + 1 for n, id_ in enumerate(whole.ids[here]) if id_ == END or (n + 1) % length == 0]
    assert np.cumsum(packed.lengths).tolist() == ends


def test_a_moved_or_pickled_stream_is_the_same(stream, copy):
    expected = stream.read(10**14, 50).ids.tolist()
    for twin in (TokenStream(copy, seed=3), pickle.loads(pickle.dumps(stream))):
        assert (twin.fingerprint, twin.read(10**14, 50).ids.tolist()) == (stream.fingerprint, expected)
    assert TokenStream(write_run(copy, DOCUMENTS[1:])).fingerprint != stream.fingerprint


def test_few_shards_are_mapped_at_a_time(tmp_path):
    def held():
        process = psutil.Process()
        return sum(str(tmp_path) in file.path for file in [*process.memory_maps(), *process.open_files()])

    if not psutil.LINUX:
        pytest.skip("needs a list of the process's mappings")
    stream = TokenStream(write_run(tmp_path, DOCUMENTS, shard_documents=2))
    assert held() == 0
    stream.read(0, TOKENS)
    assert held() == stream_module.MAPPED_SHARDS


def test_an_empty_split_cannot_be_read(tmp_path):
    stream = TokenStream(write_run(tmp_path, [[1]], []), VALIDATION)
    assert stream.tokens == 0
    with pytest.raises(UsageError, match="validation holds no tokens"):
        stream.rows(0, 1, 4)


def cut(path):
    path.write_bytes(path.read_bytes()[:-9])


def unfinish(folder):
    (folder / "manifest.json").rename(folder / "x")
    (folder / "work").mkdir()


def swap_stamp(folder):
    replace_bytes(folder / SHARD, byte_tokenizer().fingerprint.encode(), b"f" * 64)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: (run / SHARD).unlink(), f"{SHARD} is missing"),
        (lambda run: cut(run / SHARD), rf"{SHARD} has [\d,]+ bytes, but the manifest lists"),
        (lambda run: replace_bytes(run / SHARD, b"ARROW1", b"\0" * 6), f"{SHARD} is damaged"),
        (swap_stamp, f"{SHARD} was made by another tokenizer"),
        (lambda run: replace_bytes(run / SHARD, b"\1\0\0\0001\0", b"\1\0\0\0002\0"), f"{SHARD} has format 2"),
        (lambda run: Tokenizer.train(["ab ab ab"], 300).save(run / "tokenizer"), "is not the tokenizer that"),
        (lambda run: shutil.rmtree(run / "tokenizer"), "tokenizer.json is missing"),
        (lambda run: edit_manifest(run, tokenizer=None), "has no shards"),
        (lambda run: edit_manifest(run, format_version=2), "has format 2"),
        (unfinish, "has not finished"),
        (shutil.rmtree, "is not a run folder"),
    ],
)
def test_a_damaged_folder_is_refused_at_the_start(copy, damage, message):
    damage(copy)
    with pytest.raises(UsageError, match=message):
        TokenStream(copy)


def test_shards_that_the_start_passes_over_are_checked_later(copy, monkeypatch):
    monkeypatch.setattr(stream_module, "SCHEMAS_CHECKED_AT_START", 1)
    swap_stamp(copy)
    stream = TokenStream(copy)
    with pytest.raises(UsageError, match=f"{SHARD} was made by another tokenizer"):
        stream.verify()
    with pytest.raises(RunError, match=f"{SHARD} was made by another tokenizer"):
        stream.read(0, TOKENS)


def test_an_id_past_the_vocabulary_names_its_shard(copy):
    size = byte_tokenizer().vocab_size
    replace_bytes(copy / SHARD, np.uint16([47] * 10).tobytes(), np.uint16([size] * 10).tobytes())
    with pytest.raises(RunError, match=f"{SHARD} is damaged: it holds the id {size}"):
        TokenStream(copy).read(0, TOKENS)


def test_a_zeroed_block_never_crashes_the_reader(copy):
    content, refused = (copy / SHARD).read_bytes(), 0
    for first in range(0, len(content) - 64, 64):
        (copy / SHARD).unlink()  # an earlier stream may still have it mapped
        (copy / SHARD).write_bytes(content[:first] + bytes(64) + content[first + 64 :])
        try:
            assert len(TokenStream(copy).read(0, TOKENS).ids) == TOKENS
        except (UsageError, RunError) as error:
            refused += SHARD in str(error)
    assert refused > 20
