"""What release 0.1.0 left in Kafka and Redis, as `write_release.py` stored it, and how to put it back."""

import json
import lzma
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from febris.shared.storage.ports import Message, Topic
from tests.support.keys import web
from tests.support.servers import verdict

FILE = Path(__file__).with_name("release-0.1.0.msgpack.xz")


class Release(msgspec.Struct):
    time: float
    messages: list[tuple[Topic, str, bytes]]
    keys: dict[str, tuple[str, Any]]
    """By its name after the prefix, this has each key's type and value."""
    histories: dict[str, Any]
    link: str
    written: list[tuple[str, str, str]]

    @classmethod
    def stored(cls):
        return msgspec.msgpack.decode(lzma.decompress(FILE.read_bytes()), type=cls)

    def fill_kafka(self, log):
        log.append([Message(*each) for each in self.messages])

    def fill_redis(self, client, prefix, wanted=lambda scope: True):
        writers = {
            "string": client.set,
            "hash": lambda name, fields: client.hset(name, mapping=fields),
            "set": lambda name, members: client.sadd(name, *members),
            "zset": client.zadd,
        }
        for name, (kind, value) in self.keys.items():
            if wanted(name.partition(":")[0]):
                writers[kind](f"{prefix}:{name}", value)


class Hospital(ExitStack):
    """An EHR that notes the patient, verdict and status of each write that it takes, and a PACS that is busy."""

    def __init__(self, refuses=None):
        super().__init__()
        self.written, self.pacs_requests, self._refuses = [], [], refuses
        ehr, pacs = self.enter_context(web(self._write)), self.enter_context(web(self._fetch))
        self.variables = {"FEBRIS_EHR_URL": ehr.url, "FEBRIS_PACS_URL": pacs.url}

    def _write(self, asked):
        resource = json.loads(asked.body)
        patient = resource["subject"]["reference"].removeprefix("Patient/")
        if patient == self._refuses:
            return 422, {}
        self.written.append((patient, verdict(resource), resource["status"]))
        return 200, {}

    def _fetch(self, asked):
        self.pacs_requests.append(asked)
        return 503, {}


def histories(publish, *patients):
    """Return for each patient the id, number, verdict and basis of every version of every assessment."""

    def versions(assessment):
        entries = publish.client.get(f"/fhir/RiskAssessment/{assessment['id']}/_history").json()["entry"]
        found = (entry["resource"] for entry in reversed(entries))
        return [[each["id"], each["meta"]["versionId"], verdict(each), each.get("basis")] for each in found]

    return {patient: [row for each in publish.assessments(patient) for row in versions(each)] for patient in patients}
