import pytest

from febris.services.bn.network import structure
from febris.services.bn.next_test import CULTURE, Adviser
from tests.support.hospital import demo_plan

NODES = {
    "CRP": "CRPLevel",
    "a blood neutrophil count": "NeutLevel",
    "urine microscopy for bacteria": "Microscopy_bacts",
    "an ultrasound of the kidneys": "UltraSound",
}
EVIDENCE = {"AgeGroup": "Btw2And5Yr", "Urin_Nitrite": "NotDetected", "CRPLevel": "NotDone", "WCCLevel": "Above18"}


def uti(evidence):
    return 1 - demo_plan().chances(evidence, ("CauseUTI",))[-1]


def test_each_result_moves_the_probability_as_it_would_once_it_came():
    tests = {test.name: test for test in Adviser(demo_plan()).ranked(EVIDENCE)}

    for name, node in NODES.items():
        for (_, _, then), state in zip(tests[name].results, structure()[node].states, strict=False):
            assert then == pytest.approx(uti(EVIDENCE | {node: state}), abs=1e-4)
    sterile = dict.fromkeys(("EColi", "OtherGramNeg", "GramPos"), "Negative")
    assert tests[CULTURE].results[0][2] == pytest.approx(uti(EVIDENCE | sterile), abs=1e-4)
    assert sum(chance * then for _, chance, then in tests[CULTURE].results) == pytest.approx(uti(EVIDENCE), abs=1e-3)
    assert [test.bits for test in tests.values()] == sorted((test.bits for test in tests.values()), reverse=True)
    assert {"a dipstick for nitrite", "a blood white cell count"}.isdisjoint(tests)


def test_the_assessment_names_the_next_test_until_it_is_done_in_whatever_form(hospital):
    child = hospital.child()
    child.report(nitrite="negative", esterase="trace")
    assert "most useful next test is urine microscopy for white cells" in child.assessment.reason

    child.report(urine_wbc="8 /uL")

    assert "urine microscopy for white cells" not in child.assessment.reason


@pytest.mark.parametrize(
    ("culture", "outcome"), [("E. coli", "growth-is-contamination"), ("No growth", "culture-false-negative")]
)
def test_a_culture_comes_with_the_chance_that_it_misleads(hospital, culture, outcome):
    child = hospital.child()

    child.report(nitrite="negative", esterase="negative", urine_wbc=12 * (culture == "E. coli"), culture=culture)

    chances = {each.outcome: each.probability for each in child.assessment.predictions}
    assert chances[outcome] == pytest.approx(1 - chances["uti-e-coli"] if culture == "E. coli" else chances["uti"])
