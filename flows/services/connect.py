"""Connect to the Ray and Prefect that the environment names, or else start private ones side by side."""

import contextlib
import logging
import os
import secrets
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
import platformdirs

from core.errors import RunError
from core.signals import handled_by
from flows.services.launch import Service

USER_HOME = "CRAWLMILL_USER_HOME"  # Ray runs in a private HOME, but tasks need the user's caches and keys
LOOPBACK = "127.0.0.1"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1")


@contextlib.contextmanager
def connected(workers: int) -> Iterator[Callable[[], None]]:
    """Gives a check that raises once our own Ray has died, as its tasks would wait for ever."""
    with contextlib.ExitStack() as stack:
        prefect, password = _own_prefect(stack)
        user_has_ray = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        ray = (
            None
            if user_has_ray or os.environ.get("RAY_ADDRESS")
            else stack.enter_context(_start_ray(workers))
        )
        import flows.curation  # noqa: F401  (Prefect takes seconds to import, so do it while we wait)

        if ray:  # a cluster's nodes have caches of their own
            from pipeline.sample.rehearse import rehearse_once

            rehearse_once()
        if not user_has_ray:
            stack.enter_context(_ray_connection(ray))
        stack.enter_context(prefect_connection(prefect, password))
        yield ray.check if ray else lambda: None


@contextlib.contextmanager
def connected_to_prefect() -> Iterator[None]:
    """For a flow that has no use for Ray."""
    with contextlib.ExitStack() as stack:
        prefect, password = _own_prefect(stack)
        import flows.curation  # noqa: F401  (as in `connected`)

        with prefect_connection(prefect, password):
            yield


def _own_prefect(stack: contextlib.ExitStack) -> tuple[Service | None, str]:
    bypass_proxies()
    password = f"crawlmill:{secrets.token_hex(16)}"
    service = None if os.environ.get("PREFECT_API_URL") else stack.enter_context(_start_prefect(password))
    return service, password


def use_users_home() -> None:
    """For a task to call."""
    if USER_HOME in os.environ:
        os.environ["HOME"] = os.environ[USER_HOME]


def bypass_proxies() -> None:
    for name in ("no_proxy", "NO_PROXY"):
        hosts = os.environ.get(name, os.environ.get(name.swapcase(), "")).split(",")
        if LOOPBACK not in hosts and hosts != ["*"]:
            os.environ[name] = ",".join([*filter(None, hosts), LOOPBACK])


def _start_prefect(password: str) -> Service:
    settings = {
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    }
    return Service("Prefect", str(platformdirs.user_cache_path("crawlmill")), environment=settings)


def _start_ray(workers: int) -> Service:
    # Ray reads its token once for each process, so a second run in this one must use the same.
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # numba caches there if packages are read-only, and kernels are imported before `use_users_home` runs.
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    return Service("Ray", str(workers), {**ONE_THREAD, USER_HOME: str(Path.home()), "XDG_CACHE_HOME": cache})


@contextlib.contextmanager
def _ray_connection(service: Service | None) -> Iterator[None]:
    import ray

    address = service.address() if service else os.environ["RAY_ADDRESS"]
    try:
        # Ray puts the working directory first on its workers' path, where a `pipeline.py` would hide ours.
        with (
            tempfile.TemporaryDirectory() as empty,
            contextlib.chdir(empty),
            handled_by(signal.getsignal(signal.SIGTERM), signal.SIGTERM),  # Ray would leave its own
        ):
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise RunError(f"cannot join the Ray at {address}: {error} Check RAY_ADDRESS, or unset it.") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextlib.contextmanager
def prefect_connection(service: Service | None, password: str = "") -> Iterator[None]:
    """To `service`, or without one to the server that the environment names now."""
    from prefect import get_client, settings
    from prefect.events.worker import EventsWorker

    updates: dict[Any, str] = {
        settings.PREFECT_API_URL: service.address() if service else os.environ["PREFECT_API_URL"]
    }
    if service:
        updates[settings.PREFECT_API_AUTH_STRING] = password
        updates[settings.PREFECT_LOGGING_TO_API_ENABLED] = "false"  # nobody will read this server's
    elif named := os.environ.get("PREFECT_API_AUTH_STRING"):
        updates[settings.PREFECT_API_AUTH_STRING] = named
    with settings.temporary_settings(updates):
        with get_client(sync_client=True) as client:
            if isinstance(error := client.api_healthcheck(), httpx.HTTPError):
                raise RunError(
                    f"no Prefect server answers at {client.api_url} ({error}). "
                    "Check PREFECT_API_URL, or unset it."
                )
        try:
            yield
        finally:
            EventsWorker.drain_all(timeout=10)  # they carry the task runs, and must leave before the server
