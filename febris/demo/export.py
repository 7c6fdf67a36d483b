"""Makes a simulated hospital's export, with local codes, untyped Locations and two emergency departments."""

from collections.abc import Iterator
from random import Random

from febris.demo import records
from febris.demo.records import YEAR, Json
from febris.shared.chart.time import DAY, HOUR, MINUTE, iso

UNITS = {"ed-child": "Children's Emergency", "ed-north": "North Emergency", "ward-7": "Ward 7"}
LOCATIONS = [{"resourceType": "Location", "id": key, "name": name} for key, name in UNITS.items()]
_STAY = 3 * HOUR
_TESTS = {
    "temperature": ("TEMP", "Temperature"),
    "crp": ("CRP", "C-reactive protein"),
    "nitrite": ("UNIT", "Urine nitrite"),
    "esterase": ("ULE", "Urine leuk esterase"),
    "urine_wbc": ("UWBC", "Urine WBC"),
    "culture": ("UCX", "Urine culture"),
}


def _local(test: str) -> Json:
    code, display = _TESTS[test]
    return {"code": {"coding": [{"system": "https://lab.example/tests", "code": code, "display": display}]}}


def _results(visit: Json, taken: float, issued: float, **values: float | str) -> Iterator[Json]:
    for test, value in values.items():
        name = f"{visit['id']}-{test}".replace("_", "-")
        yield records.result(name, visit, test, value, taken) | _local(test) | {"issued": iso(issued)}


def _visit(name: str, patient: Json, setting: str, unit: str, start: float, end: float) -> Json:
    place = {"location": [{"location": {"reference": f"Location/{unit}"}}]}
    return records.encounter(name, patient, setting, start, end) | place


def child(name: str, unit: str, start: float, rng: Random, culture_after: float | None = 2 * DAY) -> Iterator[Json]:
    """Yield the records of a child with a suspected UTI. With no `culture_after`, the culture is still awaited."""
    patient = records.patient(name, start - rng.uniform(0.3, 12) * YEAR, rng.choice(["female", "female", "male"]))
    visit, is_infected = _visit(f"{name}-visit", patient, "EMER", unit, start, start + _STAY), rng.random() < 0.4
    yield from (patient, visit, records.condition(f"{name}-dx", visit, "N39.0", start))
    yield records.culture_order(f"{name}-order", visit, start) | _local("culture")
    is_cloudy = rng.random() < (0.88 if is_infected else 0.15)
    yield from _results(visit, start, start, temperature=round(rng.uniform(36.6, 39.5), 1))
    yield from _results(
        visit,
        start,
        start + _STAY / 2,
        nitrite="POS" if is_cloudy and rng.random() < 0.5 else "NEG",
        esterase=rng.choice(["1+", "2+", "3+"]) if is_cloudy else "NEG",
        urine_wbc=rng.randint(5, 100) if is_cloudy else rng.randint(0, 3),
        crp=rng.randint(1, 150 if is_infected else 40),
    )
    if is_cloudy:
        yield records.dose(f"{name}-dose", visit, "Cefalexin", start + _STAY * 0.9)
    if culture_after:
        grown = "Escherichia coli" if is_infected else "No growth"
        yield from _results(visit, start, start + culture_after, culture=grown)


def adult(name: str, now: float, rng: Random) -> Iterator[Json]:
    """Yield an adult's four years of records."""
    yield (patient := records.patient(name, now - rng.uniform(40, 90) * YEAR, rng.choice(["female", "male"])))
    for years, setting, unit in ((4, "IMP", "ward-7"), (1.5, "EMER", "ed-north"), (0.1, "EMER", "ed-north")):
        start = now - years * YEAR * rng.uniform(0.9, 1)
        end = start + (4 * DAY if setting == "IMP" else 200 * MINUTE)
        yield (visit := _visit(f"{name}-{years}", patient, setting, unit, start, end))
        yield records.condition(f"{visit['id']}-dx", visit, rng.choice(["I10", "E11.9", "N39.0"]), end)


def export(now: float, children: int, adults: int) -> Iterator[Json]:
    """Yield the past year's children, in each department by turns, and some adults."""
    rng = Random(0)
    yield from LOCATIONS
    for number in range(children):
        yield from child(f"c{number}", list(UNITS)[number % 2], now - rng.uniform(30, 365) * DAY, rng)
    for number in range(adults):
        yield from adult(f"a{number}", now, rng)
