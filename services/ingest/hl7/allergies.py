"""This module restates allergies (AL1) and adverse reactions (IAM) as AllergyIntolerances."""

from febris.services.ingest.hl7.message import Segment
from febris.services.ingest.hl7.notes import said_in, with_comments
from febris.services.ingest.hl7.restating import Json, Restatement, code, coded, identity_of, is_empty, reference

_CATEGORIES = {
    **dict.fromkeys(("DA", "DRUG"), "medication"),
    **dict.fromkeys(("FA", "FOOD"), "food"),
    **dict.fromkeys(("EA", "AA", "PA", "LA"), "environment"),
}
_SEVERITIES = {"SV": "severe", "MO": "moderate", "MI": "mild"}
_VERIFICATIONS = {"E": "entered-in-error", **dict.fromkeys(("U", "P", "S", "D"), "unconfirmed")}
"""These are the clinical statuses of IAM-17: erroneous, unconfirmed, pending, suspect and doubted."""


def _allergy(segment: Segment) -> Json:
    """Return what an AL1 or an IAM states. The first five fields of the two are alike."""
    signs = [{"text": each.text(2) or each.text(1)} for each in segment.all(5)]
    allergy: Json = {
        "code": coded(segment.first(3)),
        "category": [category] if (category := _CATEGORIES.get(segment[2].upper())) else [],
        "reaction": [{"manifestation": signs, "severity": _SEVERITIES.get(segment[4].upper(), "")}],
    }
    if segment.name == "IAM":
        action, status = segment[6].upper(), segment[17].upper()
        verification = "entered-in-error" if action == "D" else _VERIFICATIONS.get(status, "")
        allergy["verificationStatus"] = code("", verification)
        allergy["clinicalStatus"] = code("", "inactive" if status == "I" or action == "I" else "active")
        allergy["type"] = "intolerance" if segment[9].upper() == "IN" else ""
        if not is_empty(group := coded(segment.first(10))):
            allergy["reaction"].append({"substance": group})
    return allergy


def _key(segment: Segment, out: Restatement) -> str:
    """Return an allergy's key, by IAM-7 or else by its allergen. It is the same in every visit."""
    allergen = segment.first(3)
    unique = segment[7] if segment.name == "IAM" else ""
    identity = [unique] if unique else [identity_of(allergen), coded(allergen)["text"].casefold()]
    return out.key("AllergyIntolerance", out.patient, *identity)


def restate_allergies(segments: list[Segment], out: Restatement) -> None:
    """Add a resource for each allergy. One that a later message merely leaves out stays on record."""
    notes = {id(part.segment): said_in([part]) for part in with_comments(segments) if part.segment.name == "IAM"}
    stated = [each for each in segments if each.name == "AL1" and not is_empty(coded(each.first(3)))]
    stated += [each for each in segments if each.name == "IAM" and (each[7] or not is_empty(coded(each.first(3))))]
    # Where one message both deletes and adds an allergy, it is being replaced.
    stated.sort(key=lambda each: each.name != "IAM" or each[6].upper() != "D")
    for key, segment in {_key(segment, out): segment for segment in stated}.items():
        # An AL1 comes again with every update of a visit, so its message does not date it.
        updated = out.sent if segment.name == "IAM" else ""
        out.add(key, _allergy(segment) | notes.get(id(segment), {}) | {"patient": reference(out.patient)}, updated)
