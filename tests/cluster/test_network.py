"""The network policies of the example overlay, read as a network plugin reads them."""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

import pytest

from febris.cli.serve import SERVICES
from tests.cluster.rendering import DEPLOY, example_with_the_pull, of_kind, rendered

pytestmark = pytest.mark.cluster


@dataclass
class Peer:
    labels: dict = field(default_factory=dict)
    namespace: dict | None = None
    """These are the labels of its namespace. A peer outside the cluster has an address instead."""
    address: str | None = None
    ports: dict = field(default_factory=dict)


FEBRIS = {"kubernetes.io/metadata.name": "febris"}
OTHERS = {
    **{role: Peer(namespace={"febris/role": role}) for role in ("gateway", "monitoring", "data")},
    "dns": Peer(namespace={"kubernetes.io/metadata.name": "kube-system"}),
    "another namespace": Peer(namespace={}),
    "ehr": Peer(address="192.0.2.10"),
    "pacs": Peer(address="192.0.2.11"),
    "sender": Peer(address="192.0.2.12"),
    "issuer": Peer(address="192.0.2.14"),
    "stranger": Peer(address="192.0.2.13"),
}
DATA_PORTS = (9092, 9093, 6379, 26379)


def selects(selector, labels):
    expressions = selector.get("matchExpressions", [])
    assert all(each["operator"] == "In" for each in expressions)
    has_labels = selector.get("matchLabels", {}).items() <= labels.items()
    return has_labels and all(labels.get(each["key"]) in each["values"] for each in expressions)


def names(entry, peer):
    ((kind, selector),) = entry.items()
    if kind == "ipBlock":
        return peer.address is not None and ip_address(peer.address) in ip_network(selector["cidr"])
    if kind == "podSelector":
        return peer.namespace == FEBRIS and selects(selector, peer.labels)
    return peer.namespace is not None and selects(selector, peer.namespace)


def opens(entry, target, port):
    first = target.ports.get(entry["port"], entry["port"])
    return (
        entry.get("protocol", "TCP") == "TCP"
        and isinstance(first, int)
        and first <= port <= entry.get("endPort", first)
    )


def open_connections(manifests):
    """Return each source, target and TCP port that the policies let through, of those that involve a pod of Febris."""
    policies = [found["spec"] for found in of_kind(manifests, "NetworkPolicy").values()]
    pods = {}
    for name, found in of_kind(manifests, "Deployment").items():
        pod = found["spec"]["template"]
        ports = {port["name"]: port["containerPort"] for port in pod["spec"]["containers"][0].get("ports", [])}
        pods[name.removeprefix("febris-")] = Peer(pod["metadata"]["labels"], FEBRIS, ports=ports)

    def lets(direction, side, pod, peer, target, port):
        applying = [p for p in policies if direction in p["policyTypes"] and selects(p["podSelector"], pod.labels)]
        rules = [rule for policy in applying for rule in policy.get(direction.lower(), [])]
        is_named = (
            any(names(entry, peer) for entry in rule[side]) and any(opens(each, target, port) for each in rule["ports"])
            for rule in rules
        )
        return pod.namespace != FEBRIS or not applying or any(is_named)

    peers = pods | OTHERS
    return {
        (source_name, target_name, port)
        for source_name, source in peers.items()
        for target_name, target in peers.items()
        for port in (53, 443, 2575, 8080, *DATA_PORTS)
        if pods.keys() & {source_name, target_name}
        and lets("Egress", "to", source, target, target, port)
        and lets("Ingress", "from", target, source, target, port)
    }


def needed_by_any_deployment(*pods):
    return {
        ("gateway", "ingest", 8080),
        ("gateway", "publish", 8080),
        *(("monitoring", service, 8080) for service in SERVICES),
        *((pod, "dns", 53) for pod in pods),
        *((pod, "data", port) for pod in pods for port in DATA_PORTS),
    }


def test_the_base_opens_only_what_any_deployment_needs():
    assert open_connections(rendered(DEPLOY / "k8s" / "base")) == needed_by_any_deployment(*SERVICES, "tools")


def test_the_example_adds_only_the_ehr_the_pacs_the_issuer_the_pull_and_the_named_sender(tmp_path):
    added = {
        *((pod, "ehr", 443) for pod in ("ingest", "publish", "pull")),
        ("scans", "pacs", 443),
        ("publish", "issuer", 443),
        ("pull", "ingest", 8080),
        ("sender", "ingest", 2575),
    }

    found = open_connections(rendered(example_with_the_pull(tmp_path)))

    assert found == needed_by_any_deployment(*SERVICES, "tools", "pull") | added


def test_the_mllp_component_lets_nobody_in_by_itself(tmp_path):
    manifests = rendered(example_with_the_pull(tmp_path))

    found = open_connections([each for each in manifests if each["metadata"]["name"] != "from-senders"])

    assert [connection for connection in found if connection[2] == 2575] == []
