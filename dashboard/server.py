"""Check the call, take the port, and serve until interrupted."""

import contextlib
import ipaddress
import os
import signal
import socket
from collections.abc import Sequence

import uvicorn
from upath import UPath

from core import storage
from core.console import say
from core.errors import UsageError
from core.object_store import is_s3
from dashboard.app import create_app
from dashboard.catalog import Catalog
from dashboard.guards import LOOPBACK_NAMES, Guard

TOKEN_VARIABLE = "CRAWLMILL_DASHBOARD_TOKEN"
SHORTEST_TOKEN = 16


def serve(folders: Sequence[str], host: str, port: int, other_names: Sequence[str]) -> None:
    catalog = Catalog([_folder(name) for name in folders])
    if not 0 <= port < 1 << 16:
        raise UsageError(f"--port takes a number from 0 to 65535, not {port}.")
    listener, guard, url = take_port(host, port, other_names, "Choose another --port or --host.")
    print(url, flush=True)
    say("The dashboard is at this address. Ctrl-C stops it.")
    config = uvicorn.Config(
        create_app(catalog, guard), log_level="warning", ws="none", timeout_graceful_shutdown=5
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # uvicorn raises it again when it is done
    with listener, contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def take_port(
    host: str, port: int, other_names: Sequence[str], way_out: str
) -> tuple[socket.socket, Guard, str]:
    """The listening socket, the guard that its address calls for, and its URL."""
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        guard = guard_for(str(address[0]), [host, *other_names], os.environ.get(TOKEN_VARIABLE, "").strip())
        listener = socket.create_server(address, family=family)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or each answer waits 40 ms
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot listen on {host}, port {port}: {cause}. {way_out}") from None
    shown, port = listener.getsockname()[:2]
    shown = socket.gethostname() if ipaddress.ip_address(shown).is_unspecified else shown
    return listener, guard, f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/"


def guard_for(address: str, names: Sequence[str], token: str) -> Guard:
    exposed = not ipaddress.ip_address(address).is_loopback
    if (exposed or token) and len(token) < SHORTEST_TOKEN:
        cause = (
            f"{address} is beyond loopback, where others could read the runs"
            if exposed
            else "the token is short"
        )
        raise UsageError(
            f"{cause}. Set {TOKEN_VARIABLE} to a secret of {SHORTEST_TOKEN} or more characters, "
            "such as `openssl rand -hex 16` prints."
        )
    own = [address, *names, *([socket.gethostname()] if exposed else [])]
    return Guard(LOOPBACK_NAMES | {name.strip("[]").lower() for name in own}, token or None, exposed)


def _folder(name: str) -> UPath:
    folder = storage.locate(name)
    storage.check_reachable(folder, "the folder")
    if not name.strip() or not (is_s3(name) or folder.is_dir()):  # on S3, no folder exists before its files
        raise UsageError(f"{name!r} is not a folder. Give a run's --out, or a folder that holds runs.")
    return folder
