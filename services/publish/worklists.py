"""Fills the worklists: the list of current assessments, and those that the models offer."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from febris.services.publish.follow_ups import is_followed_up, open_first
from febris.services.publish.paging import Paging
from febris.services.publish.sources import Sources
from febris.services.publish.units import UnitFilter
from febris.shared.modelling.assessment import Lane
from febris.shared.modelling.model import ModelSpec
from febris.shared.modelling.modes import Mode
from febris.shared.worklists.worklist import (
    Episodes,
    EpisodeWorklist,
    ListedPatient,
    PatientWorklist,
    RankedWorklist,
    Row,
    Worklist,
)

_MEANING_FOR_A_LIST = {
    Mode.OFF: "Where a model is off, its patients are missing from this list.",
    Mode.SILENT: "Where a model is silent, its verdicts are not shown.",
}


class ListPage(NamedTuple):
    """A ListPage is one page of a worklist. Pages are numbered from 1."""

    number: int
    rows: Sequence[Row]
    total: int
    """This counts the rows of all the pages."""
    followed_up: int = 0
    """So many of those have been followed up. They come last."""

    @property
    def paging(self) -> Paging:
        """Return this page's place among the others."""
        return Paging(self.number, self.total)


def _page_of(rows: Sequence[Row], number: int) -> ListPage:
    return ListPage(number, rows[Paging(number, len(rows)).rows], len(rows), sum(map(is_followed_up, rows)))


def _page_of_ids(sources: Sources, ids: Sequence[str], units: UnitFilter, number: int) -> ListPage:
    """Return a page of a long list. Unless it is filtered, only that page's assessments are read."""

    def on_the_unit(some: Sequence[str]) -> list[Row]:
        installed = (each for each in sources.ledger.revisions(some) if each.model in sources.specs)
        return [Row(revision) for revision in units.revisions(installed)]

    if units.unit:
        return _page_of(on_the_unit(ids), number)
    return ListPage(number, on_the_unit(ids[Paging(number, len(ids)).rows]), len(ids))


def silent_assessments(sources: Sources, units: UnitFilter, number: int) -> ListPage:
    """Return a page of the silent lane's current assessments."""
    return _page_of_ids(sources, sources.ledger.silent(), units, number)


def current_assessments(sources: Sources, units: UnitFilter, number: int) -> ListPage:
    """Return a page of every model's episodes that are not over: acute danger first, and then by probability."""
    return _page_of_ids(sources, sources.ledger.going_on(sources.specs, sources.clock()), units, number)


def _episodes(sources: Sources, model: str, verdict: str | None, units: UnitFilter, only: str | None) -> Episodes:
    # Nothing corrects what a model said before it was rolled back, so none of that is offered.
    offered = units.revisions(
        each
        for each in (sources.ledger.episodes() if sources.is_live(model) else [])
        if each.model == model and verdict in (None, each.assessment.verdict) and only in (None, each.patient)
    )
    for revision in sorted(offered, key=lambda each: (each.period[0], each.id)):
        chart = sources.lookup.chart(revision.patient, sources.clock())
        if chart.died() is None:
            yield revision, chart


def _listed_patients(
    sources: Sources, model: str, worklist: PatientWorklist, units: UnitFilter, only: str | None
) -> Iterator[ListedPatient]:
    lane = Lane.LIVE if Lane.LIVE in sources.lanes_of(sources.specs[model]) else Lane.SILENT
    listed = [patient for patient in sources.ledger.patients_on(worklist) if only in (None, patient)]
    for patient in units.patients(listed):
        standing = [each.revision for each in sources.ledger.of_subject(patient) if not each.revision.withdrawn]
        own = [revision for revision in standing if revision.model == model]
        others = [revision for revision in standing if revision.model != model and sources.is_for_clinicians(revision)]
        chart = sources.lookup.chart(patient, sources.clock())
        if own and chart.died() is None:
            # Just after a promotion or a rollback, only the other lane may have scored the patient.
            yield ListedPatient(chart, [revision for revision in own if revision.slot == (model, lane)] or own, others)


def rows_of(
    sources: Sources, model: str, worklist: Worklist, only: str | None = None, units: UnitFilter | None = None
) -> Sequence[Row]:
    """Return the rows that a model makes for a list, of all patients or `only` one. A ranked list has none such."""
    units = units or UnitFilter(sources)
    if isinstance(worklist, PatientWorklist):
        return worklist.rows(_listed_patients(sources, model, worklist, units, only))
    if isinstance(worklist, EpisodeWorklist):
        return worklist.rows(_episodes(sources, model, worklist.verdict, units, only))
    return []


def model_worklist(sources: Sources, model: str, worklist: Worklist, units: UnitFilter, number: int) -> ListPage:
    """Return a page of a worklist that a model offers."""
    if isinstance(worklist, RankedWorklist):
        return _page_of_ids(sources, sources.ledger.ranked(worklist), units, number)
    return _page_of(open_first(sources, worklist.name, rows_of(sources, model, worklist, units=units)), number)


class Coverage(NamedTuple):
    """A list's Coverage says whether anything fills it, since an empty list would otherwise seem to be good news."""

    is_filled: bool
    not_live: list[str]
    """These are the names on the cards of the list's models that are live nowhere."""
    switched: list[str]
    """These sentences say which of the list's models are off, or differ between units."""


def _switched(sources: Sources, specs: Sequence[ModelSpec]) -> list[str]:
    modes = [(spec.card.name, sources.modes_of(spec)) for spec in specs]
    notable = [(name, each) for name, each in modes if len(each.in_use) > 1 or Mode.OFF in each.in_use]
    sentences = [f"{name} is {each.in_words(with_keys=False)}." for name, each in notable]
    in_use = {mode for _, each in notable for mode in each.in_use}
    return sentences + [meaning for mode, meaning in _MEANING_FOR_A_LIST.items() if mode in in_use]


def coverage_of(sources: Sources, name: str) -> Coverage:
    """Return the coverage of the worklist with this name. Any other name stands for the current assessments."""
    for spec in sources.specs.values():
        for worklist in spec.worklists:
            if worklist.name == name:
                is_live = sources.is_live(spec.name)
                is_scored = bool(sources.lanes_of(spec)) and sources.modes_of(spec).in_use != {Mode.OFF}
                is_filled = is_scored if isinstance(worklist, PatientWorklist) else is_live
                return Coverage(is_filled, [] if is_live else [spec.card.name], _switched(sources, [spec]))
    # A model with a ranked list gives long-term risks, which are never among the current assessments.
    of_episodes = [
        spec for spec in sources.specs.values() if not any(isinstance(each, RankedWorklist) for each in spec.worklists)
    ]
    not_live = [spec.card.name for spec in of_episodes if not sources.is_live(spec.name)]
    return Coverage(len(not_live) < len(of_episodes), not_live, _switched(sources, of_episodes))
