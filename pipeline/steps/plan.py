"""The plan: a run's resolved inputs, stored first so that a resumed run reads the same ones."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import xxhash
from rich.filesize import decimal
from upath import UPath

from core import storage
from core.config import Settings
from core.errors import UsageError
from core.formats.manifest import FORMAT_VERSION, RESULT_FOLDERS, IndexPins, fingerprint
from core.formats.status import WORK
from core.formats.versions import refuse_newer
from pipeline.insights.excerpts import ONE_IN_WHEN_LARGE
from pipeline.opt_outs.settings import RobotsSettings
from pipeline.sources.named import with_named_sources
from pipeline.sources.records import InputFile
from pipeline.sources.resolve import Inputs, resolve_inputs
from pipeline.sources.robots_files import RobotsFiles, find_robots_files
from pipeline.sources.settings import ReadSettings
from pipeline.sources.snapshots import DATA_URL
from pipeline.sources.uris import is_on_s3, shown

PLAN = f"{WORK}/plan.json"
RESULT_FILES = ("manifest.json", "report.json", "README.md", "recipe.yaml")

# Files are cut into parts, the unit of all later work: small while files alone would leave cores idle.
MANY_FILES = 1000
SMALL_PART_BYTES, LARGE_PART_BYTES = 128 << 20, 8 << 30
WORTH_SPLITTING_BYTES = 16 << 20
COMMON_CRAWL_DOWNLOADS = 10  # at once, as its own client keeps to
S3_DOWNLOADS = 512


def file_key(file: InputFile) -> str:
    return xxhash.xxh3_64_hexdigest(file.path.encode())


def task_key(file: InputFile) -> str:
    return f"{file_key(file)}-{fingerprint(*file.identity)}"


def document_id(key: str, position: int) -> str:
    return f"{key}-{position:010d}"


@dataclass(frozen=True)
class Plan:
    inputs: list[str]  # as given, with `latest` spelled out
    files: list[InputFile]  # in the order of their documents' ids
    latest: str | None
    estimated_bytes: int
    split_reading: bool  # readers only store the records, so that all workers can extract them
    snapshot: str | None
    files_listed: int  # before --limit
    robots: RobotsFiles = field(default_factory=RobotsFiles)  # read beside `files`, for the stage `robots`

    @property
    def total_bytes(self) -> int:
        return self.estimated_bytes + self.robots.estimated_bytes

    @property
    def size(self) -> str:
        robots = f" and {len(self.robots.files):,} of robots.txt captures" if self.robots.files else ""
        return f"{len(self.files):,} file(s){robots}, about {decimal(self.total_bytes)}"

    @property
    def has_many_files(self) -> bool:
        return len(self.files) >= MANY_FILES

    @property
    def part_bytes(self) -> int:
        return LARGE_PART_BYTES if self.has_many_files else SMALL_PART_BYTES

    @property
    def excerpt_one_in(self) -> int:
        return ONE_IN_WHEN_LARGE if self.has_many_files else 1

    @property
    def download_limit(self) -> int | None:
        files = [*self.files, *self.robots.files]
        if any(file.uri.startswith(DATA_URL) for file in files):
            return COMMON_CRAWL_DOWNLOADS
        return S3_DOWNLOADS if any(is_on_s3(file.uri) for file in files) else None

    @property
    def fingerprint(self) -> str:
        return fingerprint([(file.path, *file.identity) for file in self.files])

    def save(self, root: UPath, pins: IndexPins | None) -> None:
        record = {
            "format_version": FORMAT_VERSION,
            "fingerprint": self.fingerprint,
            "latest": self.latest,
            "split_reading": self.split_reading,
            "files": {file.path: shown(file.uri) for file in self.files},
            "index": pins and pins.model_dump(),
        }
        storage.write_json(root / PLAN, record)


def make_plan(
    inputs: Sequence[str],
    root: UPath,
    settings: ReadSettings,
    workers: int,
    *,
    mirror: str | None = None,
    limit: int | None = None,
    offline: bool = False,
    indexes: Sequence[UPath] = (),
    robots: Settings | None = None,
) -> Plan:
    """`robots` holds the settings of that stage, if the recipe has it."""
    stored = _stored_plan(root)
    ours = tuple(f"{folder}/" for folder in (*indexes, *(root / name for name in (WORK, *RESULT_FOLDERS))))
    real_folder = functools.cache(lambda folder: folder if "://" in folder else os.path.realpath(folder))
    resolve = functools.partial(
        resolve_inputs,
        mirror=mirror,
        limit=limit,
        offline=offline,
        latest=stored.get("latest"),
        settings=settings,
        is_result=lambda uri: f"{real_folder(uri.rpartition('/')[0])}/".startswith(ours),
    )
    found = with_named_sources(resolve(inputs), settings.sources, resolve)
    named = [found.latest if found.latest and name.lower() == "latest" else shown(name) for name in inputs]
    named += [f"{name}: {shown(one)}" for name, source in settings.sources.items() for one in source.inputs]
    plan = plan_for(named, found, root, workers, stored)
    if not isinstance(robots, RobotsSettings):
        return plan
    return replace(plan, robots=find_robots_files(found, robots.captures, mirror, offline, settings))


def plan_for(named: list[str], found: Inputs, root: UPath, workers: int, stored: dict | None = None) -> Plan:
    stored = _stored_plan(root) if stored is None else stored
    files = sorted(found.files, key=file_key)
    split = (
        len(files) < min(workers, MANY_FILES) and found.estimated_bytes / len(files) > WORTH_SPLITTING_BYTES
    )
    if list(stored.get("files", ())) == [file.path for file in files]:
        split = stored["split_reading"]  # a resume with other workers still reuses the reading
    return Plan(named, files, found.latest, found.estimated_bytes, split, found.snapshot, found.files_listed)


def stored_pins(root: UPath) -> IndexPins | None:
    pins = _stored_plan(root).get("index")
    return pins and IndexPins(**pins)


def _stored_plan(root: UPath) -> dict:
    storage.check_no_file_in_the_way(root, f"--out {root}")
    stored = storage.read_json(root / PLAN) or storage.read_json(root / "manifest.json")
    if not isinstance(stored, dict) or not {"format_version", "fingerprint"} <= stored.keys():
        for name in (*RESULT_FOLDERS, *RESULT_FILES):
            if (root / name).exists():
                raise UsageError(
                    f"{root} is not a run folder, and a run would replace its {name}. Choose another --out."
                )
        return {}
    refuse_newer(root, stored["format_version"], FORMAT_VERSION)
    return stored if "split_reading" in stored else {name: stored.get(name) for name in ("latest", "index")}
