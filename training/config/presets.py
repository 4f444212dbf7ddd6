"""Read a preset, apply --set, and check every setting."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from core.config import unknown_name, user_path
from core.errors import UsageError
from core.user_yaml import read_yaml, spelling
from training.config.rl_settings import GrpoSettings, PpoSettings, SampleSettings
from training.config.settings import DpoSettings, PretrainSettings, RewardSettings, SftSettings, TrainSettings

SETTINGS: dict[str, type[TrainSettings]] = {
    kind.stage: kind
    for kind in (PretrainSettings, SftSettings, RewardSettings, DpoSettings, PpoSettings, GrpoSettings)
}
SECTIONS = (*SETTINGS, SampleSettings.stage)
BUILT_IN = {path.stem: path for path in Path(__file__).parent.glob("data/*.yaml")}
LENGTHS = ("steps", "tokens", "epochs")  # a later one of these replaces any earlier one
DEEPEST_SETTING = 3  # as model.rope_scaling.factor
LAYOUT = "A preset has stages such as `pretrain:` or `sft:` with settings below them, and may name a `base:`."


def load_settings(stage: str, preset: str | None, overrides: Mapping[str, Any]) -> TrainSettings:
    """The keys of `overrides` are dotted, with or without the stage in front."""
    return SETTINGS[stage].parse(_values(stage, preset, overrides), stage)


def load_sample_settings(preset: str | None, overrides: Mapping[str, Any]) -> SampleSettings:
    return SampleSettings.parse(_values(SampleSettings.stage, preset, overrides), SampleSettings.stage)


def _values(stage: str, preset: str | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    values = _read(preset, stage) if preset else {}
    changes: dict[str, Any] = {}
    for key, value in overrides.items():
        for step in reversed(spelling(key).removeprefix(f"{stage}.").split(".")):
            value = {step: value}
        changes = _merged(changes, _spelled(value))
    return _changed(values, changes)


def to_yaml(settings: TrainSettings) -> bytes:
    """With every default spelled out. It is a valid preset itself."""
    stream = io.BytesIO()
    YAML(typ="rt").dump({settings.stage: settings.model_dump(mode="json")}, stream)
    return stream.getvalue()


def _read(preset: str, stage: str) -> dict[str, Any]:
    path = BUILT_IN.get(preset.strip().lower()) or user_path(preset)
    if not path.is_file():
        raise UsageError(f"{unknown_name('preset', preset, BUILT_IN)} Or give the path of a YAML file.")
    document = read_yaml(path, "preset")
    if not isinstance(document, dict):
        raise UsageError(f"{path} holds no settings. {LAYOUT}")
    sections = {spelling(key): value for key, value in document.items()}
    for key in sections.keys() - {"base", *SECTIONS}:
        raise UsageError(f"{path}: {unknown_name('key', key, ['base', *SECTIONS])} {LAYOUT}")
    if not isinstance(values := sections.get(stage) or {}, dict):
        raise UsageError(f"{path}: the settings of '{stage}' are not `key: value` pairs. {LAYOUT}")
    base = sections.get("base")
    if base is not None and not (isinstance(base, str) and spelling(base) in BUILT_IN):
        raise UsageError(f"{path}: {unknown_name('base', base if isinstance(base, str) else '', BUILT_IN)}")
    return _changed(_read(base, stage) if base else {}, _spelled(values))


def _spelled(value: Any, depth: int = DEEPEST_SETTING) -> Any:
    """The depth is bounded, as YAML's aliases can nest a small file without end."""
    if depth and isinstance(value, dict):
        return {spelling(key): _spelled(inner, depth - 1) for key, inner in value.items()}
    if depth and isinstance(value, list):
        return [_spelled(inner, depth - 1) for inner in value]
    return value


def _changed(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    if any(changes.get(key) is not None for key in LENGTHS):
        values = {key: value for key, value in values.items() if key not in LENGTHS}
    return _merged(values, changes)


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new
