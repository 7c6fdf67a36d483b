"""From the bytes of a request or a file to its entries, within the stated limits."""

import gzip
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO

import msgspec
import numpy as np

from services.ingest.fhir.resources import READ_TYPES, Bundle, BundleEntry, Head, Request, Response

MAX_BYTES = 128 << 20
MAX_ENTRIES = 200_000
MAX_DEPTH = 100
MAX_NESTED_BUNDLES = 8
MAX_VALUES = 8_000_000
"""Counted by commas before any decoding, since a tiny value costs far more memory than its bytes."""

GZIP_MAGIC = b"\x1f\x8b"

_head = msgspec.json.Decoder(Head).decode
_bundle = msgspec.json.Decoder(Bundle).decode
_entry = msgspec.json.Decoder(BundleEntry).decode
_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = bytes(1 if byte in b"[{" else 255 if byte in b"]}" else 0 for byte in range(256))
_TYPES = {name.casefold(): name for name in ("Bundle", *READ_TYPES)}
_SPLIT_ADVICE = "Split it into smaller parts."

Json = bytes | msgspec.Raw


class UnreadableError(Exception):
    """The whole body is refused."""

    def __init__(self, cause: str, status: int = 400) -> None:
        super().__init__(cause)
        self.status = status


@dataclass(slots=True)
class Entry:
    place: str
    """Where it is in the body, for messages."""
    index: int
    """Which of the outermost Bundle's entries it is, or lies within."""
    type: str = ""
    json: Json = b""
    full_url: str = ""
    request: Request | None = None
    response: Response | None = None
    problem: str = ""


@dataclass
class Body:
    entries: list[Entry]
    bundle_type: str | None = None
    """None for anything but a Bundle."""
    size: int = 1
    """How many entries the outermost Bundle has."""
    is_notification: bool = False


def too_large() -> UnreadableError:
    return UnreadableError(f"The body is over the limit of {MAX_BYTES >> 20} MiB, zipped or not. {_SPLIT_ADVICE}", 413)


def unzipped(data: bytes) -> bytes:
    if data.startswith(GZIP_MAGIC):
        try:
            data = gzip.GzipFile(fileobj=BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise UnreadableError(f"The gzip stream is damaged: {error}.") from error
    if len(data) > MAX_BYTES:
        raise too_large()
    return data.removeprefix(BOM_UTF8)


def _check_depth(data: bytes) -> None:
    if data.count(b"{") + data.count(b"[") <= MAX_DEPTH:
        return
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    brackets = b"".join(marks.replace(b'""', b"").split(b'"', MAX_VALUES)[::2])
    steps = np.frombuffer(brackets.translate(_STEPS), np.int8)
    if steps.size and steps.cumsum(dtype=np.int32).max() > MAX_DEPTH:
        raise UnreadableError(f"The JSON is nested deeper than the limit of {MAX_DEPTH} levels.", 413)


def _check_count(count: int) -> None:
    if count > MAX_ENTRIES:
        raise UnreadableError(f"The body has more than the limit of {MAX_ENTRIES:,} entries. {_SPLIT_ADVICE}", 413)


def _check_text(data: bytes) -> None:
    start = data[:200].lstrip()
    if start.startswith(b"<"):
        raise UnreadableError("The body is XML. Febris reads FHIR as JSON or NDJSON.", 415)
    if b"\0" in start[:4]:
        raise UnreadableError("The body is UTF-16 or is not text. Save it as UTF-8 JSON.", 415)
    if not data or data.isspace():
        raise UnreadableError("The body is empty. A Subscription must send its payload, as application/fhir+json.")
    if len(data) > MAX_VALUES and data.count(b",") > MAX_VALUES:
        raise UnreadableError(f"The body has more than the limit of {MAX_VALUES:,} JSON values. {_SPLIT_ADVICE}", 413)


@lru_cache(maxsize=512)
def _type_named(text: str) -> str:
    """Empty for what cannot be a type. A misspelt Observation must not pass for a type that is not used."""
    name = _TYPES.get(text.strip().casefold(), text)
    return name if re.fullmatch(r"[A-Za-z0-9]{1,64}", name) else ""


def _flatten(entry: Entry, nesting: int) -> Iterator[Entry]:
    """The entry itself, or the entries of the Bundle that it holds."""
    try:
        entry.type = _type_named(_head(entry.json).resource_type) if entry.json else ""
        bundle = _bundle(entry.json) if entry.type == "Bundle" else None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        entry.problem, bundle = f"It is not a FHIR resource in JSON: {error}.", None
    if bundle is not None:
        yield from _entries(bundle, f"{entry.place}, ", entry.index, nesting + 1)
        return
    if entry.json and not entry.type and not entry.problem:
        entry.problem = "It has no resourceType."
    yield entry


def _entries(bundle: Bundle, prefix: str, index: int | None, nesting: int) -> Iterator[Entry]:
    if nesting > MAX_NESTED_BUNDLES:
        raise UnreadableError(f"Bundles are nested deeper than the limit of {MAX_NESTED_BUNDLES}.", 413)
    _check_count(len(bundle.entry or ()))
    numbered = list(enumerate(bundle.entry or ()))
    for number, json in (
        reversed(numbered) if bundle.type == "history" else numbered
    ):  # a history lists the newest first
        entry = Entry(f"{prefix}entry {number + 1}", number if index is None else index)
        try:
            sent = _entry(json)
        except (msgspec.ValidationError, UnicodeDecodeError) as error:
            entry.problem = f"It is not a Bundle entry: {error}."
            yield entry
            continue
        entry.json, entry.full_url = sent.resource, sent.full_url or ""
        entry.request, entry.response = sent.request, sent.response
        if len(entry.json) == 4 and bytes(entry.json) == b"null":
            entry.json = b""
        yield from _flatten(entry, nesting)


def _collected(entries: Iterator[Entry]) -> list[Entry]:
    found = []
    for entry in entries:
        found.append(entry)
        _check_count(len(found))
    return found


def _lines(data: bytes, first_line: int) -> Iterator[Entry]:
    number, end = first_line, 0
    for line in re.finditer(rb"\S[^\r\n]*", data):
        number, end = number + data.count(b"\n", end, line.start()), line.end()
        _check_depth(line[0])
        yield from _flatten(Entry(f"line {number}", 0, json=line[0]), 0)


def _ndjson(data: bytes, first_line: int) -> Body:
    return Body(_collected(_lines(data, first_line)))


def is_ndjson(data: bytes) -> bool:
    """Whether the first of several lines is a whole JSON object, which no indented JSON begins with."""
    first, _, rest = data[: 1 << 20].lstrip().partition(b"\n")
    return first.startswith(b"{") and first.rstrip().endswith(b"}") and rest.lstrip().startswith(b"{")


def is_document(data: bytes) -> bool:
    """Whether it starts as an array or as indented JSON does, whatever it is labelled."""
    return re.match(rb"\s*(\[|\{\s*\n)", data) is not None


def _of_bundle(bundle: Bundle) -> Body:
    body = Body(_collected(_entries(bundle, "", None, 1)), bundle.type or "", len(bundle.entry or ()))
    if bundle.type in ("history", "subscription-notification"):
        body.is_notification = any(
            e.index == 0 and e.type in ("Parameters", "SubscriptionStatus") for e in body.entries
        )
    for entry in body.entries if body.is_notification else ():
        if not entry.json and entry.request and entry.request.method.upper() != "DELETE":
            entry.request = Request("GET", entry.request.url)  # it is fetched, and stored as input of its own
    return body


def read_body(data: bytes, *, ndjson: bool = False, first_line: int = 1) -> Body:
    data = unzipped(data)
    _check_text(data)
    try:
        if ndjson and not is_document(data):
            return _ndjson(data, first_line)
        _check_depth(data)
        if data[:200].lstrip().startswith(b"["):
            _check_count(len(items := _array(data)))
            listed = (Entry(f"item {number + 1}", 0, json=json) for number, json in enumerate(items))
            return Body(_collected(entry for item in listed for entry in _flatten(item, 0)))
        resource_type = _type_named(_head(data).resource_type)
        if resource_type == "Bundle":
            return _of_bundle(_bundle(data))
    except UnicodeDecodeError as error:
        raise UnreadableError("The body is not UTF-8 text. Save it as UTF-8 JSON.") from error
    except RecursionError as error:
        raise UnreadableError(f"The JSON is nested deeper than the limit of {MAX_DEPTH} levels.", 413) from error
    except msgspec.DecodeError as error:
        if not ndjson and is_ndjson(data):
            return read_body(data, ndjson=True)
        raise UnreadableError(f"The body is not a FHIR resource in JSON: {error}.") from error
    if not resource_type:
        raise UnreadableError("The body is JSON but not FHIR: it has no resourceType.")
    return Body([Entry("the body", 0, resource_type, data)])
