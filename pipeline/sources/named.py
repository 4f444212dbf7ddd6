"""Add the files of the named sources, such as books or an encyclopedia, to a run's inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from core.errors import UsageError
from pipeline.sources.records import InputFile
from pipeline.sources.resolve import Inputs
from pipeline.sources.settings import NamedSource
from pipeline.sources.uris import shown


def with_named_sources(
    web: Inputs, sources: Mapping[str, NamedSource], resolve: Callable[[Sequence[str]], Inputs]
) -> Inputs:
    """A file that is an INPUT as well is read once, as its source's."""
    named: dict[str, InputFile] = {}
    size = listed = 0
    by_snapshot = dict(web.by_snapshot)
    for name, source in sources.items():
        if not source.inputs:
            continue
        found = resolve(source.inputs)
        size, listed = size + found.estimated_bytes, listed + found.files_listed
        for snapshot, paths in found.by_snapshot.items():
            by_snapshot[snapshot] = by_snapshot.get(snapshot, []) + paths
        for file in found.files:
            if other := named.get(file.uri):
                raise UsageError(
                    f"{shown(file.uri)} is in the sources '{other.source_name}' and '{name}'. Keep it in one."
                )
            named[file.uri] = replace(file, path=f"{name}:{file.path}", source_name=name)
    twice = [file for file in web.files if file.uri in named]
    return replace(
        web,
        files=[*(file for file in web.files if file.uri not in named), *named.values()],
        estimated_bytes=web.estimated_bytes + size - sum(file.size or 0 for file in twice),
        files_listed=web.files_listed + listed - len(twice),
        by_snapshot=by_snapshot,
    )
