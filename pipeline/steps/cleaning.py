"""Free the space of a finished run's work files."""

from upath import UPath

from core import storage
from core.formats.manifest import Manifest
from core.formats.status import LEASE
from core.lease import Lease
from pipeline.tasks.parcel import MODELS
from pipeline.tasks.phases import PHASES


def clean(root: UPath) -> int:
    """Gives the bytes freed. The result stays whole, but a rerun with other settings starts from nothing."""
    Manifest.load(root)  # before the lease, which would write into any folder
    freed = 0
    with Lease(root / LEASE):
        Manifest.load(root)
        for folder in (PHASES, MODELS):
            freed += sum(storage.sizes_under(root, folder).values())
            storage.remove(root / folder)
    return freed
