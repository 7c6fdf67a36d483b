"""This module restates who a patient is (PID), their merges (MRG), and where they have been (PV1)."""

import re

from febris.services.ingest.fhir.references import digest, record_number
from febris.services.ingest.hl7.message import ABSENT, FieldValue, Segment, find
from febris.services.ingest.hl7.notes import Commented, restate_loose_words, said_in
from febris.services.ingest.hl7.restating import Json, Restatement, code, coded, reference
from febris.services.ingest.hl7.times import fhir_date, time_in_key
from febris.services.ingest.terminology.site import Site
from febris.shared.chart.facts import ISSUER, RECORD_NUMBER, Rank, Step, identifier_in, name_for
from febris.shared.chart.numbers import is_private_type, public_identifiers
from febris.shared.hl7.visits import visit_key

WARDS = "HL70302"
"""A site profile maps the wards in PV1-3 under this code system."""
MERGES = frozenset({"A18", "A30", "A34", "A36", "A39", "A40", "A47"})
"""These ADT trigger events merge two patients or change a patient's number."""
STEPS = {
    **dict.fromkeys(("A01", "A04"), Step.ADMIT),
    **dict.fromkeys(("A02", "A06", "A07", "A17"), Step.TRANSFER),
    "A03": Step.DISCHARGE,
    "A08": Step.UPDATE,
    "A11": Step.CANCEL_ADMIT,
    "A12": Step.CANCEL_TRANSFER,
    "A13": Step.CANCEL_DISCHARGE,
}
"""This gives the step of a visit that each ADT trigger event reports."""
_RECORD_NUMBERS = frozenset({"MR", "MRN", "MEDREC"})
_FOR_SEARCH = f"{RECORD_NUMBER}:other"
"""This is the system of a patient's further numbers. Siblings may share one, so they never join two records."""
_MOST_FOR_SEARCH = 10
_PLACEHOLDER = re.compile(r"[0\W]+|(?:9\W?){6,}|(?:1\W?){9,}|unk(?:nown)?|none|null|n/?a", re.IGNORECASE)
"""A registration desk enters one of these for thousands of patients who have no such number."""
_NAME_USES = {"L": "official", "D": "usual", "M": "maiden", "N": "nickname", "A": "nickname", "B": "old"}
"""This gives FHIR's use for each type of name in HL7 table 0200."""


def _issuer(number: FieldValue) -> str:
    """Return a number's assigning authority, by its namespace or else its universal ID."""
    return number[4] or number.subcomponent(4, 2)


def _numbers(segment: Segment, *fields: int) -> list[FieldValue]:
    """Return the identifiers in some fields, with any medical record number first."""
    found = [number for field in fields for number in segment.all(field) if number[1]]
    return sorted(found, key=lambda number: number[5].upper() not in _RECORD_NUMBERS)


def _system_of(number: FieldValue, site: Site) -> str | None:
    """Return the identifier system that the site profile gives to a number's assigning authority, if any."""
    namespace, universal_id = number[4], number.subcomponent(4, 2)
    if listed := site.issuers.get(namespace) or site.issuers.get(universal_id):
        return listed
    oid = f"urn:oid:{universal_id}"
    return oid if oid == site.patient_identifier_system else None


def _identifiers(numbers: list[FieldValue], site: Site) -> list[tuple[str, str]]:
    """Return the system and the value of each identifier that says who the patient is.

    Where the site profile names no issuer, the number is taken on trust, and a second identifier marks it so.
    """
    named = [(system, number[1]) for number in numbers if (system := _system_of(number, site))]
    if named:
        return named
    first, *others = numbers
    assumed = identifier_in(record_number(first[1], _issuer(first).replace(":", " "), site)) or ("", "")
    other_record_numbers = [each for each in others if each[5].upper() in _RECORD_NUMBERS and _issuer(each)]
    return [assumed, *((ISSUER + _issuer(number), number[1]) for number in (first, *other_record_numbers))]


def _private_types(numbers: list[FieldValue], pid: Segment) -> dict[str, str]:
    """Return the type of each number that must not be shown. PID-19 and PID-20 hold such numbers with no type."""
    typed = {number[1]: number[5] for number in numbers if is_private_type([number[5]], [])}
    return {pid[19]: "SS", pid[20]: "DL"} | typed


def is_only_for_search(name: str) -> bool:
    """Say whether an identifier is one of a patient's further numbers, which do not say who the patient is."""
    return name.startswith(name_for("Patient", _FOR_SEARCH, ""))


def _all_identifiers(numbers: list[FieldValue], pid: Segment, site: Site) -> list[Json]:
    """Return the identifiers that say who the patient is, and then their other numbers, which only a search uses."""
    given = _numbers(pid, 3, 2, 4)
    own, private = _identifiers(numbers, site), _private_types(given, pid)
    known = {value for _, value in own}
    further = dict.fromkeys(each[1] for each in given if each[1] not in known and not _PLACEHOLDER.fullmatch(each[1]))
    if not public_identifiers([name_for("Patient", *each) for each in own], private):
        # Nothing says whose numbers the others are, so none may be shown or sent in place of a private one.
        private = dict.fromkeys(further, "SS") | private
    return [
        {"system": system, "value": value} | ({"type": code("HL70203", private[value])} if value in private else {})
        for system, value in (*own, *((_FOR_SEARCH, value) for value in list(further)[:_MOST_FOR_SEARCH]))
    ]


def _names(pid: Segment) -> list[Json]:
    """Return the first few of the names in PID-5, as FHIR's HumanNames."""
    return [
        {"use": _NAME_USES.get(name[7].upper(), ""), "family": name[1], "given": [name.text(2), name.text(3)]}
        for name in pid.all(5)[:5]
    ]


def restate_patient(pid: Segment, out: Restatement, site: Site, recorded: str) -> FieldValue | None:
    """Add the Patient, make it `out.patient`, and return its record number. With no number, set the PID aside.

    Only an ADT message has a `recorded` time, so what a result says of its patient never overrides one.
    """
    numbers = _numbers(pid, 3) or _numbers(pid, 2)
    if not numbers:
        out.set_aside("PID", "A message has no patient identifier, and Febris never goes by a name.")
        return None
    patient: Json = {
        "gender": {"F": "female", "M": "male"}.get(pid[8][:1].upper()),
        "birthDate": fhir_date(pid[7]),
        "deceasedDateTime": out.time(pid[29]) if pid[30].upper() != "N" else "",
        "deceasedBoolean": pid[30].upper() == "Y",
    }
    content = digest(repr([patient, recorded, pid.raw(3), pid[30]]).encode())
    patient["name"] = _names(pid)  # The digest leaves it out, so that a replay finds the versions stored without it.
    patient["identifier"] = _all_identifiers(numbers, pid, site)
    step = Step.ALIVE if pid[30].upper() == "N" else Step.UPDATE
    key = out.key("Patient", _issuer(numbers[0]), numbers[0][1])
    out.patient = out.add(key, patient, recorded, digest=content, step=step)
    return numbers[0]


def restate_merge(mrg: Segment, survivor: FieldValue, out: Restatement, recorded: str) -> None:
    """Add the link between two merged patients.

    The link is a record of its own, so that a late message under the old number does not undo it.
    """
    numbers = _numbers(mrg, 1) or _numbers(mrg, 4)
    if not numbers:
        out.set_aside("MRG", "A merge does not name the record that it replaces.")
        return
    prior = next((number for number in numbers if _issuer(number) == _issuer(survivor)), numbers[0])
    replaced = out.key("Patient", _issuer(prior) or _issuer(survivor), prior[1])
    if replaced != out.patient:
        links = [
            {"type": "replaces", "other": reference(replaced)},
            {"type": "replaced-by", "other": reference(out.patient)},
        ]
        out.add(out.key("Patient", "merge", *sorted([replaced, out.patient])), {"link": links}, recorded)


def visit_of(segments: list[Segment], number: FieldValue, out: Restatement) -> str | None:
    """Return the Encounter's key, by the visit or account number or else the time of admission. None means neither."""
    pv1 = find(segments, "PV1")
    if visit := pv1[19] or find(segments, "PID")[18]:
        return visit_key(out.in_key(visit)[:100], digest(out.in_key(_issuer(number)).encode()))
    return out.key("Encounter", out.patient, time_in_key(pv1[44])) if pv1[44] else None


def _of_the_visit(segments: list[Segment]) -> list[Commented]:
    return [Commented(find(segments, name), []) for name in ("PV1", "PV2")]


def restate_words_without_visit(segments: list[Segment], comments: list[Segment], out: Restatement) -> None:
    """Keep the words on the visit, and some comments, of a message that gives no Encounter to hold them."""
    restate_loose_words(said_in(_of_the_visit(segments)), out, find(segments, "PV1")[44])
    restate_loose_words(said_in([Commented(ABSENT, comments)]), out)


def restate_visit(
    segments: list[Segment], comments: list[Segment], step: Step, event: Segment, out: Restatement, recorded: str
) -> None:
    """Add the Encounter as this message states it. `shared.chart.steps` puts a visit's messages together."""
    pv1, occurred = find(segments, "PV1"), out.time(event[6])
    if out.visit is None and step is Step.ADMIT and pv1 is not ABSENT:
        out.visit = out.key("Encounter", out.patient, time_in_key(event[6] or event[2] or out.header[7]))
    if out.visit is None or pv1 is ABSENT:
        if step is not Step.UPDATE:
            out.set_aside("PV1", "An ADT message has neither a visit number nor a time of admission.")
        restate_words_without_visit(segments, comments, out)
        return
    places: list[Json] = []
    if ward := pv1[3]:
        location = out.add(out.key("Location", ward), {"type": [code(WARDS, ward)]})
        places = [{"location": reference(location)}]
        if bed := "-".join(filter(None, (pv1.first(3)[2], pv1.first(3)[3]))):
            places = [
                {"location": {"reference": location, "display": bed}, "physicalType": {"coding": [{"code": "bd"}]}}
            ]
    left = out.time(pv1[45])
    if not left and step is Step.DISCHARGE:
        left = occurred or recorded
    visit = {
        "status": "finished" if left else "in-progress",
        "class": {"system": "HL70004", "code": pv1[2].upper()},
        "priority": code("HL70007", pv1[4].upper()),
        "period": {"start": out.time(pv1[44]) or occurred or recorded, "end": left},
        "location": places,
        "hospitalization": {
            "admitSource": code("HL70023", pv1[14]),
            "dischargeDisposition": coded(pv1.first(36), "HL70112"),
        },
        **said_in([*_of_the_visit(segments), Commented(ABSENT, comments)]),
    }
    out.add_clinical(
        out.visit, visit | {"encounter": None}, recorded, step=step, occurred=occurred, issued=out.sent, rank=Rank.FINAL
    )
