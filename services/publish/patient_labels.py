"""Says who a patient is and where they are, as the pages show it. Charts hold no names."""

from urllib.parse import urlencode

from febris.services.publish.sources import Sources
from febris.shared.chart.numbers import shown_name
from febris.shared.chart.time import MONTH
from febris.shared.modelling.assessment import Revision
from febris.shared.runtime.lookup import key_called


def _age(months: float) -> str:
    if months < 2:
        return f"{max(0, int(months * 30.4))} days"
    return f"{int(months)} months" if months < 24 else f"{int(months / 12)} years"


def described(sources: Sources, patient: str, *, may_have_died: bool = True) -> tuple[str, str]:
    """Return a patient's record number, and their age and sex.

    An encounter can tell of a death too, so for one who `may_have_died` the whole chart is read.
    """
    record = sources.lookup.patient(patient)
    facts = {fact.concept: fact for fact in record.facts} if record else {}
    born = facts["birth"].time if "birth" in facts else None
    about: list[str | None] = ["age unknown" if born is None else _age((sources.clock() - born) / MONTH)]
    chart = sources.lookup.chart(patient, sources.clock()) if may_have_died else None
    has_died = "death" in facts or (chart is not None and chart.died() is not None)
    about += [facts["sex"].answer if "sex" in facts else None, "has died" if has_died else None]
    return shown_name(patient, record), ", ".join(filter(None, about))


def who(sources: Sources, revision: Revision) -> tuple[str, str]:
    """Return the record number, age and sex of an assessment's patient."""
    return described(sources, revision.patient, may_have_died=revision.ended is not None)


def place_of(sources: Sources, patient: str) -> str:
    """Return a patient's ward and bed, or the unit that they have left, or an empty text."""
    found = sources.lookup.whereabouts([patient]).get(patient)
    if found is None:
        return ""
    if found.until <= sources.clock():
        return f"last on {found.place.unit}"
    return ", ".join(filter(None, (found.place.unit, found.place.bed)))


def address_of(sources: Sources, revision: Revision) -> str | None:
    """Return where a row leads: to its assessment or, while that is silent, to the patient, if they have a page."""
    if sources.is_for_clinicians(revision):
        return f"/assessments/{revision.id}"
    if sources.lookup.survivor(key_called(revision.patient)):
        return "/patients?" + urlencode({"number": revision.patient})
    return None
