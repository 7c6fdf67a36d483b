"""Real Kafka brokers in KRaft mode, on free loopback ports. `make test-cluster` installs their libraries."""

import os
import shutil
import subprocess
from contextlib import ExitStack, closing, contextmanager

from kafka import KafkaAdminClient

from febris.shared.storage.kafka_topics import broker_count
from tests.cluster.daemons import TOOLS, Daemon, certificate_in, is_open, tool
from tests.support.needs import need
from tests.support.servers import eventually, free_port

VERSION = os.environ.get("KAFKA_VERSION", "4.3.0")
OLDER_VERSION = "3.6.2"
USER, PASSWORD = "febris", "test-password"
"""This user may do anything, as may a client of the plain port and the holder of the broker's own certificate."""
GUEST = "guest"
"""This user has the same password, and only the rights that a test grants."""

_CLUSTER_ID = "ZmVicmlzLXRlc3RzLWlkMQ"
_QUICK_START = "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xss512k"


def _java(version):
    libraries = TOOLS / f"kafka-{version}"
    is_installed = shutil.which("java") and (libraries / "installed").exists()
    need(is_installed, f"needs Java 17 and Kafka {version}, which `make test-cluster` installs with Maven")
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return "java", "-Xmx320m", *_QUICK_START, quiet, "-cp", f"{libraries}/*"


class Broker(Daemon):
    """`port` is open to all, `secure_port` takes TLS with a password, and `mutual_port` TLS with a certificate."""

    def __init__(self, folder, version):
        self._java = _java(version)
        super().__init__(folder, free_port(), *self._java, "kafka.Kafka", "settings.properties")
        self.secure_port, self.mutual_port, self.controller_port = free_port(), free_port(), free_port()
        self.certificate, self.key = folder.parent / "certificate.pem", folder.parent / "key.pem"

    def format(self, settings):
        """Write the broker's settings, and start to prepare its empty disk. Return the process that does so."""
        listeners = {
            "PLAINTEXT": self.port,
            "SASL_SSL": self.secure_port,
            "SSL": self.mutual_port,
            "CONTROLLER": self.controller_port,
        }
        addresses = [f"{name}://127.0.0.1:{port}" for name, port in listeners.items()]
        own = {"listeners": ",".join(addresses), "advertised.listeners": ",".join(addresses[:-1])}
        lines = (f"{name}={value}\n" for name, value in (own | settings).items())
        (self.folder / "settings.properties").write_text("".join(lines))
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        arguments = "format", "--config", "settings.properties", "--cluster-id", _CLUSTER_ID, *users
        command = *self._java, "kafka.tools.StorageTool", *arguments
        return subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def _listens(self):
        """A broker opens its ports one by one, and only once the controllers have let it into the cluster."""
        return super()._listens() and all(map(is_open, (self.secure_port, self.mutual_port)))


def _security_settings(folder):
    """Make one certificate, which the brokers both show and trust."""
    certificate = certificate_in(folder)
    export = "-export", "-in", certificate, "-inkey", "key.pem", "-out", "keys.p12", "-passout", f"pass:{PASSWORD}"
    subprocess.run([tool("openssl"), "pkcs12", *export], cwd=folder, check=True)
    modules, users = "org.apache.kafka.common.security", f'user_{USER}="{PASSWORD}" user_{GUEST}="{PASSWORD}"'
    return {
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule required {users};",
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": folder / "keys.p12",
        "ssl.keystore.password": PASSWORD,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificate,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": f"User:ANONYMOUS;User:{USER};User:CN=127.0.0.1",
    }


def _cluster_settings(brokers):
    voters = (f"{number}@127.0.0.1:{broker.controller_port}" for number, broker in enumerate(brokers))
    return {
        "process.roles": "broker,controller",
        "controller.quorum.voters": ",".join(voters),
        "controller.listener.names": "CONTROLLER",
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",
        "log.dirs": "data",
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": len(brokers),
        "offsets.topic.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        # A broker that was killed cannot come back, nor its partitions move, until its session has run out.
        "broker.session.timeout.ms": 4000,
        "broker.heartbeat.interval.ms": 500,
        "log.cleaner.dedupe.buffer.size": 4 << 20,
        "log.cleaner.backoff.ms": 500,
        "log.index.size.max.bytes": 1 << 20,
    }


@contextmanager
def kafka_brokers(folder, count=1, version=VERSION, settings=None):
    """Run a cluster whose brokers are also its controllers. `settings` are added to those of each broker."""
    folder.mkdir()
    brokers = [Broker(folder / f"broker-{number}", version) for number in range(count)]
    common = _cluster_settings(brokers) | _security_settings(folder) | (settings or {})
    for process in [broker.format(common | {"node.id": number}) for number, broker in enumerate(brokers)]:
        output, _ = process.communicate()
        assert process.returncode == 0, output.decode()
    with ExitStack() as running:
        for broker in brokers:  # None is ready until most of them run.
            broker.launch()
            running.push(broker)
        for broker in brokers:
            broker.wait_until_ready()
        with closing(KafkaAdminClient(bootstrap_servers=addresses_of(brokers).split(","))) as admin:
            eventually(lambda: broker_count(admin) == count)
        yield brokers


def addresses_of(brokers):
    """Return the value of FEBRIS_KAFKA for these brokers."""
    return ",".join(f"127.0.0.1:{broker.port}" for broker in brokers)
