"""The model files and word lists that a run depends on."""

import hashlib
import os
import re
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Self

import platformdirs

from core.config import user_path
from core.errors import CrawlmillError, RunError, UsageError
from core.full_disk import full_disk_error

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_TIMEOUT_SECONDS, _ABANDONED_SECONDS = 10, 600


@dataclass(frozen=True)
class ModelFile:
    """The report gives its name, and its checksum is part of the run's fingerprint."""

    name: str
    path: Path
    sha256: str

    @classmethod
    def at(cls, path: Path, name: str | None = None) -> Self:
        with path.open("rb") as stream:
            checksum = hashlib.file_digest(stream, "sha256").hexdigest()
        return cls(name or path.name, path.resolve(), checksum)


def models_folder() -> Path:
    """Where downloaded models are kept."""
    chosen = os.environ.get("CRAWLMILL_MODELS")
    return user_path(chosen) if chosen else platformdirs.user_cache_path("crawlmill") / "models"


def fetch(name: str, url: str, sha256: str, offline: bool) -> ModelFile:
    """The file `name` of the models folder, downloaded first if it is absent."""
    path = models_folder() / name
    if not path.is_file():
        if offline:
            raise UsageError(_not_fetched(name, url, path))
        _download(url, path, sha256)
    found = ModelFile.at(path)
    if found.sha256 != sha256:
        raise UsageError(
            f"{path} has the checksum {found.sha256}, not {sha256}. Delete it, and it is downloaded again."
        )
    return found


def _download(url: str, path: Path, sha256: str) -> None:
    import httpx

    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_downloads(path.parent)
        try:
            with (
                httpx.stream("GET", url, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as response,
                partial.open("wb") as stream,
            ):
                if not response.is_success:
                    raise RunError(_failed(path.name, url, path, f"HTTP {response.status_code}"))
                stream.writelines(response.iter_bytes())
            if ModelFile.at(partial).sha256 != sha256:
                raise RunError(_failed(path.name, url, path, "its checksum is not the pinned one"))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except (httpx.HTTPError, OSError) as error:
        failed = RunError(_failed(path.name, url, path, str(error) or type(error).__name__))
        raise full_disk_error(error, path.parent) or failed from None


def _remove_abandoned_downloads(folder: Path) -> None:
    """Of killed runs. A live one writes, or times out."""
    for partial in folder.glob(".*.part"):
        with suppress(OSError):
            if partial.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                partial.unlink()


def is_hub_id(name: str) -> bool:
    """Whether `name` has the form `repo`, `owner/repo` or `owner/repo/file`."""
    return _HUB_ID.fullmatch(name) is not None


def fetch_from_hub(repo: str, name: str, offline: bool, beside: Collection[str] = ()) -> Path:
    """The file `name` of a Hugging Face repository, downloaded first if it is absent.

    Those of the files `beside` that the repository has arrive first, so that the main file's
    presence means that all is there and no request is needed.
    """
    return fetch_first_from_hub(repo, [name], offline, beside)


def fetch_first_from_hub(
    repo: str, names: Sequence[str], offline: bool, beside: Collection[str] = ()
) -> Path:
    """Like `fetch_from_hub`, for the first of `names` that the repository has."""
    folder = _hub_folder(repo)
    for name in names:
        if (folder / name).is_file():
            return folder / name
    with _hub(repo, names[0], offline) as hub:
        listed = hub.list_repo_files(repo)
        if not (present := [name for name in names if name in listed]):
            raise UsageError(
                f"{repo} on Hugging Face has no {' or '.join(names)}. It has: {', '.join(listed[:20])}."
            )
        for wanted in [*(other for other in beside if other in listed), present[0]]:
            hub.hf_hub_download(repo, wanted, local_dir=folder)
    return folder / present[0]


def fetch_only_file_from_hub(repo: str, suffixes: tuple[str, ...], offline: bool) -> Path:
    """The one file of a Hugging Face repository that ends in one of `suffixes`."""
    # Recorded, because the folder may also hold files of this repository that were asked for by name.
    record = _hub_folder(repo) / f".only{''.join(suffixes)}.txt"
    if record.is_file() and (name := record.read_text()):
        return fetch_from_hub(repo, name, offline)
    kind = " or ".join(suffixes)
    with _hub(repo, f"the {kind} file", offline) as hub:
        names = [name for name in hub.list_repo_files(repo) if name.endswith(suffixes)]
    if not names:
        raise UsageError(f"{repo} on Hugging Face has no {kind} file. Name a repository that has one.")
    if len(names) > 1:
        raise UsageError(f"{repo} has several {kind} files: {', '.join(names)}. Name one, as {repo}/FILE.")
    path = fetch_from_hub(repo, names[0], offline)
    record.write_text(names[0])
    return path


def _hub_folder(repo: str) -> Path:
    return models_folder() / "hub" / repo


@contextmanager
def _hub(repo: str, name: str, offline: bool) -> Iterator[ModuleType]:
    """The hub's client, with its telemetry off and its errors turned into ours."""
    source, folder = f"{repo} on Hugging Face", _hub_folder(repo)
    if offline:
        raise UsageError(_not_fetched(name, source, folder))
    import huggingface_hub
    from huggingface_hub import constants, errors

    constants.HF_HUB_DISABLE_TELEMETRY = True  # the variable of that name is read only at import
    try:
        yield huggingface_hub
    except CrawlmillError:
        raise
    except errors.GatedRepoError:
        raise UsageError(f"{source} is gated. Accept its terms there, then set HF_TOKEN.") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise UsageError(
            f"'{repo}' is neither a path here nor a repository on Hugging Face. "
            "Check its spelling; a private repository needs HF_TOKEN."
        ) from None
    except Exception as error:  # the client's HTTP library, and so its errors, differ between versions
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise full_disk_error(error, folder) or RunError(_failed(name, source, folder, cause)) from None


def _failed(name: str, source: str, place: Path, cause: str) -> str:
    return (
        f"could not download {name} from {source}: {cause}. Try again, put the file at {place} yourself "
        "(CRAWLMILL_MODELS moves that folder), or run with --offline, which needs no download."
    )


def _not_fetched(name: str, source: str, place: Path) -> str:
    return (
        f"{name} from {source} is not at {place}, and --offline fetches nothing. "
        "Put it there, give the path of a copy, or run once without --offline."
    )
