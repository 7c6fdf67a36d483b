"""This module restates a report (OBR), its results (OBX) and its specimen (SPM)."""

from datetime import datetime, timedelta

from febris.services.ingest.hl7.groups import (
    ObservationGroup,
    ResultIdentity,
    ResultLine,
    by_name,
    groups_in,
    name_of,
    text_of,
)
from febris.services.ingest.hl7.message import ABSENT, FieldValue, Segment, find
from febris.services.ingest.hl7.notes import Commented, restate_loose_words, said_in
from febris.services.ingest.hl7.orders import order_key
from febris.services.ingest.hl7.places import Place, name_of_parent, sub_id_in
from febris.services.ingest.hl7.restating import Json, Restatement, coded, identity_of, reference
from febris.services.ingest.hl7.times import time_in_key
from febris.services.ingest.hl7.values import flags_of, range_of, value_of
from febris.shared.chart.facts import ORDER_NUMBER, Step

_STATUSES = {
    **dict.fromkeys("FU", "final"),
    **dict.fromkeys("CBM", "corrected"),
    **dict.fromkeys("IO", "registered"),
    **dict.fromkeys("DW", "entered-in-error"),
    **dict.fromkeys("XN", "cancelled"),
}
_VOID = ("entered-in-error", "cancelled")
_UNCHANGED = "U"
_UNFINISHED = frozenset("IOPRS")
_FINISHED = frozenset("FCUDWXN")


def _source(source: FieldValue) -> Json:
    """Restate OBR-15, whose first part is a code or a word such as URINE. The others may give a method or a site."""
    system = source.subcomponent(1, 3)
    coding = {"system": system or "HL70487", "code": source[1]}
    words = " ".join(filter(None, [source[1], source.subcomponent(1, 2), source[2], source[3]]))
    return {"coding": [coding] if source[1] else [], "text": words or source.subcomponent(4, 2) or source[4]}


def _restate_specimen(group: ObservationGroup, out: Restatement) -> str | None:
    """Add the Specimen and return its key. Specimens of different types give None, as a result may be of either."""
    spm, source = find(group.specimens, "SPM"), group.obr.first(15)
    types = {identity_of(each.first(4)) for each in group.specimens}
    if len(types) > 1 or not (spm.first(4).free_text or source.free_text):
        return None
    material = coded(spm.first(4), "HL70487") if spm.first(4).free_text else _source(source)
    collection = {"collectedDateTime": out.time(group.collected)}
    is_one_method = len({each.raw(7) for each in group.specimens}) == 1
    method = {"method": coded(spm.first(7), "HL70488")} if is_one_method else {}
    number = spm.first(2)[2] or spm[2] or time_in_key(group.collected)
    key = out.key("Specimen", out.patient, number, identity_of(spm.first(4)) or source[1] or material["text"])
    status = {"status": "unsatisfactory"} if spm.first(21).free_text else {}  # SPM-21 says why it was rejected
    return out.add_clinical(key, {"type": material, "collection": collection | method} | status)


def _parent_in_key(group: ObservationGroup) -> str:
    """Return what tells one order's children apart. The organism's name may change, so it counts only by itself."""
    return f"{group.parent_code} {group.parent_sub_id}".strip() or group.obr.first(26).text(3)


def _second_before(time: str) -> str:
    """Return the second before a FHIR time, or "" if it gives no time of day."""
    try:
        return (datetime.fromisoformat(time) - timedelta(seconds=1)).isoformat() if "T" in time else ""
    except (ValueError, OverflowError):
        return ""


class _Report:
    """A _Report restates one group as a DiagnosticReport and its Observations."""

    def __init__(self, group: ObservationGroup, out: Restatement) -> None:
        self.group, self.out = group, out
        obr = group.obr
        self.filler, self.placer = obr[3] or group.orc[3], obr[2] or group.orc[2]
        self.test = identity_of(obr.first(4))
        self.order = self.filler or self.placer, self.test, _parent_in_key(group)
        """The order number, the test and any parent result go into each key."""
        self.identifiers: list[Json] = []
        if self.filler or self.placer:
            # The first identifier outlives a merge. The second reaches no other patient with the same order number.
            shared = {"system": ORDER_NUMBER, "value": out.key("", *self.order)}
            self.identifiers = [shared, out.order_number(*self.order)]
        self.conclusion = text_of(group.notes)
        self.said = said_in(Commented(segment, []) for segment in (group.orc, obr, *group.specimens))
        """This is what the requester said of the patient, which is no part of the laboratory's conclusion."""
        self.key: str | None = None
        if self.test or obr.first(4).free_text or (self.conclusion and obr is not ABSENT):
            self.key = out.key("DiagnosticReport", out.patient, *self.order, time_in_key(group.collected))
        issued = out.time(obr[22])
        self.issued = issued if "T" in issued else ""
        self.specimen = reference(_restate_specimen(group, out))
        numbers = tuple(out.in_key(number) for number in dict.fromkeys([self.filler, self.placer]) if number)
        # Without an order number, only the time of collection tells one culture from another.
        report = out.key("", out.patient, *self.order, "" if numbers else time_in_key(group.collected))
        self.place = Place(out.patient, numbers, report, self.key, self._parent())

    def _parent(self) -> str | None:
        """Return the identifier of the parent result, if this is a child. Its own number stands in for OBR-29."""
        group, in_key = self.group, self.out.in_key
        number = group.parent_number or self.filler or self.placer
        if not (number and (group.parent_number or group.parent_code or group.parent_sub_id)):
            return None
        sub_id = sub_id_in(group.parent_sub_id)
        return name_of_parent(self.out.patient, in_key(number), in_key(group.parent_code), sub_id)

    def restate(self) -> None:
        members = []
        for identity, lines in self.group.results().items():
            members += self._restate_code(identity, lines)
        if self.key:
            report = {
                "identifier": self.identifiers[:1],
                "status": self._report_status(),
                "code": coded(self.group.obr.first(4)),
                "effectiveDateTime": self.out.time(self.group.collected),
                "issued": self.issued,
                "specimen": [self.specimen] if self.specimen else None,
                "basedOn": [reference(order_key(self.out, self.placer or self.filler, self.test))],
                "result": [reference(key) for key in members],
                "conclusion": self.conclusion,
            }
            self.out.add_clinical(self.key, report | self.said, self.out.sent)
        elif self.group.status != "X":
            restate_loose_words(self.said, self.out, self.group.collected)
        if self.group.status == "X" and self.identifiers:
            self.out.delete("Observation", self.identifiers[1])
        elif self._is_a_whole_correction() and (before := _second_before(self.out.sent)):
            self.out.delete("Observation", self.identifiers[1], at=before)

    def _is_a_whole_correction(self) -> bool:
        """Say whether this is a child's corrected report in full, so that a drug which it leaves out is withdrawn.

        Some senders correct a report by sending only the lines that changed. One that repeats a final line does not.
        """
        letters = {line.obx[11].upper() for line in self.group.lines}
        is_a_child = bool(self.identifiers and self.group.parent_code + self.group.parent_sub_id)
        return is_a_child and self.group.status == "C" and "F" in letters and letters <= _FINISHED - {_UNCHANGED}

    def _report_status(self) -> str:
        if self.group.status:
            return _STATUSES.get(self.group.status, "preliminary")
        letters = {line.obx[11].upper() for line in self.group.lines}
        return "final" if letters and letters <= _FINISHED else "preliminary"

    def _line_status(self, line: ResultLine) -> str:
        """Return a line's FHIR status. An OBX's A is "amended", whereas an OBR's is "some results are in"."""
        letter = line.obx[11].upper()
        return "corrected" if letter == "A" else _STATUSES.get(letter or self.group.status, "preliminary")

    def _current_lines(self, lines: list[ResultLine]) -> tuple[list[ResultLine], str]:
        """Return the lines of a result that are not withdrawn, or all if all are, and the status that they give it."""
        current = [line for line in lines if self._line_status(line) not in _VOID] or lines
        statuses = {self._line_status(line) for line in current}
        if self.group.status == "X":
            return current, "cancelled"
        if "preliminary" in statuses:
            return current, "preliminary"
        return current, min(statuses)  # by the alphabet, so that "corrected" comes before "final"

    def _restate_code(self, identity: ResultIdentity, lines: list[ResultLine]) -> list[str]:
        """Restate the lines of one code, and return the keys that the report lists for them.

        Lines that call the code by different names are a result each. They replace what the code said before.
        """
        named = by_name(lines)
        if len(named) == 1:
            return self._restate_result(identity, lines)
        self.out.add_bare(self._key(identity, ()), updated=self.out.sent)
        return [key for name, own in named.items() for key in self._restate_result(identity, own, name)]

    def _restate_result(self, identity: ResultIdentity, lines: list[ResultLine], *name: str) -> list[str]:
        """Restate one result, and return its key unless it is withdrawn."""
        current, status = self._current_lines(lines)
        segments = [line.obx for line in current]
        obx = segments[0]
        value, flags = value_of(segments), flags_of(segments)
        note = text_of([nte for line in current for nte in line.notes])
        letter = obx[11].upper()
        # With nothing to say, such a line says nothing of a value that was sent before either.
        is_silent = not value and not note and (letter == _UNCHANGED or (letter in _UNFINISHED and not flags))
        if status in _VOID or not is_silent:
            first_named = next((each for each in segments if each.first(3)[2]), obx)
            stated = value | {
                "code": coded(first_named.first(3)),
                "interpretation": flags,
                "referenceRange": range_of(obx),
                "note": [{"text": note}] if note else None,
            }
            self._add(identity, name, obx, status, stated)
        return [] if status in _VOID else [self._key(identity, name)]

    def _key(self, identity: ResultIdentity, name: tuple[str, ...]) -> str:
        return self.out.key("Observation", self.out.patient, *self.order, *identity, *name)

    def _add(self, identity: ResultIdentity, name: tuple[str, ...], obx: Segment, status: str, stated: Json) -> None:
        observation = stated | {
            "identifier": self.identifiers,
            "status": status,
            "effectiveDateTime": self.out.time(self.group.time_of(obx)),
            "issued": self.issued,
            "specimen": self.specimen,
            # A report may come in instalments, each of which lists only its own results.
            "derivedFrom": [reference(self.key)] if self.key and status in ("final", "corrected") else None,
        }
        # Only a specimen's time is ever corrected. Readings at the bedside share an order and are each their own.
        time = "" if self.group.has_specimen else identity.time
        measured = " ".join([identity.test, identity.sub_id, identity.repeat, time, *name])
        is_number = "value" in stated.get("valueQuantity", ())
        step = None if is_number else Step.UPDATE
        called = name_of(obx) if identity.test == self.test else ""
        key = self._key(identity, name)
        test = obx.first(3)
        codes = tuple(self.out.in_key(code) for code in dict.fromkeys([identity.test, test[4]]) if code)
        self.out.places[key] = self.place._replace(codes=codes, sub_id=sub_id_in(identity.sub_id))
        self.out.add_clinical(key, observation, self.out.sent, code=measured, step=step, called=called)


def restate_results(segments: list[Segment], out: Restatement) -> None:
    """Add each report among one patient's segments, with its results and its specimen."""
    specimen_first = out.header[9].upper() == "OUL" and out.header.first(9)[2] != "R21"
    for group in groups_in(segments, specimen_first=specimen_first):
        _Report(group, out).restate()


def restate_observations_with_orders(segments: list[Segment], out: Restatement) -> None:
    """Add the observations that an order carries, such as a temperature. They are no results of the ordered test."""
    for group in groups_in(segments, specimen_first=False):
        placed = group.obr[6] or group.orc[9] or out.header[7]
        # This OBR has only OBR-7, which dates the observations that give no time of their own.
        obr = Segment("OBR", ["OBR", "", "", "", "", "", "", placed], out.header.delimiters)
        _Report(ObservationGroup(obr=obr, lines=group.lines), out).restate()
