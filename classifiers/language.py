"""Language identifiers, all answering in fastText's codes."""

import functools
import importlib.util
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

from classifiers.fasttext_model import FastTextModel
from classifiers.language_codes import codes_of_labels, names_a_language
from core.config import user_path
from core.errors import CrawlmillError, UsageError
from core.models import ModelFile, fetch, fetch_from_hub, models_folder

LID_URL = "https://dl.fbaipublicfiles.com/fasttext/supervised-models/lid.176.ftz"
LID_SHA256 = "8f3472cfe8738a7b6099e8e999c3cbfae0dcd15696aac7d7738a8039db603e83"
GLOTLID_REPO, GLOTLID_FILE = "cis-lmu/glotlid", "model_v3.bin"

# py3langid tells apart varieties that fastText counts as one language, so their probabilities add up.
_FASTTEXT_CODE = {
    "ary": "ar",
    "dz": "bo",
    "ext": "es",
    "gcf": "ht",
    "gcr": "ht",
    "grc": "el",
    "gug": "gn",
    "hbo": "he",
    "kik": "ki",
    "ltg": "lv",
    "pcm": "en",
    "sdh": "ckb",
    "uzs": "uz",
}
_NOT_A_LANGUAGE = "zxx"
_RUNNERS_UP = 4  # labels read beyond the best, which may be the same language in another script


class Identifier(Protocol):
    file: ModelFile

    @property
    def labels(self) -> list[str]: ...

    def probabilities(self, text: str, best: int = -1) -> dict[str, float]:
        """The likeliest languages (all, by default), best first."""


class Py3langid:
    """Needs no download. Languages that fastText lacks, such as Hausa, keep their ISO 639 codes."""

    def __init__(self) -> None:
        package = importlib.util.find_spec("py3langid")
        assert package and package.origin, "py3langid is a dependency"
        self.file = ModelFile.at(Path(package.origin).parent / "data" / "model.npz.xz", "py3langid")

    @property
    def labels(self) -> list[str]:
        return sorted(self.probabilities(""))

    def probabilities(self, text: str, best: int = -1) -> dict[str, float]:
        ranked = _load_py3langid(self.file.path).rank(text)
        coded = ((_FASTTEXT_CODE.get(label, label), p) for label, p in ranked if label != _NOT_A_LANGUAGE)
        return _summed(coded, best)


class ScriptedModel:
    """A fastText model with labels like `hin_Deva`, as GlotLID has. Its labels for noise give no language."""

    def __init__(self, model: FastTextModel, codes: dict[str, str]) -> None:
        self.file, self._model, self._codes = model.file, model, codes

    @property
    def labels(self) -> list[str]:
        return sorted(set(self._codes.values()))

    def probabilities(self, text: str, best: int = -1) -> dict[str, float]:
        ranked = self._model.probabilities(text, best if best < 0 else best + _RUNNERS_UP)
        return _summed(((self._codes[label], p) for label, p in ranked.items() if label in self._codes), best)


def _summed(coded: Iterable[tuple[str, float]], best: int) -> dict[str, float]:
    summed: dict[str, float] = {}
    for code, probability in coded:
        summed[code] = min(summed.get(code, 0.0) + probability, 1.0)
    ranked = sorted(summed.items(), key=lambda item: -item[1])
    return dict(ranked if best < 0 else ranked[:best])


@functools.cache
def _load_py3langid(path: Path) -> Any:
    from py3langid.langid import LanguageIdentifier

    return LanguageIdentifier.from_modelpath(path, norm_probs=True)


def find_identifier(model: str, offline: bool) -> Identifier:
    """`model` is "auto", "glotlid", "py3langid" or the path of a fastText model."""
    if model.lower() == "glotlid":
        return _fasttext_identifier(_glotlid(offline))
    if model.lower() == "py3langid":
        return Py3langid()
    if model.lower() != "auto":
        path = user_path(model)
        if not path.is_file():
            raise UsageError(
                f"language.model: there is no file at '{model}'. "
                "Give a fastText model's path, auto, glotlid or py3langid."
            )
        return _fasttext_identifier(ModelFile.at(path))
    for name in ("lid.176.bin", "lid.176.ftz"):
        if (path := models_folder() / name).is_file():
            return _fasttext_identifier(ModelFile.at(path))
    return Py3langid() if offline else FastTextModel(fetch("lid.176.ftz", LID_URL, LID_SHA256, offline))


def _glotlid(offline: bool) -> ModelFile:
    try:
        path = fetch_from_hub(GLOTLID_REPO, GLOTLID_FILE, offline)
    except CrawlmillError as error:
        raise type(error)(f"{error} `--set language.model=auto` does without GlotLID.") from None
    return ModelFile.at(path, f"{GLOTLID_REPO}/{GLOTLID_FILE}")


def _fasttext_identifier(file: ModelFile) -> Identifier:
    model = FastTextModel(file)
    if codes := codes_of_labels(model.labels):
        return ScriptedModel(model, codes)
    if 2 * sum(map(names_a_language, model.labels)) <= len(model.labels):
        raise UsageError(
            f"language.model: {file.path} is not a language identifier: its labels are "
            f"{', '.join(model.labels[:5])}. Name a model with labels like `hi` or `hin_Deva`."
        )
    return model
