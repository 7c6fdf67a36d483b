"""Routine Observations are read in a quicker way, which must give just what the full reading gives."""

import random
from copy import copy

import pytest

from febris.demo import records
from febris.services.ingest.fhir import result_forms
from febris.services.ingest.fhir.caching import CACHED_RESULTS
from febris.services.ingest.fhir.routine import RoutineReader
from febris.services.ingest.hl7.reading import read_message
from febris.services.ingest.terminology.site import Site
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.chart.facts import UNKNOWN_RESULT
from febris.shared.runtime.messages import Arrival, decode_event, encode
from tests.ingest.reading import observation, read, read_json
from tests.support.hl7v2 import Feed, obx
from tests.support.hospital import NOW, terminology

INTERPRETATION = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"
UNITS_BY_TEST = {
    "8867-4": ["/min", ""],  # heart rate
    "8310-5": ["Cel", "[degF]", " "],  # temperature
    "6690-2": ["10*3/uL", "/uL", "mg"],  # white cells in blood
    "5821-4": ["/[HPF]", "/uL"],  # white cells in urine, whose unit selects the concept
    "3150-0": ["%", ""],  # inspired oxygen, as a fraction or a percentage
    "9269-2": ["", "{score}"],  # Glasgow coma score
    "2075-0": ["mmol/L", "CFU/mL"],  # chloride, which is irrelevant
    "5799-2": ["/uL"],  # leukocyte esterase, which is graded
    "85354-9": ["mm[Hg]"],  # blood pressure panel
    "630-4": ["CFU/mL"],  # urine culture
    "18864-9": ["ug/mL"],  # ampicillin susceptibility
    "0000-0": ["mg/L", "", "s", "/hpf", "CFU/mL"],  # unknown
}
UNKNOWN_TESTS = [
    "Chloride",
    "CSF white cells",
    "C-reactive protein",
    "Urine culture",
    "Escherichia coli",
    "Ampicillin",
    "Gentamicin MIC",
    "ESBL",
    "Sepsis score",
    "Specimen source",
    "Urine colour",
    "Capillary refill",
    "Zeta factor",
]
NUMBERS = [0, -0.0, 0.4, 2, 3, 9, 38.5, 99, 101.3, 1e5, -4, "12", None]
OTHER_VALUES = [
    {"valueString": "negative"},
    {"valueString": "110/70"},
    {"valueString": "see note"},
    {"valueString": "E. coli"},
    {"valueInteger": 7},
    {"valueCodeableConcept": {"text": "not done"}},
    {"valueCodeableConcept": records.coded("http://snomed.info/sct", "112283007")},  # E. coli
    {"valueCodeableConcept": records.coded("http://snomed.info/sct", "260385009")},  # negative
    {"valueRange": {"low": {"value": 3}, "high": {"value": 5, "unit": "/[HPF]"}}},
    {"dataAbsentReason": {"text": "error"}},
]
BESIDE_THE_VALUE = {
    "interpretation": [
        *([records.coded(INTERPRETATION, flag)] for flag in ("H", "LL", "N", "R")),
        [{"text": "resistant"}],
    ],
    "referenceRange": [
        [{"high": {"value": 5}}],
        [{"low": {"value": 36, "unit": "Cel"}}],
        [{"low": {"unit": "[degF]"}}],
    ],
}
TIMES = ["2026-06-01T08:00:00Z", "2026-06-01T08:00:00", "2026-06-01", "2026-11-01T01:30:00", "soon"]
AROUND_THE_RESULT = {
    "id": ["", "with space", "again"],
    "status": ["preliminary", "Corrected", "entered-in-error", "registered", ""],
    "meta": [{"versionId": "2"}, {"versionId": 0}, {"versionId": "v"}, *({"lastUpdated": time} for time in TIMES)],
    "subject": [
        None,
        {"reference": "Patient/q"},
        {"reference": "Group/g"},
        {"reference": "#p"},
        {"reference": "urn:uuid:p"},
        {"reference": "https://other.example/Patient/p"},
        {"identifier": {"system": "urn:mrn", "value": "7"}},
    ],
    "encounter": [{"reference": "Encounter/e"}, {"reference": "#e"}, "malformed"],
    "specimen": [{"reference": "Specimen/s"}],
    "basedOn": [[{"reference": "ServiceRequest/o"}]],
    "derivedFrom": [[{"reference": "Observation/o"}]],
    "hasMember": [[{"reference": "Observation/m"}]],
    "contained": [[{"resourceType": "Specimen", "id": "s", "type": {"text": "CSF"}}]],
    "identifier": [[{"system": "urn:lab", "value": "1"}]],
    "note": [[{"text": text}] for text in ("Haemolysed.", "Gram negative rods seen.", " ")],
    "issued": TIMES,
    "effectiveDateTime": [*TIMES, ""],
    "effectivePeriod": [{"start": TIMES[0]}],
}
AROUND_THE_RESOURCE = {
    "fullUrl": ["urn:uuid:o", "https://ours.example/Observation/o"],
    "request": [
        {"method": "PUT", "url": "Observation/o"},
        {"method": "PUT", "url": "Observation?identifier=urn:lab|1"},
        {"method": "DELETE", "url": "Observation/again"},
    ],
    "response": [{"etag": 'W/"4"'}],
}


def some_of(rng, choices, share):
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < share}


def any_result(rng):
    test = rng.choice(list(UNITS_BY_TEST))
    result = {"code": records.coded(records.LOINC, test)} | some_of(rng, BESIDE_THE_VALUE, 0.2)
    if rng.random() < 0.8:
        quantity = {"value": rng.choice(NUMBERS), rng.choice(["unit", "code"]): rng.choice(UNITS_BY_TEST[test])}
        result["valueQuantity"] = quantity | some_of(rng, {"comparator": ["<", ">=", "=", "~"]}, 0.1)
    return result | (rng.choice(OTHER_VALUES) if rng.random() < 0.2 else {})


def any_entry(rng, number):
    resource = observation("", id=f"o{number}", effectiveDateTime=TIMES[0]) | any_result(rng)
    if rng.random() < 0.15:
        resource["component"] = [any_result(rng)] * rng.choice([1, 5]) + [any_result(rng)]
    return {"resource": resource | some_of(rng, AROUND_THE_RESULT, 0.07)} | some_of(rng, AROUND_THE_RESOURCE, 0.04)


@pytest.fixture
def both_ways(monkeypatch):
    """Return a function that reads some input in both ways, checks that they agree, and counts the routine records."""
    record_of = RoutineReader.record_of

    def compare(reading):
        routine, faults = [], []

        def watched(*arguments):
            try:
                routine.append(record_of(*arguments))
            except Exception as error:
                faults.append(error)
                raise
            return routine[-1]

        monkeypatch.setattr(RoutineReader, "record_of", watched)
        quick = reading()
        monkeypatch.setattr(RoutineReader, "record_of", lambda *_: None)
        full = reading()
        assert not faults
        assert list(map(repr, quick.records)) == list(map(repr, full.records))
        # Scoring may be handed these very records, so they must be just as it would decode them.
        assert repr(full.records) == repr(decode_event(encode(Arrival(full.records))).records)
        assert (quick.outcomes, quick.unknown) == (full.outcomes, full.unknown)
        return len(list(filter(None, routine)))

    return compare


@pytest.mark.parametrize("bases", [(), ("https://ours.example",)])
def test_any_observation_gives_the_same_record_both_ways(both_ways, bases):
    rng, terms = random.Random(len(bases)), Terminology(Site(time_zone="America/New_York", fhir_bases=bases))
    patient = {"fullUrl": "urn:uuid:p", "resource": {"resourceType": "Patient", "id": "p"}}
    routine = 0
    for _ in range(250):
        bundle = {"resourceType": "Bundle", "entry": [patient, *(any_entry(rng, number) for number in range(20))]}
        routine += both_ways(lambda bundle=bundle: read_json(bundle, terms))

    assert routine > 750


@pytest.mark.parametrize("name", UNKNOWN_TESTS)
def test_an_unknown_test_raises_the_same_doubts_both_ways_whatever_came_before(both_ways, name):
    rng, code = random.Random(name), records.coded("urn:lab", "1") | {"text": name}

    def result(number):
        beside = some_of(rng, BESIDE_THE_VALUE, 0.5) | (rng.choice(OTHER_VALUES) if rng.random() < 0.3 else {})
        quantity = {"value": rng.choice(NUMBERS), "unit": rng.choice(UNITS_BY_TEST["0000-0"])}
        quantity |= some_of(rng, {"comparator": ["<", ">"]}, 0.2)
        return observation("", id=f"o{number}", code=code, valueQuantity=quantity) | beside

    results = list(map(result, range(1000)))

    routine = both_ways(lambda: read(*results))

    assert routine > 100 or name in ("Gentamicin MIC", "ESBL")  # A susceptibility is always read in full.


def test_results_in_hl7_give_the_same_records_both_ways(both_ways):
    message = Feed("H1", arrival=NOW).oru(obx("crp", 12), obx("crp", 80.5), obx("temperature", 39), collected=NOW)

    assert both_ways(lambda: read_message(message.encode(), terminology(), NOW)) == 3


def test_a_form_is_learnt_anew_under_another_terminology(both_ways):
    result = observation("", code=records.coded("urn:lab", "1"), valueQuantity={"value": 9, "unit": "mg/L"})
    mapped = Terminology(Site(codes={"urn:lab": {"1": "crp"}}))

    assert both_ways(lambda: read(result, result, terms=mapped)) == 2
    assert read(result, terms=mapped).records[0].facts[0].concept == "crp"
    assert read(result, terms=copy(terminology())).records[0].facts[0].concept == UNKNOWN_RESULT


def test_the_forms_that_are_kept_are_few_and_small():
    def named(text):
        code = records.coded(records.LOINC, "8867-4") | {"text": text}
        return observation("", code=code, valueQuantity={"value": 90, "unit": "/min"})

    read(*(named(str(number)) for number in range(CACHED_RESULTS + 1)), named("long" * 1000))

    assert 0 < len(result_forms._forms) <= CACHED_RESULTS
    assert "longlong" not in repr(list(result_forms._forms))
