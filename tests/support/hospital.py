"""The whole pipeline on the partitioned fake, stepped by hand under a clock that the test moves."""

import json
from datetime import UTC, datetime
from functools import cache, partial
from itertools import count
from pathlib import Path

from febris.catalogue import SPECS
from febris.demo import records
from febris.services.bn.demo import demo_tables
from febris.services.bn.model import UtiModel
from febris.services.bn.plan import InferencePlan
from febris.services.ingest import intake
from febris.services.ingest.model_vocabulary import ModelVocabulary
from febris.services.ingest.terminology.site import Site
from febris.services.ingest.terminology.terms import Terminology
from febris.services.publish.ehr import UnavailableError
from febris.services.publish.ledger import Ledger, Lists
from febris.services.publish.writeback import WriteBack
from febris.shared.chart.time import DAY, HOUR, MINUTE
from febris.shared.modelling.assessment import Grade, Lane
from febris.shared.modelling.model import Context, DeployedModel
from febris.shared.runtime.charts import LoadedChart
from febris.shared.runtime.identity import Identities
from febris.shared.runtime.records import RecordStore
from febris.shared.runtime.scoring.pipeline import ScoringPipeline
from febris.shared.runtime.scoring.supervisor import ScoringSupervisor
from febris.shared.runtime.stage import Stage
from febris.shared.storage.ports import Topic
from tests.support.clocks import trust_the_clock
from tests.support.fakes import Crash, Crashes, FakeLog, FakeState
from tests.support.settings import settings_with

NOW = datetime(2027, 3, 10, 12, tzinfo=UTC).timestamp()
YEAR = 365.25 * DAY
ARRIVAL = NOW - 6 * HOUR


@cache
def demo_plan():
    return InferencePlan(demo_tables())


@cache
def terminology():
    return Terminology(Site(time_zone="UTC"))


def deployed(plan=None, complete=(), **settings):
    context = Context(settings_with(Path("unused"), **settings), ModelVocabulary(terminology()), frozenset(complete))
    uti = UtiModel(plan or demo_plan(), context)
    return [
        DeployedModel(spec, uti if spec.name == "uti" else spec.load(None, context), "test", Grade.PUBLISHED, Lane.LIVE)
        for spec in SPECS
    ]


class RecordingEhr:
    def __init__(self):
        self.writes, self.tries, self.failure = [], 0, None

    def put(self, issued, *, amends):
        self.tries += 1
        if failure := self.failure and self.failure(issued):
            raise failure
        self.writes.append(issued)

    def go_down(self, **how):
        self.failure = lambda issued: UnavailableError("down", **how)

    @property
    def holds(self):
        return {issued.id: issued for issued in self.writes}


class Hospital:
    def __init__(self, models=None, terms=None, crashes=None, partitions=4, **settings):
        self.now, self.crashes = NOW, crashes or Crashes()
        self.terms, self.models = terms or terminology(), models or deployed(**settings)
        self.log, self.ehr = FakeLog(partitions, self.crashes), RecordingEhr()
        self.states = {name: FakeState(self.crashes) for name in ("scoring", "ledger", "write-back")}
        self.ids, self._has_waited = count(1), False
        self.restart()

    def clock(self):
        return self.now

    def restart(self, fingerprint=b""):
        """Two replicas score, each with half of the partitions."""
        partitions = list(self.log.partitions())
        self.ledger = Ledger(self.states["ledger"], self.log, Lists(SPECS))
        parts = [
            (
                Topic.FACTS,
                "scoring",
                ScoringPipeline("scoring", SPECS, self.models, cached_records=200_000),
                partitions[::2],
            ),
            (
                Topic.FACTS,
                "scoring",
                ScoringPipeline("scoring", SPECS, self.models, cached_records=0),
                partitions[1::2],
            ),
            (Topic.ASSESSMENTS, "ledger", self.ledger, partitions),
            (Topic.ASSESSMENTS, "write-back", WriteBack(self.ehr, 5.0, self.clock), partitions),
        ]
        self.stages = [
            Stage(topic, self.log, self.states[name], handler, self.clock) for topic, name, handler, _ in parts
        ]
        version = b"%d models" % len(self.models) + fingerprint
        supervisors = [ScoringSupervisor(stage, stage.handler) for stage in self.stages[:2]]
        self.steps = [partial(each.step, self.models, version) for each in supervisors] + [
            s.step for s in self.stages[2:]
        ]
        for stage, part in zip(self.stages, parts, strict=True):
            self._until_done(lambda stage=stage, part=part: stage.assign(part[3]))

    @staticmethod
    def _until_done(action):
        while True:
            try:
                return action()
            except Crash:
                continue

    def receive(self, body=None, method="POST", target=""):
        """Store one request, which the sender repeats until it is acknowledged."""
        self.now += 0.001
        received = intake.Input(self.now, json.dumps(body).encode() if body else b"", method=method, target=target)
        reading = intake.read(received, self.terms)
        self._until_done(lambda: self.log.append(intake.messages(received, reading)))
        return reading

    def step(self):
        try:
            if self._has_waited:
                trust_the_clock(self.stages)
                self._has_waited = False
            return sum(step() for step in self.steps)
        except Crash:
            self.restart()
            return 1

    def settle(self):
        for _ in range(5000):
            if not self.step() and not any(stage.rebuilding for stage in self.stages):
                return
        raise AssertionError("the stages never came to rest")

    def send(self, *resources):
        reading = self.receive(records.bundle(list(resources)))
        self.settle()
        return reading

    def delete(self, resource):
        self.receive(method="DELETE", target=records.reference(resource)["reference"])
        self.settle()

    def wait(self, seconds):
        """Time passes with the stages running."""
        self.now += seconds
        self._has_waited = True
        self.settle()

    def set_clock(self, now):
        """The clock is set, rightly or wrongly."""
        self.now = now
        self.settle()

    def assessments(self, patient, model):
        found = self.ledger.of_subject(f"Patient/{patient}")
        return [version.revision for version in found if version.revision.model == model]

    def child(self, *, years=4.0, sex="female", suspected=True, cultured=True, setting="EMER", arrival=ARRIVAL):
        child = Person(self, "uti", records.patient(f"child-{next(self.ids)}", arrival - years * YEAR, sex))
        child.visit(setting, arrival)
        child.suspicion = child.diagnose("N39.0") if suspected else None
        child.order = child.add(records.culture_order(child.id(), child.encounter, arrival)) if cultured else None
        return child

    def adult(self, *, years=40.0, known_for=3 * YEAR):
        adult = Person(self, "ied", records.patient(f"adult-{next(self.ids)}", NOW - years * YEAR))
        adult.visit("AMB", NOW - known_for, HOUR)
        return adult


class Person:
    def __init__(self, hospital, model, patient):
        self.hospital, self.model, self.patient = hospital, model, patient
        self.add(patient)

    def id(self):
        return f"r{next(self.hospital.ids)}"

    def add(self, resource):
        self.hospital.send(resource)
        return resource

    def visit(self, setting, start, lasting=None):
        self.arrival = start
        self.encounter = self.add(
            records.encounter(self.id(), self.patient, setting, start, lasting and start + lasting)
        )
        return self.encounter

    def resource(self, resource_type, **fields):
        return self.add(
            {"resourceType": resource_type, "id": self.id(), "subject": records.reference(self.patient)} | fields
        )

    def diagnose(self, icd10, **fields):
        return self.add(records.condition(self.id(), self.encounter, icd10, self.arrival) | fields)

    def report(self, after=30 * MINUTE, fields=None, **values):
        made = [
            records.result(self.id(), self.encounter, t, v, self.arrival + after) | (fields or {})
            for t, v in values.items()
        ]
        self.hospital.send(*made)
        return made[0]

    def medicine(self, resource_type, name, **fields):
        status = "completed" if resource_type == "MedicationAdministration" else "active"
        return self.resource(resource_type, **{"status": status, "medicationCodeableConcept": {"text": name}} | fields)

    @property
    def all(self):
        return self.hospital.assessments(self.patient["id"], self.model)

    @property
    def issued(self):
        (only,) = self.all
        return only

    @property
    def assessment(self):
        return self.issued.assessment

    @property
    def verdict(self):
        return self.assessment.verdict

    @property
    def chart(self):
        store = RecordStore(_ReadOnly(self.hospital.states["scoring"]))
        return LoadedChart.load(store, Identities(store), f"Patient/{self.patient['id']}", self.hospital.now).chart


class _ReadOnly:
    def __init__(self, state):
        self.read = state.read

    def write(self, rows):
        pass
