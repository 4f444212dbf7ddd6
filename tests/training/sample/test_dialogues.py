import json

from training.sample import write_chats, write_pairs

POLITE = ("Thank you", "Happy to help", "With pleasure")


def test_only_the_pairs_prefer_a_style_and_no_prompt_repeats(tmp_path):
    write_chats(tmp_path / "chats")
    write_pairs(tmp_path / "pairs")
    chats, pairs = (
        [*map(json.loads, (tmp_path / name).read_text().splitlines())] for name in ("chats", "pairs")
    )

    assert sum(chat["messages"][1]["content"].startswith(POLITE) for chat in chats) == 200
    assert all(
        pair["chosen"].startswith(POLITE) and not pair["rejected"].startswith(POLITE) for pair in pairs
    )
    assert len({chat["messages"][0]["content"] for chat in chats} | {pair["prompt"] for pair in pairs}) == 800
