"""The alerts and dashboards, against a real Prometheus that scrapes the running services."""

import json
import re
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
import redis
import yaml

from febris.catalogue import SPECS
from febris.cli.serve import SERVICES
from febris.demo import records
from febris.demo.hospital import child_with_meningitis
from febris.shared.chart.time import DAY
from febris.shared.storage.kafka_log import KafkaLog
from febris.shared.storage.ports import Message, Topic
from tests.cluster.deployment import Deployment
from tests.cluster.prometheus import program, prometheus
from tests.support.hooks import cards
from tests.support.load import home_with_a_live_network
from tests.support.microbiology import URINE, result
from tests.support.picu import install_simulated_model, well_child_in_picu
from tests.support.scans import imaging_study, scan
from tests.support.servers import free_port
from tests.support.stories import adult_at_high_risk, febrile_child

pytestmark = pytest.mark.cluster

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "deploy" / "monitoring"
RULES = [rule for group in yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"] for rule in group["rules"]]
PANELS = [panel for path in MONITORING.glob("dashboards/*.json") for panel in json.loads(path.read_text())["panels"]]
QUERIES = [target["expr"].replace("$__rate_interval", "5m") for panel in PANELS for target in panel["targets"]]
TOKEN = "a-token-of-some-length"


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    return done.returncode and done.stdout + done.stderr


def test_the_rules_pass_their_tests():
    assert not promtool("test", "rules", MONITORING / "alerts.test.yml")


def test_compose_s_scrape_configuration_is_valid():
    assert not promtool("check", "config", "--syntax-only", ROOT / "deploy" / "compose" / "prometheus.yml")


def test_every_alert_has_a_test_and_a_runbook_entry_and_every_model_a_panel():
    alerts = {rule["alert"] for rule in RULES}

    assert set(re.findall(r"alertname: (\w+)", (MONITORING / "alerts.test.yml").read_text())) == alerts
    assert set(re.findall(r"^## (Febris\w+)", (ROOT / "docs" / "runbook.md").read_text(), re.MULTILINE)) == alerts
    assert all(any(f'model="{spec.name}"' in query for query in QUERIES) for spec in SPECS)


def do_one_of_everything(cluster, number):
    ingest, now = cluster["ingest"].client, time.time()
    child = febrile_child(f"c{number}", now, crp="1 U/L")
    unknown = child[-1] | {"id": f"u{number}", "code": records.coded("urn:lab", "X")}
    ingest.post("/fhir", json=records.bundle([*child, unknown, *adult_at_high_risk(f"a{number}", now)]))
    grown = [*febrile_child(f"g{number}", now), result(f"g{number}", URINE, "E. coli", patient=f"g{number}", at=now)]
    ingest.post("/fhir", json=records.bundle(grown))
    cleared = [each for days in (0, 8) for each in well_child_in_picu(f"p{number}-{days}", now - days * DAY)]
    ingest.post("/fhir", json=records.bundle(cleared))
    ingest.post(
        "/fhir",
        json=records.bundle(
            [*records.child_after_a_uti(f"s{number}", 4, now), imaging_study(scan(), f"s{number}", now)]
        ),
    )
    ingest.post(
        "/fhir", json=records.bundle([each for _, step in child_with_meningitis(f"m{number}", now) for each in step])
    )
    ingest.delete(f"/fhir/Encounter/c{number - 3}-visit")
    for card in cards(cluster["publish"], f"c{number - 1}"):
        said = {"feedback": [{"card": card.get("uuid", ""), "outcome": "accepted"}]}
        cluster["publish"].client.post("/cds-services/febris-patient-view/feedback", json=said)
    ingest.post("/fhir", content=b"<xml/>")
    ingest.get("/status", headers={"Authorization": ""})


def test_every_dashboard_query_finds_data_and_every_alert_its_metrics(backends, tmp_path):
    home = home_with_a_live_network(tmp_path)
    install_simulated_model(home)
    with Deployment(backends, home, FEBRIS_TOKEN=TOKEN, FEBRIS_EHR_URL=f"http://127.0.0.1:{free_port()}") as cluster:
        cluster.add(*SERVICES)
        targets = [{"targets": [f"127.0.0.1:{cluster[name].port}"], "labels": {"service": name}} for name in SERVICES]
        job = {"job_name": "febris", "authorization": {"credentials": TOKEN}, "static_configs": targets}
        series_of = cluster.enter_context(prometheus(tmp_path, job | {"scrape_interval": "1s"}))
        with closing(KafkaLog(cluster.settings)) as log, redis.Redis.from_url(cluster.settings.redis) as client:
            log.append([Message(Topic.FACTS, "Patient/garbled", b"\xc1")])
            client.delete(f"{cluster.settings.prefix}:2:scoring:fences")

        def finds_data(query):
            return any(series["value"][1] != "NaN" for series in series_of(query))

        empty = QUERIES + sorted({metric for rule in RULES for metric in re.findall(r"febris_\w+", rule["expr"])})
        for number in range(60):
            do_one_of_everything(cluster, number)
            time.sleep(0.5)
            if not (empty := [query for query in empty if not finds_data(query)]):
                break

    assert empty == []
