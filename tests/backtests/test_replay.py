"""A backtest of an export says what a live server said at the time."""

import csv
import json
from random import Random

import pytest

import febris
from febris.demo import records
from febris.services.imaging.network import DEMO_FOLDER
from febris.services.imaging.simulated import as_file
from febris.shared.chart.time import DAY, HOUR, MINUTE, iso, moment
from tests.support import hl7v2
from tests.support.feeds import deliver
from tests.support.hospital import NOW, YEAR, Hospital
from tests.support.picu import WELL
from tests.support.scans import scan, scan_records

CLEAN = {"temperature": 37.0, "nitrite": "negative", "esterase": "negative", "urine_wbc": 1, "bacteria": "none"}
E_COLI = "Escherichia coli >100,000 CFU/mL"


@pytest.fixture(autouse=True)
def _empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("FEBRIS_HOME", str(tmp_path / "home"))


class Feed:
    """A Feed is what a hospital sent, and when. Its export has only the last version of each resource."""

    def __init__(self):
        self.sent = []

    def send(self, time, resource):
        self.sent.append((time, resource))
        return resource

    def visit(self, name, years, setting, start, lasting, place=lambda visit, _start: visit):
        patient = records.patient(name, NOW - years * YEAR)
        if all(each != patient for _, each in self.sent):
            self.send(start, patient)
        key = f"{name}-{start:.0f}"
        self.send(start, place(records.encounter(key, patient, setting, start), start))
        return self.send(
            start + lasting, place(records.encounter(key, patient, setting, start, start + lasting), start)
        )

    def results(self, visit, taken, delay, **values):
        for test, value in values.items():
            result = records.result(f"r{len(self.sent)}", visit, test, value, taken)
            self.send(taken + delay, result | {"issued": iso(taken + delay)})

    def diagnose(self, visit, icd10, time):
        return self.send(time, records.condition(f"r{len(self.sent)}", visit, icd10, time))

    def suspected_uti(self, name="child", lasting=5 * HOUR, delay=HOUR, grown=E_COLI):
        visit = self.visit(name, 6, "EMER", NOW, lasting)
        self.diagnose(visit, "N39.0", NOW + 10 * MINUTE)
        self.send(NOW, records.culture_order(f"{name}-order", visit, NOW))
        self.results(visit, NOW + 20 * MINUTE, delay, **CLEAN)
        self.results(visit, NOW + 20 * MINUTE, 2 * DAY, culture=grown)
        return visit

    @property
    def export(self):
        return list({(each["resourceType"], each["id"]): each for _, each in self.sent}.values())


def every_model(rng):
    feed = Feed()

    def within(hours):
        return rng.randint(1, hours * 60) * MINUTE

    visit = feed.suspected_uti(lasting=HOUR + within(7), delay=within(3))
    order = {"resourceType": "MedicationRequest", "id": "course", "subject": visit["subject"], "intent": "order"}
    order |= {"medicationCodeableConcept": {"text": "Cefalexin"}, "authoredOn": iso(NOW + 9 * HOUR)}
    feed.send(NOW + 9 * HOUR, order | {"status": "active"})
    stopped = NOW + 3 * DAY + HOUR + within(20)
    feed.send(stopped, order | {"status": "stopped", "meta": {"lastUpdated": iso(stopped)}})

    feed.send(NOW, records.PICU)
    stay = feed.visit("picu", 4, "IMP", NOW, 3 * DAY, records.in_picu)
    feed.results(stay, NOW, within(1), crp=3, procalcitonin=0.05, wbc=8, **WELL)
    feed.results(stay, NOW + HOUR, within(4), lactate=rng.choice([1.0, 5.0]))

    stay = feed.visit("punctured", 5, "IMP", NOW, 2 * DAY)
    feed.results(stay, NOW, within(2), csf_wbc=120, csf_neutrophils=20, csf_protein=45, csf_glucose=60, crp=8)
    feed.results(stay, NOW, within(9), csf_gram_stain="No organisms seen", glucose=95, neutrophils=5)
    feed.results(stay, NOW, 30 * HOUR, csf_culture="Streptococcus pneumoniae")

    feed.visit("adult", 70, "AMB", NOW, HOUR)
    stay = feed.visit("adult", 70, "IMP", NOW + 800 * DAY, 2 * DAY)
    feed.diagnose(stay, "N39.0", NOW + 802 * DAY)

    for resource in (scanned := records.child_after_a_uti("scanned", 4, NOW)):
        feed.send(NOW, resource)
    feed.diagnose(scanned[1], "N13.70", NOW + 5 * HOUR + within(40))
    return feed


@pytest.mark.parametrize("seed", range(2))
def test_the_backtest_gives_at_each_moment_what_a_live_server_gave(seed, tmp_path):
    feed, hospital = every_model(Random(seed)), Hospital(partitions=2)
    (tmp_path / "scan.dcm").write_bytes(as_file(scan("scanned", 50)))
    names, source = [model.spec.name for model in hospital.models], [*feed.export, tmp_path / "scan.dcm"]
    episodes = [
        episode
        for delays in ({}, dict.fromkeys(names, "90m"), dict.fromkeys(names, "5d"))
        for episode in febris.backtest(source, demo_models=True, decide_after=delays).episodes
        if episode.version != DEMO_FOLDER.name  # The hospital here runs only the paper's rule on scans.
    ]
    assert {episode.model for episode in episodes} == set(names)

    arrivals = [*feed.sent, *((NOW, record) for record in scan_records("scanned", 50))]
    for time, step in sorted([*arrivals, *((each.decided + 1, each) for each in episodes)], key=lambda each: each[0]):
        if time > hospital.now:
            hospital.settle()
            hospital.wait(time - hospital.now)
        if step not in episodes:
            deliver(hospital, step)
            continue
        live = hospital.assessments(step.patient.removeprefix("Patient/"), step.model)
        said = [(each.assessment.verdict, each.assessment.reason, each.probability) for each in live]
        assert said == ([] if step.verdict == "not-assessed" else [(step.verdict, step.reason, step.probability)])


def uti_episode(source, **options):
    (episode,) = febris.backtest(source, models="uti", demo_models=True, **options).episodes
    return episode


@pytest.fixture
def feed():
    feed = Feed()
    feed.suspected_uti()
    return feed


def test_clean_urine_that_grows_is_a_false_reassurance_which_assess_cannot_see(feed, tmp_path):
    (final,) = [each for each in febris.assess(feed.export, demo_models=True) if each.model == "uti"]
    assert final.verdict != "unlikely"
    episode = uti_episode(feed.export, out=tmp_path)
    assert (episode.decided, episode.outcome_known) == (NOW + 4 * HOUR, NOW + 20 * MINUTE + 2 * DAY)
    (row,) = csv.DictReader((tmp_path / "episodes.csv").read_text().splitlines())
    assert (row["model"], row["patient"], row["verdict"], row["outcome"]) == ("uti", "Patient/child", "unlikely", "1")
    assert (tmp_path / "episodes.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "as_exported",
    [
        lambda each: {name: value for name, value in each.items() if name != "issued"},
        lambda each: each | {"issued": each.get("effectiveDateTime")} if "issued" in each else each,
        lambda each: each | {"issued": None, "meta": {"lastUpdated": iso(NOW + 200 * DAY)}},
    ],
    ids=["never issued", "issued when taken", "stamped by the export"],
)
def test_an_export_without_true_stamps_neither_leaks_the_culture_nor_hides_the_rest(feed, as_exported):
    episode = uti_episode([{k: v for k, v in as_exported(each).items() if v} for each in feed.export])
    assert (episode.verdict, episode.outcome) == ("unlikely", True)


def test_a_child_who_leaves_early_is_judged_on_what_was_known_then():
    feed = Feed()
    feed.suspected_uti(lasting=HOUR, delay=2 * HOUR, grown="No growth")
    episode = uti_episode(feed.export)
    assert (episode.decided, episode.verdict, episode.outcome) == (NOW + HOUR, "insufficient-data", False)


def test_a_diagnosis_with_no_date_is_not_known_before_discharge(feed):
    episode = uti_episode([{k: v for k, v in each.items() if k != "recordedDate"} for each in feed.export])
    assert (episode.verdict, episode.outcome) == ("not-assessed", True)


def test_an_episode_whose_diagnosis_was_refuted_later_still_counts():
    feed = Feed()
    feed.suspected_uti(grown="No growth")
    (suspicion,) = [each for each in feed.export if each["resourceType"] == "Condition"]
    status = records.coded("http://terminology.hl7.org/CodeSystem/condition-ver-status", "refuted")
    source = [*feed.export, suspicion | {"verificationStatus": status, "meta": {"lastUpdated": iso(NOW + 3 * DAY)}}]
    assert all(each.model != "uti" for each in febris.assess(source, demo_models=True))
    assert (uti_episode(source).verdict, uti_episode(source).outcome) == ("unlikely", False)


def test_an_alert_has_its_time_and_unit():
    feed = every_model(Random(0))
    stay = feed.visit("moved", 5, "IMP", NOW, 2 * DAY, records.in_picu)
    feed.results(stay, NOW, 7 * HOUR, csf_wbc=3000, csf_gram_stain="Gram-positive diplococci")
    (episode,) = [
        each for each in febris.backtest(feed.export, models="meningitis").episodes if "moved" in each.patient
    ]
    assert (episode.verdict, episode.alerts) == ("not-assessed", ((NOW + 7 * HOUR, "PICU"),))


def test_race_is_read_from_us_core(feed):
    category = {"url": "ombCategory", "valueCoding": {"code": "2028-9"}}
    race = {"url": "http://hl7.org/fhir/us/core/StructureDefinition/us-core-race", "extension": [category]}
    patient, *others = feed.export
    assert uti_episode([patient | {"extension": [race]}, *others]).race == "Asian"


def test_an_hl7_discharge_and_race_are_read(tmp_path):
    def message(event, sent, left=""):
        header = f"MSH|^~\\&|A|H|F|H|{hl7v2.stamp(sent)}||ADT^{event}|{event}|P|2.5"
        visit = f"PV1|1|E|ED{'|' * 16}v1{'|' * 25}{hl7v2.stamp(NOW)}|{left}"
        return f"{header}\rEVN|{event}|{hl7v2.stamp(sent)}\rPID|1||77^^^H^MR||X||19500101|F||2106-3\r{visit}\r"

    (tmp_path / "adt.hl7").write_text(message("A04", NOW) + message("A03", NOW + HOUR, hl7v2.stamp(NOW + HOUR)))
    (episode,) = febris.backtest(tmp_path / "adt.hl7", models="ied").episodes
    assert (episode.began, episode.race) == (NOW, "White")


@pytest.mark.parametrize(
    "saved",
    [
        b"patient,outcome\nPatient/child,0\n",
        "Chart review\r\n\r\n Patient ID ;OUTCOME;Date\r\nCHILD;No;{:%d/%m/%Y}\r\n;;\r\n".encode("utf-8-sig"),
        b"encounter\tmodel\toutcome\n{visit}\tUTI\tfalse\n",
    ],
)
def test_a_label_wins_over_the_derived_outcome_however_it_was_saved(feed, saved, tmp_path):
    text = saved.decode().format(moment(NOW), visit=feed.export[1]["id"])
    (tmp_path / "labels.csv").write_bytes(text.encode())
    made = febris.backtest(feed.export, labels=tmp_path / "labels.csv", demo_models=True)
    assert {each.model: each.outcome for each in made.episodes} == {"uti": False, "therapy": None}


def test_a_corrected_table_of_episodes_serves_as_labels(feed, tmp_path):
    uti_episode(feed.export, out=tmp_path)
    table = tmp_path / "episodes.csv"
    table.write_text(table.read_text().replace(",1,derived,", ",0,derived,"))
    episode = uti_episode(feed.export, labels=table)
    assert (episode.outcome, episode.outcome_source) == (False, "labels")


def test_labels_that_fit_nobody_or_disagree_are_named_and_not_used(feed, tmp_path):
    (tmp_path / "labels.csv").write_text("patient,outcome\nchild,0\nchild,1\nstranger,1\n")
    made = febris.backtest(feed.export, labels=tmp_path / "labels.csv", models="uti", demo_models=True, out=tmp_path)
    labels = made.about.labels
    assert (labels.used, labels.unmatched, len(labels.ambiguous)) == (0, ("row 4 fits no episode",), 2)
    assert made.episodes[0].outcome_source == "derived"
    assert "row 4" in json.dumps(json.loads((tmp_path / "report.json").read_text()))


def test_an_outcome_that_is_not_understood_is_refused(feed, tmp_path):
    (tmp_path / "labels.csv").write_text("patient,outcome\nchild,maybe\n")
    with pytest.raises(febris.FebrisError, match='row 2: the outcome is "maybe"'):
        uti_episode(feed.export, labels=tmp_path / "labels.csv")
