import gc

import pytest
from hypothesis import HealthCheck, settings

from febris.services.bn.install import read_bif
from febris.services.bn.plan import InferencePlan
from tests.support import needs
from tests.support.hospital import Hospital
from tests.support.machine import InProcess

pytest_plugins = ["tests.cluster.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def hospital():
    return Hospital()


@pytest.fixture
def served(tmp_path):
    with InProcess(tmp_path / "home") as running:
        yield running


@pytest.fixture(scope="session")
def corpus():
    return needs.corpus()


@pytest.fixture(scope="session")
def published_file(corpus):
    return corpus / "uti" / "urinary.bif"


@pytest.fixture(scope="session")
def published_plan(published_file):
    return InferencePlan(read_bif(published_file))


@pytest.fixture
def no_collections():
    """A full collection of a long run's garbage takes a second, which a test of runaway matching would count."""
    gc.disable()
    yield
    gc.enable()
