"""This module simulates a bedside monitor, in each of the forms in which a hospital may send its readings."""

from febris.demo import records
from febris.shared.chart.time import iso
from tests.support.hl7v2 import obx, segment, stamp
from tests.support.picu import WELL

FORMS = ("observations", "components", "panel", "identified", "hl7", "hl7-one-order")
ODDITIES = ("unmapped", "misnamed", "set-aside", "amended", "revised")
_VITAL_SIGNS = "85353-1"


def values(rng):
    """Return a well child's six vital signs."""
    return {test: round(value * rng.uniform(0.99, 1.01), 1) for test, value in WELL.items()}


def readings(form, visit, time, measured):
    """Return the resources, or the one HL7 v2 message, that give these values at one time."""
    name = f"{visit['id']}-{time:.0f}"
    made = [records.result(f"{name}-{n}", visit, *pair, time) for n, pair in enumerate(measured.items())]
    whole = {field: value for field, value in made[0].items() if field != "valueQuantity"}
    whole |= {"id": name, "code": records.coded(records.LOINC, _VITAL_SIGNS)}
    match form:
        case "components":
            return [
                whole | {"component": [{field: each[field] for field in ("code", "valueQuantity")} for each in made]}
            ]
        case "panel":
            return [*made, whole | {"hasMember": list(map(records.reference, made))}]
        case "identified":
            return [each | {"identifier": [{"system": "urn:monitor", "value": each["id"]}]} for each in made]
        case "hl7" | "hl7-one-order":
            return [oru(visit, name if form == "hl7" else visit["id"], time, measured)]
    return [each | {"issued": iso(time)} for each in made]


def with_oddity(oddity, made):
    """Return one time's Observations, with a further signal that is unmapped or with something odd about the first."""
    first, *others = made
    match oddity:
        case "unmapped":
            return [*made, first | {"id": f"{first['id']}-x", "code": records.coded("urn:monitor", "X17")}]
        case "misnamed":
            return [first | {"code": records.coded("urn:monitor", "HR") | {"text": "Heart rate"}}, *others]
        case "set-aside":
            return [first | {"valueQuantity": {"value": 3, "unit": "furlong"}}, *others]
        case "amended":
            return [first | {"status": "amended"}, *others]
        case "revised":
            return [*made, first | {"status": "amended", "meta": {"versionId": "2"}}]
    return made


def oru(visit, order, time, measured, status="F", sent=None):
    """Return an ORU^R01 for the patient whose record number is their id."""
    number = visit["subject"]["reference"].removeprefix("Patient/")
    header = f"MSH|^~\\&|MONITOR|HOSP|FEBRIS||{stamp(sent or time)}||ORU^R01|{order}-{time:.0f}|P|2.5.1"
    obr = segment("OBR", f3=order, f4=f"{_VITAL_SIGNS}^Vital signs^LN", f7=stamp(time), f25=status)
    lines = [obx(test, value, status, f14=stamp(time)) for test, value in measured.items()]
    return "\r".join([header, segment("PID", f3=f"{number}^^^HOSP^MR"), obr, *lines]) + "\r"


def with_record_number(patient):
    """Return a Patient whom the monitor's HL7 v2 messages can name."""
    return patient | {"identifier": [{"system": "urn:mrn", "value": patient["id"]}]}
