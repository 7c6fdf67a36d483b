"""A real Prometheus, on a free loopback port."""

import shutil
from contextlib import contextmanager

import httpx
import yaml

from tests.cluster.daemons import Daemon
from tests.cluster.rendering import DEPLOY
from tests.support.needs import need
from tests.support.servers import eventually, free_port


def program(name):
    need(shutil.which(name), "needs Prometheus and promtool on the PATH")
    return name


@contextmanager
def prometheus(folder, job):
    """Run one scrape job with the alert rules, and lend a function that returns the series of a query."""
    port = free_port()
    configuration = {"rule_files": [str(DEPLOY / "monitoring" / "alerts.yml")], "scrape_configs": [job]}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(configuration))
    options = (
        f"--config.file={folder}/prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{port}",
    )
    with (
        Daemon(folder / "prometheus", port, program("prometheus"), *options),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client,
    ):
        eventually(lambda: client.get("/-/ready").is_success)
        yield lambda query: client.get("/api/v1/query", params={"query": query}).json()["data"]["result"]
