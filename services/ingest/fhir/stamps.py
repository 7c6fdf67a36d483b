"""This module reads what tells one version of a resource from another."""

from xxhash import xxh3_64_hexdigest

from febris.services.ingest.fhir.body import Json


def version_number(version_id: str | int, etag: str) -> int | None:
    """Return `meta.versionId`, or else the ETag, if it is a whole number that fits in 64 bits."""
    text = str(version_id) or etag.removeprefix("W/").strip('"')
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None


def content_digest(json: Json, number: int | None, updated: float | None) -> str:
    """Return the hash of a version's content. Where no stamp orders versions, a resend's layout does not change it."""
    return xxh3_64_hexdigest(json if number or updated else bytes(json).translate(None, b" \t\r\n"))
