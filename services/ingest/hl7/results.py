"""OBR, OBX and SPM: a report, its results and its specimen."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from services.ingest.hl7.message import ABSENT, Segment, find
from services.ingest.hl7.orders import order_key
from services.ingest.hl7.restating import (
    ORDER_NUMBER,
    Json,
    Restatement,
    coded,
    identity_of,
    key_for,
    reference,
    when,
)
from shared.chart.facts import Step

_STATUSES = {
    **dict.fromkeys("FU", "final"),
    **dict.fromkeys("CBM", "corrected"),
    **dict.fromkeys("IO", "registered"),
    **dict.fromkeys("DW", "entered-in-error"),
    **dict.fromkeys("XN", "cancelled"),
}
_VOID = ("entered-in-error", "cancelled")
_NO_NEWS = frozenset("UIOPRS")  # with no value, these say nothing of one that was sent before
_CODED, _ATTACHED = ("CE", "CWE", "CNE", "CF"), ("ED", "RP")
_NUMBER = r"[+-]?(?:\d{1,15}(?:\.\d{0,15})?|\.\d{1,15})"
_PLAIN = re.compile(_NUMBER, re.ASCII)
_RANGE = re.compile(rf"({_NUMBER}) ?- ?({_NUMBER})|<=? ?({_NUMBER})|>=? ?({_NUMBER})", re.ASCII)


@dataclass
class Group:
    """An OBR and what belongs to it. Results in an ADT message have none."""

    orc: Segment = field(default_factory=lambda: ABSENT)
    obr: Segment = field(default_factory=lambda: ABSENT)
    specimens: list[Segment] = field(default_factory=list)
    results: list[list[Segment]] = field(default_factory=list)
    """Each OBX with its notes."""
    notes: list[Segment] = field(default_factory=list)


def _groups(segments: list[Segment], *, specimen_first: bool) -> list[Group]:
    groups, orc, specimen = [Group()], ABSENT, ABSENT
    notes: list[Segment] = []
    for segment in segments:
        if segment.name == "OBR":
            groups.append(Group(orc, segment, [specimen] * (specimen is not ABSENT)))
            orc, notes = ABSENT, groups[-1].notes
        elif segment.name == "ORC" and not specimen_first:
            orc = segment
        elif segment.name == "SPM" and specimen_first:
            specimen = segment
        elif segment.name == "SPM":
            groups[-1].specimens.append(segment)
        elif segment.name == "OBX":
            groups[-1].results.append(notes := [segment])
        elif segment.name == "NTE":
            notes.append(segment)
    return groups


def _text(segments: list[Segment]) -> str:
    return "\n".join(line.whole for segment in segments if segment.name == "NTE" for line in segment.all(3))


def _unit(obx: Segment) -> Json:
    unit = obx.first(6)
    code, text = unit[1], unit[2]
    if code.endswith("10") and text[:1].isdigit():  # x10^9/L, with its caret unescaped
        return {"unit": f"{code}^{text}"}
    return {"code": code, "unit": text or code} if code or text else {}


def _words(obx: Segment) -> str:
    kind, values = obx[2].upper(), obx.all(5)
    if kind in _CODED:
        return "\n".join(coded(value)["text"] or value[1] for value in values)
    if kind == "SN":
        return "~".join("".join(value[n] for n in (1, 2, 3, 4)) for value in values)
    return "" if kind in _ATTACHED else ("~" if kind == "NM" else "\n").join(value.whole for value in values)


def _value(lines: list[Segment]) -> Json:
    """Lines with one code and one sub-id are one result: a count and its organism, or a text that runs on."""
    text, unit = "\n".join(filter(None, map(_words, lines))), next(filter(None, map(_unit, lines)), {})
    if _PLAIN.fullmatch(text) and not any(obx[2].upper() in _CODED for obx in lines):
        return {"valueQuantity": unit | {"value": float(text)}}
    codings = [c for obx in lines if obx[2].upper() in _CODED for each in obx.all(5) for c in coded(each)["coding"]]
    return {
        "valueString": text,
        "valueQuantity": text and unit,
        "valueCodeableConcept": codings and {"coding": codings},
    }


def _usual(obx: Segment) -> list[Json]:
    if not obx.raw(7) or (found := _RANGE.fullmatch(obx.first(7).whole)) is None:
        return []
    ends = {"low": found[1] or found[4], "high": found[2] or found[3]}
    return [{name: {"value": float(number)} for name, number in ends.items() if number}]


def _specimen(group: Group, collected: str, out: Restatement) -> str | None:
    spm, source = find(group.specimens, "SPM"), group.obr.first(15)
    if len(group.specimens) > 1 or not (spm.first(4).whole or source.whole):
        return None
    material = coded(spm.first(4), "HL70487")
    if not spm.first(4).whole:
        words = " ".join(filter(None, [source.sub(1, 2), source[2], source[3]])) or source[1]
        material = {"coding": [{"system": source.sub(1, 3) or "HL70487", "code": source[1]}], "text": words}
    stated = {
        "type": material,
        "collection": {"collectedDateTime": collected, "method": coded(spm.first(7), "HL70488")},
    }
    number = spm.first(2)[2] or spm[2] or collected
    return out.add_clinical(key_for("Specimen", out.patient, number, identity_of(spm.first(4)) or source[1]), stated)


def _status(letter: str, report: str) -> str:
    """An OBX's A is "amended", and an OBR's "some results are in"."""
    return "corrected" if letter == "A" else _STATUSES.get(letter or report, "preliminary")


def _gathered(group: Group, collected: str, *, by_specimen: bool) -> dict[tuple[str, ...], list[list[Segment]]]:
    """By code, sub-id and time. Laboratories often put the time of analysis in OBX-14, so their specimen dates them."""
    results: dict[tuple[str, ...], list[list[Segment]]] = defaultdict(list)
    for number, result in enumerate(group.results):
        obx = result[0]
        time = collected if by_specimen and collected else when(obx[14]) or collected
        identity = identity_of(obx.first(3)), obx.raw(4), time, ""
        if obx[2].upper() in ("NM", "SN") and any(
            o[0][2].upper() in ("NM", "SN") for o in results.get(identity, [])[:2]
        ):
            identity = *identity[:3], obx[1] or str(number)
        results[identity].append(result)
    return results


def _restate_group(group: Group, out: Restatement) -> None:
    obr, spm, state = group.obr, find(group.specimens, "SPM"), group.obr[25].upper()
    collected, issued = when(spm[17], obr[7]), when(obr[22]) if len(obr[22]) >= len("2027013114") else ""
    filler, placer = obr[3] or group.orc[3], obr[2] or group.orc[2]
    order = filler or placer, identity_of(obr.first(4)), obr.first(26)[2]
    # The first identifier outlives a merge. The second reaches no other patient who has the same order number.
    shared = {"system": ORDER_NUMBER, "value": key_for("", *order)}
    identifiers = [shared, out.order_number(*order)] if order[0] else []
    report = key_for("DiagnosticReport", out.patient, *order, collected) if order[1] else None
    specimen, members = _specimen(group, collected, out), []
    by_specimen = bool(group.specimens or obr[14] or obr.first(15).whole)
    for (named, sub_id, time, repeat), lines in _gathered(group, collected, by_specimen=by_specimen).items():
        standing = [line for line in lines if _status(line[0][11].upper(), state) not in _VOID] or lines
        statuses = [_status(line[0][11].upper(), state) for line in standing]
        status = "cancelled" if state == "X" else "preliminary" if "preliminary" in statuses else min(statuses)
        segments, obx = [segment for line in standing for segment in line], standing[0][0]
        flags = (flag for line in standing for flag in line[0].all(8))
        observation = _value([line[0] for line in standing]) | {
            "identifier": identifiers,
            "status": status,
            "code": coded(obx.first(3)),
            "effectiveDateTime": time,
            "issued": issued,
            "interpretation": [{"coding": [{"system": "HL70078", "code": flag[1].upper()}]} for flag in flags],
            "referenceRange": _usual(obx),
            "specimen": reference(specimen),
            # A report may come in instalments, each of which lists only its own results.
            "derivedFrom": [reference(report)] if report and status in ("final", "corrected") else None,
            "note": [{"text": note}] if (note := _text(segments)) else None,
        }
        key = key_for("Observation", out.patient, *order, named, sub_id, time, repeat)
        members += [reference(key)] * (status not in _VOID)
        is_number = "value" in (observation["valueQuantity"] or ())
        if is_number or observation["valueString"] or note or status in _VOID or obx[11].upper() not in _NO_NEWS:
            # Only a specimen's time is ever mended. Readings at the bedside share an order and are each their own.
            kin = f"{named} {sub_id} {repeat} {'' if by_specimen else time}"
            out.add_clinical(key, observation, out.sent, code=kin, step=None if is_number else Step.UPDATE)
    if report:
        is_void = state == "X"
        stated = {
            "identifier": identifiers[:1],
            "status": "cancelled" if is_void else _STATUSES.get(state, "preliminary") if state else _overall(group),
            "code": coded(obr.first(4)),
            "effectiveDateTime": collected,
            "issued": issued,
            "specimen": specimen and [reference(specimen)],
            "basedOn": [reference(order_key(out, placer or filler, order[1]))],
            "result": members,
            "conclusion": _text(group.notes),
        }
        out.add_clinical(report, stated, out.sent)
    if state == "X" and identifiers:
        out.delete("Observation", identifiers[1])


def _overall(group: Group) -> str:
    """For a report that gives no status of its own."""
    letters = {result[0][11].upper() for result in group.results}
    return "final" if letters and letters <= set("FCUDWXN") else "preliminary"


def restate_results(segments: list[Segment], out: Restatement) -> None:
    for group in _groups(segments, specimen_first=out.header[9].upper() == "OUL" and out.header.first(9)[2] != "R21"):
        if group.obr is not ABSENT or group.results:
            _restate_group(group, out)
