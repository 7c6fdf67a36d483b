"""This module derives the table of SNOMED CT's disorders, findings and procedures, and a list of harmless words.

The free releases have no is-a links, so each code goes by the rules that read a sender's words. They are in
`services/ingest/terminology/data/diagnosis_words.toml`.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from febris.services.ingest.terminology.codes import IRRELEVANT
from febris.services.ingest.terminology.data_files import Labels
from febris.services.ingest.terminology.diagnoses.phrases import words_of
from febris.services.ingest.terminology.diagnoses.rules import QUALIFIERS, THINGS
from febris.services.ingest.terminology.diagnoses.words import WORD_LIST
from febris.services.ingest.terminology.snomed.names import DISORDER, PROCEDURE, TAGS, meanings_by_name, split_tag
from febris.services.ingest.terminology.table_writing import Meaning, write_lists, write_table
from vocabulary import notices

_NAMES_A_THING = re.compile(
    r".{3,}(osis|iasis|pathy|algia|oma|plasia|trophy|cele|rrhea|rrhagia|ism|opia|phobia|mania|megaly|emia|ectomy|otomy|"
    r"ostomy|plasty|pexy|rrhaphy|desis|lysis)"
)
"""A word with such an ending is a diagnosis or an operation by itself. One in -itis may be an infection."""

_BEARS_ON_A_MODEL = re.compile(
    r"brain|cereb|crani|mening|dur[ae]|arachn|ventric|spin|splee|splen|marrow|thym|kidney|ren[ao]|neph|ureter|urethr|"
    r"bladder|vesic|urin|lung|lob[ae]|append|periton|blood|fluid|white|immun|leuk|neutro|pus|fontanel|pupil|skull|"
    r"intracran|subarach|midbrain|perforat|tox|parasit|organism|diagnosis|exclud"
)
"""A word that starts so is never taken as harmless, since a phrase that no rule foresaw may be built on it."""

_SHORTEST_WORD = 4


def _words_in(names: Iterable[str]) -> set[str]:
    words = {word.text for name in names for word in words_of(name)}
    return {word for word in words if word.isalpha() and len(word) >= _SHORTEST_WORD}


def harmless_words(
    named: Mapping[str, tuple[str, str]], meanings: Mapping[str, tuple[str, ...]]
) -> dict[Labels, set[str]]:
    """Return two lists: the things, which only irrelevant names have, and the qualifiers, which are body parts."""
    irrelevant = [
        name
        for code, (name, tag) in named.items()
        if IRRELEVANT in meanings.get(code, ()) and tag in (DISORDER, PROCEDURE)
    ]
    relevant = _words_in(named[code][0] for code, meant in meanings.items() if IRRELEVANT not in meant)
    things = {word for word in _words_in(irrelevant) if _NAMES_A_THING.fullmatch(word)}
    things |= _words_in(name for name in irrelevant if re.fullmatch(r"\w+|\S+ syndrome", name))
    places = _words_in(name for name, tag in named.values() if tag == "body structure")
    found = {THINGS: things - relevant - places, QUALIFIERS: places}
    return {(label,): {word for word in words if not _BEARS_ON_A_MODEL.match(word)} for label, words in found.items()}


def derive(names: Mapping[str, str], folder: Path) -> None:
    """Write `snomed_diagnoses.tsv` and the harmless words, given each code's fully specified name.

    A name with no tag is one of the International Patient Summary's problems, and is read as a disorder.
    """
    split = {code: split_tag(name) for code, name in names.items()}
    named = {code: (name, tag or DISORDER) for code, (name, tag) in split.items()}
    found = {code: meanings_by_name(name, tag) for code, (name, tag) in named.items() if tag in TAGS}
    meanings = {code: meant for code, meant in found.items() if meant}
    write_table(
        folder / "snomed_diagnoses.tsv", notices.SNOMED, {code: Meaning(meant) for code, meant in meanings.items()}
    )
    write_lists(folder / WORD_LIST.name, notices.SNOMED, harmless_words(named, meanings))
