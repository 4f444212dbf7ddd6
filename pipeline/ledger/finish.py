"""A run's last writes: the recipe, the card, the report and then the manifest."""

import hashlib
from importlib.metadata import version

from upath import UPath

from core import storage
from core.formats.manifest import Manifest, StoredFile
from core.formats.report import Report
from core.formats.status import LEASE
from core.lease import Lease
from pipeline.ledger.alarms import with_alarms
from pipeline.ledger.card import dataset_card
from pipeline.steps.job import Job
from pipeline.steps.plan import RESULT_FILES


def publish(root: UPath, path: str, content: bytes) -> StoredFile:
    storage.write_bytes(root / path, content)
    return StoredFile(path=path, size=len(content), sha256=hashlib.sha256(content).hexdigest())


def finish(job: Job, report: Report, files: list[StoredFile], segment: str | None) -> None:
    """`segment` is the one that the run added to its index."""
    manifest = Manifest(
        crawlmill_version=version("crawlmill"),
        fingerprint=job.fingerprint,
        stage_fingerprints=job.stage_fingerprints,
        latest=job.plan.latest,
        tokenizer=report.tokenizer,
        failed_files=report.failed_files,
        files=[*files, publish(job.root, "recipe.yaml", job.recipe.to_yaml())],
        index=job.index.pins.model_copy(update={"added": segment}) if job.index else None,
    )
    seal(job.root, report, manifest)


def seal(root: UPath, report: Report, manifest: Manifest) -> None:
    """Write the card and the report, and then the manifest with them in it."""
    summaries = [
        publish(root, "README.md", dataset_card(report).encode()),
        publish(root, Report.file_name, report.to_json().encode()),
    ]
    files = {file.path: file for file in (*manifest.files, *summaries)}
    whole = manifest.model_copy(update={"files": [files[path] for path in sorted(files)]})
    storage.write_bytes(root / Manifest.file_name, whole.to_json().encode())


def up_to_date(job: Job) -> Report | None:
    """The report, if the folder holds this job's whole result. New alarm settings rewrite only summaries."""
    stored = job.finished_report()
    report = stored and with_alarms(job, stored)
    pins = Manifest.load(job.root).index if stored and job.index else None
    if job.index and pins and pins.added:  # the folder may have been moved
        job.index.point(job.root, job.plan, pins.added)
    if report and report != stored:
        with Lease(job.root / LEASE):
            manifest = Manifest.load(job.root)
            files = [file for file in manifest.files if file.path not in RESULT_FILES]
            finish(job, report, files, manifest.index.added if manifest.index else None)
    return report
