"""What the restating of every kind of segment shares: keys, codes, times and whose record it is."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec

from services.ingest.fhir.body import Entry
from services.ingest.fhir.references import digest
from services.ingest.fhir.resources import Request, Response
from services.ingest.hl7.message import Segment, Value
from shared.chart.facts import DERIVED

Json = dict[str, Any]
ORDER_NUMBER = "urn:febris:order"
_TIME = re.compile(r"(\d{4})(\d\d)?(\d\d)?(?:(\d\d)(\d\d)?(?:(\d\d)(\.\d{1,6})?)?)?([+-]\d\d:?\d\d|Z)?", re.ASCII)


@lru_cache(maxsize=1024)
def when(*texts: str) -> str:
    """The first time that is given, as FHIR writes it. One in no known form is passed on, to be set aside."""
    text = next(filter(None, texts), "")
    if (found := _TIME.fullmatch(text)) is None:
        return text
    *date, hour, minute, second, fraction, zone = found.groups("")
    return "-".join(filter(None, date)) + (f"T{hour}:{minute or '00'}:{second or '00'}{fraction}{zone}" if hour else "")


def coded(value: Value, system: str = "") -> Json:
    """Both codes of a CE or CWE, each under its system as the sender names it."""
    triples = [(value[n], value[n + 1], value[n + 2]) for n in (1, 4) if n <= len(value.components)]
    codings = [{"system": named or system, "code": code, "display": text} for code, text, named in triples if code]
    return {"coding": codings, "text": value[2] or value[9] or value[5]}


def code(system: str, value: str) -> Json:
    return {"coding": [{"system": system, "code": value}] if value else []}


def identity_of(value: Value) -> str:
    return value[1] or value[4] or value[2]


def key_for(resource_type: str, *identity: str) -> str:
    return f"{resource_type}/{DERIVED}{digest(msgspec.json.encode(identity))}"


def reference(key: str | None) -> Json | None:
    return {"reference": key} if key else None


@dataclass
class Restatement:
    """The resources that one message amounts to. Its keys never depend on the site profile, so a replay finds them."""

    header: Segment
    entries: list[Entry] = field(default_factory=list)
    extras: dict[int, dict[str, Any]] = field(default_factory=dict)
    """For an entry's index, the fields of its Record that FHIR has no way to state."""
    patient: str = ""
    visit: str | None = None

    @property
    def sent(self) -> str:
        return when(self.header[7])

    def add(self, key: str, resource: Json, updated: str = "", **extras: Any) -> str:
        resource_type, _, resource_id = key.partition("/")
        stated = {name: value for name, value in resource.items() if value}
        stated |= {"id": resource_id, "meta": {"lastUpdated": updated}}
        self.extras[len(self.entries)] = extras
        self.entries.append(Entry(resource_type, len(self.entries), resource_type, msgspec.json.encode(stated)))
        return key

    def add_clinical(self, key: str, resource: Json, updated: str = "", **extras: Any) -> str:
        about = {"subject": reference(self.patient), "encounter": reference(self.visit)}
        return self.add(key, about | resource, updated, **extras)

    def order_number(self, *identity: str) -> Json:
        """An identifier that all of one patient's resources under an order bear, so that it can be cancelled whole."""
        return {"system": ORDER_NUMBER, "value": digest(msgspec.json.encode([self.patient, *identity]))}

    def delete(self, resource_type: str, identifier: Json) -> None:
        request = Request("DELETE", f"{resource_type}?identifier={identifier['system']}|{identifier['value']}")
        self.entries.append(Entry("ORC", len(self.entries), request=request, response=Response("", self.sent)))

    def set_aside(self, place: str, cause: str) -> None:
        self.entries.append(Entry(place, len(self.entries), problem=cause))
