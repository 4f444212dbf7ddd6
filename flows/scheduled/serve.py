"""The life of `crawlmill serve`, from its checks to its stop."""

import contextlib
import logging
import os
import signal
import time
from collections.abc import Callable

from core.errors import RunError
from core.lease import Lease, is_held
from core.object_store import FAILURES
from flows.scheduled import servers
from flows.scheduled.config import ServiceConfig
from flows.scheduled.deployments import Deployments
from flows.scheduled.records import Records
from flows.scheduled.series import Series
from flows.scheduled.ticks import say
from flows.scheduled.webhook import Webhook
from flows.services.connect import bypass_proxies, prefect_connection

SECONDS_BETWEEN_CHECKS = 1.0


def serve(config: ServiceConfig) -> None:
    """Until Ctrl-C or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    Series(config, say).check()
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        try:
            checks = _start(config, stack)
            _watch(config, checks)
        finally:
            for number in (signal.SIGINT, signal.SIGTERM):  # make and `timeout` pass a signal on twice
                signal.signal(number, signal.SIG_IGN)
    say("Stopped. Finished work is kept, and the next start resumes the rest.")


def _start(config: ServiceConfig, stack: contextlib.ExitStack) -> list[Callable[[], None]]:
    """Gives checks that raise once a part has died."""
    own = not os.environ.get("PREFECT_API_URL")
    if own:
        servers.check_prefect_port(config)
    if config.dashboard:
        print(f"Dashboard: {stack.enter_context(servers.dashboard(config, config.dashboard))}", flush=True)
    if is_held(lease := Records(config.root).path("service-lease")):
        say(
            f"Another service is at work on {config.root}. This one waits, and takes over when that one ends."
        )
    held = stack.enter_context(Lease(lease, wait=True))

    bypass_proxies()
    _quiet_prefect()
    server, password = None, ""
    if own:
        say("Starting Prefect...")
        server, password = stack.enter_context(servers.own_prefect(config))
        os.environ.update(PREFECT_API_URL=server.address(), PREFECT_API_AUTH_STRING=password)
        url = server.address().removesuffix("api")
        print(f"Prefect: {url} (its password is in {servers.password_file(config)})", flush=True)
    stack.enter_context(prefect_connection(None))
    deployments = stack.enter_context(Deployments(config))
    say("Serving. Ctrl-C stops it.")
    return [held.check_if_overdue, deployments.check, *([server.check] if server else [])]


def _quiet_prefect() -> None:
    """A flow run's log, with its tracebacks, goes to the server. The terminal shows progress and errors."""
    logging.getLogger("prefect").setLevel(logging.WARNING)
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")  # for the runs' processes


def _watch(config: ServiceConfig, checks: list[Callable[[], None]]) -> None:
    try:
        while True:
            time.sleep(SECONDS_BETWEEN_CHECKS)
            for check in checks:
                check()
    except (RunError, *FAILURES) as error:
        Webhook(config, say).tell("crashed", "the service", None, str(error))
        raise
