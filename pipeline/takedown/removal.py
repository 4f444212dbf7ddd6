"""A takedown from start to end. While it rewrites files the folder has no manifest, so nobody trusts it."""

import secrets
from dataclasses import dataclass

from upath import UPath

from core import storage
from core.errors import RunError
from core.formats.ledger import INDEX
from core.formats.manifest import RESULT_FOLDERS, UNFINISHED_TAKEDOWN, Manifest, StoredFile, StoredRecord
from core.formats.report import Report
from core.formats.status import LEASE, WORK
from core.lease import Lease
from pipeline.ledger.finish import publish, seal
from pipeline.takedown import rewriting, summaries
from pipeline.takedown.listing import TAKEDOWN, Takedowns
from pipeline.tasks.phases import PHASES, Executor, Phases, run_here


class Before(StoredRecord):
    """The run as it was when the takedown began."""

    file_name = UNFINISHED_TAKEDOWN

    manifest: Manifest
    report: Report


@dataclass(frozen=True)
class Removed:
    listed_records: int  # in the ledger, whatever dropped them and whenever
    before: Report
    after: Report


def checked(root: UPath) -> Before:
    """Raises unless the folder holds a whole run, or one that only a takedown has touched since."""
    if (root / Before.file_name).exists() and not (root / Manifest.file_name).exists():
        return Before.load(root)
    manifest = Manifest.load(root)
    if changed := manifest.changed(root) & {*RESULT_FOLDERS}:
        raise RunError(
            f"in {root}, files of {', '.join(sorted(changed))} are missing or have another size, so the "
            "takedown would not be whole. Put them back, or repeat the run's command."
        )
    return Before(manifest=manifest, report=Report.load(root))


def take_down(root: UPath, wanted: Takedowns, executor: Executor = run_here) -> Removed:
    checked(root)  # before the lease, which would write into any folder
    with Lease(root / LEASE) as lease:
        for folder in (root, root / WORK):
            storage.remove_partials(folder)
        before, listed = checked(root), Takedowns.stored_in(root) | wanted
        storage.write_bytes(root / Before.file_name, before.to_json().encode())
        for name in (Manifest.file_name, Report.file_name):
            (root / name).unlink(missing_ok=True)
        phases = Phases(root, executor, lease=lease)
        records, report, files = _remove(phases, listed, before.report, before.manifest.files)
        lease.check()
        seal(root, report, before.manifest.model_copy(update={"files": files}))
        (root / Before.file_name).unlink()
    return Removed(records, before.report, report)


def without_listed(
    phases: Phases, report: Report, files: list[StoredFile]
) -> tuple[Report, list[StoredFile]]:
    """For a run to call before its last writes, so that it brings back nothing that was taken down."""
    listed = Takedowns.stored_in(phases.root)
    return (report, files) if listed == Takedowns() else _remove(phases, listed, report, files)[1:]


def _remove(
    phases: Phases, listed: Takedowns, report: Report, files: list[StoredFile]
) -> tuple[int, Report, list[StoredFile]]:
    """No work is reused: the files change under it, and each step can be done twice."""
    root, state = phases.root, secrets.token_hex(8)
    written = [publish(root, Takedowns.file_name, listed.to_json().encode())]
    counts = rewriting.count_listed(phases, state, files, listed)
    if not any(counts):
        return 0, summaries.with_stage(report, listed, {}), _updated(files, written)

    storage.remove(root / PHASES)  # they hold the pages' text, and vouch for the files as they were
    parts, tally, ids = rewriting.rewrite_tables(phases, state, files, listed, counts)
    written += [file for part in parts for file in part.files]
    written += rewriting.rewrite_shards(phases, state, files, ids)
    written += summaries.rewrite_insights(phases, state, report, listed, parts)
    files = _updated([file for file in files if not file.path.startswith(f"{INDEX}/")], written)
    _sweep(root, files)
    report = summaries.with_stage(report, listed, tally.under("dropped", TAKEDOWN))
    return sum(counts), summaries.recounted(report, tally, files), files


def _updated(files: list[StoredFile], written: list[StoredFile]) -> list[StoredFile]:
    return list({file.path: file for file in (*files, *written)}.values())


def _sweep(root: UPath, files: list[StoredFile]) -> None:
    """Our own work files, what killed writers left, and parts of the index that is now cut elsewhere."""
    storage.remove(root / PHASES)
    stored = {path for folder in RESULT_FOLDERS for path in storage.sizes_under(root, folder)}
    stray = stored - {file.path for file in files}
    storage.remove_files(
        root, [p for p in stray if p.endswith(storage.PARTIAL_SUFFIX) or p.startswith(f"{INDEX}/")]
    )
