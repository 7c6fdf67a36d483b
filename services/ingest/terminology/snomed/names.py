"""This module gives a SNOMED CT disorder, finding or procedure its meaning, by applying the word rules to its name."""

import re

from febris.services.ingest.terminology.codes import IRRELEVANT
from febris.services.ingest.terminology.diagnoses.rules import rules
from febris.services.ingest.terminology.diagnoses.words import read_words

DISORDER, PROCEDURE = "disorder", "procedure"
TAGS = frozenset({DISORDER, "finding", "situation", "event", PROCEDURE, "regime/therapy"})
"""These are the semantic tags of the concepts that a Condition or a Procedure can have as its code."""

A_TEST = "procedure:test"
"""This meaning marks a test or an examination. That it was done bears on no model, but its result may."""

_TAGGED = re.compile(r"(.*) \(([A-Za-z/ +&]+)\)")


def split_tag(fully_specified_name: str) -> tuple[str, str]:
    """Split "Asthma (disorder)" into its name and its semantic tag, which is empty if there is none."""
    tagged = _TAGGED.fullmatch(fully_specified_name.strip())
    return (tagged[1], tagged[2]) if tagged else (fully_specified_name.strip(), "")


def meanings_by_name(name: str, tag: str) -> tuple[str, ...]:
    """Return what a concept means, by its name and its semantic tag.

    A name that no rule takes is irrelevant, unless it is of a test or may be of a test's result. An Observation may
    have such a code, and calling it irrelevant would hide the result. A rule marked `only_adds` takes no name, and
    puts its meaning beside `irrelevant`.
    """
    reading = read_words(name)
    if tag == PROCEDURE and reading.is_an_enquiry:
        return (A_TEST,)
    if not rules().only_added.issuperset(reading.meanings):
        return reading.meanings
    if tag != DISORDER and reading.may_be_a_result:
        return (A_TEST,) if tag == PROCEDURE else ()
    return IRRELEVANT, *reading.meanings
