"""FHIR files and folders, as bodies that are each within the limits."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from services.ingest.fhir.body import (
    GZIP_MAGIC,
    MAX_BYTES,
    UnreadableError,
    is_document,
    is_ndjson,
    too_large,
    unzipped,
)
from shared.errors import FebrisError

_SUFFIXES = (".json", ".ndjson", ".jsonl")
_BYTES_PER_PART = 2 << 20


@dataclass(frozen=True)
class Part:
    data: bytes
    ndjson: bool
    first_line: int
    stored_bytes: int
    """How much of the file on disk it took, for showing progress."""


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def find_files(paths: Sequence[Path]) -> list[Path]:
    """A file that is named is always read. In a folder, only those whose names say JSON, and none that is hidden."""
    found = []
    for path in paths:
        if not path.exists():
            raise FebrisError(f"{path} does not exist.")
        if not path.is_dir():
            found.append(path)
            continue
        visible = (p for p in path.rglob("*") if not any(part.startswith(".") for part in p.relative_to(path).parts))
        inside = sorted(file for file in visible if _suffix(file) in _SUFFIXES and not file.is_dir())
        if not inside:
            raise FebrisError(f"{path} holds no .json or .ndjson file, gzipped or not.")
        found += inside
    return found


def parts_of(path: Path) -> Iterator[Part]:
    """NDJSON of any length is cut between lines; JSON comes whole. Raises UnreadableError."""
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
            data = unzipped(stream.read(_BYTES_PER_PART))
            if is_document(data) or (_suffix(path) not in _SUFFIXES[1:] and not is_ndjson(data)):
                data += stream.read(MAX_BYTES + 1)
                if len(data) > MAX_BYTES:
                    raise too_large()
                yield Part(data, False, 1, path.stat().st_size)
                return
            line, done = 1, 0
            while data := data + stream.readline(MAX_BYTES + 1):
                if len(data) > MAX_BYTES:
                    raise too_large()
                position = file.tell() if file.seekable() else 0
                if not data.isspace():
                    yield Part(data, True, line, position - done)
                line, done, data = line + data.count(b"\n"), position, stream.read(_BYTES_PER_PART)
    except (OSError, EOFError, zlib.error) as error:
        raise UnreadableError(f"The file cannot be read: {getattr(error, 'strerror', None) or error}.") from error
