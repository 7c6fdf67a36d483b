"""Simulates a hospital's feed: a few patients' stories, which between them show every model."""

from collections.abc import Iterator

import msgspec

from febris.demo import records
from febris.demo.records import YEAR, Json
from febris.services.imaging.phantom_defects import Damage
from febris.services.imaging.phantoms import phantom
from febris.services.imaging.simulated import as_dataset, as_file
from febris.services.ingest.files import FileChunk
from febris.shared.chart.time import DAY, HOUR, MINUTE, iso

Story = Iterator[tuple[str, list[Json] | bytes]]
"""A Story yields one patient's steps, each as a caption and what is sent: resources, or a DICOM file."""


class _Child:
    """A _Child came to the emergency department two hours ago, with a symptom (in ICD-10) and a suspected UTI."""

    def __init__(self, name: str, now: float, *, years: float, sex: str, symptom: str, temperature: float) -> None:
        self.name, self.arrived = name, now - 2 * HOUR
        self.patient = records.patient(name, now - years * YEAR, sex)
        self.visit = records.encounter(f"{name}-visit", self.patient, "EMER", self.arrived)
        self.symptom = records.condition(f"{name}-symptom", self.visit, symptom, self.arrived)
        self.admission = [
            self.patient,
            self.visit,
            self.symptom,
            records.condition(f"{name}-suspicion", self.visit, "N39.0", self.arrived),
            records.culture_order(f"{name}-order", self.visit, self.arrived),
            *self.results(temperature=temperature),
        ]

    def results(self, **values: float | str) -> list[Json]:
        """Return Observations of a sample from 20 minutes after arrival, named as in `records.TESTS`."""
        collected = self.arrived + 20 * MINUTE
        return [
            records.result(f"{self.name}-{test}".replace("_", "-"), self.visit, test, value, collected)
            for test, value in values.items()
        ]


def infant_with_a_uti(name: str, now: float) -> Story:
    """Tell of an infant who goes home on a drug that the E. coli in her urine turns out to resist."""
    child = _Child(name, now, years=0.7, sex="female", symptom="R50.9", temperature=39.2)
    yield "arrives with fever at 8 months", child.admission
    yield "dipstick: nitrite and large esterase", child.results(nitrite="POS", esterase="LG.")
    yield "microscopy: >182 white cells", child.results(urine_wbc=">182*.", bacteria="MANY")
    home = records.encounter(child.visit["id"], child.patient, "EMER", child.arrived, now - HOUR / 2)
    week_by_mouth = records.lasting(now - HOUR, now - HOUR + 7 * DAY, route=records.coded(records.SNOMED, "26643006"))
    amoxicillin = records.prescription(f"{name}-amoxicillin", child.visit, "Amoxicillin", now - HOUR) | week_by_mouth
    yield "goes home on amoxicillin", [home, amoxicillin]
    (culture,) = child.results(culture="Escherichia coli >100,000 CFU/mL")
    tested = {"ampicillin": "R", "cefalexin": "S", "ceftriaxone": "S"}
    susceptibilities = [records.susceptibility(culture, drug, answer) for drug, answer in tested.items()]
    yield "culture: E. coli, resistant to ampicillin", [culture, *susceptibilities]


def child_with_a_mislabelled_sample(name: str, now: float) -> Story:
    """Tell of a child whose abnormal urine results are retracted, and replaced by clean ones."""
    child = _Child(name, now, years=6, sex="female", symptom="R10.9", temperature=37.1)
    yield "arrives with abdominal pain at 6 years", child.admission
    mistaken = child.results(nitrite="positive", esterase="3+", urine_wbc=150)
    yield "urine: nitrite and 150 white cells", mistaken
    yield "those were another child's, and are retracted", [each | {"status": "entered-in-error"} for each in mistaken]
    clean = child.results(nitrite="negative", esterase="negative", urine_wbc=1, culture="No growth")
    nitrite, esterase, cells, culture = (each | {"id": f"{each['id']}-2"} for each in clean)
    garbled = cells | {"valueQuantity": {"value": 1, "unit": "U/L"}}
    yield "her own urine is clean, but its white cells come in a unit that makes no sense", [nitrite, esterase, garbled]
    yield "the laboratory corrects the unit, and nothing grows", [cells | {"status": "corrected"}, culture]


def newborn_without_pyuria(name: str, now: float) -> Story:
    """Tell of a newborn with clean urine, who is too young for that to reassure."""
    child = _Child(name, now, years=0.06, sex="male", symptom="R68.12", temperature=38.1)
    yield "arrives unsettled at 3 weeks", child.admission
    yield (
        "urine: no white cells, no nitrite",
        child.results(nitrite="NEG", esterase="NEG", urine_wbc="<1", bacteria="none"),
    )


def child_in_the_picu(name: str, now: float) -> Story:
    """Tell of a toddler with bronchiolitis. If the name ends in an even digit, his lactate then rises."""
    patient, arrival = records.patient(name, now - 1.5 * YEAR, "male"), now - 3 * HOUR
    stay = records.in_picu(records.encounter(f"{name}-stay", patient, "IMP", arrival - 2 * HOUR), arrival)

    def results(hours: float, **values: float | str) -> list[Json]:
        """Return Observations from this many hours after arrival in the PICU."""
        return [
            records.result(f"{name}-{test}-{hours:g}".replace("_", "-"), stay, test, value, arrival + hours * HOUR)
            for test, value in values.items()
        ]

    tests = results(-1, crp=4, wbc=8.1, procalcitonin=0.1)
    given = records.dose(f"{name}-dose", stay, "Ceftriaxone", arrival - HOUR)
    yield "reaches the PICU with bronchiolitis, on ceftriaxone", [records.PICU, patient, stay, given, *tests]
    pressures = results(0.5, systolic_pressure=98, diastolic_pressure=58)
    yield "first vital signs", pressures + results(0.5, heart_rate=138, respiratory_rate=44, temperature=37.4, spo2=94)
    if name.endswith(("0", "2", "4", "6", "8")):
        yield "lactate rises to 3.8", results(2.5, lactate=3.8)


def child_with_meningitis(name: str, now: float) -> Story:
    """Tell of a child whose blood and CSF look like viral meningitis."""
    child = _Child(name, now, years=9, sex="male", symptom="R51.9", temperature=38.6)
    headache = child.symptom | {"onsetDateTime": iso(now - 4.5 * DAY)}
    yield "has had a headache for four days", [child.patient, child.visit, headache]
    yield "blood: CRP 7", child.results(crp=7, neutrophils=6.2, glucose=92)
    yield "CSF: 180 white cells", child.results(csf_wbc=180, csf_neutrophils=15, csf_protein=52, csf_glucose=58)
    yield "Gram stain: no organisms", child.results(csf_gram_stain="No organisms seen")


def infant_with_a_seizure(name: str, now: float) -> Story:
    """Tell of an infant whose CSF shows bacterial meningitis."""
    child = _Child(name, now, years=0.42, sex="male", symptom="R56.9", temperature=39.6)
    yield "has a fever and a seizure at 5 months", [child.patient, child.visit, child.symptom]
    fluid = child.results(csf_wbc=3800, csf_neutrophils=88, csf_protein=190, csf_glucose=22)
    yield "CSF: 3,800 white cells", fluid
    yield "Gram stain: cocci", child.results(csf_gram_stain="Gram-positive diplococci")


def child_with_a_scan(name: str, now: float) -> Story:
    """Tell of a child who has a DMSA scan after a UTI. Both kidneys lack a wedge, so their function is even."""
    made = phantom(seed=47, weaker_percent=50, damage=Damage("lateral wedge", share=0.15, sides=("left", "right")))
    yield "had pyelonephritis three weeks ago", records.child_after_a_uti(name, made.age_years, now)
    yield "has a DMSA scan, with an even split but a scar in each kidney", as_file(as_dataset(made, name, now - HOUR))


def older_adult(name: str, now: float) -> Story:
    """Tell of an older adult whose hospital stay is coded with a UTI."""
    patient = records.patient(name, now - 74 * YEAR)
    clinic = records.encounter(f"{name}-clinic", patient, "AMB", now - 3 * YEAR, now - 3 * YEAR + HOUR)
    yield "is 74, with three years of records", [patient, clinic]
    stay = records.encounter(f"{name}-stay", patient, "IMP", now - 5 * DAY, now - DAY)
    yield "is discharged after four days", [stay]
    yield "the stay is coded with a UTI", [records.condition(f"{name}-uti", stay, "N39.0", now - DAY)]


STORIES = {
    "infant": infant_with_a_uti,
    "adult": older_adult,
    "child": child_with_a_mislabelled_sample,
    "newborn": newborn_without_pyuria,
    "picu": child_in_the_picu,
    "scan": child_with_a_scan,
    "headache": child_with_meningitis,
    "seizure": infant_with_a_seizure,
}
"""The demo tells these in this order. Each patient's id begins with their story's key."""


def as_part(sent: list[Json] | bytes) -> FileChunk:
    """Wrap what a step sends as the body of one request."""
    if isinstance(sent, bytes):
        return FileChunk(sent, ndjson=False, first_line=1, stored_bytes=0, kind="dicom")
    return FileChunk(msgspec.json.encode(records.bundle(sent)), ndjson=False, first_line=1, stored_bytes=0)
