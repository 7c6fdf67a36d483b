"""Every outbound call ends, however slowly or endlessly the other side answers."""

import asyncio
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from febris.demo import records
from febris.services.imaging import pacs
from febris.services.ingest.subscriptions import EhrAwayError, fetched
from febris.services.ingest.terminology.site import Site
from febris.services.publish import mllp_client
from febris.services.publish.ehr import FailedError, FhirServer
from febris.services.publish.flowsheet import Flowsheet
from febris.shared.config.settings import Settings
from febris.shared.hl7.wire import framed
from febris.shared.web import issuer_keys, smart, tokens
from febris.shared.web.client import http_client
from febris.shared.web.deadlines import DeadlineError, HungUpError, TooLongError, hang_up_all
from tests.ingest.test_subscriptions import notification
from tests.support.keys import certificate, pem_file, signed
from tests.support.scans import imaging_study, scan
from tests.support.servers import Server, eventually
from tests.support.stories import febrile_child

SECONDS = 0.6
SLOW_HEADERS = b"HTTP/1.1 200 OK\r\nX-Slow: "
SLOW_BODY = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n"
SLOW_HANDSHAKE = b"\x16\x03\x03\x40\x00"


@contextmanager
def trickling(start, more=b"a", tls=None):
    """It answers with `start`, and then with `more` over and over. Gives its address, and what it was asked."""
    asked, done = [], threading.Event()

    def answer(plain):
        with suppress(OSError), tls.wrap_socket(plain, server_side=True) if tls else plain as link:
            asked.append(link.recv(65536))
            link.sendall(start)
            while not done.wait(0.02):
                link.sendall(more)

    def serve():
        with suppress(OSError):
            while True:
                threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}", asked
        finally:
            done.set()
            listener.shutdown(socket.SHUT_RDWR)


def settings(**values):
    return Settings(home=Path("unused"), **values)


def hurried(token, _):
    return http_client(token, SECONDS)


@pytest.mark.parametrize(("scheme", "start"), [("http", SLOW_HEADERS), ("http", SLOW_BODY), ("https", SLOW_HANDSHAKE)])
def test_a_call_has_one_deadline(scheme, start):
    with trickling(start) as (address, _), http_client(None, SECONDS) as client, pytest.raises(httpx.TimeoutException):
        client.get(f"{scheme}://{address}")


def test_the_deadline_holds_inside_tls(tmp_path, monkeypatch):
    tls, files = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), certificate(tmp_path, "ec-ehr")
    tls.load_cert_chain(*files)
    monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
    with trickling(SLOW_BODY, tls=tls) as (address, asked), http_client(None, 2) as client:
        with pytest.raises(DeadlineError):
            client.get(f"https://{address.replace('127.0.0.1', 'localhost')}")
        assert asked[0].startswith(b"GET / ")


def test_an_endless_body_is_cut_off():
    with (
        trickling(SLOW_BODY, b"a" * (1 << 20)) as (address, _),
        http_client(None, 60) as client,
        pytest.raises(TooLongError),
    ):
        client.get(f"http://{address}")


def test_hanging_up_ends_a_call():
    with trickling(SLOW_BODY) as (address, asked), http_client(None, 60) as client, ThreadPoolExecutor() as pool:
        call = pool.submit(client.get, f"http://{address}")
        eventually(lambda: asked)
        hang_up_all()

        assert isinstance(call.exception(), HungUpError)


@pytest.mark.parametrize("writer", [FhirServer, lambda client: Flowsheet(client, {}, lambda: 0.0)])
def test_a_write_that_runs_out_of_time_is_in_doubt(hospital, writer):
    with trickling(SLOW_BODY) as (address, _), pytest.raises(FailedError, match="no whole reply") as raised:
        writer(smart.ehr_client(settings(ehr_url=f"http://{address}"), "", SECONDS)).put(
            hospital.child().issued, amends=False
        )

    assert (raised.value.maybe_written, raised.value.timed_out) == (True, True)


def test_an_acknowledgement_has_a_deadline():
    with trickling(b"\x0bMSH|") as (address, _), pytest.raises(FailedError, match="no whole acknowledgement"):
        mllp_client.MllpClient(settings(ehr_mllp_url=f"mllp://{address}"), SECONDS).exchange(b"MSH|")


def test_a_message_with_no_answer_makes_way_at_a_receiver_that_takes_one_connection(monkeypatch):
    monkeypatch.setattr(mllp_client, "_LEAST_TURN_SECONDS", SECONDS)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        client = mllp_client.MllpClient(settings(ehr_mllp_url=f"mllp://127.0.0.1:{listener.getsockname()[1]}"), 600)
        first = pool.submit(client.exchange, b"first")
        with listener.accept()[0]:
            second = pool.submit(client.exchange, b"second")
            assert isinstance(first.exception(60), FailedError)
        with listener.accept()[0] as link:
            link.sendall(framed(b"ACK"))
            assert second.result(60) == framed(b"ACK")


def test_buying_a_token_has_a_deadline(tmp_path, monkeypatch):
    monkeypatch.setattr(smart, "http_client", hurried)
    with trickling(SLOW_HEADERS) as (address, _):
        url, key = f"http://{address}", pem_file(tmp_path, "ec-febris")
        client = smart.ehr_client(settings(ehr_url=url, ehr_client_id="a", ehr_key=key, ehr_token_url=url), "", 60)

        with pytest.raises(httpx.ConnectError, match=r"no token \(no whole reply"):
            client.get("Patient/a")


def test_callers_share_one_slow_fetch_of_an_issuer_s_keys(monkeypatch):
    monkeypatch.setattr(issuer_keys, "http_client", hurried)
    token = signed("ec-issuer", iss="issuer", aud="febris").encode()

    async def call_at_once(checker):
        return await asyncio.gather(*(checker.caller(token, None) for _ in range(5)), return_exceptions=True)

    with trickling(SLOW_BODY) as (address, asked):
        trusted = settings(oauth_jwks_url=f"http://{address}", oauth_issuer="issuer", oauth_audience="febris")
        denials = asyncio.run(call_at_once(tokens.Tokens(trusted, None)))

    assert ({denial.status for denial in denials}, len(asked) <= 1) == ({503}, True)


def test_reading_what_a_notification_names_has_a_deadline():
    with trickling(SLOW_BODY) as (address, _), pytest.raises(EhrAwayError, match="no whole reply"):
        list(fetched(["Patient/a"], smart.ehr_client(settings(ehr_url=f"http://{address}"), "", SECONDS), Site(), 0))


def test_the_pacs_has_a_deadline(monkeypatch):
    monkeypatch.setattr(pacs, "CALL_SECONDS", SECONDS)
    with trickling(SLOW_BODY) as (address, _), pytest.raises(pacs.NotYetError, match="no whole reply"):
        list(pacs.files_of("1.2.3", f"http://{address}", None))


def test_sigterm_ends_the_server_during_a_write(tmp_path):
    with (
        trickling(SLOW_BODY) as (address, asked),
        Server(tmp_path / "home", FEBRIS_EHR_URL=f"http://{address}") as server,
    ):
        server.client.post("/fhir", json=records.bundle([records.patient("adult", 0), *febrile_child()]))
        eventually(lambda: asked)
        server.process.terminate()

        assert server.process.wait(25) == 0


def test_sigterm_ends_the_server_during_a_read_from_the_ehr_and_the_pacs(tmp_path):
    with (
        trickling(SLOW_BODY) as (address, asked),
        Server(tmp_path / "home", FEBRIS_EHR_URL=f"http://{address}", FEBRIS_PACS_URL=f"http://{address}") as server,
        ThreadPoolExecutor() as pool,
    ):
        study = imaging_study(scan(), started=time.time() - 3600)
        server.client.post("/fhir", json=records.bundle([*records.child_after_a_uti("child", 4, time.time()), study]))
        eventually(lambda: any(b"/studies/" in each for each in asked))
        notified = pool.submit(server.client.post, "/fhir", json=notification("Patient/child"))
        eventually(lambda: any(b"GET /Patient/" in each for each in asked))
        server.process.terminate()

        assert server.process.wait(15) == 0
        assert (notified.result().status_code, "Febris is stopping" in notified.result().text) == (503, True)
