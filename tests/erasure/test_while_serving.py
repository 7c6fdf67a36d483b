"""`febris erase` beside a real server that is busy."""

import threading
import time

from febris.cli.erase import run
from febris.demo import records
from febris.services.imaging.simulated import as_file
from febris.shared.chart.time import HOUR
from febris.shared.config.settings import Settings
from tests.support.erasure import NUMBER, left_in, send_everyone
from tests.support.scans import push, scan
from tests.support.servers import Server, eventually, febris, free_port
from tests.support.stories import adult_at_high_risk


def test_it_is_complete_when_it_returns_and_the_feed_goes_on(tmp_path):
    home, now, sent, enough = tmp_path / "home", time.time(), [], threading.Event()
    ehr_that_is_away = f"http://127.0.0.1:{free_port()}/fhir"
    with Server(home, "--demo-models", FEBRIS_EHR_URL=ehr_that_is_away) as server:
        send_everyone(server.client, now)
        server.client.post("/fhir", json=records.bundle(adult_at_high_risk("former", now)[1:]))
        push(server, as_file(scan(NUMBER, taken=now - HOUR)))
        eventually(lambda: list(home.glob("scans/outlines/*")) and server.assessments("gone", _tag="silent"))

        def feed():
            while not enough.wait(0.05):
                name = f"adult-{len(sent)}"
                sent.append(server.client.post("/fhir", json=records.bundle(adult_at_high_risk(name, now))).status_code)

        (feeder := threading.Thread(target=feed)).start()
        try:
            run(Settings(home=home), "Patient/gone", confirmed=True)
        finally:
            enough.set()
            feeder.join()

        assert not left_in(home)
        assert not list(home.glob("scans/*/*"))
        assert left_in(home, ["Patient/gone"]) <= {("log.db", "Patient/gone"), ("log.db-wal", "Patient/gone")}
        assert server.assessments("gone", _tag="silent,live") == []
        assert set(sent) == {200}
        eventually(lambda: all(server.assessments(f"adult-{n}") for n in range(len(sent))))
        assert not server.client.get("/status").json()["failing"]

        server.kill()
        server.start()
        assert "rebuilt" not in server.log_path.read_text()
        assert server.assessments("beside", _tag="silent")
        assert '"action":"febris erase"' in febris(home, "audit", "--patient", "Patient/gone").stdout
