"""Over real sockets, with python-hl7 as the sender."""

import gzip
import json
import re
import socket
import ssl
import time

import hl7
import pytest
from hl7.client import MLLPClient

from febris.services.ingest.hl7.message import MAX_BYTES
from febris.services.ingest.intake import stored_inputs
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.hl7.wire import framed
from febris.shared.storage.ports import StorageError
from febris.shared.web.server import listen_for_mllp
from tests.hl7v2.test_meaning import story_in_hl7
from tests.support.hl7v2 import Feed, obx
from tests.support.keys import certificate
from tests.support.machine import InProcess
from tests.support.servers import Server, febris, free_port

MESSAGE = Feed().oru(obx("crp", 5)).encode()


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def listening(tmp_path, port):
    with InProcess(tmp_path / "home", mllp_port=port) as running:
        yield running


def answer(reply):
    msa = hl7.parse(reply.strip(b"\x0b\x1c\r").decode()).segment("MSA")
    return str(msa[1]), str(msa[2]) if len(msa) > 2 else ""


def replies(link, count):
    data = b""
    while data.count(b"\x1c\r") < count and (more := link.recv(65536)):
        data += more
    return [answer(frame) for frame in data.split(b"\x1c\r")[:-1]]


def as_production(message):
    """Most samples are marked as training, and would not be read."""
    fields = message.split(b"|", 11)
    return b"|".join([*fields[:10], b"P", fields[11]])


def corpus_messages(corpus):
    for path in sorted((corpus / "hl7v2").rglob("*.*")):
        if path.name != "LICENSE.txt":
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            yield from (each.replace(b"\n", b"\r") for each in re.split(rb"(?=MSH\|\^~)", data)[1:])


def test_every_message_of_the_corpus_is_acknowledged_whole_or_in_pieces_and_accounted_for(corpus, listening, port):
    messages = list(map(as_production, corpus_messages(corpus)))
    with MLLPClient("127.0.0.1", port) as client:
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for number, message in enumerate(messages):
            expected, frame, cut = (
                ("AA", message.split(b"|")[9].decode()),
                framed(message),
                1 + 7 * number % len(message),
            )
            assert answer(client.send_message(message)) == expected
            for piece in (frame[:cut], frame[cut:-2]):
                client.socket.sendall(piece)
                time.sleep(0.0005)
            assert answer(client.send(frame[-2:])) == expected
    listening.settle()
    status = listening.client.get("/status").json()

    assert len(messages) == 761
    assert [each.body for each in stored_inputs(listening.machine.log)][::2] == messages
    assert (status["parked"], status["entries"]["read"] > 50 * status["entries"]["set-aside"]) == (0, True)
    assert "Febris failed on" not in listening.client.get("/feed").text


def test_a_message_for_training_is_stored_and_its_acknowledgement_says_that_it_is_not_scored(listening, port):
    message = MESSAGE.replace(b"|P|", b"|T|")
    with MLLPClient("127.0.0.1", port) as client:
        msa = hl7.parse(client.send_message(message).strip(b"\x0b\x1c\r").decode()).segment("MSA")

    assert (str(msa[1]), "marked as training in MSH-11, so it is not scored" in str(msa[3])) == ("AA", True)
    assert [each.body for each in stored_inputs(listening.machine.log)] == [message]


def test_frames_may_come_several_to_a_packet_or_after_a_broken_one(listening, port):
    with socket.create_connection(("127.0.0.1", port), 10) as link:
        link.sendall(framed(MESSAGE) + b"\n\x0bMSH|broken off" + framed(MESSAGE) + framed(b"hello") + framed(MESSAGE))

        assert [code for code, _ in replies(link, 4)] == ["AA", "AA", "AE", "AA"]


def test_a_message_over_the_limit_is_refused_and_the_next_is_taken(listening, port):
    with socket.create_connection(("127.0.0.1", port), 10) as link:
        link.sendall(framed(MESSAGE + b"NTE|||" + b"x" * (MAX_BYTES + 99_999)))
        refusal = replies(link, 1)
        time.sleep(0.2)
        link.sendall(framed(MESSAGE))

        assert refusal + replies(link, 1) == [(code, MESSAGE.split(b"|")[9].decode()) for code in ("AE", "AA")]


def test_what_cannot_be_stored_is_not_accepted(listening, port, monkeypatch):
    def full(messages):
        raise StorageError("disk full")

    monkeypatch.setattr(listening.machine.log, "append", full)
    with MLLPClient("127.0.0.1", port) as client:
        assert answer(client.send_message(MESSAGE))[0] == "AR"


def test_a_web_page_cannot_post_a_frame(listening, port):
    with socket.create_connection(("127.0.0.1", port), 10) as link:
        link.sendall(b"POST / HTTP/1.1\r\n\r\n" + framed(MESSAGE))

        assert replies(link, 1) == []
    assert list(stored_inputs(listening.machine.log)) == []


def test_beyond_loopback_senders_need_certificates(tmp_path):
    with pytest.raises(FebrisError, match="mllp_client_ca"):
        listen_for_mllp(Settings(home=tmp_path, host="0.0.0.0", token="a-token-of-some-length", mllp_port=0))


@pytest.mark.parametrize("setting", ["tls", "mllp"])
@pytest.mark.parametrize(("sender", "taken"), [("ec-engine", True), ("ec-stranger", False), (None, False)])
def test_with_tls_only_a_known_sender_is_heard(tmp_path, port, sender, taken, setting):
    (own, key), (known, _) = certificate(tmp_path, "ec-febris"), certificate(tmp_path, "ec-engine")
    tls = ssl.create_default_context(cafile=own)
    if sender:
        tls.load_cert_chain(*certificate(tmp_path, sender) if not taken else (known, tmp_path / f"{sender}.key"))
    identity = {f"{setting}_certificate": own, f"{setting}_key": key}
    with InProcess(tmp_path / "home", mllp_port=port, mllp_client_ca=known, **identity):
        try:
            with tls.wrap_socket(
                socket.create_connection(("127.0.0.1", port), 10), server_hostname="localhost"
            ) as link:
                link.sendall(framed(MESSAGE))
                heard = replies(link, 1)
        except OSError:
            heard = []

    assert [code for code, _ in heard] == ["AA"] * taken


def test_files_give_the_same_in_assess_and_load_and_after_a_replay(tmp_path):
    folder, home = tmp_path / "export", tmp_path / "home"
    folder.mkdir()
    (folder / "day.out.gz").write_bytes(gzip.compress("\n".join(story_in_hl7()).replace("2027", "2025").encode()))
    assessed = json.loads(febris(home, "assess", folder, "--json", "--demo-models").stdout)["entry"]
    wanted = {each["resource"]["id"]: each["resource"]["prediction"][0].get("probabilityDecimal") for each in assessed}
    with Server(home, "--demo-models") as server:
        for command in (("load", folder, "--to", server.url), ("replay",)):
            assert " 0 set aside" in febris(home, *command).stdout
            server.settle()
            served = {name: server.client.get(f"/fhir/RiskAssessment/{name}").json() for name in wanted}
            assert {name: each["prediction"][0].get("probabilityDecimal") for name, each in served.items()} == wanted
    assert len(wanted) == 3
