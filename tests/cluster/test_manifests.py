"""The manifests, against a real Kubernetes API server. No pod runs."""

import gzip
import subprocess
from pathlib import Path

import pytest
import yaml

from febris.catalogue import settings_from
from febris.cli.serve import SERVICES
from tests.cluster.containers import Stack, secrets_made_by
from tests.cluster.daemons import Daemon, certificate_in, tool
from tests.cluster.rendering import DEPLOY, composed, documented_commands, example_with_the_pull, of_kind, rendered
from tests.support.servers import eventually, free_port

pytestmark = pytest.mark.cluster

TOKEN = "a-token-of-some-length"
RELEASED = Path(__file__).with_name("manifests-0.1.0.yaml.gz")
"""This is what kustomize made of that release's example overlay."""


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    built = rendered(example_with_the_pull(tmp_path_factory.mktemp("overlay")))
    # A bare API server does not know the Gateway API. test_containers.py checks the route.
    return [found for found in built if found["kind"] != "HTTPRoute"]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory, manifests):
    folder, (store, peers, port) = tmp_path_factory.mktemp("k8s"), (free_port() for _ in range(3))
    certificate, key, store_url = certificate_in(folder), folder / "key.pem", f"http://127.0.0.1:{store}"
    (folder / "tokens.csv").write_text("test-token,admin,1,system:masters\n")
    etcd = (
        f"--listen-client-urls={store_url}",
        f"--advertise-client-urls={store_url}",
        f"--listen-peer-urls=http://127.0.0.1:{peers}",
    )
    options = {
        "etcd-servers": store_url,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "tls-cert-file": certificate,
        "tls-private-key-file": key,
        "token-auth-file": folder / "tokens.csv",
        "service-account-issuer": "https://127.0.0.1",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-cluster-ip-range": "10.96.0.0/16",
        "disable-admission-plugins": "ServiceAccount",  # no controller runs to make the default one
    }

    def kubectl(*arguments, resources=()):
        server = f"--server=https://127.0.0.1:{port}", f"--certificate-authority={certificate}", "--token=test-token"
        command = [tool("kubectl"), *server, f"--cache-dir={folder}", "--warnings-as-errors", *arguments]
        return subprocess.run(
            command, input=yaml.safe_dump_all(resources), capture_output=True, text=True, env={"HOME": str(folder)}
        )

    with (
        Daemon(folder / "etcd", store, tool("etcd"), *etcd),
        Daemon(folder / "api", port, tool("kube-apiserver"), *(f"--{name}={value}" for name, value in options.items())),
    ):
        eventually(lambda: kubectl("apply", "-f-", resources=of_kind(manifests, "Namespace").values()).returncode == 0)
        yield kubectl


@pytest.fixture
def apply(kubectl):
    return lambda resources, *more: kubectl("apply", "--validate=strict", *more, "-f-", resources=resources)


def test_the_api_server_takes_every_manifest_without_a_warning(apply, manifests):
    done = apply(manifests, "--dry-run=server")

    assert (done.returncode, done.stderr, len(done.stdout.splitlines())) == (0, "", len(manifests))


def test_every_pod_meets_the_restricted_level_that_the_namespace_enforces(apply, manifests):
    pods = [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "febris"},
            "spec": found["spec"]["template"]["spec"],
        }
        for name, found in of_kind(manifests, "Deployment").items()
    ]
    assert apply(pods, "--dry-run=server").returncode == 0

    assert (
        "violates PodSecurity"
        in apply([pods[0] | {"spec": pods[0]["spec"] | {"securityContext": {}}}], "--dry-run=server").stderr
    )


def test_the_manual_s_upgrade_removes_every_old_workload_before_any_new_one_and_keeps_the_volumes(
    kubectl, apply, manifests
):
    def listed(kinds, field="name"):
        return sorted(
            kubectl("-n", "febris", "get", kinds, f"-o=jsonpath={{.items[*].metadata.{field}}}").stdout.split()
        )

    assert apply(yaml.safe_load_all(gzip.decompress(RELEASED.read_bytes()))).returncode == 0
    assert "febris-bn" in listed("deployment")
    volumes = listed("pvc", "uid")
    *removals, last = documented_commands("Upgrading from one service for each model")

    for _, *arguments in removals:
        done = kubectl(*arguments)
        assert (done.returncode, done.stderr) == (0, "")
    assert listed("deployment,hpa,pdb,service,ingress") == []
    assert (last[:3], apply(manifests).returncode) == (["kubectl", "apply", "-k"], 0)

    for kind in ("Deployment", "HorizontalPodAutoscaler", "PodDisruptionBudget", "Service", "NetworkPolicy"):
        assert listed(kind) == sorted(of_kind(manifests, kind))
    assert set(volumes) < set(listed("pvc", "uid"))


@pytest.mark.parametrize("service", SERVICES)
def test_each_service_is_deployed_scaled_and_spared_in_a_drain(manifests, service):
    name = f"febris-{service}"
    pod = of_kind(manifests, "Deployment")[name]["spec"]["template"]

    assert pod["spec"]["containers"][0]["args"] == ["run", service]
    assert of_kind(manifests, "HorizontalPodAutoscaler")[name]["spec"]["scaleTargetRef"]["name"] == name
    assert of_kind(manifests, "Service")[name]["spec"]["selector"] == pod["metadata"]["labels"]
    assert (
        of_kind(manifests, "PodDisruptionBudget")[name]["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
    )


def test_each_pod_is_given_only_the_secrets_and_the_rights_to_write_that_it_needs(manifests):
    given = {}
    for name, found in of_kind(manifests, "Deployment").items():
        (container,) = found["spec"]["template"]["spec"]["containers"]
        keys = {each["valueFrom"]["secretKeyRef"]["key"] for each in container["env"] if "valueFrom" in each}
        writable = {each["name"] for each in container["volumeMounts"] if not each.get("readOnly")}
        given[name] = keys - {"kafka-password"}, writable - {"scratch"}

    assert given == {
        "febris-ingest": ({"tokens", "ehr-token"}, {"scans"}),
        "febris-scoring": ({"tokens", "redis-url"}, {"models"}),
        "febris-scans": ({"tokens", "redis-url", "pacs-token"}, {"scans"}),
        "febris-publish": ({"tokens", "redis-url", "ehr-token", "oidc-client-secret"}, set()),
        "febris-tools": ({"redis-url"}, {"models", "scans"}),
        "febris-pull": ({"pull-token", "ehr-token"}, {"place"}),
    }


def test_every_pod_of_the_base_can_load_its_settings_and_none_listens_for_mllp(tmp_path):
    making, *_ = (
        words
        for words in documented_commands(
            "Kubernetes", SENDER_TOKEN=TOKEN, SCRAPE_TOKEN=TOKEN[::-1], REDIS_URL="redis://x"
        )
        if "secret" in words
    )
    secrets = secrets_made_by([making], tmp_path)
    del secrets["febris"]["kafka-password"]  # The base names no user.
    stack = Stack(tmp_path, {})

    stack.add_pods(rendered(DEPLOY / "k8s" / "base"), secrets)

    loaded = {
        name: settings_from(container.variables | {"FEBRIS_HOME": str(tmp_path)})
        for name, container in stack.containers.items()
    }
    assert {name: settings.authenticates for name, settings in loaded.items()} == {
        **dict.fromkeys(SERVICES, True),
        "tools": False,
    }
    assert {settings.mllp_port for settings in loaded.values()} == {None}


def test_an_overlay_s_own_hosts_are_added_to_the_names_in_the_cluster(tmp_path):
    stack = Stack(tmp_path, {})
    keys = "tokens", "redis-url", "pull-token"
    manifests = rendered(example_with_the_pull(tmp_path, ["FEBRIS_ALLOWED_HOSTS=other.example"]))

    stack.add_pods(manifests, {"febris": dict.fromkeys(keys, ""), "febris-mllp": {}})

    assert {"other.example", "febris-ingest"} < set(stack["ingest"].variables["FEBRIS_ALLOWED_HOSTS"].split(","))


@pytest.mark.parametrize(("options", "mllp_ports"), [((), []), (("-f", "compose.yaml", "-f", "mllp.yaml"), [2575])])
def test_compose_builds_one_image_and_runs_every_service_on_loopback_alone(options, mllp_ports, tmp_path):
    services = composed(*options, FEBRIS_TOKEN=TOKEN, GRAFANA_PASSWORD="x", MLLP_FOLDER=str(tmp_path))["services"]

    ours = {name: service for name, service in services.items() if service["image"] == "febris"}
    assert {name: service["command"] for name, service in ours.items()} == {name: ["run", name] for name in SERVICES}
    assert [name for name, service in services.items() if "build" in service] == ["ingest"]
    assert {service["pull_policy"] for service in ours.values()} == {"never"}
    assert [port["target"] for port in services["ingest"]["ports"]] == [8080, *mllp_ports]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    mounts = [volume for service in services.values() for volume in service["volumes"] if volume["type"] == "bind"]
    assert all(Path(mount["source"]).exists() for mount in mounts)
