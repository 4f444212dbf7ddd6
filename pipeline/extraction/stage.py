"""The stage that gives every row its `text` and `line_kinds`."""

from importlib import metadata, util
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from core.extras import require
from core.models import ModelFile
from pipeline.extraction.page import ExtractSettings, PageLimitError, admit, main_text, to_utf8
from pipeline.extraction.plain import guess_line_kinds
from pipeline.extraction.scoring.scorer import BUNDLED
from pipeline.sources.records import PDF_TYPE
from pipeline.stage import Outcome, Reason, Stage


class Extract(Stage[ExtractSettings]):
    """Pages are reduced to their main text, and PDF files to all of theirs. Ready texts pass unchanged."""

    name = "extract"
    version = 2
    settings_type = ExtractSettings
    reasons = (
        Reason("too_large", "the page is too large to parse", setting="max_bytes"),
        Reason("too_many_elements", "the page has too many elements", setting="max_elements"),
        Reason("too_many_blocks", "the page has too many text blocks", setting="max_blocks"),
        Reason("too_deep", "elements are nested too deeply", setting="max_depth"),
        Reason("too_complex", "the markup would take too long to parse", setting="max_parse_steps"),
        Reason("no_text", "no main text"),
        Reason("pdf_encrypted", "the PDF file needs a password, or forbids copying its text"),
        Reason("pdf_damaged", "the PDF file cannot be read"),
        Reason("pdf_truncated", "the PDF file lacks its end"),
        Reason("pdf_too_large", "the PDF file has too many pages or too much content"),
        Reason("pdf_no_text", "the PDF file has only pictures, as a scan does"),
        Reason("pdf_unreadable", "the PDF file's fonts do not say which letters they draw"),
    )

    def __init__(self, settings: ExtractSettings, offline: bool = False) -> None:
        super().__init__(settings, offline)
        if settings.engine == "crawlmill":
            self.files.append(ModelFile.at(BUNDLED, "crawlmill block scorer"))
            return
        require("trafilatura", "extract.engine=trafilatura")
        self.files.append(_release_of("trafilatura", "__init__.py"))

    def expect_pdfs(self) -> None:
        require("pdf", "read.pdf")
        self.files.append(_release_of("pypdfium2", "version.json"))

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        rows = zip(batch["html"], batch["content_type"].to_pylist(), batch["url"].to_pylist(), strict=True)
        results = [self._extract(html.as_py(), content_type, url) for html, content_type, url in rows]
        texts, kinds, reasons = (pa.array([result[n] for result in results], pa.string()) for n in range(3))
        texts = pc.coalesce(texts, batch["text"], "")
        if kinds.null_count:
            kinds = pc.coalesce(kinds, guess_line_kinds(pc.if_else(kinds.is_null(), texts, "")))
        is_blank = pc.or_(pc.equal(texts, ""), pc.utf8_is_space(texts))
        reasons = pc.coalesce(reasons, pc.if_else(is_blank, "no_text", pa.scalar(None, pa.string())))
        return Outcome(reasons, {"text": texts, "line_kinds": kinds})

    def _extract(
        self, html: bytes | None, content_type: str | None, url: str | None
    ) -> tuple[str | None, str | None, str | None]:
        """The text, the line kinds and the reason, each None where this step does not give it."""
        if html is None:
            return None, None, None
        try:
            if content_type == PDF_TYPE:
                from pipeline.extraction.pdf.text import pdf_text

                return pdf_text(html), None, None
            page = to_utf8(html, content_type, url)
            if self.settings.engine == "crawlmill":
                return *main_text(page, self.settings.min_score, self.settings), None
            admit(page, self.settings)
        except PageLimitError as error:
            return "", None, str(error)
        import trafilatura

        text = trafilatura.extract(
            page.decode(errors="replace"), url=url, include_comments=False, deduplicate=False
        )
        return text or "", None, None


def _release_of(package: str, version_file: str) -> ModelFile:
    """The file states the version, so another release changes the run's fingerprint."""
    spec = util.find_spec(package)
    assert spec and spec.origin
    return ModelFile.at(Path(spec.origin).with_name(version_file), f"{package} {metadata.version(package)}")
