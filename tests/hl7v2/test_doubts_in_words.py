"""A danger that a message names in passing prevents a reassuring verdict, and harmless words do not."""

import pytest

from febris.services.ingest.hl7.reading import read_message
from febris.services.ingest.terminology.site import Site
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.chart.time import MINUTE
from tests.hl7v2.charts import CLEAN, standing
from tests.hl7v2.test_notes import CHANNELS, ECZEMA, FEED, LATER, WORDS, adt, laboratory_order, prescription, report
from tests.support.hl7v2 import obx, send
from tests.support.hospital import NOW


def verdict_after(hospital, *messages):
    urine = FEED.oru(*CLEAN, obx("temperature", 37.0), test="24356-8^Urinalysis^LN")
    send(hospital, *FEED.suspected_uti(), urine, *messages)
    (episode,) = standing(hospital)
    return episode.assessment.verdict


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize(("words", "verdict"), [(WORDS, "uncertain"), ("Eczema", "unlikely")])
def test_words_bear_on_the_verdict_wherever_they_stand(hospital, channel, words, verdict):
    message, _ = CHANNELS[channel]

    assert verdict_after(hospital, message.replace(WORDS, words)) == verdict


@pytest.mark.parametrize(
    "messages",
    [
        (adt("PV2|||^Neutropenic~^Fever"),),
        (adt("NTE|1||Neutropenic"), adt("NTE|1||Fever", time=LATER + MINUTE)),
        (laboratory_order(f13="Neutropenic"), laboratory_order(sent=LATER + MINUTE)),
        (prescription("NTE|1||Neutropenic"), prescription(sent=LATER + MINUTE)),
        (prescription("NTE|1||Also on tacrolimus"), prescription(sent=LATER + MINUTE)),
        (adt(ECZEMA, "NTE|1||Neutropenic"), adt(ECZEMA, time=LATER + MINUTE)),
        (report(f13="Neutropenic", status="P"), report(sent=LATER)),
    ],
)
def test_later_words_do_not_erase_a_danger(hospital, messages):
    assert verdict_after(hospital, *messages) == "uncertain"


def test_a_clinical_note_raises_its_doubts_even_where_its_code_is_ignored():
    terms = Terminology(Site(codes={"LN": {"34109-9": "ignore"}}))
    message = FEED.message("ADT^A31", LATER, "NTE|1||Neutropenic")
    _, note = read_message(message.encode(), terms, NOW).records

    assert (note.flaw, note.facts[-1].answer) == (None, "neutropenia")
