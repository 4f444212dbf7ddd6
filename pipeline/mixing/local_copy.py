"""Bring a run's shards from object storage to a disk, where a trainer can memory-map them."""

from pathlib import Path

from upath import UPath

from core import storage
from core.errors import UsageError
from core.formats.insights import INSIGHTS
from core.formats.ledger import DOCUMENTS, INDEX, LEDGER
from core.formats.manifest import Manifest

MARK = ".copy-of-a-run"


def check_place(folder: Path) -> None:
    if folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / MARK).exists()):
        raise UsageError(
            f"the shards would be copied to {folder}, which has other files. Choose another --train-out."
        )


def copy_shards(root: UPath, folder: Path) -> None:
    """The manifest arrives last. Files that the copy's own manifest vouches for are not fetched again."""
    manifest, copy = Manifest.load(root), storage.locate(folder)
    check_place(folder)
    storage.write_bytes(copy / MARK, b"")
    earlier = (storage.read_json(copy / Manifest.file_name) or {}).get("files", [])
    held = {(file["path"], file["sha256"]) for file in earlier}
    (copy / Manifest.file_name).unlink(missing_ok=True)
    for file in manifest.files:
        target = storage.inside(copy, file.path)
        is_held = (file.path, file.sha256) in held and target.is_file() and target.stat().st_size == file.size
        if not is_held and file.path.split("/")[0] not in (DOCUMENTS, LEDGER, INSIGHTS, INDEX):
            storage.copy(root / file.path, target)
    storage.write_bytes(copy / Manifest.file_name, manifest.to_json().encode())
