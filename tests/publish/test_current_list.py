"""The order of the current list, and what a page of it costs."""

import re

import pytest

from febris.catalogue import spec_named
from febris.demo import records
from febris.services.meningitis.guards import AGAINST_VIRAL, SIGNS_OF_HARM
from febris.services.publish.ranking import Group, group_of, rank_of
from febris.shared.modelling.assessment import Assessment, Grade, Lane, Prediction, Revision
from tests.support.hooks import cards
from tests.support.hospital import NOW
from tests.support.pages import page_words, send
from tests.support.stories import adult_at_high_risk, child_with_viral_meningitis, febrile_child, infant_with_a_seizure


def listed(served, path="/"):
    return re.findall(r'<td class="who"><a [^>]*>([^<]*)', served.client.get(path).text)


def said(model, verdict, probability=None, **more):
    predictions = (Prediction("outcome", "Outcome", probability),)
    assessment = Assessment("visit", verdict, "", predictions, period=(NOW, NOW + 1), **more)
    return spec_named(model).card, Revision("id", model, "1", Grade.SITE, Lane.LIVE, "Patient/1", assessment, NOW)


def test_acute_danger_comes_first_then_probability_and_long_term_risks_last():
    in_order = {
        Group.ACUTE_DANGER: [
            said("meningitis", "bacterial"),
            said("meningitis", "indeterminate", is_warning=True, dangers=("a seizure", "purpura")),
            said("meningitis", "conflict", dangers=("a seizure",)),
            said("therapy", "untreated"),
        ],
        Group.OPEN: [
            said("meningitis", "insufficient-data"),
            said("therapy", "needs-review", is_warning=True),
            said("uti", "likely", 0.74),
            said("sbi", "not-low-risk", 0.6),
            said("uti", "likely", 0.418),
            said("uti", "insufficient-data"),
        ],
        Group.REASSURING: [said("uti", "unlikely", 0.05), said("sbi", "low-risk", 0.01), said("meningitis", "viral")],
        Group.LONG_TERM: [said("dmsa", "high-risk", 0.99), said("ied", "high-risk", 0.02), said("dmsa", "low-risk")],
    }
    ranks = [rank_of(*each) for some in in_order.values() for each in some]

    assert ranks == sorted(set(ranks), reverse=True)
    assert all(group_of(*each) is group for group, some in in_order.items() for each in some)


@pytest.mark.parametrize("seizure", [True, False])
def test_an_infant_with_very_many_cells_leads_in_colour_and_has_a_warning_card(served, seizure):
    send(served, *infant_with_a_seizure(seizure=seizure), *febrile_child("uti"), *child_with_viral_meningitis("viral"))
    first_section = served.client.get("/").text.partition("<h2>Acute danger")[2].partition("</section>")[0]

    assert listed(served) == ["infant", "uti", "viral"]
    assert re.findall(r"verdict tone-(\d)", first_section) in (["2"], ["3"])
    assert cards(served, "infant")[0]["indicator"] in ("warning", "critical")


def test_each_sign_of_harm_is_the_name_of_a_guard():
    assert {guard.says for guard in AGAINST_VIRAL} >= SIGNS_OF_HARM


def test_a_row_moves_when_its_probability_does(served):
    first, second = febrile_child("first"), febrile_child("second", temperature=39.1, nitrite="positive")
    send(served, *first, *second)
    assert listed(served) == ["first", "second"]

    send(served, *(each | {"status": "entered-in-error"} for each in first[-2:]))

    assert listed(served) == ["second", "first"]


def test_a_page_reads_only_its_own_assessments_and_gives_the_page_numbers(served, monkeypatch):
    monkeypatch.setattr("febris.services.publish.paging.ROWS_PER_PAGE", 2)
    send(served, *(each for n in range(7) for each in febrile_child(f"c{n}")))
    ledger, read = served.machine.sources.ledger, []
    current = ledger._current
    monkeypatch.setattr(ledger, "_current", lambda ids: read.extend(ids) or current(ids))

    assert "Page 2 of 4 Previous 1 2 3 4 Next" in page_words(served, "/?page=2")
    assert len(read) == 2
    assert sorted(name for n in range(1, 5) for name in listed(served, f"/?page={n}")) == [f"c{n}" for n in range(7)]


def test_an_adult_s_risk_stays_off_the_current_list_and_has_its_horizon(served):
    served.post(records.bundle(adult_at_high_risk()))

    assert listed(served) == []
    for path in ("/worklists/adults", "/patients?number=adult"):
        assert re.search(r"relative risk [\d.]+ in the next year", page_words(served, path))
