"""Fetching a study's nuclear medicine series by DICOMweb, from the configured PACS and no other."""

from collections.abc import Iterator
from contextlib import closing

import httpx
import msgspec

from shared.dicom.files import BadDicomError
from shared.dicom.requests import MAX_FILE_BYTES, is_uid
from shared.web.client import http_client
from shared.web.multipart import parts_in

MOST_SERIES = 24

_FILES = 'multipart/related; type="application/dicom"; transfer-syntax=*'


class NotYetError(Exception):
    """The PACS is away, or does not have the study yet. The message holds no patient data."""


def _get(client: httpx.Client, url: str, accept: str) -> tuple[bytes, str]:
    content = bytearray()
    try:
        with client.stream("GET", url, headers={"Accept": accept, "Accept-Encoding": "identity"}) as response:
            if not response.is_success:
                raise NotYetError(f"The PACS answered {response.status_code}.")
            for chunk in response.iter_raw():
                content += chunk
                if len(content) > MAX_FILE_BYTES:
                    raise BadDicomError(f"A series is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
    except httpx.RequestError as error:
        raise NotYetError(f"The PACS cannot be reached ({type(error).__name__}).") from error
    return bytes(content), response.headers.get("content-type", "")


def files_of(study: str, url: str, token: str | None) -> Iterator[bytes | BadDicomError]:
    """A study may also hold a CT, which is left where it is."""
    base = f"{url.rstrip('/')}/studies/{study}/series"
    with closing(http_client(token, timeout_seconds=20)) as client:
        try:
            listed = msgspec.json.decode(_get(client, f"{base}?Modality=NM", "application/dicom+json")[0] or b"[]")
            series = sorted(filter(is_uid, (str(each["0020000E"]["Value"][0]) for each in listed)))
        except (ValueError, LookupError, TypeError, BadDicomError) as error:
            raise NotYetError("The PACS's list of series cannot be read.") from error
        if not series:
            raise NotYetError("The PACS has no nuclear medicine series of this study.")
        if len(series) > MOST_SERIES:
            yield BadDicomError(f"The study has more than the limit of {MOST_SERIES} series.")
            return
        for each in series:
            try:
                yield from parts_in(*_get(client, f"{base}/{each}", _FILES))
            except BadDicomError as error:
                yield error
            except ValueError as error:
                raise NotYetError(f"The PACS's reply cannot be read: {error}.") from error
