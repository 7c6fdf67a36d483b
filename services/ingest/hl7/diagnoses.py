"""This module restates diagnoses (DG1), problems (PRB) and procedures (PR1) as Conditions and Procedures."""

import re

from febris.services.ingest.hl7.message import FieldValue, Segment
from febris.services.ingest.hl7.notes import said_in, with_comments
from febris.services.ingest.hl7.restating import Json, Restatement, code, coded, identity_of, key_for

_ADMITTING, _WORKING = "A", "W"

# Each site has its own codes for a problem's statuses, so these are words. Any other leaves it active and confirmed.
_RESOLVED = frozenset({"resolved", "inactive"})
_REFUTED = frozenset({"refuted", "ruled out"})
_TENTATIVE = frozenset({"provisional", "differential", "unconfirmed", "suspected", "possible", "probable"})


def described(segment: Segment) -> Json:
    """Return the code of a DG1 or a PR1, with the description that older versions put in a field of its own."""
    stated = coded(segment.first(3), segment[2])
    description = " ".join(each.free_text for each in segment.all(4))
    texts = dict.fromkeys(filter(None, [stated["text"], description]))
    return stated | {"text": " ; ".join(texts)}


def _identity(code_or_text: str, out: Restatement) -> str:
    """Return a code or a text as part of a key, without punctuation. A code is the same with or without its dot."""
    return re.sub(r"\W", "", out.in_key(code_or_text))


def _restate_diagnosis(dg1: Segment, identity: str, said: Json, out: Restatement) -> None:
    """Restate a DG1. It comes again with every update of a visit, so its message dates it only with an action code."""
    action = dg1[21].upper()
    if action == "D":
        verification = "entered-in-error"
    elif dg1[6].upper() in (_ADMITTING, _WORKING):
        verification = "provisional"
    else:
        verification = "confirmed"
    condition = {"code": described(dg1), "recordedDate": out.time(dg1[5]), "verificationStatus": code("", verification)}
    key = key_for("Condition", out.patient, out.visit or dg1[5], identity)
    out.add_clinical(key, condition | said, out.sent if action else "")


def _restate_procedure(pr1: Segment, identity: str, said: Json, out: Restatement) -> None:
    action = pr1[20].upper()
    status = "entered-in-error" if action == "D" else "completed"
    procedure = {"code": described(pr1), "performedDateTime": out.time(pr1[5]), "status": status}
    key = key_for("Procedure", out.patient, out.visit or pr1[5], identity, pr1[5])
    out.add_clinical(key, procedure | said, out.sent if action else "")


def _words(status: FieldValue) -> set[str]:
    return {status[1].casefold(), status[2].casefold()}


def _verification(prb: Segment) -> str:
    said = _words(prb.first(13)) | _words(prb.first(14))
    if prb[1].upper() == "DE":
        return "entered-in-error"
    if said & _REFUTED:
        return "refuted"
    return "provisional" if said & _TENTATIVE else "confirmed"


def _restate_problem(prb: Segment, identity: str, said: Json, out: Restatement) -> None:
    """Restate a PRB. A problem belongs to the patient and outlasts the visit, so it has one key in any message."""
    is_resolved = bool(prb[9] or _words(prb.first(14)) & _RESOLVED)
    condition = {
        "code": coded(prb.first(3)),
        "clinicalStatus": code("", "resolved" if is_resolved else "active"),
        "verificationStatus": code("", _verification(prb)),
        "recordedDate": out.time(prb[7], prb[2]),
        "onsetDateTime": out.time(prb[16]),
        "abatementDateTime": out.time(prb[9], prb[15]) if is_resolved else "",
    }
    key = key_for("Condition", out.patient, "problem", out.in_key(prb[4]), identity)
    out.add_clinical(key, condition | said, out.sent)


_RESTATERS = {"DG1": _restate_diagnosis, "PR1": _restate_procedure, "PRB": _restate_problem}


def _name_of(segment: Segment) -> str:
    text = coded(segment.first(3))["text"] if segment.name == "PRB" else described(segment)["text"]
    return identity_of(segment.first(3)) or text


def is_a_diagnosis(segment: Segment) -> bool:
    """Return whether a segment is a DG1, PRB or PR1 that has a code or a text, and so amounts to a resource."""
    return segment.name in _RESTATERS and bool(_name_of(segment))


def restate_diagnoses(segments: list[Segment], out: Restatement) -> None:
    """Add a resource for each DG1, PRB and PR1 that has a code or a text, with the comments that follow it."""
    for part in with_comments(segments):
        if is_a_diagnosis(segment := part.segment):
            restate = _RESTATERS[segment.name]
            restate(segment, _identity(_name_of(segment), out), said_in([part]), out)
