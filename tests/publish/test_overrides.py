"""What a card's link and an assessment's page say of an override."""

from urllib.parse import urlsplit

import msgspec
import pytest

from febris.shared.chart.time import HOUR, MINUTE
from febris.shared.modelling.assessment import Feedback
from tests.support.assessment_pages import Page, in_new_york, page_of
from tests.support.hooks import cards, feedback
from tests.support.pages import later, send
from tests.support.stories import febrile_child


@pytest.fixture
def served(tmp_path):
    with in_new_york(tmp_path) as running:
        send(running, *febrile_child())
        yield running


def override(served, card, **said):
    said = {"card": card["uuid"], "outcome": "overridden"} | said
    assert served.client.post("/cds-services/febris-patient-view/feedback", json={"feedback": [said]}).is_success
    served.settle()
    return page_of(served).rows("feedback")[0]


def test_the_card_s_link_and_the_page_say_who_overrode_which_verdict_why_and_when(served):
    (card,) = cards(served, "child")
    feedback(served, card)
    served.settle()

    for page in (Page(served, urlsplit(card["links"][0]["url"]).path), page_of(served)):
        assert page.rows("feedback") == [
            "Overridden: the verdict “likely”. By practitioner 7, to whom the card had just been shown, "
            "on 10 Mar 2027, 07:00 EST. Reason: Already known or acted on. Comment: “Seen <b>already</b>” "
            "The card stays hidden from everyone until the verdict changes or a new danger appears."
        ]


def test_an_override_keeps_its_verdict_when_the_assessment_moves_on(served):
    override(served, *cards(served, "child"))
    later(served, HOUR, *(each | {"status": "entered-in-error"} for each in febrile_child()[-2:]))

    (row,) = page_of(served).rows("feedback")

    assert row.startswith("Overridden: the verdict “likely”.")
    assert row.endswith("Reason: none was chosen.")


@pytest.mark.parametrize(
    ("users", "who"),
    [
        (["Practitioner/1", "Practitioner/2", "Practitioner/1"], "practitioner 1 or practitioner 2,"),
        (["Practitioner/1", None], "a user whom the EHR did not name"),
        ([f"Practitioner/{n}" for n in range(6)], "a user whom the EHR did not name"),
    ],
)
def test_no_one_user_is_named_unless_only_they_were_shown_the_card(served, users, who):
    cards(served, "child", userId="Practitioner/long-before")
    served.wait(3 * HOUR + 55 * MINUTE)
    for user in users:
        (card,) = cards(served, "child", userId=user)
    served.wait(10 * MINUTE)

    assert f"By {who}" in override(served, card)


@pytest.mark.parametrize("stamp", ["", "yesterday", "0001-01-01T00:00:00Z"])
def test_the_ehr_s_own_reason_is_given_in_its_words_and_an_unreadable_time_is_that_of_receipt(served, stamp):
    reason = {"reason": {"code": "R17", "display": "Palliative care"}}

    row = override(served, *cards(served, "child"), outcomeTimestamp=stamp, overrideReason=reason)

    assert "on 10 Mar 2027, 07:00 EST. Reason: Palliative care." in row


def test_feedback_that_the_last_release_stored_is_read():
    stored = dict.fromkeys(("card", "outcome", "time", "reason", "comment", "client"), "x")

    assert msgspec.convert(stored, Feedback).shown_to == ()
