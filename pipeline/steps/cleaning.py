"""Free the space of a finished run's work files."""

from upath import UPath

from core import storage
from core.formats.manifest import Manifest
from core.formats.status import LEASE
from core.full_disk import FullDiskError, naming_a_full_disk
from core.lease import Lease, is_held
from pipeline.tasks.parcel import MODELS
from pipeline.tasks.phases import PHASES


def clean(root: UPath) -> int:
    """Gives the bytes freed. The result stays whole, but a rerun with other settings starts from nothing."""
    Manifest.load(root)  # before the lease, which would write into any folder
    try:
        return _clean(root)
    except FullDiskError:  # the lease needs a little room too
        sizes = storage.sizes_under(root, PHASES)
        if is_held(root / LEASE) or not sizes:
            raise
    largest = max(sizes, key=sizes.__getitem__)
    storage.remove_files(root, [largest])
    return sizes[largest] + _clean(root)


def _clean(root: UPath) -> int:
    freed = 0
    with naming_a_full_disk(root.path), Lease(root / LEASE):
        Manifest.load(root)
        for folder in (PHASES, MODELS):
            freed += sum(storage.sizes_under(root, folder).values())
            storage.remove(root / folder)
    return freed
