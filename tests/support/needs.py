"""What a test may need beyond Python. Without it the test skips, but fails under FEBRIS_NO_SKIPS, which CI sets."""

import os
import shutil
from pathlib import Path

import pytest

PEERS = Path(__file__).parents[1] / "peers"


def need(available, reason):
    if not available:
        (pytest.fail if os.environ.get("FEBRIS_NO_SKIPS") else pytest.skip)(reason)


def corpus():
    folder = os.environ.get("FEBRIS_CORPUS")
    need(folder, "FEBRIS_CORPUS does not name the folder of outside test data")
    return Path(folder).resolve()


def node():
    need(shutil.which("node") and (PEERS / "node_modules").exists(), "needs Node.js, and `npm ci` in tests/peers")
    return shutil.which("node")


def own(daemon):
    need(daemon, "it would disturb a server that these tests did not start")
    return daemon
