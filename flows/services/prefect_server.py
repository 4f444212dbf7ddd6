"""Prefect's own server, on loopback: for one run, or with its UI, scheduler and history for the service."""

import contextlib
import os
import shutil
import socket
import sqlite3
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

FOLDER, PORT = "CRAWLMILL_PREFECT_FOLDER", "CRAWLMILL_PREFECT_PORT"  # only the service sets these


def serve(cache: Path, ready: Callable[[str], None]) -> None:
    """Migrating a new database is half of the start-up, so an empty, migrated one is kept in `cache`."""
    lasting = FOLDER in os.environ
    folder = Path(os.environ.get(FOLDER) or Path.cwd())
    database, template = folder / "prefect.db", cache / f"prefect-{version('prefect')}.db"
    listener = socket.create_server(("127.0.0.1", int(os.environ.get(PORT, 0))))
    os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = f"sqlite+aiosqlite:///{database}"
    if lasting:
        os.environ.update(_with_ui(folder))
    if cached := template.is_file() and not database.exists():
        Path(shutil.copy(template, folder / "prefect.partial")).replace(database)
        os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"

    import uvicorn
    from prefect.server.api.server import create_app

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if not cached and not lasting:
                _keep(database, template)
            ready(f"http://127.0.0.1:{listener.getsockname()[1]}/api")

    Server(uvicorn.Config(create_app(ephemeral=not lasting), log_level="error")).run([listener])


def _with_ui(folder: Path) -> dict[str, str]:
    return {
        "PREFECT_HOME": str(folder),  # systems clear old temporary files, even under a live process
        "PREFECT_UI_STATIC_DIRECTORY": str(folder / "ui"),  # or it would write into its own package
        "PREFECT_UI_API_URL": "/api",  # whatever port a tunnel gives it
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    }


def _keep(database: Path, template: Path) -> None:
    partial = template.with_suffix(f".{os.getpid()}")
    with contextlib.suppress(OSError, sqlite3.Error), contextlib.closing(sqlite3.connect(database)) as source:
        template.parent.mkdir(parents=True, exist_ok=True)  # where this is refused, each run migrates
        source.execute("VACUUM INTO ?", [str(partial)])
        partial.replace(template)
