"""A simulated adult population in OMOP, with risk factors planted in it. Everyone's index visit is in January 2024."""

from datetime import date

import numpy as np
import polars as pl

START = (date(2024, 1, 1) - date(1970, 1, 1)).days
UTI, STEROID, CREATININE, BYSTANDER, SEPSIS = 81902, 1551099, 3016723, 432867, 40487064
PLANTED = {str(UTI): 6.0, "9201": 3.5, str(STEROID): 2.5, "age": 3.0, str(CREATININE): 2.0}
"""With the true relative risks. The bystander goes with age, but adds nothing."""

_NOISE = {
    "condition": (5_000_000, 0.36),
    "drug": (6_000_000, 0.24),
    "procedure": (7_000_000, 0.1),
    "measurement": (8_000_000, 0.16),
}
_TABLES = {
    "condition": ("condition_occurrence", "condition_start_date"),
    "drug": ("drug_exposure", "drug_exposure_start_date"),
}
_TABLES |= {"procedure": ("procedure_occurrence", "procedure_date"), "measurement": ("measurement", "measurement_date")}
_CODES = 600


def _dates(days):
    return pl.Series(np.asarray(days, np.int32)).cast(pl.Date)


def tables(count, seed=0, *, planted=True, events=20, rate=0.002, first=0):
    rng = np.random.default_rng([seed, first])
    people, index = np.arange(first, first + count), START + rng.integers(0, 30, count)
    age = rng.integers(18, 90, count)

    def some(share):
        chosen = np.flatnonzero(rng.random(count) < share)
        return chosen, index[chosen] - rng.integers(31, 700, len(chosen))

    uti, stays, steroid, tested, bystander = (
        some(0.06),
        some(0.1),
        some(0.08),
        some(0.4),
        some(0.05 + 0.4 * (age >= 60)),
    )
    is_high, risk = rng.random(len(tested[0])) < 0.3, np.full(count, rate, float)
    groups = (uti[0], stays[0], steroid[0], age >= 60, tested[0][is_high]) if planted else ()
    for group, factor in zip(groups, PLANTED.values(), strict=False):
        risk[group] *= factor
    cases = np.flatnonzero(rng.random(count) < risk)
    special = {
        "condition": [
            (*uti, UTI),
            (*bystander, BYSTANDER),
            (cases, index[cases] + rng.integers(14, 366, len(cases)), SEPSIS),
        ],
        "drug": [(*steroid, STEROID)],
        "measurement": [(*tested, CREATININE)],
    }
    found = {}
    for domain, (base, share) in _NOISE.items():
        who = rng.integers(0, count, int(count * events * share))
        parts = [
            *special.get(domain, []),
            (
                who,
                index[who] + rng.integers(-760, 380, len(who)),
                base + (_CODES * rng.random(len(who)) ** 3).astype(int),
            ),
        ]
        rows, days, concepts = (
            np.concatenate([np.broadcast_to(part[n], len(part[0])) for part in parts]) for n in range(3)
        )
        table = pl.DataFrame(
            {"person_id": people[rows], f"{domain}_concept_id": concepts, _TABLES[domain][1]: _dates(days)}
        )
        if domain == "measurement":
            values = np.concatenate([np.where(is_high, 3.0, 1.5), rng.normal(1.5, 0.4, len(who)).round(2)])
            table = table.with_columns(value_as_number=values, range_low=1.0, range_high=2.0)
        found[_TABLES[domain][0]] = table
    who = rng.integers(0, count, int(count * events * 0.14))
    rows = np.concatenate([np.arange(count), stays[0], who])
    days = np.concatenate([index, stays[1], index[who] - rng.integers(31, 760, len(who))])
    kinds = np.concatenate(
        [np.full(count, 9202), np.full(len(stays[0]), 9201), rng.choice([9202, 9202, 9203], len(who))]
    )
    visits = {
        "person_id": people[rows],
        "visit_concept_id": kinds,
        "visit_start_date": _dates(days),
        "visit_end_date": _dates(days),
    }
    born = {"year_of_birth": 2023 - age, "month_of_birth": 6, "day_of_birth": 1}
    period = {"observation_period_start_date": _dates(index - 760), "observation_period_end_date": _dates(index + 380)}
    return found | {
        "visit_occurrence": pl.DataFrame(visits),
        "person": pl.DataFrame({"person_id": people, "gender_concept_id": rng.choice([8507, 8532], count)} | born),
        "observation_period": pl.DataFrame({"person_id": people} | period),
    }


def vocabulary():
    """Made-up codes but for the planted ones, and a class above each ten conditions."""
    systems = {"condition": "SNOMED", "drug": "RxNorm", "procedure": "CPT4", "measurement": "LOINC"}
    rows = [
        (base + n, f"{domain} {n}", systems[domain], f"X{base + n}", "S")
        for domain, (base, _) in _NOISE.items()
        for n in range(_CODES)
    ]
    rows += [(9_000_000 + n, f"class {n}", "MedDRA", f"C{n}", "C") for n in range(_CODES // 10)]
    rows += [
        (UTI, "Urinary tract infection", "SNOMED", "68566005", "S"),
        (STEROID, "Prednisone", "RxNorm", "8640", "S"),
    ]
    rows += [
        (CREATININE, "Creatinine", "LOINC", "2160-0", "S"),
        (BYSTANDER, "Hyperlipidaemia", "SNOMED", "55822004", "S"),
    ]
    rows += [(SEPSIS, "E. coli sepsis", "SNOMED", "447899008", "S")]
    above = [(9_000_000 + n // 10, 5_000_000 + n, 2) for n in range(_CODES)]
    return {
        "concept": pl.DataFrame(
            rows, ["concept_id", "concept_name", "vocabulary_id", "concept_code", "standard_concept"], orient="row"
        ),
        "concept_ancestor": pl.DataFrame(
            above, ["ancestor_concept_id", "descendant_concept_id", "min_levels_of_separation"], orient="row"
        ),
    }


def write(folder, found, suffix=".parquet", part=""):
    folder.mkdir(exist_ok=True)
    for name, table in found.items():
        (table.write_parquet if suffix == ".parquet" else table.write_csv)(folder / f"{name}{part}{suffix}")
    return folder


def as_fhir(found):
    """The same people, as a feed would send them."""
    addresses = {"SNOMED": "urn:oid:2.16.840.1.113883.6.96", "RxNorm": "http://www.nlm.nih.gov/research/umls/rxnorm"}
    addresses |= {"CPT4": "http://www.ama-assn.org/go/cpt", "LOINC": "http://loinc.org"}
    codes = {
        row[0]: {"coding": [{"system": addresses.get(row[2]), "code": row[3]}]}
        for row in vocabulary()["concept"].rows()
    }
    resources = []

    def add(kind, person, **fields):
        resources.append(
            {"resourceType": kind, "id": f"r{len(resources)}", "subject": {"reference": f"Patient/{person}"}} | fields
        )

    for person, sex, year, *_ in found["person"].rows():
        gender = "female" if sex == 8532 else "male"
        resources.append({"resourceType": "Patient", "id": str(person), "gender": gender, "birthDate": f"{year}-06-01"})
    for person, kind, start, end in found["visit_occurrence"].rows():
        setting = {"code": {9201: "IMP", 9202: "AMB", 9203: "EMER"}[kind]}
        add("Encounter", person, status="finished", period={"start": str(start), "end": str(end)}, **{"class": setting})
    for person, concept, day in found["condition_occurrence"].rows():
        add("Condition", person, code=codes[concept], recordedDate=str(day))
    for person, concept, day in found["procedure_occurrence"].rows():
        add("Procedure", person, status="completed", code=codes[concept], performedDateTime=str(day))
    for concept in found["drug_exposure"]["drug_concept_id"].unique():
        resources.append({"resourceType": "Medication", "id": str(concept), "code": codes[concept]})
    for person, concept, day in found["drug_exposure"].rows():
        drug = (
            {"medicationReference": {"reference": f"Medication/{concept}"}}
            if person % 2
            else {"medicationCodeableConcept": codes[concept]}
        )
        add("MedicationRequest", person, status="completed", authoredOn=str(day), **drug)
    for person, concept, day, value, low, high in found["measurement"].rows():
        result = {
            "valueQuantity": {"value": value, "unit": "mg/dL"},
            "referenceRange": [{"low": {"value": low}, "high": {"value": high}}],
        }
        add("Observation", person, status="final", code=codes[concept], effectiveDateTime=f"{day}T12:00:00Z", **result)
    return resources
