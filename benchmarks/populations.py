"""Simulates the patients of the sizing run. A feed is a function from a random generator and the time to a patient."""

import string
import uuid

from febris.demo import records
from febris.shared.chart.time import DAY, HOUR, iso
from tests.support.hospital import YEAR
from tests.support.picu import well_child_in_picu
from tests.support.stories import child_with_viral_meningitis, febrile_child

FAMILY_NAMES = "Okafor", "Smith", "Nguyen", "Garcia-Lopez", "Kowalski", "Haddad", "Johansson", "Li"
GIVEN_NAMES = "Maria", "James", "Aisha", "Wei", "Olga", "Christopher", "Ana", "Noah"
ICD10_SHARES = {"I10": 20, "E78.5": 15, "M54.50": 12, "J06.9": 12, "K21.9": 8, "F41.1": 8, "J45.909": 6}
ICD10_SHARES |= {"E11.9": 10, "N39.0": 5, "N18.3": 2, "C61": 1, "D84.9": 1}
SNOMED_DIAGNOSES = {
    "38341003": "Hypertension",
    "44054006": "Type 2 diabetes mellitus",
    "68566005": "Urinary tract infection",
    "195967001": "Asthma",
    "396275006": "Osteoarthritis",
    "35489007": "Depressive disorder",
}
ROUTINE_TESTS = {"2093-3": "mg/dL", "2571-8": "mg/dL", "3016-3": "m[IU]/L", "2075-0": "mmol/L", "17861-6": "mg/dL"}
"""No model reads cholesterol, triglycerides, thyrotropin, chloride or calcium."""

WARDS = [{"resourceType": "Location", "id": f"ward-{number}", "name": f"Ward {number}"} for number in range(12)]
PLACES = [records.PICU, *WARDS]


def _uuid(rng):
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


def _identity(rng):
    """Return the fields of a Patient that give a record number and a name."""
    return {
        "identifier": [{"system": "urn:oid:2.16.840.1.113883.19.5", "value": str(rng.randrange(10**9, 10**10))}],
        "name": [{"family": rng.choice(FAMILY_NAMES), "given": [rng.choice(GIVEN_NAMES)]}],
    }


def _patient(rng, now, youngest, oldest):
    born = now - rng.uniform(youngest, oldest) * YEAR
    return records.patient(_uuid(rng), born, rng.choice(("female", "male"))) | _identity(rng)


def _visit(rng, patient, start, setting="AMB"):
    return records.encounter(_uuid(rng), patient, setting, start, start + (3 * DAY if setting == "IMP" else HOUR))


def _diagnosis(rng, visit, time):
    (code,) = rng.choices(list(ICD10_SHARES), list(ICD10_SHARES.values()))
    return records.condition(_uuid(rng), visit, code, time)


def routine_result(rng, visit, time):
    """Return a laboratory result that no model reads."""
    code, unit = rng.choice(list(ROUTINE_TESTS.items()))
    made = records.result(_uuid(rng), visit, "glucose", round(rng.uniform(1, 200), 1), time)
    made["valueQuantity"] |= {"unit": unit, "code": unit}
    return made | {"code": records.coded(records.LOINC, code)}


def vital_sign(rng, visit, time):
    """Return a heart rate, which a model reads."""
    return records.result(_uuid(rng), visit, "heart_rate", rng.randrange(60, 160), time)


def plain_adult(rng, now):
    """Return an adult with a record number, a name, three visits and a diagnosis. Every id is a UUID."""
    patient = _patient(rng, now, 19, 90)
    starts = [now - rng.uniform(*days) * DAY for days in ((750, 1000), (200, 700), (5, 200))]
    visits = [_visit(rng, patient, start) for start in starts]
    return [patient, *visits, _diagnosis(rng, visits[-1], starts[-1])]


def _with_history(rng, now, patient, days_known):
    """Return a patient with one visit or more, three on average, some of which have a diagnosis or routine results."""
    resources = [patient]
    for _ in range(1 + min(int(rng.expovariate(0.4)), 20)):
        start = now - rng.uniform(5, days_known) * DAY
        resources.append(visit := _visit(rng, patient, start, *rng.choices(("AMB", "EMER", "IMP"), (88, 8, 4))))
        if rng.random() < 0.5:
            resources.append(_diagnosis(rng, visit, start))
        if rng.random() < 0.15:
            resources += [routine_result(rng, visit, start) for _ in range(3)]
    return resources


def mixed_patient(rng, now):
    """Return an adult or, one time in five, a child. One child in twenty is in an episode that a model assesses."""
    if rng.random() >= 0.2:
        return _with_history(rng, now, _patient(rng, now, 18, 92), days_known=1000)
    if rng.random() >= 0.05:
        return _with_history(rng, now, _patient(rng, now, 1, 17), days_known=360)
    (story,) = rng.choices((febrile_child, well_child_in_picu, child_with_viral_meningitis), (6, 3, 1))
    patient, *others = (each for each in story(_uuid(rng), now) if each is not records.PICU)
    return [patient | _identity(rng), *others]


def _opaque_id(rng):
    return "e" + "".join(rng.choices(string.ascii_letters + string.digits, k=23))


def patient_of_another_ehr(rng, now):
    """Return a patient as a wordier EHR sends one.

    Its ids are opaque, all has version stamps, a patient has three identifiers and each visit has one and a ward, and
    diagnoses are in SNOMED CT.
    """
    patient = _patient(rng, now, 1, 95) | {"id": _opaque_id(rng)}
    patient["identifier"] += [
        {"system": f"https://ehr.example.org/identifiers/{kind}", "value": f"{kind[0].upper()}{rng.randrange(10**9)}"}
        for kind in ("enterprise", "insurance")
    ]
    resources = [patient]
    for _ in range(rng.randint(1, 5)):
        start = now - rng.uniform(5, 360) * DAY
        visit = _visit(rng, patient, start, *rng.choices(("AMB", "EMER", "IMP"), (75, 15, 10))) | {
            "id": _opaque_id(rng),
            "identifier": [{"system": "https://ehr.example.org/identifiers/visit", "value": str(rng.getrandbits(40))}],
            "location": [{"location": records.reference(rng.choice(WARDS))}],
        }
        resources.append(visit)
        if rng.random() < 0.5:
            code, words = rng.choice(list(SNOMED_DIAGNOSES.items()))
            said = {"code": records.coded(records.SNOMED, code) | {"text": words}}
            resources.append(records.condition(_opaque_id(rng), visit, "", start) | said)
    stamps = (
        {"versionId": str(rng.randint(1, 9)), "lastUpdated": iso(now - rng.uniform(1, 4) * DAY)} for _ in resources
    )
    return [resource | {"meta": meta} for resource, meta in zip(resources, stamps, strict=True)]
