from contextlib import closing

import pytest

from febris.catalogue import settings_from
from febris.shared.storage.kafka_log import KafkaLog
from febris.shared.storage.redis_key_values import RedisKeyValueStore
from febris.shared.storage.redis_state import RedisState
from tests.cluster.deployment import Backends
from tests.cluster.redis_servers import Servers, connect_redis


@pytest.fixture(scope="session")
def backends(tmp_path_factory):
    with Backends(tmp_path_factory.mktemp("backends")) as started:
        yield started.start()


@pytest.fixture
def cluster_settings(backends, tmp_path):
    return settings_from(backends.namespace(tmp_path))


@pytest.fixture
def kafka_log(cluster_settings):
    with closing(KafkaLog(cluster_settings)) as log:
        yield log


@pytest.fixture
def redis_client(cluster_settings):
    with connect_redis(cluster_settings.redis, cluster_settings.prefix) as client:
        yield client


@pytest.fixture
def redis_state(redis_client, cluster_settings):
    return RedisState(redis_client, cluster_settings.prefix, "test")


@pytest.fixture
def redis_key_values(redis_client, cluster_settings):
    return RedisKeyValueStore(redis_client, cluster_settings.prefix)


@pytest.fixture
def three_servers(tmp_path):
    with Servers(tmp_path, 3) as servers:
        yield servers


@pytest.fixture
def spread_state(three_servers):
    return three_servers.state()
