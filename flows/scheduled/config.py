"""The service's config file."""

import contextlib
import os
import re
import zoneinfo
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import httpx
import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr
from upath import UPath

from core import storage
from core.config import Settings, listed, user_path
from core.errors import UsageError
from core.user_yaml import read_yaml, spelling

WEBHOOK_VARIABLE = "CRAWLMILL_WEBHOOK"
SNAPSHOT_ID = re.compile(r"CC-MAIN(-\d+)+", re.ASCII)
LAYOUT = "A service's config is `key: value` pairs, and needs at least `out: FOLDER`."


def next_tick(cron: str, timezone: str) -> datetime:
    from prefect._vendor.croniter import croniter  # the dialect that the server will use

    return croniter(cron, datetime.now(UTC).astimezone(zoneinfo.ZoneInfo(timezone))).get_next(datetime)


def _cron(value: str) -> str:
    from prefect.client.schemas.schedules import CronSchedule

    cron = " ".join(value.split())
    try:
        next_tick(CronSchedule(cron=cron).cron, "UTC")
    except ValueError:
        raise ValueError('not a cron line that ever comes due. "0 3 * * *" is 03:00 each day') from None
    return cron


def _timezone(value: str) -> str:
    known = {name.lower(): name for name in ("UTC", *zoneinfo.available_timezones())}
    if value.lower() not in known:
        raise ValueError("unknown time zone. Name one as UTC or Europe/Berlin")
    return known[value.lower()]


def _snapshot(value: str) -> str:
    if not SNAPSHOT_ID.fullmatch(value.upper()):
        raise ValueError("not a snapshot's id, such as CC-MAIN-2025-05")
    return value.upper()


def _dotted(value: Any) -> Any:
    """`gopher: {min_words: 20}` means `gopher.min_words: 20`."""
    if not isinstance(value, dict):
        return value
    pairs: list[tuple[Any, Any]] = []
    for key, inner in value.items():
        nested = isinstance(inner, dict) and "." not in str(key)
        pairs += [(f"{key}.{name}", one) for name, one in inner.items()] if nested else [(key, inner)]
    return dict(pairs)


Text = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(listed)]
Cron = Annotated[Text, AfterValidator(_cron)]
Port = Annotated[int, Field(ge=0, lt=1 << 16)]


class Section(Settings):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, values: Any) -> Any:
        """A key left empty takes its default, unless null has a meaning of its own there."""
        if not isinstance(values, dict):
            raise ValueError(f"expected `key: value` pairs, with keys among {', '.join(cls.model_fields)}")
        spelled = {spelling(key): value for key, value in values.items()}
        for key in spelled:
            if sum(spelling(other) == key for other in values) > 1:
                raise ValueError(f"'{key}' is given twice. Keep one")
        defaulted = cls.model_fields.keys() - {"dashboard"}
        return {key: value for key, value in spelled.items() if value is not None or key not in defaulted}


class DashboardSettings(Section):
    host: Text = "127.0.0.1"
    port: Port = 8787
    allow_hosts: Texts = Field([])


class PrefectSettings(Section):
    """Of the service's own server. PREFECT_API_URL replaces it."""

    port: Port = 4200
    folder: Text | None = None


class TrainSettings(Section):
    preset: Text
    schedule: Cron | None = None  # None follows the curation's
    sft: Text | None = None
    dpo: Text | None = None
    ranks: int | None = Field(None, ge=1)
    out: Text | None = None


class ServiceConfig(Section):
    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    out: Text
    name: Text = ""  # of the deployments
    mirror: Text | None = None
    schedule: Cron = "0 3 * * *"
    timezone: Annotated[Text, AfterValidator(_timezone)] = "UTC"
    since: Annotated[Text, AfterValidator(_snapshot)] | None = None
    recipe: Text = "llama3"
    set: Annotated[dict[str, Any], BeforeValidator(_dotted)] = Field({})
    only: Annotated[Texts, Field(min_length=1)] | None = None
    skip: Texts = Field([])
    limit: int | None = Field(None, ge=1)
    workers: int | None = Field(None, ge=1)
    offline: bool = False
    max_failed_files: int = Field(0, ge=0)
    dedup: Annotated[Literal["incremental", "per_snapshot"], BeforeValidator(spelling)] = "incremental"
    against: Texts = Field([])
    clean: bool = False
    webhook: Any = None  # checked apart, as a refused value is shown; a SecretStr once loaded
    dashboard: DashboardSettings | None = DashboardSettings()
    prefect: PrefectSettings = PrefectSettings()
    train: TrainSettings | None = None

    _file: Path = pydantic.PrivateAttr()

    @property
    def root(self) -> UPath:
        return storage.locate(self.out)

    @property
    def file(self) -> Path:
        return self._file

    @contextlib.contextmanager
    def as_working_directory(self) -> Iterator[None]:
        """So that a recipe, a preset and the paths in them and in `set` start from the config file too."""
        with contextlib.chdir(self._file.parent):
            yield


def load_config(path: str | os.PathLike[str]) -> ServiceConfig:
    """Opens no other file. `Series.check` goes on to the recipe, the mirror and the training."""
    file = user_path(str(path)).absolute()
    if not file.is_file():
        raise UsageError(f"{path} is not a file. Name the service's config, such as service.yaml.")
    document = read_yaml(file, "config")
    if not isinstance(document, dict):
        raise UsageError(f"{path} holds no settings. {LAYOUT}")
    try:
        given = ServiceConfig.parse(document, "")
        config = _with_absolute_paths(given, file.parent)
        config = config.model_copy(update={"name": _name(config), "webhook": _webhook(given.webhook)})
    except UsageError as error:
        raise UsageError(f"{path}: {str(error).lstrip('.: ')}") from None
    config._file = file
    return config


def _with_absolute_paths(config: ServiceConfig, folder: Path) -> ServiceConfig:
    def place(name: str | None) -> str | None:
        return name if name is None or "://" in name else os.path.normpath(folder / user_path(name))

    def placed(section: Settings, *keys: str) -> Any:
        return section.model_copy(update={key: place(getattr(section, key)) for key in keys})

    return placed(config, "out", "mirror").model_copy(
        update={
            "against": [place(name) for name in config.against],
            "prefect": placed(config.prefect, "folder"),
            "train": config.train and placed(config.train, "sft", "dpo", "out"),
        }
    )


def _name(config: ServiceConfig) -> str:
    """Prefect refuses some characters, and cuts a name that ends in `.py`."""
    if not re.fullmatch(r"[\w-]*", config.name):
        raise UsageError(f"name: use letters, digits, - and _ (got {config.name!r}).")
    return config.name or re.sub(r"[^\w-]", "-", config.out.rstrip("/").rpartition("/")[2]) or "crawlmill"


def _webhook(given: Any) -> SecretStr | None:
    url = str(given or os.environ.get(WEBHOOK_VARIABLE, "")).strip()
    if not url:
        return None
    with contextlib.suppress(httpx.InvalidURL, UnicodeError):
        address = httpx.URL(url)
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 1 << 16:
            return SecretStr(url)
    raise UsageError(f"{'webhook' if given else WEBHOOK_VARIABLE}: give a URL with its http:// or https://.")
