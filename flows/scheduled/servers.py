"""The two servers beside the service: the dashboard, and its own Prefect with the UI."""

import contextlib
import secrets
import socket
import threading
from collections.abc import Iterator
from pathlib import Path

import platformdirs
import uvicorn

from core.errors import UsageError
from core.formats.manifest import fingerprint
from core.lease import Lease, is_held
from core.storage import locate
from dashboard.app import create_app
from dashboard.catalog import Catalog
from dashboard.server import take_port
from flows.scheduled.config import DashboardSettings, ServiceConfig
from flows.services import prefect_server
from flows.services.connect import LOOPBACK
from flows.services.launch import Service


def _way_out(section: str) -> str:
    return f"Unless the service is running already, change `{section}` in its config."


@contextlib.contextmanager
def dashboard(config: ServiceConfig, settings: DashboardSettings) -> Iterator[str]:
    """Gives its URL."""
    listener, guard, url = take_port(
        settings.host, settings.port, settings.allow_hosts, _way_out("dashboard")
    )
    with listener:
        app = create_app(Catalog([config.root]), guard)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(2)


def state_folder(config: ServiceConfig) -> Path:
    """Local, as `out` may be object storage or NFS, where SQLite cannot live."""
    own = f"{config.name}-{fingerprint(config.out)[:8]}"
    return Path(config.prefect.folder or platformdirs.user_state_path("crawlmill") / own)


def password_file(config: ServiceConfig) -> Path:
    return state_folder(config) / "password"


@contextlib.contextmanager
def own_prefect(config: ServiceConfig) -> Iterator[tuple[Service, str]]:
    """Gives the server, which is still starting, and its password."""
    folder = state_folder(config)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if is_held(lease := locate(folder / "lease.json")):
        raise UsageError(f"another service keeps its Prefect in {folder}. Change `prefect.folder`.")
    with Lease(lease):
        password = _password(password_file(config))
        environment = {
            prefect_server.FOLDER: str(folder),
            prefect_server.PORT: str(config.prefect.port),
            "PREFECT_SERVER_API_AUTH_STRING": password,
        }
        cache = str(platformdirs.user_cache_path("crawlmill"))
        with Service("Prefect", cache, environment) as server:
            yield server, password


def check_prefect_port(config: ServiceConfig) -> None:
    try:
        socket.create_server((LOOPBACK, config.prefect.port)).close()
    except OSError as error:
        raise UsageError(
            f"cannot listen on {LOOPBACK}, port {config.prefect.port}: {error.strerror}. "
            + _way_out("prefect.port")
        ) from None


def _password(file: Path) -> str:
    file.touch(mode=0o600)
    if not file.read_text().strip():
        file.write_text(f"crawlmill:{secrets.token_hex(16)}\n")
    return file.read_text().strip()
