"""Finds the assessments that a search of the read API asks for, and cuts them into pages."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from fastapi import HTTPException

from febris.services.publish.resource import system_uri
from febris.services.publish.sources import Sources
from febris.services.publish.versions import Version
from febris.shared.chart.facts import identifier_in, name_for
from febris.shared.modelling.assessment import Lane, Revision
from febris.shared.web.search import Search, Token

_LANE_SYSTEM, _MODEL_SYSTEM = system_uri("lane"), system_uri("model")

Position = tuple[bool, float, str]
"""A Position is an assessment's place in the results: withdrawn ones come last, and the latest episode first."""


@dataclass(frozen=True)
class Naming:
    """Naming reads references and record numbers as the feed's are read."""

    literal: Callable[[str], tuple[str | None, str] | None]
    """This gives the base and the `Type/id` of a reference, or None if it is no literal one."""
    record_numbers: Callable[[str], list[str]]
    """This gives every name that a record number with no system may stand for."""
    fhir_bases: Callable[[], Collection[str]]
    """This gives the addresses of the EHR that the site profile lists."""


@dataclass
class Results:
    """Results holds all that a search matches, in order."""

    matches: list[Version] = field(default_factory=list)
    patients: set[str] = field(default_factory=set)
    """The answer discloses something of each of these, if only that they have no assessment."""
    warnings: list[str] = field(default_factory=list)


def _position(version: Version) -> Position:
    revision = version.revision
    return bool(revision.withdrawn), -revision.period[0], revision.id


def _position_in(cursor: str) -> Position:
    try:
        withdrawn, start, assessment_id = cursor.split("_", 2)
        return bool(int(withdrawn)), -float(start), assessment_id
    except ValueError as error:
        raise HTTPException(400, "The place of the page is malformed. Follow the next link as it is given.") from error


def page_of(matches: Sequence[Version], search: Search) -> tuple[Sequence[Version], str | None]:
    """Return the page that is asked for, and the cursor of the next if there is one.

    A cursor holds a position and no offset, so that an assessment which arrives meanwhile shifts no other.
    """
    if search.cursor:
        after = _position_in(search.cursor)
        matches = [version for version in matches if _position(version) > after]
    page = matches[: search.count]
    if not page or len(page) == len(matches):
        return page, None
    withdrawn, negated_start, assessment_id = _position(page[-1])
    return page, f"{withdrawn:d}_{-negated_start}_{assessment_id}"


def _satisfies(clauses: list[list[Token]], system: str, code: str) -> bool:
    return all(any(token.matches(system, code) for token in clause) for clause in clauses)


class Searcher:
    """A Searcher answers searches for one type of resource from the ledger."""

    def __init__(self, resource_type: str, sources: Sources, naming: Naming) -> None:
        self._resource_type, self._sources, self._naming = resource_type, sources, naming

    def find(self, search: Search, own_base: str) -> Results:
        """Return what a search matches. `own_base` is the address of Febris's FHIR API."""
        tags = (tag for clause in search.tags for tag in clause)
        if any(tag.system not in (None, _LANE_SYSTEM) or tag.code not in set(Lane) for tag in tags):
            raise HTTPException(400, "_tag takes silent or live.")
        results = Results()
        clauses = [{self._subject(value, own_base, results) for value in clause} for clause in search.subjects]
        by_key = [clause for clause in clauses if not any(map(identifier_in, clause))]
        if by_key and not set.intersection(*by_key):
            raise HTTPException(400, "No assessment has two subjects. To ask for either, write patient=a,b.")
        first, *others = (self._of_subjects(clause, results) for clause in clauses)
        of_all = (version for name, version in first.items() if all(name in other for other in others))
        results.matches = sorted((each for each in of_all if self._is_wanted(each.revision, search)), key=_position)
        return results

    def _is_wanted(self, revision: Revision, search: Search) -> bool:
        return (
            revision.resource_type == self._resource_type
            and not self._sources.is_abandoned(revision)
            and not revision.recalled
            and _satisfies(search.tags or [[Token(None, Lane.LIVE)]], _LANE_SYSTEM, revision.lane)
            and _satisfies(search.methods, _MODEL_SYSTEM, revision.model)
        )

    def _of_subjects(self, subjects: Collection[str], results: Results) -> dict[str, Version]:
        """Return the assessments of any of some patients by id, and note whom that discloses."""
        found: dict[str, Version] = {}
        for subject in subjects:
            versions = self._of_subject(subject, results)
            results.patients.update([version.revision.patient for version in versions] or [subject])
            found |= {version.revision.id: version for version in versions}
        return found

    def _of_subject(self, subject: str, results: Results) -> list[Version]:
        """Return a patient's assessments. The ledger knows a patient by one identifier, and the charts by all."""
        ledger = self._sources.ledger
        if (found := ledger.of_subject(subject)) or not identifier_in(subject):
            return found
        bearers = self._sources.lookup.bearing([subject])
        if len(bearers) > 1:
            results.warnings.append("Several patients bear an identifier, so it names none. Search by id.")
        return ledger.of_subject(bearers.pop()) if len(bearers) == 1 else []

    def _subject(self, value: str | Token, own_base: str, results: Results) -> str:
        """Return the key or the name by which Febris knows the patient in a parameter's value."""
        if isinstance(value, str):
            return self._key_of(value, own_base)
        if not value.code:
            raise HTTPException(400, "An identifier needs its value, as in SYSTEM|VALUE.")
        if value.system is not None:
            return name_for("Patient", value.system, value.code)
        without_system = name_for("Patient", "", value.code)
        bearers = self._sources.lookup.bearing([without_system, *self._naming.record_numbers(value.code)])
        if len(bearers) > 1:
            raise HTTPException(400, "Several patients have this record number. Give it as SYSTEM|VALUE.")
        if not bearers:
            results.warnings.append("No patient has this record number. Give any other identifier as SYSTEM|VALUE.")
        return bearers.pop() if bearers else without_system

    def _key_of(self, reference: str, own_base: str) -> str:
        """Return the key for an id, or for a relative, versioned or absolute reference."""
        if reference.startswith("Patient?") and identifier_in(reference):
            return reference
        literal = self._naming.literal
        base, key = literal(reference) or literal(f"Patient/{reference}") or (None, "")
        if not key.startswith("Patient/"):
            raise HTTPException(400, "A subject is a patient: give an id, Patient/ID or the patient's address.")
        listed, ehr_url = self._naming.fhir_bases(), self._sources.settings.ehr_url
        if base is None or base in {each.rstrip("/") for each in (own_base, ehr_url or "", *listed)}:
            return key
        # Patient 7 of another server is not our Patient 7, and is kept under its whole address.
        if listed or self._sources.ledger.of_subject(f"{base}/{key}"):
            return f"{base}/{key}"
        if ehr_url:
            raise HTTPException(400, "The subject is not under ehr_url. List the EHR's addresses in fhir_bases.")
        return key
