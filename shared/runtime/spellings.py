"""Lets a person find a patient by a number alone: with no system, in any letter case and with stray spaces.

The index of names is keyed by an identifier's exact system and value, and a second row for each identifier would cost
Redis more than it can spare. So a search tries each system that any patient has had, with the number in upper and in
lower case. Only a number that is spelled in neither way, such as `Temp 12`, gets a row of its own.
"""

from collections.abc import Iterable, Iterator

from febris.shared.chart.facts import Record, identifier_in, name_for
from febris.shared.chart.numbers import shown_name
from febris.shared.inert import inert
from febris.shared.storage.ports import Row

SYSTEMS = "systems"  # "Patient" -> each system of a patient's identifier. It is part of the stored format.
PATIENT = "Patient"


def folded(number: str) -> str:
    """Return a number as a page shows it, in lower case and without spaces."""
    return "".join(inert(number).split()).casefold()


def _plain_spellings(number: str) -> set[str]:
    return {folded(number), folded(number).upper()}


def _folded_name(number: str) -> str:
    return f"Patient?folded={folded(number)}"


def is_patient_key(key: str) -> bool:
    """Tell whether a key is that of a Patient resource."""
    return key.startswith("Patient/")


def _identifiers(record: Record) -> list[tuple[str, str]]:
    return list(filter(None, map(identifier_in, record.names)))


def folded_names(record: Record) -> set[str]:
    """Return the further names under which a Patient must be indexed, which for most is none."""
    if not is_patient_key(record.key):
        return set()
    numbers = {value for _, value in _identifiers(record) if value not in _plain_spellings(value)}
    own_id = record.key.removeprefix("Patient/")
    # An id needs a row only where the pages show it, for want of a number.
    if own_id not in _plain_spellings(own_id) and shown_name(record.key, record) == own_id:
        numbers.add(own_id)
    return set(map(_folded_name, numbers))


def system_rows(patients: Iterable[Record]) -> list[Row]:
    """Return the rows that note the systems of these Patients' identifiers."""
    systems = {system for record in patients for system, _ in _identifiers(record)}
    return [(SYSTEMS, PATIENT, system, b"") for system in sorted(systems)]


def names_to_try(typed: str, systems: Iterable[str]) -> Iterator[str]:
    """Yield every key and name that a person may mean by `VALUE`, `SYSTEM|VALUE`, `ID` or `Patient/ID`."""
    spellings = {typed, *_plain_spellings(typed)}
    yield from (name_for(PATIENT, system, value) for system in systems for value in spellings)
    yield from (f"Patient/{value}" for value in spellings)
    yield _folded_name(typed)
    if "|" in typed:
        yield name_for(PATIENT, *typed.removeprefix("Patient?identifier=").split("|", 1))
    if typed.casefold().startswith("patient/"):
        own_id = typed[len("patient/") :].strip()
        yield from (f"Patient/{value}" for value in {own_id, *_plain_spellings(own_id)})
        yield _folded_name(own_id)
