"""Each function here returns a whole patient as a list of resources, with the Patient first."""

from febris.demo import records
from febris.shared.chart.time import DAY, HOUR, MINUTE, iso
from tests.support.hospital import NOW, YEAR


def febrile_child(name="child", now=NOW, **results):
    arrival = now - 6 * HOUR
    patient = records.patient(name, arrival - 4 * YEAR)
    visit = records.encounter(f"{name}-visit", patient, "EMER", arrival)
    values = results or {"temperature": 39.1, "nitrite": "positive", "urine_wbc": 150}
    return [
        patient,
        visit,
        records.condition(f"{name}-suspicion", visit, "N39.0", arrival),
        records.culture_order(f"{name}-order", visit, arrival),
        *(
            records.result(f"{name}-{t}".replace("_", "-"), visit, t, v, arrival + 30 * MINUTE)
            for t, v in values.items()
        ),
    ]


def child_with_viral_meningitis(name="child", now=NOW):
    punctured = now - 3 * HOUR
    patient = records.patient(name, punctured - 5 * YEAR)
    visit = records.encounter(f"{name}-visit", patient, "EMER", punctured - HOUR)
    fever = records.condition(f"{name}-fever", visit, "R50.9", punctured) | {"onsetDateTime": iso(punctured - 4 * DAY)}
    csf = {"csf_wbc": 120, "csf_neutrophils": 20, "csf_protein": 45, "csf_glucose": 60}
    values = csf | {"csf_gram_stain": "No organisms seen", "glucose": 95, "crp": 8, "neutrophils": 5}
    results = (records.result(f"{name}-{n}", visit, *pair, punctured) for n, pair in enumerate(values.items()))
    return [patient, visit, fever, *results]


def infant_with_a_seizure(name="infant", now=NOW, seizure=True):
    """The CSF has 3,800 white cells, and nothing else has been reported yet."""
    punctured = now - 8 * HOUR
    patient = records.patient(name, punctured - 155 * DAY)
    visit = records.encounter(f"{name}-visit", patient, "EMER", punctured - HOUR)
    fits = [records.condition(f"{name}-seizure", visit, "R56.9", punctured)] if seizure else []
    return [patient, visit, *fits, records.result(f"{name}-cells", visit, "csf_wbc", 3800, punctured)]


def adult_at_baseline(name="adult", now=NOW):
    patient = records.patient(name, now - 40 * YEAR)
    starts = {f"{name}-visit": now - DAY, f"{name}-first-visit": now - 1000 * DAY}
    return [patient, *(records.encounter(key, patient, "AMB", start, start + HOUR) for key, start in starts.items())]


def adult_at_high_risk(name="adult", now=NOW):
    patient = records.patient(name, now - 70 * YEAR)
    stay = records.encounter(f"{name}-stay", patient, "IMP", now - 40 * DAY, now - 35 * DAY)
    return [patient, stay, records.condition(f"{name}-uti", stay, "N39.0", now - 35 * DAY)]
