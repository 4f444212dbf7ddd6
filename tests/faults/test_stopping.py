"""Each command is stopped in every kind of file that it writes, and must end as an unbroken one does."""

import shutil

import pytest

from crawlmill.cli import main
from flows.request import Request
from tests.faults.later import run_here
from tests.faults.mishaps import Mishaps
from tests.runs import result_bytes, words, write_jsonl

every_mishap = pytest.mark.parametrize("kind", ["full disk", "Ctrl-C", "kill -9"])
RUN = ["--offline", "--only", "minhash", "--set", "tokenize.vocab_size=512"]


@pytest.fixture(autouse=True, scope="module")
def without_ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Request, "run", run_here)
        yield


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    texts = [f"{words(n % 10, 20)}\nAll rights reserved." for n in range(12)]
    return write_jsonl(tmp_path_factory.mktemp("source") / "a.jsonl", texts)


@pytest.fixture(scope="module")
def whole(source, tmp_path_factory):
    """It holds an unbroken run in `out`, and its index."""
    folder = tmp_path_factory.mktemp("whole")
    assert command("run", source, *RUN, "--out", folder / "out", "--index", folder / "index") == 0
    return folder


def command(*arguments):
    return main([str(argument) for argument in arguments])


def repeated_until_whole(kind, folder, capsys, *arguments, manifest="manifest.json"):
    """Gives the places where it was stopped."""
    mishaps = Mishaps(kind, folder, in_work_files=arguments[0] == "run")  # all write those in one way
    last_word = folder / "out" / manifest
    before = last_word.exists() and last_word.read_bytes()
    while True:
        capsys.readouterr()
        with mishaps.next_try():
            code = command(*arguments)
        said = capsys.readouterr().err
        if not mishaps.struck:
            assert code == 0, said
            assert not list((folder / "out").rglob("*.partial"))
            return " ".join(mishaps.places)
        assert not last_word.exists() or last_word.read_bytes() == before, mishaps.places[-1]
        if kind == "full disk":
            assert code == 1, mishaps.places[-1]
            assert said.splitlines()[-1].startswith(f"crawlmill: cannot write in {folder}/"), said
            assert "File too large" in said
        else:
            assert (code, "interrupted" in said) == (130, True), said


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def keys_of(index):
    [segment] = index.glob("segments/*")
    return files_of(segment) | {"segment.json": None}  # it names the run's folder


@every_mishap
def test_a_run_and_its_index(kind, source, whole, tmp_path, capsys):
    out, index = tmp_path / "out", tmp_path / "index"
    call = ["run", source, *RUN, "--out", out, "--index", index, "--max-failed-files", 9]
    places = repeated_until_whole(kind, tmp_path, capsys, *call)
    for place in ("lease", "plan", "read", "minhash_cluster", "shuffle", "segments", "runs", "manifest"):
        assert place in places
    assert result_bytes(out) == result_bytes(whole / "out")
    assert keys_of(index) == keys_of(whole / "index")


@every_mishap
def test_a_mix(kind, whole, tmp_path, capsys):
    repeated_until_whole(
        kind, tmp_path / "broken", capsys, "mix", whole / "out", "--out", tmp_path / "broken/out"
    )
    assert command("mix", whole / "out", "--out", tmp_path / "unbroken") == 0
    assert result_bytes(tmp_path / "broken/out") == result_bytes(tmp_path / "unbroken")


@every_mishap
@pytest.mark.parametrize("format_", ["hf", "megatron"])
def test_an_export(kind, format_, whole, tmp_path, capsys):
    call = ["export", whole / "out", "--format", format_, "--out"]
    broken = tmp_path / "broken"
    assert "train" in repeated_until_whole(
        kind, broken, capsys, *call, broken / "out", manifest="export.json"
    )
    assert command(*call, tmp_path / "unbroken") == 0
    assert files_of(broken / "out") == files_of(tmp_path / "unbroken")


@every_mishap
def test_a_takedown(kind, whole, tmp_path, capsys):
    broken, unbroken = (shutil.copytree(whole / "out", tmp_path / name / "out") for name in "ab")
    (tmp_path / "list.txt").write_text("https://t.test/a/3\n")
    call = ["takedown", "--list", tmp_path / "list.txt"]
    assert "tokens" in repeated_until_whole(kind, broken.parent, capsys, *call, broken)
    assert command(*call, unbroken) == 0
    assert result_bytes(broken) == result_bytes(unbroken) != result_bytes(whole / "out")
    assert (broken / "manifest.json").read_bytes() == (unbroken / "manifest.json").read_bytes()
