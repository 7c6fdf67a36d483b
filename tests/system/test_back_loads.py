"""A back-load writes nothing until it is whole, and a pull in trouble shows everywhere."""

import gzip
import json

import pytest

import febris
from febris.cli import feed
from febris.demo import records
from febris.services.ingest import health, loading
from febris.services.ingest.files import FileChunk, find_files
from febris.services.ingest.loading import PullReport, Sender, back_load, report_pull
from febris.shared.chart.time import DAY, HOUR, MINUTE
from febris.shared.errors import FebrisError
from febris.shared.runtime.deferred import SLICE
from febris.wiring import publishing
from febris.wiring.home import SCORING
from tests.support.hooks import cards
from tests.support.hospital import NOW
from tests.support.machine import InProcess
from tests.support.settings import settings_with
from tests.support.stories import adult_at_baseline, adult_at_high_risk, febrile_child

URL = "http://localhost"
ADULTS = [each for number in range(6) for each in adult_at_high_risk(f"a{number}")]
ONE_WRITE_EACH = [(f"Patient/a{number}", "high-risk") for number in range(6)]


def ndjson(resources):
    return "".join(json.dumps(each) + "\n" for each in resources).encode()


def by_type(resources):
    types = dict.fromkeys(each["resourceType"] for each in resources)
    return {name: ndjson(each for each in resources if each["resourceType"] == name) for name in types}


def saved(folder, resources):
    folder.mkdir(exist_ok=True)
    for number, (name, data) in enumerate(by_type(resources).items()):
        (folder / f"{number}.{name}.ndjson").write_bytes(data)
    return sorted(folder.iterdir())


class Site:
    """A server, with the EHR that it writes to. Each of a Sender's requests is scored, and takes two seconds."""

    def __init__(self, home, monkeypatch):
        self.home, self.writes = home, []
        monkeypatch.setattr(publishing, "_ehr", lambda _: self)
        monkeypatch.setattr(loading, "http_client", lambda *_, **__: self)
        self.served, self.sender = InProcess(home), Sender(URL, None)

    def put(self, revision, **_):
        self.writes.append((revision.patient, "withdrawn" if revision.withdrawn else revision.assessment.verdict))

    def request(self, method, url, content, headers, **_):
        response = self.served.client.request(method, url, content=content, headers=headers)
        self.wait(2)
        return response

    def close(self):
        pass

    def wait(self, seconds):
        self.served.settle()
        self.served.wait(seconds)
        return sorted(self.writes)

    def restart(self):
        self.served.__exit__()
        self.served = InProcess(self.home, now=self.served.now)

    def send(self, resources):
        self.sender.send(FileChunk(ndjson(resources), ndjson=True, first_line=1, stored_bytes=0))

    def load(self, *paths):
        feed.load(settings_with(self.home), paths, URL)

    def status(self, field):
        return self.served.client.get("/status").json()[field]

    def metrics(self):
        return self.served.client.get("/metrics").text

    def card_text(self):
        return json.dumps(cards(self.served, "nobody"))


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path / "home", monkeypatch)
    yield site
    site.served.__exit__()


def test_a_folder_makes_one_write_for_each_assessment(site, tmp_path):
    saved(tmp_path / "export", ADULTS)

    site.load(tmp_path / "export")

    assert site.wait(3) == site.wait(HOUR) == ONE_WRITE_EACH
    assert (site.status("back_loads"), site.status("writes_held")) == ([], 0)


@pytest.mark.parametrize("how", ["load", "post"])
def test_files_that_are_sent_in_turn_make_one_write_for_each_long_term_risk(site, tmp_path, how):
    for file in saved(tmp_path / "export", ADULTS):
        if how == "load":
            site.load(file)
        else:
            site.request("POST", "/fhir", file.read_bytes(), {"Content-Type": "application/fhir+ndjson"})
        assert site.wait(10) == []

    site.wait(10)
    assert site.wait(10) == ONE_WRITE_EACH


def test_a_hold_outlasts_a_restart_and_keeps_back_the_load_s_own_alerts(site):
    with back_load(site.sender):
        site.send([*ADULTS, *febrile_child()])
        site.restart()
        assert site.wait(MINUTE) == []
        assert "still loading" in site.card_text()
        assert (site.status("writes_held"), "febris_write_backlog 0.0" in site.metrics()) == (7, True)

    assert site.wait(20) == [*ONE_WRITE_EACH, ("Patient/child", "likely")]


def test_nothing_is_written_until_all_of_an_ended_load_is_scored(site):
    site.served.client.post("/fhir", json=records.bundle(adult_at_baseline()), headers={"Febris-Load": "x"})
    site.served.settle()
    site.served.client.post("/fhir", json=records.bundle(adult_at_high_risk()), headers={"Febris-Load": "x"})
    site.served.client.put("/loads/x", json={"event": "ended"})

    for _ in range(3):
        site.served.now += 5
        for scope in ("feed", "write-back"):
            site.served.machine.consumers[scope].step()

    assert (site.writes, site.status("back_loads")[0]["state"]) == ([], "scoring")
    assert site.wait(10) == [("Patient/adult", "high-risk")]


def test_a_run_becomes_whole_though_later_runs_end_before_scoring_catches_up(site):
    def run(resources):
        site.served.now += 5
        site.served.client.post("/fhir", json=records.bundle(resources), headers={"Febris-Load": "x"})
        site.served.client.put("/loads/x", json={"event": "ended"})
        for scope in ("feed", "write-back"):
            site.served.machine.consumers[scope].step()

    for number in range(8):
        run(adult_at_high_risk(f"a{number}"))
        for scope, consumer in site.served.machine.consumers.items():
            if scope != "feed":
                consumer.step()

    assert ("Patient/a0", "high-risk") in site.writes
    assert ("Patient/a7", "high-risk") not in site.writes
    assert len(site.wait(10)) == 8


def test_a_live_alert_goes_at_once_even_for_a_child_whose_history_is_being_loaded(site):
    patient, *visit = febrile_child("loaded")
    with back_load(site.sender):
        site.send([*ADULTS, patient])

        site.served.post(records.bundle([*febrile_child("other"), *visit]))

        assert site.wait(0) == [("Patient/loaded", "likely"), ("Patient/other", "likely")]


def test_a_withdrawal_waits_half_a_minute_at_most(site):
    child = febrile_child()
    site.served.post(records.bundle(child))
    with back_load(site.sender):
        site.send([child[1] | {"status": "entered-in-error"}])

        assert site.wait(30) == [("Patient/child", "likely"), ("Patient/child", "withdrawn")]


@pytest.mark.parametrize("finish", ["repeat", "release"])
def test_a_loader_that_dies_is_shown_and_only_its_alerts_go(site, finish):
    resources = [*adult_at_baseline(), *febrile_child()]
    site.sender.load = "night"
    site.send(resources)

    site.wait(3 * MINUTE)
    assert site.wait(HOUR) == [("Patient/child", "likely")]
    assert [(each["name"], each["state"]) for each in site.status("back_loads")] == [("night", "stalled")]
    assert "febris_back_loads_stalled 1.0" in site.metrics()
    assert "stopped before it was whole" in site.card_text()

    if finish == "repeat":
        with back_load(site.sender, "night"):
            site.send(resources)
    else:
        site.served.client.delete("/loads/night")
    assert site.wait(2 * MINUTE) == [("Patient/adult", "baseline"), ("Patient/child", "likely")]
    assert site.status("back_loads") == []


def test_a_load_with_an_unreadable_file_is_not_whole_until_it_is_repeated(site, tmp_path):
    *_, conditions = saved(tmp_path / "export", ADULTS)
    whole = conditions.read_bytes()
    conditions.write_bytes(gzip.compress(whole)[:-20])

    with pytest.raises(FebrisError, match="run the same command again"):
        site.load(tmp_path / "export")
    assert (site.wait(MINUTE), site.status("back_loads")[0]["state"]) == ([], "stalled")

    conditions.write_bytes(whole)
    site.load(tmp_path / "export")
    assert site.wait(MINUTE) == ONE_WRITE_EACH


def test_an_export_s_own_files_are_not_records_and_its_deletions_apply(tmp_path):
    export = tmp_path / "export"
    data = saved(export, ADULTS)
    (export / "log.ndjson").write_bytes(ndjson([{"exportId": "1", "eventId": "kickoff"}]))
    (export / "status.json").write_text(json.dumps({"transactionTime": "2027", "output": [{"type": "Patient"}]}))
    for folder in ("error", "deleted"):
        (export / folder).mkdir()
    (export / "error" / "1.ndjson.gz").write_bytes(gzip.compress(ndjson([{"resourceType": "OperationOutcome"}])))
    deletion = {"request": {"method": "DELETE", "url": "Patient/a0"}}
    bundle = {"resourceType": "Bundle", "type": "transaction", "entry": [deletion]}
    (export / "deleted" / "1.ndjson").write_bytes(ndjson([bundle, bundle]))
    (export / "manifest.ndjson").write_bytes(ndjson(adult_at_baseline("named-like-a-manifest")))

    assert find_files([export]) == [*data, export / "manifest.ndjson", export / "deleted" / "1.ndjson"]
    found = febris.assess(export, as_of="2027-03-10T12:00:00Z", demo_models=True)
    assessed = {each.patient.removeprefix("Patient/") for each in found}
    assert assessed == {"a1", "a2", "a3", "a4", "a5", "named-like-a-manifest"}


@pytest.mark.parametrize(
    ("report", "later", "state", "words"),
    [
        (PullReport("ehr/1", 60, NOW, "The EHR answered 500."), 0, "failing", "failing to fetch"),
        (PullReport("ehr/1", 60, NOW - HOUR), 0, "behind", "behind in fetching"),
        (PullReport("ehr/1", 60, NOW), 5 * MINUTE, "silent", "stopped fetching"),
    ],
)
def test_a_pull_in_trouble_shows_after_a_restart_until_it_is_retired(site, report, later, state, words):
    report_pull(site.sender, report)
    site.restart()
    site.wait(later)

    assert [each["state"] for each in site.status("pulls")] == [state]
    assert f'febris_pulls{{state="{state}"}} 1.0' in site.metrics()
    assert words in site.card_text()
    assert f"Pull ehr/1<td>{state}" in site.served.client.get("/feed").text

    site.served.client.delete("/pulls/ehr/1")
    site.wait(0)
    assert (site.status("pulls"), "fetch" in site.card_text()) == ([], False)


def test_a_single_pass_that_succeeded_raises_nothing_later(site):
    report_pull(site.sender, PullReport("once", None, None, "The EHR answered 500."))
    report_pull(site.sender, PullReport("once", None, NOW))
    site.wait(30 * DAY)

    assert ([each["state"] for each in site.status("pulls")], "fetch" in site.card_text()) == (["ok"], False)


def test_a_malformed_report_or_name_is_refused(site):
    client = site.served.client
    refused = [
        client.post("/pulls", json={"name": "x", "every_seconds": -1, "complete_until": None}),
        client.put("/loads/x", json={"event": "paused"}),
        client.post("/fhir", json=records.bundle(ADULTS), headers={"Febris-Load": "two words"}),
    ]

    assert [each.status_code for each in refused] == [400] * 3


CROWD = [each for number in range(3 * SLICE) for each in adult_at_high_risk(f"a{number}")]


@pytest.mark.parametrize("seconds_apart", [0.1, 0.7])
def test_a_child_in_a_large_load_is_written_before_every_adult(site, seconds_apart):
    with back_load(site.sender):
        site.send(CROWD)
        site.wait(0.3)
        site.send(febrile_child())
        site.request = lambda *request, **how: site.served.client.request(*request, json={"event": "ended"})

    while len(site.wait(seconds_apart)) <= 3 * SLICE:
        assert site.served.now < NOW + MINUTE

    assert site.writes[0] == ("Patient/child", "likely")
    assert len(site.writes) == 3 * SLICE + 1


def test_a_load_is_not_whole_and_pages_say_so_while_its_scoring_is_deferred(site):
    served, load = site.served, {"Febris-Load": "crowd"}
    served.client.post("/fhir", json=records.bundle(CROWD), headers=load)
    served.client.put("/loads/crowd", json={"event": "ended"})
    scoring, feed_stage = (served.machine.consumers[scope] for scope in (SCORING, health.SCOPE))
    scoring.stage.barrier.is_open = lambda: False
    served.now += MINUTE
    for _ in range(5):
        scoring.step(), feed_stage.step()
    served.machine.sources.freshness.sample()

    assert (scoring.stage.unread(), site.status("lag")) == (0, 3 * SLICE)
    assert [each["state"] for each in site.status("back_loads")] == ["scoring"]
    assert "yet to update some long-term risks" in served.client.get("/").text
    assert cards(served, "a0") == []

    del scoring.stage.barrier.is_open
    assert len(site.wait(3) and site.wait(3)) == 3 * SLICE
    assert "yet to update" not in served.client.get("/").text
