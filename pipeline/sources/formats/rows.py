"""Read the rows of JSONL and Parquet files."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

from core.errors import RunError
from core.user_files.bad_rows import BadRow, NotUtf8, TooLarge
from core.user_files.json_rows import CutShort, Unfinished, json_rows
from core.user_files.text import BadFile, decoded
from pipeline.sources import streams
from pipeline.sources.formats import bodies
from pipeline.sources.records import Record
from pipeline.sources.settings import ReadSettings
from pipeline.sources.uris import is_http

HTML_FIELD, ID_FIELD, NESTED_FIELD = "html", "id", "metadata"
LABELS = ("language", "domain", "line_kinds", "source_name")
MAX_FIELDS_NAMED = 30
_REASONS: dict[type, str] = {NotUtf8: "not_utf8", TooLarge: "too_large"}
BATCH_BYTES, MAX_BATCH_ROWS = 4 << 20, 256


def read_jsonl(chunks: Iterator[bytes], name: str, settings: ReadSettings) -> Iterator[Record]:
    stream = streams.as_stream(streams.decompressed(chunks, name))
    try:
        yield from _json_records(json_rows(decoded(stream), settings.max_bytes), name, settings)
    except CutShort as cut:
        raise streams.cut_file(name, f"inside line {cut.line:,}") from None
    except BadFile as fault:
        raise RunError(f"{name}{fault}") from None
    except UnicodeError:
        raise streams.cut_file(name, "inside a character of UTF-16") from None


def _json_records(
    rows: Iterable[tuple[int, int, Any]], name: str, settings: ReadSettings
) -> Iterator[Record]:
    fields: dict[str, None] = {}
    first_fault, any_row, any_text = "", False, False
    for number, size, row in rows:
        if isinstance(row, dict):
            record = _record(row, number, settings)
            any_row, any_text = True, any_text or record.reason != "no_text_field"
            if not any_text and len(fields) < MAX_FIELDS_NAMED:
                fields.update(dict.fromkeys(row))
            yield record
        elif isinstance(row, Unfinished):
            raise CutShort(number)
        else:
            if not isinstance(row, TooLarge) and not first_fault:
                first_fault = f"row {number:,}: {row if isinstance(row, BadRow) else 'it is not an object'}"
            yield Record(number, size, reason=_REASONS.get(type(row), "bad_json"))
    if first_fault and not any_row:
        raise RunError(f"{name} is not JSONL; {first_fault}. Write one JSON object on each line.")
    if any_row and not any_text:
        raise _no_text(name, fields, settings)


def read_parquet(
    uri: str, name: str, settings: ReadSettings, share: float = 1.0, labelled: bool = False
) -> Iterator[Record]:
    """The first `share` of the rows. `labelled` takes over the LABELS that a run gave its documents."""
    import pyarrow as pa

    # Parquet is read from its end, and one whole download is kinder to a server than many ranges.
    with streams.temporary_copy(uri, settings) if is_http(uri) else streams.open_seekable(uri) as stream:
        try:
            yield from _parquet_records(stream, name, settings, share, LABELS if labelled else ())
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            stream.seek(0)
            if stream.read(4) != b"PAR1":
                raise RunError(
                    f"{name} is not a Parquet file. Check its name and where it came from."
                ) from None
            stream.seek(-4, 2)
            if stream.read(4) != b"PAR1" or stream.tell() == 4:
                raise streams.cut_file(name, "before its Parquet footer") from None
            raise RunError(f"{name} is damaged ({str(error).strip()}). Copy or download it again.") from None


def _parquet_records(
    stream: IO[bytes], name: str, settings: ReadSettings, share: float, labels: tuple[str, ...]
) -> Iterator[Record]:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
    schema = file.schema_arrow
    wanted = [
        settings.text_field,
        settings.url_field,
        settings.date_field,
        HTML_FIELD,
        ID_FIELD,
        NESTED_FIELD,
        *labels,
    ]
    names = {_spelled(part) for field in wanted for part in (field, field.partition(".")[0])}
    columns = [column for column in schema.names if _spelled(column) in names]
    number, any_text = 0, False
    for group in range(file.num_row_groups):
        about = file.metadata.row_group(group)
        rows = min(max(BATCH_BYTES * about.num_rows // (about.total_byte_size + 1), 1), MAX_BATCH_ROWS)
        for batch in file.iter_batches(rows, [group], columns, use_threads=False):
            for row in _python_rows(batch):
                if number >= share * file.metadata.num_rows:
                    return
                record = _record(row, number, settings)
                for label in labels:
                    setattr(record, label, row.get(label))
                number, any_text = number + 1, any_text or record.reason != "no_text_field"
                yield record
    if file.metadata.num_rows and not any_text:
        raise _no_text(name, schema.names, settings)


def _python_rows(batch: Any) -> list[dict]:
    try:
        return batch.to_pylist()
    except (ValueError, OverflowError):  # a string that is not UTF-8, or a date out of range
        named = list(zip(batch.schema.names, batch.columns, strict=True))
        return [{name: _python_value(column[row]) for name, column in named} for row in range(len(batch))]


def _python_value(scalar: Any) -> Any:
    try:
        return scalar.as_py()
    except UnicodeDecodeError as error:
        return error.object
    except (ValueError, OverflowError):
        return None


def _record(row: dict, offset: int, settings: ReadSettings) -> Record:
    record = Record(
        offset,
        url=_label(_field(row, settings.url_field)),
        date=bodies.utc_date(_field(row, settings.date_field)),
        source_id=_label(_member(row, ID_FIELD)),
    )
    text = None if settings.text_field == HTML_FIELD else _field(row, settings.text_field)
    html = _member(row, HTML_FIELD) if settings.text_field in ("text", HTML_FIELD) else None
    if isinstance(text, bytes):
        try:
            text = text.decode()
        except UnicodeDecodeError:
            record.size, record.reason = len(text), "not_utf8"
            return record
    if isinstance(text, str) and (text or not html):
        return bodies.with_text(record, text, settings.max_bytes)
    if isinstance(html, str):
        # Decoded already, so a charset that the page declares no longer holds.
        html, record.content_type = bodies.without_surrogates(html).encode(), "text/html; charset=utf-8"
    if isinstance(html, bytes):
        return bodies.with_html(record, html, settings.max_bytes)
    record.reason = "no_text_field"
    return record


def _field(row: dict, name: str) -> Any:
    """By its name, by a dotted path, or under `metadata`, where datatrove and Dolma keep URLs."""
    if (value := _member(row, name)) is not None:
        return value
    value = row
    for step in name.split(".") if "." in name else (NESTED_FIELD, name):
        value = _member(value, step) if isinstance(value, dict) else None
    return value


def _member(row: dict, name: str) -> Any:
    """LAION and spreadsheets write `TEXT` and `URL`."""
    if name in row:
        return row[name]
    name = _spelled(name)
    return next((value for key, value in row.items() if _spelled(key) == name), None)


def _spelled(name: str) -> str:
    return name.strip().lower()


def _label(value: Any) -> str | None:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if value is None or isinstance(value, dict | list):
        return None
    return bodies.without_surrogates(str(value)).strip() or None


def _no_text(name: str, fields: Iterable[str], settings: ReadSettings) -> RunError:
    found = bodies.without_surrogates(", ".join(field[:60] for field in list(fields)[:MAX_FIELDS_NAMED]))
    return RunError(
        f"{name} has no row with text in the field '{settings.text_field}'. Its fields: {found or 'none'}. "
        "Name the right one with --set read.text_field=NAME."
    )
