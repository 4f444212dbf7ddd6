"""A run's last writes: the recipe, the card, the report and then the manifest."""

import hashlib
from importlib.metadata import version

from core import storage
from core.lease import Lease
from core.manifest import Manifest, StoredFile
from core.report import Report
from core.status import LEASE
from pipeline.ledger.alarms import with_alarms
from pipeline.ledger.card import dataset_card
from pipeline.steps.job import Job
from pipeline.steps.plan import RESULT_FILES


def publish(job: Job, path: str, content: bytes) -> StoredFile:
    storage.write_bytes(job.root / path, content)
    return StoredFile(path=path, size=len(content), sha256=hashlib.sha256(content).hexdigest())


def finish(job: Job, report: Report, files: list[StoredFile], segment: str | None) -> None:
    """`segment` is the one that the run added to its index."""
    summaries = [
        publish(job, "recipe.yaml", job.recipe.to_yaml()),
        publish(job, "README.md", dataset_card(report).encode()),
        publish(job, Report.file_name, report.to_json().encode()),
    ]
    manifest = Manifest(
        crawlmill_version=version("crawlmill"),
        fingerprint=job.fingerprint,
        stage_fingerprints=job.stage_fingerprints,
        latest=job.plan.latest,
        tokenizer=report.tokenizer,
        failed_files=report.failed_files,
        files=sorted(files + summaries, key=lambda file: file.path),
        index=job.index.pins.model_copy(update={"added": segment}) if job.index else None,
    )
    storage.write_bytes(job.root / Manifest.file_name, manifest.to_json().encode())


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
