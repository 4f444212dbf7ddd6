"""`crawlmill takedown`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from core.console import say

if TYPE_CHECKING:
    from pipeline.takedown.removal import Removed


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    parser = command("takedown", "remove sites or pages from finished runs, for good")
    parser.add_argument("folders", nargs="+", metavar="DIR", help="runs or mixes")
    parser.add_argument(
        "--list",
        required=True,
        metavar="FILE",
        help="a line for each: example.com, a URL, or example.com/blog/*",
    )
    parser.set_defaults(action=takedown)


def takedown(options: Namespace) -> None:
    from core import storage
    from core.config import user_path
    from flows.takedown import run_takedown
    from pipeline.takedown.listing import Takedowns
    from pipeline.takedown.removal import checked

    wanted = Takedowns.read(user_path(options.list))
    roots = list(dict.fromkeys(map(storage.locate, options.folders)))
    for root in roots:  # a mistake in any shows before the first is changed
        storage.check_reachable(root, "the run")
        checked(root)
    say(f"Taking down {len(wanted.sites):,} site(s) and {len(wanted.urls):,} URL(s)...")
    for root in roots:
        print(f"{root}: {_outcome(run_takedown(root, wanted))}", flush=True)
    say("Other mixes, exports, copies and trained models still hold what they took.")


def _outcome(removed: "Removed") -> str:
    before, after = removed.before, removed.after
    if not removed.listed_records:
        return "no record is listed. The list is kept for reruns."
    tokens = (
        f" and {before.train.tokens - after.train.tokens:,} training tokens"
        if before.train and after.train
        else ""
    )
    return (
        f"removed {before.documents - after.documents:,} document(s){tokens}. "
        f"{removed.listed_records:,} record(s) are listed in all, and {after.documents:,} document(s) remain."
    )
