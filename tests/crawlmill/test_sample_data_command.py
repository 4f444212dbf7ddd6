from crawlmill.cli import main
from pipeline.sources.resolve import resolve_inputs
from training.data.conversations import check_file


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_it_writes_inputs_for_every_step_and_a_repeat_touches_nothing(tmp_path):
    assert main(["sample-data", str(tmp_path / "new")]) == 0
    listed = resolve_inputs(["latest"], mirror=str(tmp_path / "new/mirror"), limit=None, offline=True)
    assert len(listed.files) == 4 and all(file.size for file in listed.files)
    assert check_file("sft", tmp_path / "new/chats.jsonl", max_bad_rows=0) == 400
    assert check_file("dpo", tmp_path / "new/pairs.jsonl", max_bad_rows=0) == 400

    before = stamps(tmp_path)
    assert main(["sample-data", str(tmp_path / "new")]) == 0
    assert stamps(tmp_path) == before


def test_a_users_file_is_not_replaced(tmp_path, capsys):
    (tmp_path / "chats.jsonl").write_text("mine")
    assert main(["sample-data", str(tmp_path)]) == 2
    assert "chats.jsonl exists" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]

    assert main(["sample-data", str(tmp_path / "chats.jsonl")]) == 2
    assert "Name another folder" in capsys.readouterr().err
