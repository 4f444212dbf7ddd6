"""The routes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import orjson
from anyio import to_thread
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import FiniteFloat

from core.config import printable
from dashboard import downloads, prometheus
from dashboard.catalog import Catalog, NotFoundError
from dashboard.curation_run import CurationRun
from dashboard.guards import Guard
from dashboard.queries import DAMAGE, Row, plain_cause
from dashboard.views import monitoring, pages, runs, training, what_if, yields

STATIC = Path(__file__).parent / "static"
VIEWS = ("/", "/yield", "/pages", "/what-if", "/monitoring", "/training")
REQUESTS_AT_ONCE = 3

api = APIRouter()


def _catalog(request: Request) -> Catalog:
    return request.app.state.catalog


Folders = Annotated[Catalog, Depends(_catalog)]


def _run(folders: Folders, run: Annotated[str, Query(description="a name from /api/runs")]) -> CurationRun:
    return folders.curation(run)


def _slice(language: str = "", domain: str = "", site: str = "") -> yields.Slice:
    return yields.Slice(language.strip() or None, domain.strip() or None, site.strip() or None)


Run = Annotated[CurationRun, Depends(_run)]
Chosen = Annotated[yields.Slice, Depends(_slice)]


def _json(values: Row) -> Response:
    """orjson writes NaN as null."""
    return Response(orjson.dumps(values), media_type="application/json")


def _csv(name: str, table: downloads.Table) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(downloads.to_csv(table), media_type="text/csv", headers=headers)


@api.get("/api/runs")
def list_runs(
    folders: Folders, price: Annotated[float, Query(ge=0, le=1e6)] = runs.CPU_HOUR_PRICE
) -> Response:
    """Every run's state, progress, alarms and cost, at this price for a CPU-hour."""
    return _json(runs.list_runs(folders, price))


@api.get("/api/yield")
def funnel(run: Run, chosen: Chosen) -> Response:
    """Documents, bytes and tokens by stage and reason, and by language, domain and site; and the mix."""
    return _json(yields.funnel(run, chosen))


@api.get("/api/yield.csv")
def funnel_csv(
    run: Run, chosen: Chosen, by: Literal["reason", "language", "domain", "site"] = "reason"
) -> Response:
    run.report  # noqa: B018  (an unfinished run has only counts so far)
    return _csv(f"yield-by-{by}", downloads.yield_table(yields.funnel(run, chosen), by))


@api.get("/api/samples")
def samples(run: Run, chosen: Chosen, stage: str = "", reason: str = "") -> Response:
    """Documents dropped for a reason, or kept ones if no stage and reason are given."""
    return _json(pages.samples(run, stage or None, reason or None, chosen))


@api.get("/api/samples.csv")
def samples_csv(run: Run, chosen: Chosen, stage: str = "", reason: str = "") -> Response:
    return _csv("samples", downloads.samples_table(pages.samples(run, stage or None, reason or None, chosen)))


@api.get("/api/lines")
def removed_lines(run: Run) -> Response:
    """The lines that line dedup removed most often."""
    return _json(pages.removed_lines(run))


@api.get("/api/lines.csv")
def removed_lines_csv(run: Run) -> Response:
    return _csv("removed-lines", downloads.lines_table(pages.removed_lines(run)))


@api.get("/api/search")
def search(run: Run, q: str) -> Response:
    """The fate of a URL, a document id or a site."""
    return _json(pages.search(run, q))


@api.get("/api/what-if")
def try_threshold(run: Run, setting: str = "", threshold: FiniteFloat | Literal["null", ""] = "") -> Response:
    """A rule's histogram, and what this threshold would keep. `null` turns the rule off."""
    number = {"": what_if.AS_IT_RAN, "null": None}[threshold] if isinstance(threshold, str) else threshold
    return _json(what_if.what_if(run, setting or None, number))


@api.get("/api/monitoring")
def across_snapshots(folders: Folders) -> Response:
    """Each finished run's yield by stage, with its bands and alarms, in the order of the snapshots."""
    return _json(monitoring.across_snapshots(folders.curations()))


@api.get("/api/compare")
def compare(folders: Folders, a: str, b: str) -> Response:
    """Two runs' yields, and where their recipes differ."""
    return _json(monitoring.compare(folders.curation(a), folders.curation(b)))


@api.get("/api/training")
def curves(folders: Folders, run: str) -> Response:
    """A training run's metrics by step, its latest events, and its data."""
    return _json(training.curves(folders, folders.training(run)))


@api.get("/metrics")
def metrics(folders: Folders) -> Response:
    """For Prometheus."""
    return Response(prometheus.exposition(folders), media_type="text/plain; version=0.0.4")


def _plain_error(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return JSONResponse({"error": f"{first['loc'][1]}: {first['msg']}."}, 400)
    return JSONResponse(
        {"error": printable(plain_cause(error))}, 404 if isinstance(error, NotFoundError) else 409
    )


@asynccontextmanager
async def _few_at_once(_: FastAPI) -> AsyncIterator[None]:
    """Each thread keeps memory of its own, and more of them would answer no sooner."""
    to_thread.current_default_thread_limiter().total_tokens = REQUESTS_AT_ONCE
    yield


def create_app(catalog: Catalog, guard: Guard) -> FastAPI:
    # FastAPI's own pages of documentation load their scripts from a CDN.
    app = FastAPI(
        title="crawlmill",
        version=version("crawlmill"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        lifespan=_few_at_once,
    )
    app.state.catalog = catalog
    app.middleware("http")(guard.__call__)
    for kind in (*DAMAGE, RequestValidationError):
        app.add_exception_handler(kind, _plain_error)
    app.include_router(api)
    for path in VIEWS:
        app.add_api_route(path, lambda: FileResponse(STATIC / "index.html"), include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))
    return app
