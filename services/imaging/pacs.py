"""This module fetches a study's nuclear medicine series by DICOMweb, from the configured PACS and no other."""

from collections.abc import Iterator
from contextlib import closing

import httpx
import msgspec

from febris.shared.dicom.elements import BadDicomError
from febris.shared.dicom.requests import MAX_FILE_BYTES, is_uid
from febris.shared.web.client import cause_of, http_client
from febris.shared.web.deadlines import MOST_BYTES, TooLongError
from febris.shared.web.multipart import parts_in

MOST_SERIES = 24
CALL_SECONDS = 20

_FILES = 'multipart/related; type="application/dicom"; transfer-syntax=*'
_SERIES_UID_TAG = "0020000E"


class NotYetError(Exception):
    """A NotYetError says that the PACS is away, or does not have the study yet. It holds no patient data."""


def _get(client: httpx.Client, url: str, accept: str) -> tuple[bytes, str]:
    """Return a reply's body and its content type."""
    headers = {"Accept": accept, "Accept-Encoding": "identity"}
    try:
        response = client.get(url, headers=headers, extensions={MOST_BYTES: MAX_FILE_BYTES})
    except TooLongError as error:
        raise BadDicomError(f"A series is over the limit of {MAX_FILE_BYTES >> 20} MiB.") from error
    except httpx.RequestError as error:
        raise NotYetError(f"The PACS cannot be reached ({cause_of(error)}).") from error
    if not response.is_success:
        raise NotYetError(f"The PACS answered {response.status_code}.")
    return response.content, response.headers.get("content-type", "")


def _nuclear_medicine_series(client: httpx.Client, series_url: str) -> list[str]:
    """Return the UIDs of a study's nuclear medicine series, in order."""
    try:
        body, _ = _get(client, f"{series_url}?Modality=NM", "application/dicom+json")
        listed = msgspec.json.decode(body or b"[]")
        return sorted(filter(is_uid, (str(each[_SERIES_UID_TAG]["Value"][0]) for each in listed)))
    except (ValueError, LookupError, TypeError, BadDicomError) as error:
        raise NotYetError("The PACS's list of series cannot be read.") from error


def files_of(study: str, url: str, token: str | None) -> Iterator[bytes | BadDicomError]:
    """Yield each nuclear medicine file of a study, or an error in place of a series that is over a limit.

    A study may also hold a CT, which is left where it is. NotYetError is raised where a later try may do better.
    """
    base = f"{url.rstrip('/')}/studies/{study}/series"
    with closing(http_client(token, CALL_SECONDS)) as client:
        series = _nuclear_medicine_series(client, base)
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
