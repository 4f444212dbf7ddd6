"""The flags that `train`, `sample` and `rounds` share."""

from argparse import ArgumentParser, Namespace
from typing import Any

from crawlmill.commands.models import judge_option


def add_setting_flags(parser: ArgumentParser, override: str) -> None:
    add = parser.add_argument
    add("--preset", metavar="NAME", help="tiny, tiny-moe, 124m, 1b, 8b, 70b, 405b or a YAML file")
    add("--set", action="append", default=[], metavar=override, help="change a training setting; repeatable")
    add("--ranks", type=int, metavar="N", help="processes (default: every GPU, or 1)")
    add("--offline", action="store_true", help="fetch nothing")


def add_reward_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--reward",
        metavar="DIR_OR_HUB_ID",
        help="a reward model, whose score is added to that of each row's checks",
    )
    judge_option.add_flags(parser)


def overrides_of(options: Namespace) -> dict[str, Any]:
    from core.user_yaml import parse_override

    return dict(parse_override(text, "KEY=VALUE, such as lr=3e-4") for text in options.set)
