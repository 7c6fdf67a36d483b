"""Serves the page of one assessment: to a reader, to an evaluator of a silent model, and behind a card's link."""

import asyncio
from base64 import b64encode
from contextlib import suppress

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from febris.services.publish import explanation
from febris.services.publish.amendments import Amendments
from febris.services.publish.course import Causes, stretches
from febris.services.publish.overrides import feedback_lines
from febris.services.publish.plain_words import PlainWords
from febris.services.publish.rendering import HEADERS, Renderer
from febris.services.publish.sources import Sources
from febris.services.publish.versions import Version
from febris.shared.errors import FebrisError
from febris.shared.inert import inert
from febris.shared.inference.stored import CARD_FILE, stamped
from febris.shared.modelling.assessment import Lane, Revision
from febris.shared.modelling.registry import Registry
from febris.shared.storage.blobs import PICTURES, Blobs
from febris.shared.web.access import LINKS, SILENT

_NO_SUCH = "There is no such assessment."
_LAPSED = "This link has lapsed or is not valid. Open the patient in the EHR again for a new one."


class AssessmentPage:
    """An AssessmentPage shows one assessment with its course and its inputs, and its model's report."""

    def __init__(self, sources: Sources, renderer: Renderer) -> None:
        self._sources, self._renderer = sources, renderer

    def _in_lane(self, assessment_id: str, lane: Lane) -> Version | None:
        version = self._sources.ledger.current(assessment_id)
        if version and version.revision.lane is lane and version.revision.model in self._sources.specs:
            return version
        return None

    def _report(self, revision: Revision) -> bytes | None:
        with suppress(FebrisError, OSError):
            folder = Registry(self._sources.settings.home).folder(revision.model, revision.version)
            return stamped((folder / CARD_FILE).read_bytes(), revision.version)
        return None

    def _build(self, assessment_id: str, path: str, alone: bool, lane: Lane) -> tuple[Response, list[str]]:
        """Return the page, and the patients whom it discloses."""
        sources, warning = self._sources, self._renderer.warning()
        if (version := self._in_lane(assessment_id, lane)) is None:
            return self._renderer.render("message.html", 404, message=_NO_SUCH, alone=alone), []
        revision, report = version.revision, self._report(version.revision)
        if path.endswith("/report") and report:
            return HTMLResponse(inert(report.decode(errors="replace")), headers=HEADERS), []
        course, chart = sources.ledger.course(version), sources.lookup.chart(revision.patient, sources.clock())
        spec, amendments = sources.specs[revision.model], Amendments(chart, sources.fact_words)
        has_cuts = bool(sources.settings.of_model(spec.settings).cuts_in_words())
        picture = Blobs(sources.settings.home / PICTURES).get(revision.assessment.picture or "")
        response = self._renderer.render(
            "assessment.html",
            warning=warning,
            revision=revision,
            alone=alone,
            refresh=None if alone else sources.settings.page_refresh_seconds,
            plain=PlainWords(sources, revision.patient, chart),
            plot=stretches(course.points, sources.clock()),
            course=course,
            changes=Causes(chart, amendments, spec.needs, has_cuts=has_cuts).rows(course.changes),
            inputs=explanation.inputs(revision, chart, sources.fact_words, amendments.is_corrected),
            picture=picture and b64encode(picture).decode(),
            report=report and f"{path}/report",
            feedback=feedback_lines(sources.ledger, version),
        )
        return response, [revision.patient]

    async def _give(self, request: Request, assessment_id: str, lane: Lane = Lane.LIVE, holder: str = "") -> Response:
        """Answer with the page, and audit the read. `holder` is whom a card's link was made for."""
        response, patients = await asyncio.to_thread(self._build, assessment_id, request.url.path, bool(holder), lane)
        if patients:
            # The trail must not hold an address that still opens.
            action = f"GET /assessments/{assessment_id}" if holder else ""
            await self._sources.audit.record(request, patients, holder, action)
        return response

    def router(self) -> APIRouter:
        """Return the routes of the page."""
        router = APIRouter(default_response_class=HTMLResponse)

        @router.get("/assessments/{assessment_id}")
        @router.get("/assessments/{assessment_id}/report")
        async def assessment(request: Request, assessment_id: str) -> Response:
            return await self._give(request, assessment_id)

        @router.get(SILENT + "/{assessment_id}")
        @router.get(SILENT + "/{assessment_id}/report")
        async def silent_assessment(request: Request, assessment_id: str) -> Response:
            return await self._give(request, assessment_id, Lane.SILENT)

        @router.get(LINKS + "{token}")
        @router.get(LINKS + "{token}/report")
        async def linked(request: Request, token: str) -> Response:
            if (opened := await asyncio.to_thread(self._sources.links.opened, token)) is None:
                return self._renderer.render("message.html", 403, message=_LAPSED, alone=True, warning="")
            return await self._give(request, opened[0], holder=f"link for {opened[1]}")

        return router
