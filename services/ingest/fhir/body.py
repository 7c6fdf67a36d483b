"""This module splits the bytes of a request or a file into entries, and enforces the limits on a body."""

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

from febris.services.ingest.fhir.memory_budget import OverBudgetError, current_budget, require_room
from febris.services.ingest.fhir.resources import (
    READ_TYPES,
    Bundle,
    BundleEntry,
    FlawedBundle,
    Head,
    Observation,
    Request,
    Resource,
    Response,
)
from febris.shared.web.bodies import values_in

MAX_BYTES = 128 << 20
MAX_ENTRIES = 200_000
MAX_DEPTH = 100
MAX_NESTED_BUNDLES = 8
MAX_VALUES = 8_000_000
"""Values are counted by commas before any decoding, since a tiny value costs far more memory than its bytes."""

GZIP_MAGIC = b"\x1f\x8b"

_STEP_BYTES = 1 << 20
_BULK_BYTES = 4 << 20
_BULK_VALUES = 200_000
_BYTES_PER_ITEM = 64

_decode_head = msgspec.json.Decoder(Head).decode
_decode_observation = msgspec.json.Decoder(Observation).decode
_decode_sound_bundle = msgspec.json.Decoder(Bundle).decode
_decode_flawed_bundle = msgspec.json.Decoder(FlawedBundle).decode
_begins_as_bundle = re.compile(rb'\s*\{\s*"resourceType"\s*:\s*"Bundle"').match
_decode_entry = msgspec.json.Decoder(BundleEntry).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_NOT_BRACKETS = _NOT_STRUCTURE + b'"'
_DEPTH_STEPS = bytes.maketrans(b'[{]}"', b"\x01\x01\xff\xff\x00")
"""As signed bytes, an opening bracket becomes 1, a closing one -1, and a quote 0."""
_TYPES = {name.casefold(): name for name in ("Bundle", *READ_TYPES)}
_NULL = msgspec.Raw(b"null")
_SPLIT_ADVICE = "Split it into smaller parts."

Json = bytes | msgspec.Raw


class UnreadableError(Exception):
    """An UnreadableError refuses a whole body, with the cause and the HTTP status to answer."""

    def __init__(self, cause: str, status: int = 400) -> None:
        super().__init__(cause)
        self.status = status


class BodyEntry(msgspec.Struct, gc=False):
    """This class holds one resource or request: an entry of a Bundle, a line of NDJSON, or a whole body."""

    place: str
    """This says where it is in the body, for messages, such as `entry 3` or `line 7`."""
    index: int
    """This says which of the outermost Bundle's entries it is, or lies within."""
    type: str = ""
    json: Json = b""
    full_url: str = ""
    request: Request | None = None
    response: Response | None = None
    problem: str = ""
    """If this is set, it says why nothing of the entry can be read."""
    resource: Resource | None = None
    """This is set once the JSON is decoded. Most entries are Observations, so each is first tried as one."""
    flaw: str = ""
    """This says what was wrong with a field that had to be left out."""
    is_bulk: bool = False
    """If this is set, its body is so large that the resources are decoded one at a time."""

    @property
    def method(self) -> str:
        """Return the HTTP method of the entry's request in capitals, or "" if it has no request."""
        return self.request.method.upper() if self.request else ""


@dataclass
class Body:
    """A Body is a request or a file as a flat list of entries, with any nested Bundles unpacked."""

    entries: list[BodyEntry]
    bundle_type: str | None = None
    """This is None for anything but a Bundle."""
    size: int = 1
    """This is the number of entries in the outermost Bundle."""
    is_notification: bool = False


def too_large() -> UnreadableError:
    """Return the error for a body of over MAX_BYTES."""
    return UnreadableError(f"The body is over the limit of {MAX_BYTES >> 20} MiB, zipped or not. {_SPLIT_ADVICE}", 413)


def unzipped(data: bytes) -> bytes:
    """Return data without any gzip or byte order mark. Unzipping stops at the limit, or at the budget in force."""
    budget = current_budget()
    most = budget.body_bytes if budget else MAX_BYTES
    if data.startswith(GZIP_MAGIC):
        try:
            with gzip.GzipFile(fileobj=BytesIO(data)) as stream, BytesIO() as whole:
                while whole.tell() <= most and (piece := stream.read(min(_STEP_BYTES, most + 1))):
                    whole.write(piece)
                data = whole.getvalue()
        except (OSError, EOFError, zlib.error) as error:
            raise UnreadableError(f"The gzip stream is damaged: {error}.") from error
    if len(data) > MAX_BYTES:
        raise too_large()
    if len(data) > most:
        raise OverBudgetError
    return data.removeprefix(BOM_UTF8)


def _is_deep(marks: bytes) -> bool:
    """Say whether a text of only brackets and quotes nests too deeply. Brackets between quotes do not count."""
    if len(marks) <= MAX_DEPTH:
        return False
    depth = quotes = 0
    for start in range(0, len(marks), _STEP_BYTES):
        some = marks[start : start + _STEP_BYTES]
        steps = np.frombuffer(some.translate(_DEPTH_STEPS), np.int8)
        if quotes % 2 or b'"' in some:
            quotes_so_far = (steps == 0).cumsum(dtype=np.int32) + quotes
            steps = np.where(quotes_so_far % 2 == 0, steps, 0)
            quotes += some.count(b'"')
        depths = steps.cumsum(dtype=np.int32) + depth
        if depths.max() > MAX_DEPTH:
            return True
        depth = int(depths[-1])
    return False


def _check_depth(data: bytes) -> None:
    """Refuse JSON that nests too deeply. Telling which brackets are in strings is slow, so it is done only in doubt."""
    if _is_deep(data.translate(None, _NOT_BRACKETS)):
        marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
        if _is_deep(marks):
            raise UnreadableError(f"The JSON is nested deeper than the limit of {MAX_DEPTH} levels.", 413)


def _check_count(count: int) -> None:
    if count > MAX_ENTRIES:
        raise UnreadableError(f"The body has more than the limit of {MAX_ENTRIES:,} entries. {_SPLIT_ADVICE}", 413)


def _check_text(data: bytes) -> None:
    """Refuse a body that is plainly not JSON, or that has too many values to decode."""
    start = data[:200].lstrip()
    if start.startswith(b"<"):
        raise UnreadableError("The body is XML. Febris reads FHIR as JSON or NDJSON.", 415)
    if b"\0" in start[:4]:
        raise UnreadableError("The body is UTF-16 or is not text. Save it as UTF-8 JSON.", 415)
    if not data or data.isspace():
        raise UnreadableError("The body is empty. A Subscription must send its payload, as application/fhir+json.")
    if len(data) <= _BULK_VALUES:
        return
    if (values := data.count(b",")) > MAX_VALUES:
        raise UnreadableError(f"The body has more than the limit of {MAX_VALUES:,} JSON values. {_SPLIT_ADVICE}", 413)
    require_room(values * _BYTES_PER_ITEM)  # each may be an entry, and entries can be counted only once they are listed


def _type_named(text: str) -> str:
    """Return a resourceType as FHIR spells it, or "" for what cannot be one.

    Case and spaces are mended, since a misspelt Observation must not pass for a type that is not used.
    """
    return _short_type_named(text) if len(text) < 1000 else ""


@lru_cache(maxsize=512)
def _short_type_named(text: str) -> str:
    name = _TYPES.get(text.strip().casefold(), text)
    return name if re.fullmatch(r"[A-Za-z0-9]{1,64}", name) else ""


def _bundle(json: Json) -> Bundle | FlawedBundle:
    try:
        return _decode_sound_bundle(json)
    except (msgspec.ValidationError, UnicodeDecodeError):
        return _decode_flawed_bundle(json)


def _identify(entry: BodyEntry) -> None:
    """Set an entry's type. An Observation is decoded by the way, unless it is part of bulk."""
    if not entry.is_bulk:
        try:
            observation = _decode_observation(entry.json)
        except (msgspec.ValidationError, UnicodeDecodeError):
            pass
        else:
            if observation.resource_type == "Observation":
                entry.type, entry.resource = "Observation", observation
            else:
                entry.type = _type_named(observation.resource_type)
            return
    entry.type = _type_named(_decode_head(entry.json).resource_type)


def _flatten(entry: BodyEntry, nesting: int, found: list[BodyEntry]) -> None:
    """Add the entry itself, or the entries of the Bundle that it holds."""
    if entry.json:
        try:
            _identify(entry)
            if entry.type == "Bundle":
                _unpack(_bundle(entry.json), found, outer=entry, nesting=nesting + 1, is_bulk=entry.is_bulk)
                return
            if not entry.type:
                entry.problem = "It has no resourceType."
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            entry.problem = f"It is not a FHIR resource in JSON: {error}."
    found.append(entry)


def _unpack(
    bundle: Bundle | FlawedBundle, found: list[BodyEntry], *, outer: BodyEntry | None, nesting: int, is_bulk: bool
) -> None:
    """Add a Bundle's entries to `found`. `outer` is the entry that holds the Bundle, or None if it is the body."""
    if nesting > MAX_NESTED_BUNDLES:
        raise UnreadableError(f"Bundles are nested deeper than the limit of {MAX_NESTED_BUNDLES}.", 413)
    _check_count(len(found) + len(bundle.entry or ()))
    numbered: list[tuple[int, BundleEntry | msgspec.Raw]] = list(enumerate(bundle.entry or ()))
    if bundle.type == "history":  # it lists the newest first
        numbered.reverse()
    prefix = f"{outer.place}, " if outer else ""
    for number, sent in numbered:
        place = f"{prefix}entry {number + 1}"
        index = outer.index if outer else number
        try:
            sent = sent if isinstance(sent, BundleEntry) else _decode_entry(sent)
        except (msgspec.ValidationError, UnicodeDecodeError) as error:
            found.append(BodyEntry(place, index, problem=f"It is not a Bundle entry: {error}."))
            continue
        json: Json = b"" if sent.resource == _NULL else sent.resource
        entry = BodyEntry(place, index, "", json, sent.full_url or "", sent.request, sent.response)
        entry.is_bulk = is_bulk
        _flatten(entry, nesting, found)
    _check_count(len(found))


def _listed(entries: Iterator[BodyEntry], is_bulk: bool) -> Body:
    found: list[BodyEntry] = []
    for entry in entries:
        entry.is_bulk = is_bulk
        _flatten(entry, 0, found)
        _check_count(len(found))
    return Body(found)


def _lines(data: bytes, first_line: int) -> Iterator[BodyEntry]:
    for number, line in enumerate(BytesIO(data if b"\n" in data else data.replace(b"\r", b"\n")), first_line):
        if not line.isspace():
            _check_depth(line)
            yield BodyEntry(f"line {number}", 0, json=line.strip())


def is_ndjson(data: bytes) -> bool:
    """Say whether the first of several lines is a whole JSON object, which no indented JSON begins with."""
    first, _, rest = data[: 1 << 20].lstrip().partition(b"\n")
    return first.startswith(b"{") and first.rstrip().endswith(b"}") and rest.lstrip().startswith(b"{")


def is_document(data: bytes) -> bool:
    """Say whether data starts as an array or as indented JSON does, whatever it is labelled."""
    return re.match(rb"\s*(\[|\{\s*\n)", data) is not None


def _of_bundle(bundle: Bundle | FlawedBundle, is_bulk: bool) -> Body:
    entries: list[BodyEntry] = []
    _unpack(bundle, entries, outer=None, nesting=1, is_bulk=is_bulk)
    is_notification = bundle.type in ("history", "subscription-notification") and any(
        entry.index == 0 and entry.type in ("Parameters", "SubscriptionStatus") for entry in entries
    )
    if is_notification:
        for entry in entries:
            if not entry.json and entry.request and entry.method != "DELETE":
                entry.request = Request("GET", entry.request.url)  # it is fetched, and stored as input of its own
    return Body(entries, bundle.type or "", size=len(bundle.entry or ()), is_notification=is_notification)


def read_body(data: bytes, *, ndjson: bool = False, first_line: int = 1) -> Body:
    """Split a resource, a Bundle, an array or NDJSON into entries. Raise UnreadableError if it is none of them."""
    data = unzipped(data)
    _check_text(data)
    is_bulk = len(data) > _BULK_BYTES or (len(data) > _BULK_VALUES and values_in(data) > _BULK_VALUES)
    try:
        if ndjson and not is_document(data):
            return _listed(_lines(data, first_line), is_bulk)
        _check_depth(data)
        if data[:200].lstrip().startswith(b"["):
            _check_count(len(items := _decode_array(data)))
            return _listed((BodyEntry(f"item {n + 1}", 0, json=json) for n, json in enumerate(items)), is_bulk)
        resource_type = "Bundle" if _begins_as_bundle(data) else _type_named(_decode_head(data).resource_type)
        if resource_type == "Bundle":
            return _of_bundle(_bundle(data), is_bulk)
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
    return Body([BodyEntry("the body", 0, resource_type, data)])
