"""Febris's services as processes, under a prefix of their own in Kafka and Redis."""

import os
import secrets
from collections import defaultdict
from contextlib import ExitStack, closing

import redis
from kafka import KafkaAdminClient

from febris.catalogue import settings_from
from febris.cli.serve import SERVICES
from febris.shared.storage.kafka_setup import client_options, restore_topic_name, topic_name
from febris.shared.storage.ports import Topic
from tests.cluster.brokers import kafka_brokers
from tests.cluster.daemons import redis_server
from tests.support.servers import Server, eventually


class Backends(ExitStack):
    """The Kafka and Redis that the environment names, or else ones that are started here."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.broker, self.redis = folder, None, None
        self.variables = {n: v for n, v in os.environ.items() if n.startswith(("FEBRIS_KAFKA", "FEBRIS_REDIS"))}

    def start(self):
        if "FEBRIS_REDIS" not in self.variables:
            self.redis = self.enter_context(redis_server(self.folder / "redis"))
            self.variables["FEBRIS_REDIS"] = f"redis://127.0.0.1:{self.redis.port}"
        if "FEBRIS_KAFKA" not in self.variables:
            (self.broker,) = self.enter_context(kafka_brokers(self.folder / "kafka"))
            self.variables["FEBRIS_KAFKA"] = f"127.0.0.1:{self.broker.port}"
        return self

    def admin(self):
        return KafkaAdminClient(**client_options(settings_from(self.variables | {"FEBRIS_HOME": str(self.folder)})))

    def namespace(self, home, **variables):
        """Variables for a new prefix, whose topics and keys are removed at the end from servers that outlive us."""
        own = {
            "FEBRIS_HOME": str(home),
            "FEBRIS_PREFIX": f"test-{secrets.token_hex(4)}",
            "FEBRIS_KAFKA_PARTITIONS": "4",
        }
        self.callback(self._remove, settings_from(self.variables | own))
        return self.variables | own | variables

    def _remove(self, settings):
        if self.broker is None:
            with closing(self.admin()) as admin:
                names = {restore_topic_name(settings), *(topic_name(settings, topic) for topic in Topic)}
                admin.delete_topics(list(names & set(admin.list_topics())))
        if self.redis is None:
            with redis.Redis.from_url(settings.redis) as client:
                for key in client.scan_iter(f"{settings.prefix}:*"):
                    client.delete(key)


class Deployment(ExitStack):
    def __init__(self, backends, home, **variables):
        super().__init__()
        self.home, self.variables = home, backends.namespace(home, **variables)
        self.settings, self.replicas = settings_from(self.variables), defaultdict(list)

    def add(self, *names, **variables):
        """Start a process for each name, or a whole cluster. A name such as "ingest publish" runs several in one."""
        names = names or SERVICES
        added = [Server(self.home, command=("run", *name.split()), **self.variables | variables) for name in names]
        for name, server in zip(names, added, strict=True):
            server.launch()
            self.push(server)
            for service in name.split():
                self.replicas[service].append(server)
            if token := self.settings.token:
                server.client.headers["Authorization"] = f"Bearer {token}"
        for server in added:
            server.wait_until_ready()
        return self

    def __getitem__(self, name):
        return self.replicas[name][0]

    def settle(self, seconds=120):
        """In the order in which work moves, so that none is missed between two services."""

        def is_idle(name):
            response = self[name].client.get("/status")
            status = response.json()
            backlog = (status.get("write_back") or {}).get("backlog")
            return response.is_success and not (status["lag"] or status["rebuilding"] or backlog)

        names = dict.fromkeys(("ingest", "scans", "imaging", *sorted(self.replicas, key="publish".__eq__)))
        eventually(lambda: all(is_idle(name) for name in names if self.replicas[name]), seconds)
