"""Looking at what HL7 v2 messages have left in a chart."""

from febris.services.ingest.hl7.reading import read_message
from febris.shared.chart.facts import Kind
from febris.shared.clinical.stays import stays
from febris.shared.runtime.lookup import Lookup
from tests.support.hl7v2 import obx
from tests.support.hospital import NOW, terminology


def standing(hospital, model="uti"):
    return [each for each in hospital.ledger.episodes() if each.model == model]


def gist(issued):
    found = issued.assessment
    return issued.model, found.verdict, found.reason, found.predictions, found.period, found.findings, found.missing


def chart_of(hospital, number="1001"):
    lookup = Lookup(hospital.states["scoring"])
    (patient,) = lookup.bearing([f"Patient?identifier=urn:febris:record-number|{number}"])
    return lookup.chart(patient, hospital.now)


def values(hospital, concept):
    return [fact.answer or fact.low for fact in chart_of(hospital).facts(concept) if fact.kind is not Kind.REPORT]


def periods(hospital, setting):
    return [(stay.start, stay.end) for stay in stays(chart_of(hospital), setting)]


def facts_in(message, terms=None):
    reading = read_message(message if isinstance(message, bytes) else message.encode(), terms or terminology(), NOW)
    return [fact for record in reading.records for fact in record.facts if fact.kind is Kind.RESULT]


CLEAN = obx("nitrite", "NEG"), obx("esterase", "NEG"), obx("urine_wbc", 1)
