"""These tests are of a laboratory's notes: one that is not understood withholds reassurance, wherever it is written."""

import pytest

from febris.demo import records
from febris.shared.chart.time import iso
from tests.support.therapy import E_COLI, TAKEN, Case, inpatient

CAVEATS = [
    "Heteroresistant subpopulation seen",
    "Interpret with caution: the card failed its control",
    "Treatment failures have been reported with oral agents",
    "Possible mix-up with another patient",
    "Prior antibiotic therapy",
    "Further results to follow",
    "Clinical details: recurrent infections despite prophylaxis",
    "Not susceptible to cefalexin",
    "Susceptible to meropenem only",
    "Also Enterococcus faecalis",
    "Résultat à confirmer",
]
ROUTINE = [
    "E. coli >100,000 CFU/mL",
    "Pure growth of Escherichia coli. No other organisms isolated.",
    "Interpreted according to CLSI breakpoints.",
    "S = Susceptible, I = Intermediate, R = Resistant",
    "Result phoned to Dr Example at 10:15. Read back.",
    "Susceptible to cefalexin and nitrofurantoin.",
    "Please correlate clinically.",
]


def on_the_culture(case, text):
    case.last["note"] = [{"text": text}]


def on_the_susceptibility(case, text):
    case.resources[-2]["note"] = [{"text": text}]


def in_the_conclusion(case, text):
    culture = case.last
    report = {key: culture[key] for key in ("status", "code", "subject", "encounter", "issued")}
    report |= {"result": [records.reference(culture)], "effectiveDateTime": iso(TAKEN), "conclusion": text}
    case.resources.append({"resourceType": "DiagnosticReport", "id": "report"} | report)


def in_a_member(case, text):
    culture = case.last
    comment = {key: culture[key] for key in ("resourceType", "status", "subject", "effectiveDateTime")}
    case.resources.append(
        comment | {"id": "comment", "code": records.coded(records.LOINC, "8251-1"), "valueString": text}
    )
    culture["hasMember"].append(records.reference(case.last))


def treated(write, text):
    case = Case().culture(E_COLI, {"cefalexin": "S"})
    write(case, text)
    return case.on("cefalexin").assessment()


@pytest.mark.parametrize("write", [on_the_culture, on_the_susceptibility, in_the_conclusion, in_a_member])
@pytest.mark.parametrize("text", CAVEATS)
def test_a_caveat_in_any_words_withholds_covered(write, text):
    assert treated(write, text).verdict in ("needs-review", "not-covered")


@pytest.mark.parametrize("write", [on_the_culture, in_the_conclusion])
@pytest.mark.parametrize("text", ROUTINE)
def test_a_routine_note_leaves_covered(write, text):
    assert treated(write, text).verdict == "covered"


@pytest.mark.parametrize("text", CAVEATS)
def test_a_caveat_on_a_negative_culture_withholds_stopping(text):
    case = Case().culture("No growth")
    on_the_culture(case, text)
    assert case.on("cefalexin").verdict() != "consider-stopping"


def test_the_reason_tells_of_the_remark():
    assert "remark that Febris has not understood" in treated(on_the_culture, CAVEATS[0]).reason


def test_a_mechanism_that_was_read_is_no_remark():
    case = inpatient().culture(E_COLI, {"meropenem": "S"})
    on_the_culture(case, "ESBL producer")
    assert case.on("meropenem", "iv").verdict() == "covered"
