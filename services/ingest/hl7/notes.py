"""This module restates what segments say in passing: their comments (NTE), their fields of words and their reasons.

These become a resource's `note` and `reasonCode`. A note can only raise a doubt, so it never changes how a result or
a course of treatment is read.
"""

from collections.abc import Iterable
from typing import NamedTuple

from febris.services.ingest.hl7.groups import text_of
from febris.services.ingest.hl7.message import ABSENT, FieldValue, Segment
from febris.services.ingest.hl7.restating import Json, Restatement, coded, is_empty

_WORDS = {
    "PV1": (15,),  # ambulatory status, which may say "pregnant"
    "PV2": (4, 12, 40, 41, 42),  # reason for transfer, description, level of care, precautions, patient's condition
    "PRB": (17,),  # onset
    "ORC": (16,),  # reason for the order control
    "OBR": (12, 13, 39, 46, 47),  # danger, clinical information, collector's comment, supplemental information
    "SPM": (14, 24),  # description, condition
    "TQ1": (10, 11),  # condition, instruction
    "RXO": (6, 7),  # instructions to the pharmacy and to the giver
    "RXE": (7, 21),  # instructions to the giver and on dispensing
    "RXG": (9, 13),  # notes, instructions to the giver
    "RXD": (9, 15),  # notes, instructions on dispensing
    "RXA": (9, 18),  # notes, reason for refusal
}
_REASONS = {"PV2": 3, "PR1": 15, "OBR": 31, "RXO": 20, "RXE": 27, "RXG": 22, "RXD": 21, "RXA": 19}
_OLDER_TIMING = {"ORC": 7, "OBR": 27, "RXE": 1, "RXG": 3}
"""Before version 2.5, these fields hold in their components 7 and 8 what TQ1-10 and TQ1-11 do now."""
_CLINICAL_NOTE = {"coding": [{"system": "LN", "code": "34109-9"}], "text": "Clinical note"}


class Commented(NamedTuple):
    """A Commented is a segment with the NTE segments that follow it."""

    segment: Segment
    comments: list[Segment]


def with_comments(segments: Iterable[Segment]) -> list[Commented]:
    """Pair each segment with its comments. Any that come before all other segments are paired with `ABSENT`."""
    paired = [Commented(ABSENT, [])]
    for segment in segments:
        if segment.name == "NTE":
            paired[-1].comments.append(segment)
        else:
            paired.append(Commented(segment, []))
    return paired


def _words_of(value: FieldValue) -> str:
    """Return the words in all of a field's components, as senders put them in the place of a code or of its text."""
    return " ".join(filter(None, (value.text(number + 1) for number in range(len(value.components)))))


def _texts_in(segment: Segment) -> list[str]:
    texts = [" ".join(map(_words_of, segment.all(number))) for number in _WORDS.get(segment.name, ())]
    if number := _OLDER_TIMING.get(segment.name):
        texts += [timing.text(component) for timing in segment.all(number) for component in (7, 8)]
    return texts


def _reasons_in(segment: Segment) -> list[Json]:
    stated = segment.all(_REASONS[segment.name]) if segment.name in _REASONS else []
    if segment.name == "OBR":  # Since version 2.7, the clinical information may be a code.
        stated += [value for value in segment.all(13) if value[1] and value[3]]
    return [reason for reason in map(coded, stated) if not is_empty(reason)]


def said_in(parts: Iterable[Commented], reasons: Iterable[Json] = (), *, besides: str = "") -> Json:
    """Return the `note` and the `reasonCode` of some segments, or nothing if they have neither.

    The `reasons` come first. Words that the resource already has in the text `besides` are not repeated.
    """
    texts, reasons = [], list(reasons)
    for segment, comments in parts:
        texts += [text for text in _texts_in(segment) if text not in besides]
        texts.append(text_of(comments))
        reasons += _reasons_in(segment)
    said = {"reasonCode": reasons, "note": [{"text": text} for text in dict.fromkeys(texts) if text.strip()]}
    return {name: values for name, values in said.items() if values}


def restate_loose_words(said: Json, out: Restatement, time: str = "") -> None:
    """Add a clinical note for words that no other resource of the message holds. It is dated by `time` or MSH-7."""
    if said:
        written = out.time(time) or out.sent
        note = {"status": "final", "code": _CLINICAL_NOTE, "effectiveDateTime": written}
        out.add_clinical(out.key("DiagnosticReport", out.patient, out.visit or "", written, repr(said)), note | said)
