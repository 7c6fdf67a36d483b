"""A verdict that an earlier model, cut or mode gave never shows without a warning."""

import pytest

from febris.cli.modes import set_mode
from febris.demo.records import bundle
from febris.shared.modelling.modes import Mode
from febris.shared.runtime.scoring import rescore_all
from tests.support.hooks import cards
from tests.support.machine import InProcess
from tests.support.pages import page_words
from tests.support.stories import child_with_viral_meningitis

WARNING = "Febris is rescoring patients after a change of model, cut or mode."
CHILDREN = "ann", "ben", "cy"


def still_reassures(served, child):
    """Tell whether the earlier verdict stands, and check that every view of it then warns."""
    found = served.assessments(child, method="meningitis")
    if not found:
        return False
    read = served.client.get(f"/fhir/RiskAssessment/{found[0]['id']}").json()
    for resource in (found[0], read):
        assert resource["prediction"][0]["qualitativeRisk"]["coding"][0]["code"] == "viral"
        assert "may-be-out-of-date" in [tag["code"] for tag in resource["meta"]["tag"]]
        assert WARNING in resource["note"][0]["text"]
    assert all(WARNING in card["detail"] + card["summary"] for card in cards(served, child))
    for page in ("/", f"/assessments/{read['id']}", f"/patients?number={child}"):
        assert WARNING in page_words(served, page)
    return True


@pytest.mark.parametrize("knows_the_models", [True, False], ids=["one machine", "publish by itself"])
def test_an_earlier_models_verdict_warns_at_every_step_until_it_is_replaced(tmp_path, monkeypatch, knows_the_models):
    monkeypatch.setattr(rescore_all, "BATCH", 2)
    with InProcess(tmp_path) as served:
        for child in CHILDREN:
            served.post(bundle(child_with_viral_meningitis(child)))
        assert WARNING not in page_words(served, "/") + str(served.assessments("ann") + cards(served, "ann"))

        set_mode(served.machine.settings, "meningitis", Mode.OFF, ())
        served.machine.configuration.refresh()
        scoring, ledger = (served.machine.consumers[name] for name in ("scoring", "ledger"))
        if not knows_the_models:
            monkeypatch.setattr("febris.wiring.publishing.OneMachine", type(None))
            scoring.step()
        for _ in range(6):
            assert all(still_reassures(served, child) for child in CHILDREN)
            scoring.step()
        assert served.machine.lags["scoring"]() == 0

        ledger.step()

        assert not any(still_reassures(served, child) for child in CHILDREN)
        assert WARNING not in page_words(served, "/")
        assert cards(served, "ann") == []


def test_a_restart_with_other_modes_warns_before_anything_is_scored(tmp_path):
    with InProcess(tmp_path) as served:
        served.post(bundle(child_with_viral_meningitis("ann")))
    set_mode(served.machine.settings, "uti", Mode.OFF, ())
    with InProcess(tmp_path) as served:
        assert still_reassures(served, "ann")
        served.settle()
        assert WARNING not in str(served.assessments("ann") + cards(served, "ann"))
