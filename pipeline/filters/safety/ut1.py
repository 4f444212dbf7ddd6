"""Blocklists in UT1's layout: a folder for each category, with the files `domains` and `urls`."""

import gzip
import re
import tarfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self

from core.config import unknown_name
from core.errors import UsageError
from core.models import ModelFile
from core.user_files.compression import DAMAGE
from core.user_files.text import BadFile, blocks, decoded
from pipeline.filters.safety.blocklists import ALL_BELOW, Blocklist, host_and_rest, url_key
from pipeline.filters.safety.list_files import MAX_CHARACTERS

_LIST = re.compile(r"(domains|urls)(?:\.\d+)?(?:\.gz)?")  # mirrors split or compress the largest
_PLAIN = re.compile(r"[a-z0-9_-][a-z0-9_.-]*+(?<!\.)")
_LAYOUT = "Give blacklists.tar.gz, or the folder in which adult/domains lies."


@dataclass(frozen=True)
class Ut1:
    """Its lists are taken as published: a line that is no domain or URL matches nothing."""

    files: tuple[ModelFile, ...]  # the lists, or one archive
    members: tuple[str, ...] = ()  # the archive's lists

    @classmethod
    def at(cls, place: Path, categories: Sequence[str]) -> Self:
        with _errors_named(place):
            if place.is_dir():
                paths = [str(path) for pattern in ("*/*", "*/*/*") for path in place.glob(pattern)]
                lists = map(Path, _chosen(paths, {}, categories, place))
                return cls(tuple(ModelFile.at(path, f"{path.parent.name}/{path.name}") for path in lists))
            with tarfile.open(place) as archive:
                paths = [member.name for member in archive if member.isfile()]
                links = {Path(m.name).name: Path(m.linkname).name for m in archive if m.issym()}
            return cls((ModelFile.at(place),), _chosen(paths, links, categories, place))

    def load(self) -> Blocklist:
        """A URL stands for all below it too."""
        blocklist = Blocklist(
            (
                [line if _PLAIN.fullmatch(line) else _host(line) for line in lines]
                for lines in self._blocks("domains")
            ),
            ([url_key(*host_and_rest(line)) + ALL_BELOW for line in lines] for lines in self._blocks("urls")),
        )
        if self.files and not blocklist:
            raise UsageError(f"url.blocklist: {self.files[0].path} has no entry in url.categories.")
        return blocklist

    def _blocks(self, kind: str) -> Iterator[list[str]]:
        names = self.members or [file.name for file in self.files]
        wanted = {name for name in names if PurePosixPath(name).name.startswith(kind)}
        for file in self.files:
            with _errors_named(file.path), file.path.open("rb") as stream:
                if file.name in wanted:
                    yield from _blocks_of(file.name, stream)
                elif self.members and wanted:
                    with tarfile.open(fileobj=stream) as archive:
                        for member in archive:
                            if member.name in wanted and (content := archive.extractfile(member)):
                                yield from _blocks_of(member.name, content)


def _chosen(
    paths: Collection[str], links: dict[str, str], categories: Sequence[str], place: Path
) -> tuple[str, ...]:
    """A category may be a link to another, as `porn` is to `adult`."""
    by_category: dict[str, list[str]] = {}
    for path in sorted(paths):
        if _LIST.fullmatch(PurePosixPath(path).name):
            by_category.setdefault(PurePosixPath(path).parent.name.lower(), []).append(path)
    by_category |= {link: by_category[target] for link, target in links.items() if target in by_category}
    if not by_category:
        raise UsageError(f"url.blocklist: {place} has no category. {_LAYOUT}")
    for name in categories:
        if name.lower() not in by_category:
            raise UsageError(f"url.categories: {unknown_name('category', name, by_category)}")
    return tuple(sorted({path for name in categories for path in by_category[name.lower()]}))


def _blocks_of(path: str, stream: IO[bytes]) -> Iterator[list[str]]:
    unpacked: Any = gzip.GzipFile(fileobj=stream) if path.endswith(".gz") else stream
    for text in blocks(decoded(unpacked, errors="replace"), MAX_CHARACTERS, _LAYOUT):
        yield [line for line in map(str.strip, text.split("\n")) if line and line[0] != "#"]


def _host(line: str) -> str:
    """A stray page must not block its whole host."""
    host, rest = host_and_rest(line)
    return line if rest.strip("/") else host


@contextmanager
def _errors_named(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UsageError(f"url.blocklist: {path} does not exist. {_LAYOUT}") from None
    except BadFile as fault:
        raise UsageError(f"url.blocklist: a list in {path}{fault}") from None
    except (*DAMAGE, EOFError, UnicodeError, tarfile.TarError):
        raise UsageError(f"url.blocklist: {path} is damaged, unreadable or no archive. {_LAYOUT}") from None
