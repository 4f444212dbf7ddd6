"""`crawlmill serve` and `crawlmill backfill`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from core.console import say


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    served = command("serve", "curate each new snapshot on a schedule, with Prefect's UI and the dashboard")
    served.add_argument("config", metavar="CONFIG", help="a YAML file, such as service.yaml")
    served.set_defaults(action=serve)

    earlier = command("backfill", "curate a range of snapshots as the service would; repeat it to resume")
    earlier.add_argument("config", metavar="CONFIG", help="the service's YAML file")
    earlier.add_argument("first", metavar="FIRST", help="the oldest snapshot's id")
    earlier.add_argument("last", nargs="?", metavar="LAST", help="the newest's, or 'latest' (default: FIRST)")
    earlier.set_defaults(action=backfill)


def serve(options: Namespace) -> None:
    from flows.scheduled.config import load_config

    config = load_config(options.config)
    from flows.scheduled import serve as service

    service.serve(config)


def backfill(options: Namespace) -> None:
    from flows.scheduled.config import load_config
    from flows.scheduled.series import Series

    series = Series(load_config(options.config), say)
    series.check()
    for snapshot in series.backfill(options.first, options.last):
        print(series.config.root / snapshot)
