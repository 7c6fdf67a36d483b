"""Each container's own command, with its own variables and files, against a real Kafka and Redis."""

import re
import shutil
import socket
import ssl
import time
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest
import yaml

from febris.cli.serve import SERVICES
from febris.demo import records
from febris.services.imaging.simulated import as_file
from febris.shared.chart.time import HOUR, MINUTE
from febris.shared.hl7.wire import framed
from tests.cluster.brokers import PASSWORD, VERSION, Broker
from tests.cluster.containers import HEALTHCHECK, HTTP_PORT, POD_ADDRESS, Stack, secrets_made_by
from tests.cluster.daemons import Daemon, tool
from tests.cluster.prometheus import prometheus
from tests.cluster.rendering import (
    DEPLOY,
    composed,
    documented_commands,
    example_with_the_pull,
    of_kind,
    rendered,
)
from tests.hl7v2.test_mllp import replies
from tests.support.gateway import ROUTE, backend
from tests.support.hl7v2 import Feed, obx
from tests.support.hospital import YEAR
from tests.support.keys import certificate
from tests.support.needs import corpus, own
from tests.support.scans import scan
from tests.support.servers import eventually, free_port, medplum, verdict
from tests.support.stories import febrile_child

pytestmark = pytest.mark.cluster

SENDER_TOKEN, SCRAPE_TOKEN, PULL_TOKEN = (f"the-token-of-the-{name}" for name in ("sender", "scraper", "pull"))
(PUBLIC_HOST,) = ROUTE["spec"]["hostnames"]


def mllp_files(folder):
    """Make the three files that the manual names, and return a known sender's TLS context."""
    folder.mkdir()
    (shown, key), sender = certificate(folder, "ec-febris"), certificate(folder, "ec-engine")
    for name, file in {"certificate.pem": shown, "key.pem": key, "senders.pem": sender[0]}.items():
        shutil.copy(file, folder / name)
    tls = ssl.create_default_context(cafile=shown)
    tls.load_cert_chain(*sender)
    return tls


def send_by_mllp(port, tls, number):
    """Send a febrile child with a positive nitrite, and return the codes of the acknowledgements."""
    arrival = time.time() - 6 * HOUR
    feed = Feed(number, born=arrival - 4 * YEAR, arrival=arrival)
    results = obx("temperature", 39.1), obx("nitrite", "POS"), obx("urine_wbc", 150)
    messages = [*feed.suspected_uti(), feed.oru(*results, collected=arrival + 30 * MINUTE)]
    with tls.wrap_socket(socket.create_connection(("127.0.0.1", port), 60), server_hostname="localhost") as link:
        link.sendall(b"".join(framed(message.encode()) for message in messages))
        return [code for code, _ in replies(link, len(messages))]


def add_to_the_ehr(ehr, name):
    for resource in febrile_child(name, time.time()):
        httpx.put(f"{ehr.url}/{resource['resourceType']}/{resource['id']}", json=resource).raise_for_status()


def verdicts(call, **search):
    found = call("GET", "/fhir/RiskAssessment", params=search).json()
    return [verdict(entry["resource"]) for entry in found.get("entry", [])]


def check_that_three_children_are_assessed(running):
    """One comes by HTTP, one by MLLP, and one from the EHR by the pull."""
    call = running.call
    call("POST", "/fhir", json=records.bundle(febrile_child("pushed", time.time()))).raise_for_status()
    assert send_by_mllp(running.mllp_port, running.sender, "1001") == ["AA"] * 3
    add_to_the_ehr(running.ehr, "pulled")
    running.stack["pull"].start()

    for search in ({"subject": "Patient/pushed"}, {"subject:identifier": "1001"}, {"subject": "Patient/pulled"}):
        running.stack["pull"].wait_until(lambda search=search: verdicts(call, **search) == ["likely"])
    eventually(lambda: {"Patient/pushed", "Patient/pulled"} <= subjects_in(running.ehr))


def subjects_in(ehr):
    return {resource["subject"].get("reference") for resource in ehr.everything()}


@contextmanager
def scraping(folder, job, token, discovered):
    """Run a scrape job as it is, but with its token's file here, and with the targets that it would discover."""
    (folder / "token").write_text(token)
    job = {name: value for name, value in job.items() if not name.endswith("_sd_configs")}
    job["authorization"] |= {"credentials_file": str(folder / "token")}
    job["static_configs"] = [{"targets": [f"127.0.0.1:{port}"], "labels": labels} for port, labels in discovered]
    with prometheus(folder, job | {"scrape_interval": "2s", "scrape_timeout": "2s"}) as query:
        eventually(lambda: len(query("up == 1")) == len(SERVICES))
        assert sorted(series["metric"]["service"] for series in query('up{job="febris"}')) == sorted(SERVICES)
        yield query


def check_that_each_service_stops_cleanly(stack):
    for name in SERVICES:
        stack[name].process.terminate()
    assert [stack[name].process.wait(60) for name in SERVICES] == [0] * len(SERVICES)
    assert [name for name, each in stack.containers.items() if "Read-only" in each.log_path.read_text()] == []


class TestKubernetes:
    """The example overlay with the pull. The tests share one deployment, and the last one stops it."""

    @pytest.fixture(scope="class")
    @staticmethod
    def running(backends, tmp_path_factory):
        folder, broker, network = tmp_path_factory.mktemp("pods"), own(backends.broker), corpus() / "uti/urinary.bif"
        trust = f"FEBRIS_KAFKA_CA=/etc/febris/{broker.certificate.name}"
        manifests = rendered(example_with_the_pull(folder, [trust], [broker.certificate]))
        sender = mllp_files(folder / "mllp")
        commands = documented_commands(
            "Kubernetes",
            SENDER_TOKEN=SENDER_TOKEN,
            SCRAPE_TOKEN=SCRAPE_TOKEN,
            REDIS_URL=backends.variables["FEBRIS_REDIS"],
            KAFKA_PASSWORD=PASSWORD,
            EHR_TOKEN="a-token",
        )
        secrets = secrets_made_by(commands, folder / "mllp")
        secrets["febris"] |= {"tokens": f"{secrets['febris']['tokens']},pull={PULL_TOKEN}", "pull-token": PULL_TOKEN}

        with medplum() as ehr, Stack(folder, {}) as stack:
            stack.add_pods(manifests, secrets)
            stack.addresses |= {
                "kafka-bootstrap.data.svc:9093": f"127.0.0.1:{broker.secure_port}",
                "https://ehr.hospital.example/fhir": ehr.url,
                "https://pacs.hospital.example/dicom-web": ehr.url,  # No study is announced, so it is never called.
                f"http://febris-ingest:{HTTP_PORT}": stack["ingest"].url,
            }
            for name in (*SERVICES, "tools"):
                stack[name].start()
            (install,) = (words[words.index("--") + 1 : words.index("<")] for words in commands if "exec" in words)
            assert "It is live." in stack["tools"].exec(*install, stdin=network.read_bytes())
            pods = {name: of_kind(manifests, "Deployment")[f"febris-{name}"]["spec"]["template"] for name in SERVICES}
            for name, pod in pods.items():
                stack[name].wait_until(lambda name=name, pod=pod: passes(stack[name], pod, "readinessProbe"))

            def call(method, path, **options):
                container = stack[backend(method, path).removeprefix("febris-")]
                return container.request(method, path, PUBLIC_HOST, SENDER_TOKEN, **options)

            service = of_kind(manifests, "Service")["febris-mllp"]["spec"]
            mllp_port = stack["ingest"].ports[ports_of(pods["ingest"])[service["ports"][0]["targetPort"]]]
            yield SimpleNamespace(
                stack=stack, manifests=manifests, pods=pods, call=call, ehr=ehr, sender=sender, mllp_port=mllp_port
            )

    @pytest.mark.parametrize("probe", ["startupProbe", "livenessProbe", "readinessProbe"])
    def test_each_probe_passes(self, running, probe):
        for name, pod in running.pods.items():
            running.stack[name].wait_until(lambda name=name, pod=pod: passes(running.stack[name], pod, probe))

    @pytest.mark.parametrize("name", ["ingest", "publish"])
    def test_a_service_answers_to_its_names_in_the_cluster_and_only_with_a_token(self, running, name):
        def status(host, token=SCRAPE_TOKEN):
            return running.stack[name].request("GET", "/status", f"{host}:{HTTP_PORT}", token).status_code

        endings = "", ".febris", ".febris.svc", ".febris.svc.cluster.local"
        assert {status(f"febris-{name}{ending}") for ending in endings} == {200}
        assert (status("elsewhere.example"), status(PUBLIC_HOST, None)) == (421, 401)

    def test_the_gateway_sends_every_route_to_the_service_that_has_it(self, running):
        def routes(name):
            paths = running.stack[name].request("GET", "/openapi.json", PUBLIC_HOST, SCRAPE_TOKEN).json()["paths"]
            return {(method.upper(), path) for path, methods in paths.items() for method in methods}

        for name in ("ingest", "publish"):
            own_routes = routes(name) - routes("scoring")  # Every service has the probes, /status and /metrics.
            # Ingest takes any type of resource, even one that publish serves.
            requests = [
                (method, re.sub(r"\{\w+\}", "7", path.replace("{resource_type}", kind)))
                for method, path in own_routes
                for kind in ("Patient", "Observation", "RiskAssessment", "ValueSet")
            ]
            assert len(own_routes) > 10
            assert [request for request in requests if backend(*request) != f"febris-{name}"] == []

    def test_children_sent_by_http_mllp_and_the_pull_are_assessed_and_written_back(self, running):
        check_that_three_children_are_assessed(running)

    def test_mllp_takes_nothing_from_a_sender_with_no_certificate(self, running):
        tls = ssl.create_default_context(cafile=running.stack.folder / "mllp" / "certificate.pem")
        try:
            answers = send_by_mllp(running.mllp_port, tls, "1002")
        except OSError:
            answers = []

        assert answers == []

    def test_a_scan_passes_through_the_volume_from_ingest_to_scans_and_its_picture_to_publish(self, running):
        now, call = time.time(), running.call
        call("POST", "/fhir", json=records.bundle(records.child_after_a_uti("scanned", 4, now))).raise_for_status()
        body = b"--x\r\nContent-Type: application/dicom\r\n\r\n%b\r\n--x--" % as_file(scan("scanned", 30, now - HOUR))
        kind = 'multipart/related; type="application/dicom"; boundary=x'

        call("POST", "/dicomweb/studies", content=body, headers={"Content-Type": kind}).raise_for_status()

        running.stack["scans"].wait_until(lambda: verdicts(call, subject="Patient/scanned") == ["high-risk"])
        (entry,) = call("GET", "/fhir/RiskAssessment", params={"subject": "Patient/scanned"}).json()["entry"]
        assert call("GET", f"/fhir/RiskAssessment/{entry['resource']['id']}/$picture").status_code == 200

    def test_the_scrape_job_reaches_each_service_and_finds_what_each_autoscaler_reads(self, running, tmp_path):
        (job,) = yaml.safe_load((DEPLOY / "monitoring" / "prometheus-k8s.yml").read_text())["scrape_configs"]
        (rule,) = yaml.safe_load((DEPLOY / "monitoring" / "prometheus-adapter.yml").read_text())["externalRules"]
        discovered = [
            (running.stack[name].ports[port], pod_labels(pod["metadata"], port_name))
            for name, pod in running.pods.items()
            for port_name, port in ports_of(pod).items()
        ]
        scalers = of_kind(running.manifests, "HorizontalPodAutoscaler").values()
        read = [each["external"]["metric"] for s in scalers for each in s["spec"]["metrics"] if "external" in each]

        with scraping(tmp_path, job, SCRAPE_TOKEN, discovered) as query:
            assert [metric["name"] for metric in read] == [rule["seriesQuery"]] * 3
            for metric in read:
                matchers = ",".join(f'{name}="{value}"' for name, value in metric["selector"]["matchLabels"].items())
                assert len(query(rule["metricsQuery"].replace("<<.LabelMatchers>>", matchers))) == 1, metric

    def test_the_tools_pod_can_run_the_runbook_s_commands(self, running):
        tools = running.stack["tools"]

        assert "published" in tools.exec("febris", "models", "list")
        assert "febris models add uti" in tools.exec("febris", "audit")
        tools.exec("febris", "replay")
        tools.exec("febris", "backup", "/tmp/backup")
        assert (tools.root / "tmp" / "backup").stat().st_size
        with pytest.raises(AssertionError, match="Read-only file system"):
            tools.exec("febris", "backup", "/var/lib/febris/backup")

    def test_each_service_stops_cleanly(self, running):
        check_that_each_service_stops_cleanly(running.stack)


def ports_of(pod):
    return {port["name"]: port["containerPort"] for port in pod["spec"]["containers"][0]["ports"]}


def passes(container, pod, probe):
    """Probe as a kubelet does, which has no token and gives the pod's address as the Host."""
    asked = pod["spec"]["containers"][0][probe]["httpGet"]
    assert (ports_of(pod)[asked["port"]], asked.get("scheme", "HTTP")) == (HTTP_PORT, "HTTP")
    return container.request("GET", asked["path"], f"{POD_ADDRESS}:{HTTP_PORT}").is_success


def pod_labels(metadata, port_name):
    """Return what Prometheus's discovery says of one port of a pod."""
    found = {f"label_{name}": value for name, value in metadata["labels"].items()}
    found |= {f"annotation_{name}": value for name, value in metadata["annotations"].items()}
    found["container_port_name"] = port_name
    return {re.sub(r"\W", "_", f"__meta_kubernetes_pod_{name}"): value for name, value in found.items()}


def kafka_of(service, folder):
    """Return the broker that Kafka's image makes of its variables, each of which names a setting."""
    broker = Broker(folder, VERSION)
    broker.secure_port = broker.mutual_port = broker.port  # It has only the one port for clients.
    ports = {"9092": broker.port, "9093": broker.controller_port}
    settings = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): re.sub(
            r"\w*:(909\d)", lambda address: f"127.0.0.1:{ports[address[1]]}", value
        )
        for name, value in service["environment"].items()
    }
    assert settings["log.dirs"] == service["volumes"][0]["target"]
    formatting = broker.format(settings | {"log.dirs": "data"})
    output, _ = formatting.communicate()
    assert formatting.returncode == 0, output.decode()
    return broker


def test_the_compose_stack_on_its_own_kafka_and_redis(tmp_path):
    network, sender = corpus() / "uti" / "urinary.bif", mllp_files(tmp_path / "mllp")
    options = "-f", "compose.yaml", "-f", "mllp.yaml", "--profile", "pull"
    variables = {"FEBRIS_TOKEN": SENDER_TOKEN, "GRAFANA_PASSWORD": "x", "MLLP_FOLDER": str(tmp_path / "mllp")}
    with medplum() as ehr, Stack(tmp_path, {}) as stack:
        services = composed(*options, FEBRIS_EHR_URL=ehr.url, **variables)["services"]
        (program, *arguments), port = services["redis"]["command"], free_port()
        stack.enter_context(
            Daemon(tmp_path / "redis", port, tool(program), *arguments, "--bind", "127.0.0.1", "--port", port)
        )
        broker = stack.enter_context(kafka_of(services["kafka"], tmp_path / "kafka"))
        stack.add_compose_services(services)
        stack.addresses |= {
            "kafka:9092": f"127.0.0.1:{broker.port}",
            "redis://redis:6379": f"redis://127.0.0.1:{port}",
            f"http://ingest:{HTTP_PORT}": stack["ingest"].url,
        }
        for name in SERVICES:
            stack[name].start()
        # The manual's last command fetches the network, which would need the internet.
        name = documented_commands("Compose")[-1][3]
        assert "It is live." in stack[name].exec(
            "febris", "models", "add", "uti", "/dev/stdin", stdin=network.read_bytes()
        )
        for container in (stack[name] for name in SERVICES):
            container.wait_until(lambda: container.request("GET", "/readyz", "localhost").is_success)  # noqa: B023
            container.exec(*(word.replace(f"http://127.0.0.1:{HTTP_PORT}", container.url) for word in HEALTHCHECK))

        def call(method, path, **options):
            name = "publish" if method == "GET" else "ingest"
            return stack[name].request(method, path, f"{name}:{HTTP_PORT}", SENDER_TOKEN, **options)

        mllp_port = stack["ingest"].ports[services["ingest"]["ports"][-1]["target"]]
        check_that_three_children_are_assessed(
            SimpleNamespace(stack=stack, call=call, ehr=ehr, sender=sender, mllp_port=mllp_port)
        )
        (job,) = yaml.safe_load((DEPLOY / "compose" / "prometheus.yml").read_text())["scrape_configs"]
        (names,) = job["dns_sd_configs"]
        discovered = [(stack[name].ports[names["port"]], {"__meta_dns_name": name}) for name in names["names"]]
        with scraping(tmp_path, job, SENDER_TOKEN, discovered) as query:
            assert query('febris_model_loaded{model="uti", lane="live"} == 1')
        check_that_each_service_stops_cleanly(stack)
