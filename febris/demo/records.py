"""Makes small FHIR resources for simulated patients. Every time is given in seconds since 1970."""

from typing import Any

from febris.shared.chart.time import DAY, MONTH, iso, moment

Json = dict[str, Any]

YEAR = 365.25 * DAY

LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
ICD10 = "http://hl7.org/fhir/sid/icd-10-cm"
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
ACT = "http://terminology.hl7.org/CodeSystem/v3-ActCode"
ROLE = "http://terminology.hl7.org/CodeSystem/v3-RoleCode"
INTERPRETATION = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"

TESTS = {
    "temperature": ("8310-5", "Cel"),
    "heart_rate": ("8867-4", "/min"),
    "respiratory_rate": ("9279-1", "/min"),
    "systolic_pressure": ("8480-6", "mm[Hg]"),
    "diastolic_pressure": ("8462-4", "mm[Hg]"),
    "spo2": ("59408-5", "%"),
    "weight": ("29463-7", "kg"),
    "procalcitonin": ("33959-8", "ng/mL"),
    "lactate": ("2524-7", "mmol/L"),
    "blood_culture": ("600-7", ""),
    "glucose": ("2345-7", "mg/dL"),
    "csf_wbc": ("26465-5", "/uL"),
    "csf_neutrophils": ("26517-3", "%"),
    "csf_protein": ("2880-3", "mg/dL"),
    "csf_glucose": ("2342-4", "mg/dL"),
    "csf_gram_stain": ("14357-8", ""),
    "csf_culture": ("606-4", ""),
    "crp": ("1988-5", "mg/L"),
    "wbc": ("6690-2", "10*3/uL"),
    "neutrophils": ("751-8", "10*3/uL"),
    "urine_wbc": ("5821-4", "/[HPF]"),
    "nitrite": ("5802-4", ""),
    "esterase": ("5799-2", ""),
    "bacteria": ("5769-5", ""),
    "epithelials": ("5787-7", ""),
    "culture": ("630-4", ""),
}
"""This gives each test's LOINC code and UCUM unit. From `urine_wbc` on, the tests are of urine."""

SUSCEPTIBILITY_TESTS = {"ampicillin": "18864-9", "cefalexin": "18897-9", "ceftriaxone": "18895-3"}


def coded(system: str, code: str) -> Json:
    """Return a CodeableConcept with one coding."""
    return {"coding": [{"system": system, "code": code}]}


def reference(resource: Json) -> Json:
    """Return a Reference to a resource, such as `Patient/1`."""
    return {"reference": f"{resource['resourceType']}/{resource['id']}"}


def bundle(resources: list[Json], bundle_type: str = "collection") -> Json:
    """Return a Bundle whose entries hold these resources and no requests."""
    return {"resourceType": "Bundle", "type": bundle_type, "entry": [{"resource": resource} for resource in resources]}


def patient(patient_id: str, born: float, sex: str = "female") -> Json:
    """Return a Patient whose birth date is the day of `born`."""
    return {"resourceType": "Patient", "id": patient_id, "gender": sex, "birthDate": moment(born).date().isoformat()}


def encounter(resource_id: str, subject: Json, setting: str, start: float, end: float | None = None) -> Json:
    """Return an Encounter of a class such as EMER, IMP or AMB. With no end, it is in progress."""
    return {
        "resourceType": "Encounter",
        "id": resource_id,
        "status": "in-progress" if end is None else "finished",
        "class": {"system": ACT, "code": setting},
        "subject": reference(subject),
        "period": {"start": iso(start)} | ({} if end is None else {"end": iso(end)}),
    }


PICU: Json = {"resourceType": "Location", "id": "picu", "name": "PICU", "type": [coded(ROLE, "PEDICU")]}


def in_picu(stay: Json, arrival: float) -> Json:
    """Return the Encounter with the Location `PICU` from `arrival` on. That Location must be sent too."""
    return stay | {"location": [{"location": reference(PICU), "period": {"start": iso(arrival)}}]}


def _in_visit(resource_type: str, resource_id: str, visit: Json) -> Json:
    """Return the fields that tie a resource to an Encounter and to its patient."""
    return {
        "resourceType": resource_type,
        "id": resource_id,
        "subject": visit["subject"],
        "encounter": reference(visit),
    }


def condition(resource_id: str, visit: Json, icd10: str, time: float) -> Json:
    """Return a Condition with an ICD-10-CM code, recorded at `time`."""
    return _in_visit("Condition", resource_id, visit) | {"code": coded(ICD10, icd10), "recordedDate": iso(time)}


def child_after_a_uti(name: str, years: float, now: float) -> list[Json]:
    """Return a child who was seen with pyelonephritis 20 days ago. The name is also the child's record number."""
    child = patient(name, now - 12 * years * MONTH) | {"identifier": [{"system": "urn:example:mrn", "value": name}]}
    visit = encounter(f"{name}-visit", child, "AMB", now - 20 * DAY, now - 20 * DAY + 3600)
    return [child, visit, condition(f"{name}-uti", visit, "N10", now - 20 * DAY)]


def culture_order(resource_id: str, visit: Json, time: float) -> Json:
    """Return a ServiceRequest for a urine culture."""
    order = {"status": "active", "intent": "order", "code": coded(LOINC, TESTS["culture"][0]), "authoredOn": iso(time)}
    return _in_visit("ServiceRequest", resource_id, visit) | order


def dose(resource_id: str, visit: Json, medicine: str, time: float) -> Json:
    """Return a MedicationAdministration of a medicine that is named in words only."""
    given = {"status": "completed", "medicationCodeableConcept": {"text": medicine}, "effectiveDateTime": iso(time)}
    stated = {"resourceType": "MedicationAdministration", "id": resource_id, "subject": visit["subject"]}
    return stated | {"context": reference(visit)} | given


def prescription(
    resource_id: str, visit: Json, medicine: str, written: float | str | None, status: str = "active", **more: Any
) -> Json:
    """Return a MedicationRequest for a medicine that is named in words only. `written` may be a FHIR date."""
    order = {"status": status, "intent": "order", "medicationCodeableConcept": {"text": medicine}}
    when = {"authoredOn": written if isinstance(written, str) else iso(written)} if written else {}
    return _in_visit("MedicationRequest", resource_id, visit) | order | when | more


def lasting(start: float, end: float, **dosage: Json) -> Json:
    """Return the field of a prescription that says from when until when it is to be taken."""
    period = {"start": iso(start), "end": iso(end)}
    return {"dosageInstruction": [{"timing": {"repeat": {"boundsPeriod": period}}} | dosage]}


def susceptibility(culture: Json, drug: str, interpretation: str) -> Json:
    """Return an Observation that a culture's isolate is susceptible (S) or resistant (R) to a drug."""
    return {name: culture[name] for name in ("resourceType", "status", "subject", "encounter", "effectiveDateTime")} | {
        "id": f"{culture['id']}-{drug}",
        "code": coded(LOINC, SUSCEPTIBILITY_TESTS[drug]),
        "derivedFrom": [reference(culture)],
        "interpretation": [coded(INTERPRETATION, interpretation)],
    }


def result(resource_id: str, visit: Json, test: str, value: float | str, time: float) -> Json:
    """Return a final Observation of one of the `TESTS`. A number is in that test's unit, and a string has none."""
    code, unit = TESTS[test]
    observation = _in_visit("Observation", resource_id, visit) | {
        "status": "final",
        "code": coded(LOINC, code),
        "effectiveDateTime": iso(time),
    }
    if isinstance(value, str):
        return observation | {"valueString": value}
    quantity = {"value": value, "unit": unit, "system": "http://unitsofmeasure.org", "code": unit}
    return observation | {"valueQuantity": quantity}
