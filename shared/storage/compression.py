"""This module compresses the state's values for a store that keeps them in memory.

A value is too short to compress by itself, but most of it is field names, stock sentences, and its own row's key. So
DEFLATE is given all those as a preset dictionary. `typical_values.json` has, for each table, values with their ids left
out. It is part of the stored format: DEFLATE refers back from the dictionary's end, so values may be added at the head
of the file, and nothing else in it may change. A model may still change its words freely, at the cost of some bytes.
"""

import json
import zlib
from pathlib import Path

import msgspec

_RAW_DEFLATE = -14
"""This asks for a window of 16 KB, with no header or checksum."""
_MEMORY_LEVEL = 5  # A higher one takes longer to set up than a value takes to compress.
_UNDECODABLE = b"\xc1"
"""No MessagePack begins with this byte."""


def _read_dictionaries() -> dict[str, bytes]:
    dictionaries: dict[str, bytes] = {}
    for group in json.loads(Path(__file__).with_name("typical_values.json").read_bytes()):
        for table in group["tables"]:
            dictionaries[table] = dictionaries.get(table, b"") + b"".join(map(msgspec.msgpack.encode, group["values"]))
    return dictionaries


DICTIONARIES = _read_dictionaries()


def _dictionary(table: str, key: str, field: str) -> bytes:
    return DICTIONARIES.get(table, b"") + f"{key} {field}".encode(errors="replace")


def compressed(table: str, key: str, field: str, value: bytes) -> bytes:
    """Return a value as it is stored at this place. An empty one stays empty."""
    if not value:
        return value
    deflater = zlib.compressobj(wbits=_RAW_DEFLATE, memLevel=_MEMORY_LEVEL, zdict=_dictionary(table, key, field))
    return deflater.compress(value) + deflater.flush()


def decompressed(table: str, key: str, field: str, stored: bytes) -> bytes:
    """Return the value that is stored at this place. For a damaged one, return bytes that its reader cannot decode."""
    if not stored:
        return stored
    inflater = zlib.decompressobj(_RAW_DEFLATE, _dictionary(table, key, field))
    try:
        value = inflater.decompress(stored)
    except zlib.error:
        return _UNDECODABLE
    return value if inflater.eof else _UNDECODABLE
