"""Modes, the silent page and the lists' units, as an operator and a clinician meet them."""

import json
import re

import pytest

from febris.cli.models import promote
from febris.cli.modes import set_mode
from febris.shared.chart.time import HOUR
from febris.shared.config.settings import Right
from febris.shared.errors import FebrisError
from febris.shared.modelling.cuts import Outcomes
from febris.shared.modelling.modes import Mode
from febris.shared.modelling.registry import Registry
from febris.shared.web.access import rights_for
from febris.shared.web.audit import events
from febris.wiring.cut_status import observe
from febris.wiring.home import STATE_FILE
from tests.support.audit import trail
from tests.support.follow_ups import child_at_home_with_growth
from tests.support.hl7v2 import Feed
from tests.support.hospital import NOW
from tests.support.pages import page_words
from tests.support.rule_outs import admissions, earning, install
from tests.support.settings import settings_with
from tests.support.stories import adult_at_high_risk, child_with_viral_meningitis, febrile_child
from tests.support.units import placed, with_locations

HL7 = "x-application/hl7-v2+er7"


def switch(served, model, mode, *at):
    set_mode(served.machine.settings, model, Mode(mode), at)
    served.settle()


def test_a_silent_assessment_is_on_the_silent_page_and_nowhere_else(served):
    served.post(with_locations(placed(febrile_child(), "ed-3")))
    switch(served, "uti", "silent")
    (address,) = re.findall(r"/silent/[\w-]+", served.client.get("/silent").text)

    assert "Not for care" in page_words(served, address)
    assert list(trail(served.machine.log))[-1].patients == ("Patient/child",)
    assert served.client.get(address.replace("silent", "assessments")).status_code == 404
    assert served.assessments("child") == []
    assert "Nobody is on this list" in page_words(served, "/")
    assert "silent where this patient was seen" in page_words(served, "/patients?number=child")


@pytest.mark.parametrize("called", ["ed", "location/ED", "emergency", "U17", "urn:units|U17"])
def test_going_live_on_one_unit_from_silent_is_a_pilot(served, called):
    served.post(with_locations())
    switch(served, "therapy", "live", called)

    assert served.client.get("/status").json()["modes"]["therapy"] == {
        "default": "silent",
        "at": {"Location/ed": "live"},
    }
    assert 'febris_model_mode{at="units",mode="live",model="therapy"} 1' in served.client.get("/metrics").text


def test_the_command_refuses_what_it_cannot_do_and_warns_of_what_is_no_pilot(served, capsys):
    served.post(with_locations())
    with pytest.raises(FebrisError, match=r"Near matches: Emergency \(Location/ed\)"):
        switch(served, "ied", "off", "Emergncy")
    for impossible in ("Location/ed,Location/oak", "Location/Ward 9", "Location/ed/_history/2"):
        with pytest.raises(FebrisError, match="Nothing was changed"):
            switch(served, "ied", "off", impossible)
    with pytest.raises(FebrisError, match="demo-grade"):
        switch(served, "uti", "live")
    switch(served, "ied", "live", "oak")

    assert "febris models mode ied live --at Location/oak" in " ".join(capsys.readouterr().err.split())


def test_pages_say_that_a_model_is_off(served):
    served.post(child_at_home_with_growth("child", NOW))
    switch(served, "therapy", "off")

    assert "is off everywhere" in page_words(served, "/worklists/cultures")
    assert "Nobody is on this list" not in page_words(served, "/worklists/cultures")
    assert "switched off" in page_words(served, "/patients?number=child")
    switch(served, "therapy", "silent")
    assert "child 4 years" in page_words(served, "/worklists/cultures")


def test_a_list_shows_ward_and_bed_and_filters_by_unit(served):
    stories = placed(febrile_child("a"), "ed-3"), placed(febrile_child("b"), "oak"), child_with_viral_meningitis("c")
    served.post(with_locations(*stories))

    assert "Emergency, Trolley 3" in page_words(served, "/")
    for unit, listed in {"emergency": {"a"}, "Location/oak": {"b"}, "site": {"a", "b"}, "Elm": set()}.items():
        words = page_words(served, f"/?unit={unit}")
        assert set(re.findall(r"\b([abc]) \d+ years", words)) == listed
        assert "unit is not known are left out: 1" in words


def test_paging_keeps_the_unit(served, monkeypatch):
    monkeypatch.setattr("febris.services.publish.paging.ROWS_PER_PAGE", 1)
    served.post(with_locations(*(placed(adult_at_high_risk(name), "oak") for name in "ab")))
    page = served.client.get("/worklists/adults", params={"unit": "Oak & Ash"}).text

    assert 'href="?page=2&amp;unit=Oak+%26+Ash"' in page


def test_hl7_gives_the_ward_for_a_mode_and_the_present_bed_for_a_list(served):
    feed = Feed()
    moved = feed.adt("A08", feed.admitted + HOUR).replace("ED^1^A", "ED^2^B")
    for message in (*feed.suspected_uti(), moved):
        assert served.client.post("/hl7", content=message, headers={"Content-Type": HL7}).is_success
    served.settle()
    assert "ED, 2-B" in page_words(served, "/?unit=ed")
    switch(served, "uti", "off", "Location/ED")
    assert "ED, 2-B" not in page_words(served, "/")


def test_a_rule_out_s_outcomes_count_once_through_every_change_of_mode(served):
    version = install(served.home, earning(short_by=3))
    with pytest.raises(FebrisError, match="Promote it first"):
        switch(served, "sbi", "live")
    promote(served.machine.settings, "sbi")
    served.post(admissions("a", 2, served.now))
    counted = observe(served.machine.platform, "sbi", version)

    assert counted.last_year["unexposed"] == [Outcomes(cleared=2)]
    for mode in ("silent", "off", "live", "off", "silent", "live"):
        switch(served, "sbi", mode)
        assert observe(served.machine.platform, "sbi", version) == counted
    assert "mode off everywhere" in str(list(events(served.machine.log, lambda *_: None)))


def test_the_silent_page_needs_the_rights_to_administer_and_to_read():
    assert rights_for("GET", "/silent") == rights_for("GET", "/silent/any") == (Right.ADMIN, Right.READ)


def test_only_an_index_that_holds_modes_has_a_format_that_a_release_without_modes_refuses(served):
    for mode, at, expected in (("silent", [], 2), ("live", [], 1), ("off", ["Location/ed"], 2)):
        switch(served, "ied", mode, *at)
        assert json.loads((served.home / "models/ied/index.json").read_text())["format"] == expected


def test_a_pilot_can_be_set_up_before_any_server_has_run(tmp_path):
    settings = settings_with(tmp_path)
    set_mode(settings, "ied", Mode.SILENT, [])
    set_mode(settings, "ied", Mode.LIVE, ["Location/ed"])

    assert Registry(tmp_path).index("ied").modes.in_words() == "live at Location/ed; silent everywhere else"
    assert not (tmp_path / STATE_FILE).exists()
