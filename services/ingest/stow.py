"""This module takes DICOM that is pushed by STOW-RS. A file is acknowledged once it and its record are stored."""

from functools import partial
from typing import Any, NamedTuple

import msgspec
from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

from febris.services.ingest import intake
from febris.services.ingest.dicom import Header, header_of
from febris.services.ingest.fhir.body import UnreadableError
from febris.services.ingest.fhir.memory_budget import require_room
from febris.services.ingest.receiver import Receiver
from febris.services.ingest.routes import content_of, note_refusal, refuse
from febris.shared.storage.blobs import Blobs
from febris.shared.web.multipart import parts_in

MAX_FILES = 200

_NOT_SUPPORTED = 0x0122
_TRANSFER_SYNTAX_NOT_SUPPORTED = 0xC122
_NOT_UNDERSTOOD = 0xC000
_ITEM_TAG = b"\xfe\xff\x00\xe0"
_BYTES_PER_ITEM = 1500

# These are the tags of the reply, in DICOM's JSON.
_FAILED_SOP_SEQUENCE = "00081198"
_OTHER_FAILURES_SEQUENCE = "0008119A"
_FAILURE_REASON = "00081197"
_ERROR_COMMENT = "00000902"
_REFERENCED_SOP_SEQUENCE = "00081199"
_SOP_CLASS_UID = "00081150"
_SOP_INSTANCE_UID = "00081155"


class _Refusal(NamedTuple):
    """A _Refusal says why a file was not stored. Unlike an error, it has no traceback to hold the file in memory."""

    why: str
    status: int
    reason: int
    """This is DICOM's Failure Reason."""
    sop_uids: tuple[str, str] | None
    """These are the file's SOP Class and Instance UIDs, if they can be read."""


def _refusal(data: bytes, error: UnreadableError) -> _Refusal:
    from febris.shared.dicom.files import DeflatedError, sop_uids_in  # pydicom is slow to import

    reason = _NOT_SUPPORTED if error.status == 415 else _NOT_UNDERSTOOD
    if isinstance(error.__cause__, DeflatedError):
        reason = _TRANSFER_SYNTAX_NOT_SUPPORTED
    return _Refusal(str(error), error.status, reason, sop_uids_in(data))


def _element(representation: str, *values: Any) -> dict[str, Any]:
    return {"vr": representation, "Value": values}


def _files_in(content: bytes, content_type: str) -> list[bytes]:
    try:
        parts = parts_in(content, content_type, MAX_FILES)
    except ValueError as error:
        raise UnreadableError(f"The body is not DICOM as STOW-RS sends it: {error}.") from error
    if not 0 < len(parts) <= MAX_FILES:
        raise UnreadableError(f"A request must hold from 1 to {MAX_FILES} files.", 413 if parts else 400)
    require_room(_BYTES_PER_ITEM * max(data.count(_ITEM_TAG) for data in parts))
    return parts


def _save_files(parts: list[bytes], study: str | None, blobs: Blobs) -> list[Header | _Refusal]:
    """Put each acceptable file in the blob folder. Return its header, or else why it was refused."""
    found: list[Header | _Refusal] = []
    for data in parts:
        try:
            header = header_of(data)
            if study not in (None, header.study):
                raise UnreadableError("The file is of another study than the address names.")
        except UnreadableError as error:
            found.append(_refusal(data, error))
        else:
            blobs.put(data)
            found.append(header)
    return found


def _reference(sop_class: str, instance: str) -> dict[str, Any]:
    return {_SOP_CLASS_UID: _element("UI", sop_class), _SOP_INSTANCE_UID: _element("UI", instance)}


def _failure_item(refusal: _Refusal) -> dict[str, Any]:
    reference = _reference(*refusal.sop_uids) if refusal.sop_uids else {}
    return {_ERROR_COMMENT: _element("LO", refusal.why), **reference, _FAILURE_REASON: _element("US", refusal.reason)}


def _reply(stored: list[Header], failed: list[_Refusal]) -> Response:
    """Return the reply of STOW-RS: 200 if every file was stored, 202 if some were, and 409 if none was.

    As DICOM PS3.18 has it in annex I, a failure that cannot be tied to an instance is listed apart.
    """
    sequences = {
        _FAILED_SOP_SEQUENCE: [_failure_item(refusal) for refusal in failed if refusal.sop_uids],
        _REFERENCED_SOP_SEQUENCE: [_reference(header.sop_class, header.instance) for header in stored],
        _OTHER_FAILURES_SEQUENCE: [_failure_item(refusal) for refusal in failed if not refusal.sop_uids],
    }
    body = {tag: _element("SQ", *items) for tag, items in sequences.items() if items}
    if not stored:
        status = 409
    elif failed:
        status = 202
    else:
        status = 200
    return Response(msgspec.json.encode(body), status, media_type="application/dicom+json")


def stow_router(receiver: Receiver, blobs: Blobs) -> APIRouter:
    """Return the STOW-RS routes, which keep each file in `blobs` and append its header to the log."""
    router = APIRouter(prefix="/dicomweb/studies")

    async def store(request: Request, found: list[Header | _Refusal]) -> Response:
        stored = [each for each in found if isinstance(each, Header)]
        failed = [each for each in found if isinstance(each, _Refusal)]
        for header in stored:
            await receiver.take(intake.Input(receiver.now(), msgspec.json.encode(header), kind="dicom"))
        for refusal in failed:
            await note_refusal(receiver, request, refusal.status, f"A pushed file was not stored. {refusal.why}")
        return _reply(stored, failed)

    @router.post("")
    @router.post("/{study}")
    async def store_instances(request: Request) -> Response:
        """Store the DICOM files of a body of the type `multipart/related; type="application/dicom"`."""
        content_type, study = request.headers.get("content-type", ""), request.path_params.get("study")
        try:
            content = await content_of(request)
            return await receiver.pools.run_on_thread(
                len(content),
                lambda: _save_files(_files_in(content, content_type), study, blobs),
                partial(store, request),
            )
        except (UnreadableError, HTTPException) as error:
            await refuse(receiver, request, error)

    return router
