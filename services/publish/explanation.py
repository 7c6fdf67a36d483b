"""Puts the records that an assessment rests on into a doctor's words: what each is, and the value that was used."""

from collections.abc import Callable, Iterable
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from febris.shared.chart.amounts import amount_in_words, is_bare_code, sent_in_words, unit_in_words
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import (
    CRITICAL_RESULT,
    NOTHING_GREW,
    RESISTANCE_MARKER,
    SAMPLE_PANEL,
    SUSCEPTIBILITY,
    UNKNOWN_DIAGNOSIS,
    UNKNOWN_RESULT,
    UNREADABLE,
    WORDS_FOR,
    Fact,
    Kind,
    Rank,
    Status,
    type_of,
)
from febris.shared.chart.steps import current
from febris.shared.chart.time import HOUR
from febris.shared.clinical.laboratory import BACTERIOLOGY, NO_GROWTH, STAINS
from febris.shared.dicom.requests import SCAN, SCAN_READING
from febris.shared.modelling.assessment import Revision

_RESOURCES = {
    "Observation": "result",
    "DiagnosticReport": "report",
    "Specimen": "specimen",
    "ServiceRequest": "order",
    "Condition": "diagnosis",
    "Procedure": "procedure",
    "Encounter": "visit",
    "Location": "place",
    "Patient": "patient record",
    "Medication": "medicine",
    "MedicationRequest": "prescription",
    "MedicationAdministration": "dose",
    "MedicationDispense": "supply of medicine",
    "MedicationStatement": "reported medicine",
    "AllergyIntolerance": "allergy",
    "ImagingStudy": "scan",
}
RESOURCE_TYPES = tuple(_RESOURCES)

_NAMES = {
    "wbc": "Blood white cell count",
    "neutrophils": "Blood neutrophil count",
    "encounter": "Visit",
    "birth": "Date of birth",
    "collection": "Collection method",
    "vasoactive": "Vasoactive drug",
    "product": "Medicine",
    "isolate": "Organism",
    SCAN: "DMSA scan",
}
"""These concepts have no name in the terminology, or one that would be unclear among a patient's other records."""

_OWN_NAMES = {"its note": "A note on a result"}
"""Ingest gives these names, and names that begin so, to a doubt about a result's words."""

_ANSWERS = {
    "e-coli": "E. coli",
    "other-gram-negative": "a gram-negative organism other than E. coli",
    "gram-positive": "a gram-positive organism",
    "mixed": "mixed flora",
    "unidentified": "an organism that is not identified",
    "icu": "intensive care",
    "picu": "PICU",
    "csf": "cerebrospinal fluid",
}
"""These answers need more than their hyphens taken out."""

_KINDS = {
    Kind.CONDITION: "on record",
    Kind.PROCEDURE: "on record",
    Kind.REASON: "reason for the visit",
    Kind.INDICATION: "reason for an order",
    Kind.ORDER: "ordered",
    Kind.PRESCRIPTION: "ordered",
    Kind.DOSE: "given",
    Kind.DISPENSE: "dispensed",
    Kind.STATEMENT: "said to be taken",
}
_UNTOLD = frozenset({"stay", "coded", "commensal", "indication", CRITICAL_RESULT, SAMPLE_PANEL, SCAN_READING})
_NOT_UNDERSTOOD = (UNKNOWN_RESULT, UNKNOWN_DIAGNOSIS, UNREADABLE)
_MEDICINE = "medicine"
_REPORTED = (Kind.RESULT, Kind.REPORT)


class InputLine(NamedTuple):
    """An InputLine is one row in the table of what an assessment rests on."""

    name: str
    value: str
    """This is what the model read, in its own unit."""
    time: float | None = None
    is_day: bool = False
    sent: str = ""
    """This is what was sent, where that reads differently."""
    status: str = ""
    problem: str | None = None


def kind_of_record(key: str) -> str:
    """Return what a doctor calls a resource of this key's type, such as `result` for `Observation/7`."""
    return _RESOURCES.get(type_of(key), "record")


def with_article(noun: str) -> str:
    """Return a noun after `a` or `an`."""
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def worth_a_line(facts: Iterable[Fact]) -> list[Fact]:
    """Return the facts that are worth a line. A doubt is left out if another fact states all that it says."""
    return [fact for fact in facts if fact.concept and fact.concept not in _UNTOLD and not fact.read_as]


def is_named_by_ingest(name: str) -> bool:
    """Tell whether a name is ingest's own for a doubt about some words, and not what the sender called a record."""
    return name in _OWN_NAMES or name.startswith(WORDS_FOR)


def is_preliminary(fact: Fact) -> bool:
    """Tell whether a result or a diagnosis is not final yet."""
    return fact.status is Status.PRELIMINARY and fact.kind in (*_REPORTED, Kind.CONDITION)


def is_on_a_day(fact: Fact) -> bool:
    """Tell whether only a fact's date is known. A time in the hour that the clocks change is less uncertain."""
    return fact.uncertainty > 3 * HOUR


def _answer(fact: Fact) -> str:
    if fact.answer is None or (fact.answer == "present" and fact.kind in _KINDS):
        return ""
    if fact.concept in STAINS and fact.answer == NO_GROWTH:
        return "no organisms seen"
    return _ANSWERS.get(fact.answer, fact.answer.replace("-", " "))


def _day_in_words(sent: str) -> str:
    """Return a date of birth or of death as the pages write a day. A year or a month alone stays as it was sent."""
    try:
        day = date.fromisoformat(sent)
    except ValueError:
        return sent
    return f"{day.day} {day:%b %Y}"


def _is_said_by(sent: str, value: str) -> bool:
    """Tell whether a value already says all that was sent, as `150 per field` does for `150`."""
    sent, value = (text.casefold().replace(",", "").strip("=.") for text in (sent, value))
    return f" {sent} " in f" {value} "


class FactWords:
    """FactWords names a fact and words its value. The terminology gives each concept's name and unit."""

    def __init__(self, name_of: Callable[[str], str], unit_of: Callable[[str], str]) -> None:
        self._name_of, self._unit_of = name_of, unit_of

    def name(self, fact: Fact) -> str:
        """Return what a fact is of, such as `C-reactive protein`."""
        if fact.concept not in _NOT_UNDERSTOOD:
            return _NAMES.get(fact.concept or "") or self._name_of(fact.concept or "")
        if is_named_by_ingest(fact.name):
            return _OWN_NAMES.get(fact.name) or f"Words that may mean “{fact.name.removeprefix(WORDS_FOR)}”"
        if fact.name and not is_bare_code(fact.name):
            return fact.name
        kind = "diagnosis" if fact.concept == UNKNOWN_DIAGNOSIS else kind_of_record(fact.source)
        return with_article(kind).capitalize() + (f" with the unknown code {fact.name}" if fact.name else "")

    def value(self, fact: Fact) -> str:
        """Return the value that models read, such as `90 mg/L`. If they read none, return what was sent."""
        if fact.concept == SCAN:
            return "on record"
        if fact.problem or fact.concept in _NOT_UNDERSTOOD:
            sent = sent_in_words(fact) or (f"the unknown code {fact.sent}" if fact.sent.strip() else "")
            return sent or _KINDS.get(fact.kind, "")
        if unit := self._unit_of(fact.concept or ""):
            said = [amount_in_words(fact, unit_in_words(unit)) or _answer(fact) or sent_in_words(fact)]
        else:
            said = self._without_unit(fact)
        said += [
            "absent" if fact.answer == "absent" else _KINDS.get(fact.kind, ""),
            (fact.halt or "").replace("-", " "),
        ]
        return ", ".join(dict.fromkeys(filter(None, said)))

    @staticmethod
    def _without_unit(fact: Fact) -> list[str]:
        """Return the parts of a value that is no measurement: an organism, a grade, a drug or a diagnosis."""
        name = "" if is_bare_code(fact.name) else fact.name
        if fact.kind is Kind.PATIENT:
            return [_day_in_words(fact.sent[:10]) or _answer(fact) or "on record"]
        if fact.kind is Kind.ENCOUNTER:
            return ["outpatient or other" if fact.answer == "other" else _answer(fact)]
        if fact.kind not in _REPORTED:
            return [name or _answer(fact)]
        if fact.concept in BACTERIOLOGY and fact.answer not in NOTHING_GREW:
            return [name or _answer(fact), amount_in_words(fact, "CFU/mL")]
        if fact.concept in (SUSCEPTIBILITY, RESISTANCE_MARKER):
            return [name, _answer(fact)]
        return [name, _answer(fact) or sent_in_words(fact)]

    def line(self, fact: Fact, chart: Chart, *, is_corrected: bool) -> InputLine:
        """Return a fact's row in the table of inputs."""
        if fact.concept == _MEDICINE and not fact.name:  # It is named by the Medication that it refers to.
            products = [product.name for product in chart.follow(fact.parts) if product.name]
            fact = replace(fact, name=", ".join(dict.fromkeys(products)) or "not identified")
        value, problem = self.value(fact), fact.problem
        if fact.concept in _NOT_UNDERSTOOD:
            problem = problem or "Febris has not understood this."
        sent = sent_in_words(fact) if fact.kind in _REPORTED else ""
        statuses = {"preliminary": is_preliminary(fact), "corrected": is_corrected}
        return InputLine(
            self.name(fact),
            value,
            None if fact.kind is Kind.PATIENT else chart.when(fact),
            is_on_a_day(fact),
            "" if _is_said_by(sent, value) else sent,
            ", ".join(status for status, holds in statuses.items() if holds),
            problem,
        )


def _is_marked_corrected(chart: Chart, key: str) -> bool:
    versions = chart.versions_of(key)
    return kind_of_record(key) in ("result", "report") and bool(versions) and current(versions).rank is Rank.CORRECTED


def inputs(revision: Revision, chart: Chart, words: FactWords, is_corrected: Callable[[str], bool]) -> list[InputLine]:
    """Return a line for each fact that an assessment rests on, the latest first.

    `is_corrected` tells whether a resource's value was changed, which a sender may do without saying so.
    """
    found: dict[InputLine, None] = {}
    for key in revision.assessment.basis:
        corrected = _is_marked_corrected(chart, key) or is_corrected(key)
        found |= dict.fromkeys(
            words.line(fact, chart, is_corrected=corrected) for fact in worth_a_line(chart.resolve(key))
        )
        if not chart.has(key):
            found[InputLine(with_article(kind_of_record(key)).capitalize(), "no longer kept, or changed since")] = None
    # A report that only lists its results adds nothing beside them.
    with_values = {(each.name, each.time) for each in found if each.value}
    lines = (each for each in found if each.value or each.problem or (each.name, each.time) not in with_values)
    return sorted(lines, key=lambda each: (-(each.time or -1e18), each.name))
