"""Order, repeats, crashes and restarts change no final assessment."""

import random

import pytest
from msgspec.structs import replace

from febris.demo import records
from shared.chart.time import DAY, HOUR, iso
from tests.support.fakes import Crashes
from tests.support.hospital import ARRIVAL, NOW, Hospital
from tests.support.stories import adult_at_high_risk, febrile_child

PATIENTS = ["a", "b", "c", "old", "twin"]
VALUES = {
    "nitrite": ["positive", "negative"],
    "esterase": ["NEG", "TR.", "LG."],
    "urine_wbc": [2, 40, ">182"],
    "crp": [3, 40, 120],
    "temperature": [36.8, 39.5, 3.0],
    "culture": ["No growth", "E. coli", "Mixed flora"],
}


def versioned(resource, number, **changes):
    return resource | {"meta": {"versionId": str(number)}} | changes


def link(other, how):
    return [{"other": {"reference": f"Patient/{other}"}, "type": how}]


def results(rng, visits):
    """Some are corrected, retracted, deleted, moved to another child, or sent again under a new id."""
    for number in range(rng.randint(4, 12)):
        test, visit = rng.choice(list(VALUES)), rng.choice(visits)
        time = ARRIVAL + rng.choice([0.5, 0.5, 3]) * HOUR
        first, again, moved = (
            records.result(f"r{number}", at, test, rng.choice(VALUES[test]), time)
            for at in (visit, visit, rng.choice(visits))
        )
        identifier = {"identifier": [{"system": "urn:lab", "value": str(number)}]}
        match rng.choice(["plain", "corrected", "retracted", "deleted", "moved", "new id", "deleted by identifier"]):
            case "plain":
                yield first
            case "corrected":
                yield from (first, again | {"status": "corrected"})
            case "retracted":
                yield from (versioned(first, 1), first | {"status": "entered-in-error"})
            case "deleted":
                yield from (first, f"Observation/r{number}")
            case "moved":
                yield from (versioned(first, 1), versioned(moved, 2))
            case "new id":
                yield from (first | identifier, again | identifier | {"id": f"r{number}-b", "status": "corrected"})
            case "deleted by identifier":
                yield from (first | identifier, f"Observation?identifier=urn:lab|{number}")


def merges(rng, patients):
    a, b, c, old, twin = patients
    for loser, winner in [(a, b), (b, c), (twin, old)]:
        how = rng.choice(["none", "replaced-by", "replaces", "undone"])
        if how == "replaces":
            yield versioned(winner, 1, link=link(loser["id"], "replaces"))
        elif how != "none":
            yield versioned(loser, 2, link=link(winner["id"], "replaced-by"))
        if how == "undone":
            yield versioned(loser, 3)


def feed(rng):
    children = [febrile_child(name, temperature=38.0) for name in "abc"]
    adults = [adult_at_high_risk("old")[:1], adult_at_high_risk("twin")]
    people = children + adults
    for person in people:
        person[0]["identifier"] = [{"system": "urn:mrn", "value": person[0]["id"]}]
    # One child is in the emergency department only by a Location, is named by identifier, and takes a Medication.
    visit = children[2][1]
    visit |= {"class": {"code": "AMB"}, "location": [{"location": {"reference": "Location/bay"}}]}
    visit["subject"] = {"reference": "Patient?identifier=urn:mrn|c"}
    role = records.coded("http://terminology.hl7.org/CodeSystem/v3-RoleCode", "ER")
    taken = {"status": "active", "subject": visit["subject"], "effectiveDateTime": iso(NOW - 2 * DAY)}
    reference_data = [
        {"resourceType": "Location", "id": "bay", "partOf": {"reference": "Location/ed"}},
        {"resourceType": "Location", "id": "ed", "type": [role]},
        {"resourceType": "Medication", "id": "m", "code": {"text": "cefalexin"}},
        {"resourceType": "MedicationStatement", "id": "s", "medicationReference": {"reference": "Medication/m"}}
        | taken,
        *rng.sample(["Medication/m", "Location/ed", "Condition/twin-uti", "Patient/a"], rng.randint(0, 1)),
    ]
    visits = [child[1] for child in children]
    everything = [resource for person in people for resource in person]
    return [*everything, *reference_data, *results(rng, visits), *merges(rng, [person[0] for person in people])]


def deliver(hospital, message):
    if isinstance(message, str):
        hospital.receive(method="DELETE", target=message)
    else:
        hospital.receive(message)


def outcome(hospital):
    hospital.settle()
    hospital.crashes.rate = 0
    hospital.wait(60)
    found = (version.issued for patient in PATIENTS for version in hospital.ledger.of_subject(f"Patient/{patient}"))
    standing = {issued.id: replace(issued, as_of=0, sequence=0) for issued in found if not issued.withdrawn}
    in_ehr = {key: issued.assessment.verdict for key, issued in hospital.ehr.holds.items() if not issued.withdrawn}
    assert in_ehr == {key: issued.assessment.verdict for key, issued in standing.items()}
    return standing


def in_one_go(messages):
    hospital = Hospital(partitions=1)
    for message in messages:
        deliver(hospital, message)
    return outcome(hospital)


def disordered(rng, messages):
    repeated = messages + rng.choices(messages, k=len(messages) // 3)
    return rng.sample(repeated, len(repeated))


@pytest.mark.parametrize("seed", range(60))
def test_shuffling_repeating_and_crashing_change_nothing(seed):
    rng = random.Random(seed)
    messages = feed(rng)
    hospital = Hospital(crashes=Crashes(0.03, seed))
    for message in disordered(rng, messages):
        deliver(hospital, message)
        rng.choice([hospital.step, hospital.step, hospital.settle, hospital.restart, lambda: None])()

    assert outcome(hospital) == in_one_go(messages) != {}
    assert hospital.crashes.count > 0


@pytest.mark.parametrize("seed", range(40))
def test_replicas_that_run_in_the_middle_of_each_other_s_batches_miss_nothing(seed):
    rng = random.Random(1000 + seed)
    messages = feed(rng)
    hospital = Hospital()

    def other_replica_runs():
        hospital.crashes.meanwhile = None
        if rng.random() < 0.5:
            other.step()
        hospital.crashes.meanwhile = other_replica_runs

    for message in disordered(rng, messages):
        deliver(hospital, message)
        if rng.random() < 0.3:
            one, other = rng.sample(hospital.stages[:2], 2)
            hospital.crashes.meanwhile = other_replica_runs
            one.step()
            hospital.crashes.meanwhile = None

    assert outcome(hospital) == in_one_go(messages)


@pytest.mark.parametrize("seed", range(30))
def test_a_retraction_restores_the_earlier_assessment(seed):
    rng = random.Random(2000 + seed)
    hospital = Hospital()
    messages = feed(rng)
    for message in messages:
        deliver(hospital, message)
    before = outcome(hospital)
    test = rng.choice(list(VALUES))
    visit = rng.choice([m for m in messages if isinstance(m, dict) and m["id"].endswith("-visit")])
    mistake = records.result("mistake", visit, test, rng.choice(VALUES[test]), ARRIVAL + 0.5 * HOUR)
    hospital.send(mistake)

    deliver(
        hospital,
        rng.choice(["Observation/mistake", *({**mistake, "status": s} for s in ("cancelled", "entered-in-error"))]),
    )

    assert outcome(hospital) == before
