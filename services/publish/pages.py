"""Serves the pages. They are rendered here, run no script and load nothing, and each read of a patient is audited."""

import asyncio
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property, partial
from typing import Annotated, Any
from urllib.parse import urlencode

import jinja2
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from febris.services.publish import follow_ups, wording, worklists
from febris.services.publish.assessment_page import AssessmentPage
from febris.services.publish.follow_up_page import FollowUpPage
from febris.services.publish.sources import Sources
from febris.services.publish.units import UnitFilter
from febris.shared.chart.facts import DIRECTORY
from febris.shared.chart.numbers import shown_name
from febris.shared.chart.time import MONTH, moment
from febris.shared.inert import inert
from febris.shared.modelling.assessment import Revision, in_percent
from febris.shared.modelling.modes import SWITCHED_OFF, Mode
from febris.shared.runtime.lookup import key_called
from febris.shared.web.access import SET_ASIDE_RECORDS, SILENT, denials
from febris.shared.web.markup import with_code
from febris.shared.web.outcomes import Json

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

Page = Annotated[int, Query(ge=1, le=1_000_000)]
Unit = Annotated[str, Query(max_length=600)]
Fill = Callable[[UnitFilter, int], worklists.ListPage]
Built = tuple[Response, Iterable[str]]
"""This is a rendered page, with the patients whom it discloses."""


def _age(months: float) -> str:
    if months < 2:
        return f"{max(0, int(months * 30.4))} days"
    return f"{int(months)} months" if months < 24 else f"{int(months / 12)} years"


class Pages:
    """Pages renders the worklists, the page of an assessment or a patient, and the feed's health."""

    def __init__(self, sources: Sources, feed: Callable[[], Json], names_for: Callable[[str], list[str]]) -> None:
        """Render from `sources`. `names_for` gives the identifiers that a record number may stand for."""
        self._sources, self._feed, self._names_for = sources, feed, names_for
        self._worklists = [(spec.name, worklist) for spec in sources.specs.values() for worklist in spec.worklists]

    @cached_property
    def _templates(self) -> jinja2.Environment:
        offered = {f"worklists/{each.name}.html": each.template.read_text("utf-8") for _, each in self._worklists}
        loader = jinja2.ChoiceLoader([jinja2.PackageLoader("febris.services.publish"), jinja2.DictLoader(offered)])
        templates = jinja2.Environment(
            loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
        )
        templates.filters |= {
            "time": self._time,
            "percent": in_percent,
            "with_code": with_code,
            "who": self._who,
            "address": self._address,
            "where": self._where,
            "urgency": self._sources.urgency,
        }
        templates.filters |= {"verdict": wording.verdict_in_words, "figure": wording.figure}
        templates.globals["coverage_of"] = partial(worklists.coverage_of, self._sources)
        templates.tests["shown"] = self._sources.is_for_clinicians
        templates.globals |= {"wording": wording, "specs": self._sources.specs, "outcomes": follow_ups.OUTCOMES}
        templates.tests["followed_up"] = follow_ups.is_followed_up
        templates.globals["worklists"] = [worklist for _, worklist in self._worklists]
        return templates

    def _time(self, instant: float | None, day_only: bool = False) -> str:
        if instant is None:
            return "undated"
        local: datetime = moment(instant).astimezone(self._sources.zone())
        return f"{local.day} {local:%b %Y}" + ("" if day_only else f", {local:%H:%M %Z}")

    def _who(self, revision: Revision) -> tuple[str, str]:
        return self._described(revision.patient, may_have_died=revision.ended is not None)

    def _where(self, revision: Revision) -> str:
        """Return a patient's ward and bed, or the unit that they have left."""
        found = self._sources.lookup.whereabouts([revision.patient]).get(revision.patient)
        if found is None:
            return ""
        if found.until <= self._sources.clock():
            return f"last on {found.place.unit}"
        return ", ".join(filter(None, (found.place.unit, found.place.bed)))

    def _address(self, revision: Revision) -> str | None:
        """Return where a row leads: to its assessment or, while that is silent, to the patient, if they have a page."""
        if self._sources.is_for_clinicians(revision):
            return f"/assessments/{revision.id}"
        if self._sources.lookup.survivor(key_called(revision.patient)):
            return "/patients?" + urlencode({"number": revision.patient})
        return None

    def _described(self, patient: str, *, may_have_died: bool = True) -> tuple[str, str]:
        """Return a patient's record number, and their age and sex. Charts hold no names.

        An encounter can tell of a death too, so for one who `may_have_died` the whole chart is read.
        """
        record = self._sources.lookup.patient(patient)
        facts = {fact.concept: fact for fact in record.facts} if record else {}
        born = facts["birth"].time if "birth" in facts else None
        about: list[str | None] = ["age unknown" if born is None else _age((self._sources.clock() - born) / MONTH)]
        chart = self._sources.lookup.chart(patient, self._sources.clock()) if may_have_died else None
        has_died = "death" in facts or (chart is not None and chart.died() is not None)
        about += [facts["sex"].answer if "sex" in facts else None, "has died" if has_died else None]
        return shown_name(patient, record), ", ".join(filter(None, about))

    def _warning(self) -> str:
        """Return why a page may be out of date. One that shows verdicts asks before it reads them."""
        return self._sources.freshness.warning() or self._sources.freshness.long_term_warning()

    def _render(self, template: str, code: int = 200, /, *, warning: str | None = None, **values: Any) -> Response:
        common = {
            "now": self._sources.clock(),
            "warning": self._warning() if warning is None else warning,
            "alone": False,
            "refresh": None,
            "here": "",
        }
        return HTMLResponse(inert(self._templates.get_template(template).render(common | values)), code, _HEADERS)

    def _list(self, name: str, template: str, fill: Fill, unit: str, number: int) -> Built:
        units, refresh = UnitFilter(self._sources, unit), self._sources.settings.page_refresh_seconds
        warning, page = self._warning(), fill(units, number)
        response = self._render(
            template, warning=warning, page=page, rows=page.rows, units=units, here=name, refresh=refresh
        )
        return response, [row.revision.patient for row in page.rows]

    def _patient(self, asked: str) -> Built:
        sources, warning = self._sources, self._warning()
        found = sources.lookup.bearing(self._names_for(asked))
        if survivor := sources.lookup.survivor(f"Patient/{asked.removeprefix('Patient/')}"):
            found.add(survivor)
        off = (name for name, spec in sources.specs.items() if sources.modes_of(spec).in_use == {Mode.OFF})
        patients, switched_off = [], dict.fromkeys(off, SWITCHED_OFF)
        for key in sorted(found):
            live = [
                version.revision
                for version in sources.ledger.of_subject(key)
                if sources.is_for_clinicians(version.revision) and not version.revision.recalled
            ]
            who = self._described(key)
            absences = {model: spec.absences for model, spec in sources.specs.items()}
            patients.append((who, live, sources.lookup.why_not(key, absences, sources.clock()) | switched_off))
        return self._render(
            "patient.html", 200 if found else 404, warning=warning, asked=asked, patients=patients
        ), found

    def _health(self, page: int) -> Built:
        sources = self._sources
        report: Json = self._feed() | {"freshness": sources.freshness, "refresh": sources.settings.page_refresh_seconds}
        modes = {name: sources.modes_of(spec).in_words(with_keys=False) for name, spec in sources.specs.items()}
        return self._render("feed.html", here="feed", page=page, modes=modes, denials=denials(), **report), ()

    def set_aside_router(self, listed: Callable[[str, int | None], Json | None]) -> APIRouter:
        """Return the route of the records that are set aside for one cause. `listed` gives a page of them."""
        router = APIRouter(default_response_class=HTMLResponse)

        @router.get(SET_ASIDE_RECORDS + "{cause_id}")
        async def set_aside(
            request: Request, cause_id: str, before: Annotated[int | None, Query(ge=1)] = None
        ) -> Response:
            if (found := await asyncio.to_thread(listed, cause_id, before)) is None:
                return self._render("message.html", 404, message="Nothing is set aside for this cause any more.")
            # The read is audited even where no row could be placed with a patient.
            await self._sources.audit.record(request, {each.holder for each in found["records"]} - {DIRECTORY})
            return self._render("set_aside.html", here="feed", **found)

        return router

    async def _give(self, request: Request, build: Callable[[], Built]) -> Response:
        response, patients = await asyncio.to_thread(build)
        if patients:
            await self._sources.audit.record(request, patients)
        return response

    def router(self) -> APIRouter:
        """Return the routes of the pages, with one for each worklist that a model offers."""
        router = APIRouter(default_response_class=HTMLResponse)
        router.include_router(FollowUpPage(self._sources, self._render).router())
        router.include_router(AssessmentPage(self._sources, self._render, self._warning, _HEADERS).router())

        def add_list(path: str, name: str, template: str, fill: Fill) -> None:
            @router.get(path, name=name)
            async def worklist(request: Request, page: Page = 1, unit: Unit = "") -> Response:
                return await self._give(request, lambda: self._list(name, template, fill, unit, page))

        add_list("/", "current", "current.html", partial(worklists.current_assessments, self._sources))
        add_list(SILENT, "silent", "silent.html", partial(worklists.silent_assessments, self._sources))
        for model, offered in self._worklists:
            fill = partial(worklists.model_worklist, self._sources, model, offered)
            add_list(f"/worklists/{offered.name}", offered.name, f"worklists/{offered.name}.html", fill)

        @router.get("/patients")
        async def patient(request: Request, number: Annotated[str, Query(max_length=600)] = "") -> Response:
            return await self._give(request, lambda: self._patient(number.strip()))

        @router.get("/feed")
        async def feed(request: Request, page: Page = 1) -> Response:
            return await self._give(request, lambda: self._health(page))

        return router
