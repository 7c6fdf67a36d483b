"""Serves the pages. They are rendered here and load nothing from elsewhere, and each read of a patient is audited."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from febris.services.publish import patient_page, worklists
from febris.services.publish.assessment_page import AssessmentPage
from febris.services.publish.follow_up_page import FollowUpPage
from febris.services.publish.paging import Paging, page_number
from febris.services.publish.rendering import Renderer
from febris.services.publish.sources import Sources
from febris.services.publish.units import UnitFilter
from febris.shared.chart.facts import DIRECTORY
from febris.shared.chart.numbers import looks_private
from febris.shared.web.access import SET_ASIDE_RECORDS, SILENT, denials
from febris.shared.web.outcomes import Json

Typed = Annotated[str, Query(max_length=600)]
Fill = Callable[[UnitFilter, int], worklists.ListPage]
Built = tuple[Response, Iterable[str]]
"""This is a rendered page, with the patients whom it discloses."""


class Pages:
    """Pages renders the worklists, the page of a patient and the feed's health, and gathers the other pages' routes."""

    def __init__(
        self, sources: Sources, renderer: Renderer, feed: Callable[[], Json], own_systems: Callable[[], list[str]]
    ) -> None:
        """Render from `sources`. `own_systems` gives the systems of the site's record numbers."""
        self._sources, self._feed, self._own_systems = sources, feed, own_systems
        self._refresh = sources.settings.page_refresh_seconds
        self._renderer = renderer
        self._worklists = [(spec.name, worklist) for spec in sources.specs.values() for worklist in spec.worklists]

    def _list(self, name: str, template: str, fill: Fill, unit: str, number: int) -> Built:
        units = UnitFilter(self._sources, unit)
        warning, page = self._renderer.warning(), fill(units, number)
        page.paging.require_in_range()
        response = self._renderer.render(
            template, warning=warning, page=page, rows=page.rows, units=units, here=name, refresh=self._refresh
        )
        return response, [row.revision.patient for row in page.rows]

    def _patient(self, asked: str) -> Built:
        sources, warning = self._sources, self._renderer.warning()
        matches = sources.lookup.search(asked, self._own_systems()) if asked else []
        response = self._renderer.render(
            "patient.html",
            404 if asked and not matches else 200,
            warning=warning,
            refresh=self._refresh if matches else None,
            patients=[patient_page.summary_of(sources, match) for match in matches],
            is_blank=not asked,
            asked="" if looks_private(asked) else asked,
        )
        return response, [match.patient for match in matches]

    def _health(self, number: int) -> Built:
        sources = self._sources
        report: Json = self._feed() | {"freshness": sources.freshness, "refresh": self._refresh}
        paging = Paging(number, max(len(report[name]) for name in ("refusals", "causes", "codes")))
        paging.require_in_range()
        modes = {name: sources.modes_of(spec).in_words(with_keys=False) for name, spec in sources.specs.items()}
        return self._renderer.render(
            "feed.html", here="feed", paging=paging, modes=modes, denials=denials(), **report
        ), ()

    def set_aside_router(self, listed: Callable[[str, int | None], Json | None]) -> APIRouter:
        """Return the route of the records that are set aside for one cause. `listed` gives a page of them."""
        router = APIRouter(default_response_class=HTMLResponse)

        @router.get(SET_ASIDE_RECORDS + "{cause_id}")
        async def set_aside(
            request: Request, cause_id: str, before: Annotated[int | None, Query(ge=1)] = None
        ) -> Response:
            if (found := await asyncio.to_thread(listed, cause_id, before)) is None:
                return self._renderer.render(
                    "message.html", 404, message="Nothing is set aside for this cause any more."
                )
            # The read is audited even where no row could be placed with a patient.
            await self._sources.audit.record(request, {each.holder for each in found["records"]} - {DIRECTORY})
            return self._renderer.render("set_aside.html", here="feed", **found)

        return router

    async def _give(self, request: Request, build: Callable[[], Built]) -> Response:
        response, patients = await asyncio.to_thread(build)
        if patients:
            await self._sources.audit.record(request, patients)
        return response

    def router(self) -> APIRouter:
        """Return the routes of the pages, with one for each worklist that a model offers."""
        router = APIRouter(default_response_class=HTMLResponse)
        router.include_router(FollowUpPage(self._sources, self._renderer.render).router())
        router.include_router(AssessmentPage(self._sources, self._renderer).router())

        def add_list(path: str, name: str, template: str, fill: Fill) -> None:
            @router.get(path, name=name)
            async def worklist(request: Request, page: str = "1", unit: Typed = "") -> Response:
                return await self._give(request, lambda: self._list(name, template, fill, unit, page_number(page)))

        add_list("/", "current", "current.html", partial(worklists.current_assessments, self._sources))
        add_list(SILENT, "silent", "silent.html", partial(worklists.silent_assessments, self._sources))
        for model, offered in self._worklists:
            fill = partial(worklists.model_worklist, self._sources, model, offered)
            add_list(f"/worklists/{offered.name}", offered.name, f"worklists/{offered.name}.html", fill)

        @router.get("/patients")
        async def patient(request: Request, number: Typed = "") -> Response:
            return await self._give(request, lambda: self._patient(number.strip()))

        @router.get("/feed")
        async def feed(request: Request, page: str = "1") -> Response:
            return await self._give(request, lambda: self._health(page_number(page)))

        return router
