"""Serves the page on which a nurse marks one row of a worklist as followed up, and stores the marks."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from msgspec.structs import replace

from febris.services.publish import follow_up_form, follow_ups, worklists
from febris.services.publish.follow_up_form import Form, Ticket
from febris.services.publish.follow_ups import Progress
from febris.services.publish.sources import Sources
from febris.shared.config.settings import Right
from febris.shared.modelling.assessment import FollowUp, Mark, Revision
from febris.shared.runtime.messages import encode
from febris.shared.storage.ports import Message, Topic
from febris.shared.web.access import FOLLOW_UPS, caller_of, client_of, has_right
from febris.shared.web.forms import guard_form
from febris.shared.worklists.worklist import Row, Worklist

MOST_MARKS = 100
"""One result may be marked so many times."""
LEDGER_WAIT_SECONDS = 5.0
_POLL_SECONDS = 0.02

_NO_SUCH = "There is no such result on this list."
_NOT_OURS = "Nothing was stored. This form was not given to you for this result. Open it again from the list."
_LAPSED = "Nothing was stored, because the form was open for too long. Check the result, and save it again."
_USED = "Nothing was stored, because this mark has been undone. To make it anew, save it again."
_FULL = f"Nothing was stored, because a result can be marked only {MOST_MARKS} times."
_NO_SUCH_MARK = "Nothing was undone, because there is no such mark."
_CATCHING_UP = "It is stored. The lists are behind, and will show it when they have caught up."


@dataclass(frozen=True)
class _Result:
    """A _Result is what one follow-up page is about."""

    worklist: Worklist
    subject: str
    address: str
    revision: Revision
    """A mark is stored as a note on this assessment, under its patient."""
    row: Row | None
    """This is None if the result has left the list."""
    progress: Progress


def _refusal(result: _Result, form: Form, ticket: Ticket, entry: FollowUp) -> tuple[int, str] | None:
    """Return the status and the reason with which a genuine form is shown again, or None if it can be stored."""
    marks = result.progress.marks
    if entry.time > ticket.until:
        return 403, _LAPSED
    if form.undo:
        return None if any(mark.id == form.undo for mark in marks) else (409, _NO_SUCH_MARK)
    if problem := form.problem() if ticket.digest else _NO_SUCH:
        return 400, f"Nothing was stored. {problem}"
    if result.progress.undoing_of(entry.id):
        return 409, _USED
    return (409, _FULL) if len(marks) >= MOST_MARKS else None


def _entry(result: _Result, form: Form, ticket: Ticket, person: str, now: float) -> FollowUp:
    """Return what a form asks to have stored. Its id is the same if the form is sent twice, as by a double click.

    `person` is the caller's verified name, if they have one.
    """
    said = ["undo", form.undo] if form.undo else [ticket.nonce, form.outcome, form.note, form.name]
    entry = FollowUp(
        id=sha256(encode(said)).hexdigest()[:32],
        subject=result.subject,
        number=1 + max((each.number for each in result.progress.entries), default=0),
        time=now,
        client=ticket.client,
        name=person,
        is_name_verified=bool(person),
    )
    if form.undo:
        return replace(entry, undoes=form.undo)
    return replace(entry, digest=ticket.digest or "", outcome=form.outcome, note=form.note, name=person or form.name)


class FollowUpPage:
    """The FollowUpPage shows one result with its marks and a form. It never reloads, so a note is not lost."""

    def __init__(self, sources: Sources, render: Callable[..., Response]) -> None:
        """Answer from `sources`. `render` takes a template's name, a status and the template's values."""
        self._sources, self._render = sources, render
        self._worklists = {
            worklist.name: (spec.name, worklist) for spec in sources.specs.values() for worklist in spec.worklists
        }

    def _find(self, name: str, assessment_id: str, subject: str) -> _Result | None:
        """Return the result at an address. The assessment only names the patient, and may have been replaced since."""
        sources = self._sources
        if name not in self._worklists or (version := sources.ledger.current(assessment_id)) is None:
            return None
        model, worklist = self._worklists[name]
        patient = sources.lookup.survivor(version.revision.patient) or version.revision.patient
        rows = worklists.rows_of(sources, model, worklist, only=patient)
        named = zip(rows, follow_ups.subjects_of(name, rows), strict=True)
        row, subjects = next(((each, names) for each, names in named if subject in names), (None, [subject]))
        progress = Progress(follow_ups.entries_of(sources, patient, subjects), follow_ups.digest_of(row))
        address = follow_ups.address_of(name, assessment_id, subject)
        return _Result(worklist, subject, address, row.revision if row else version.revision, row, progress)

    async def _message(self, status: int, message: str, heading: str = "Not available") -> Response:
        return await asyncio.to_thread(self._render, "message.html", status, message=message, heading=heading)

    def _page(self, request: Request, result: _Result, status: int, form: Form, problem: str) -> Response:
        sources, token = self._sources, None
        if has_right(request, Right.FOLLOW_UP):
            client, digest = client_of(request), result.progress.digest
            token = follow_up_form.new_token(sources.links, client, result.address, digest, sources.clock())
        response = self._render(
            "follow_up_page.html",
            status,
            here=result.worklist.name,
            worklist=result.worklist,
            revision=result.revision,
            rows=[result.row._replace(progress=result.progress)] if result.row else [],
            progress=result.progress,
            address=result.address,
            token=token,
            form=form,
            problem=problem,
            limits=follow_up_form,
        )
        return guard_form(response)

    async def _show(self, request: Request, result: _Result, form: Form, status: int, problem: str) -> Response:
        response = await asyncio.to_thread(self._page, request, result, status, form, problem)
        await self._sources.audit.record(request, [result.revision.patient], action=f"GET {result.address}")
        return response

    async def _store(self, request: Request, result: _Result, entry: FollowUp) -> None:
        """Append an entry to the log, together with its line in the audit trail, which has none of its text."""
        noted = replace(result.revision, mark=Mark.FOLLOW_UP, follow_up=entry)
        action = f"undo follow-up {entry.undoes}" if entry.undoes else f"mark follow-up {entry.id}"
        change = Message(Topic.ASSESSMENTS, noted.patient, encode(noted))
        await self._sources.audit.record(
            request, [noted.patient], action=f"{action} at {result.address}", changes=[change]
        )

    async def _has_reached_ledger(self, patient: str, entry: FollowUp) -> bool:
        """Wait until the ledger has an entry. Every replica reads that one ledger, and so will then show it."""
        deadline = time.monotonic() + LEDGER_WAIT_SECONDS
        while all(each.id != entry.id for each in await asyncio.to_thread(self._sources.ledger.follow_ups, [patient])):
            if time.monotonic() >= deadline:
                return False
            await asyncio.sleep(_POLL_SECONDS)
        return True

    async def _take(self, request: Request, result: _Result, form: Form, ticket: Ticket) -> Response:
        if person := caller_of(request).person:
            form = form._replace(name="")
        entry = _entry(result, form, ticket, person, self._sources.clock())
        if refused := _refusal(result, form, ticket, entry):
            return await self._show(request, result, form, *refused)
        if all(each.id != entry.id for each in result.progress.entries):
            await self._store(request, result, entry)
            if not await self._has_reached_ledger(result.revision.patient, entry):
                return await self._message(202, _CATCHING_UP, "Saved")
        # Whoever marked a result that has changed or gone meanwhile must see that, and not just the list.
        stays = entry.undoes or entry.digest != result.progress.digest
        return RedirectResponse(result.address if stays else f"/worklists/{result.worklist.name}", 303)

    def router(self) -> APIRouter:
        """Return the routes that show the page and take its forms."""
        router, path = APIRouter(), FOLLOW_UPS + "{worklist}/{assessment_id}/{subject}"

        @router.get(path)
        async def follow_up(request: Request, worklist: str, assessment_id: str, subject: str) -> Response:
            result = await asyncio.to_thread(self._find, worklist, assessment_id, subject)
            if result is None or not (result.row or result.progress.entries):
                return await self._message(404, _NO_SUCH)
            return await self._show(request, result, Form(), 200, "")

        @router.post(path)
        async def mark_or_undo(request: Request, worklist: str, assessment_id: str, subject: str) -> Response:
            form, address = await follow_up_form.read_form(request), request.url.path
            links, client = self._sources.links, client_of(request)
            if (
                ticket := await asyncio.to_thread(follow_up_form.ticket_in, links, form.token, client, address)
            ) is None:
                return await self._message(403, _NOT_OURS)
            if (result := await asyncio.to_thread(self._find, worklist, assessment_id, subject)) is None:
                return await self._message(404, _NO_SUCH)
            return await self._take(request, result, form, ticket)

        return router
