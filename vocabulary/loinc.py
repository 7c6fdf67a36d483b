"""Derives the table of LOINC's tests, and the list of their names, from a release of LOINC.

    python -m vocabulary.loinc RELEASE...

A RELEASE is the folder of the publisher's download, its `Loinc.csv`, or a list with only codes and long names, such as
the Top 2000. The files are written to `services/ingest/terminology/data/derived`.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from services.ingest.terminology.codes import DERIVED, IRRELEVANT
from services.ingest.terminology.results.names import ANYWHERE_IN_NAME, DERIVED_NAMES, REPORTED_MATERIAL
from services.ingest.terminology.results.words import key_of, name_reducer
from services.ingest.terminology.table_writing import Meaning, write_table
from vocabulary.loinc_release import LoincCode, read_loinc
from vocabulary.loinc_rules import LoincRules, Reading, antimicrobials_in

NOTICE = (
    "Written by `python -m vocabulary.loinc`. Do not edit. The rules are model-labelled, with no clinical review.",
    "This file contains data derived from LOINC(R) (Logical Observation Identifiers Names and Codes), copyright (c)",
    "1995 Regenstrief Institute, Inc. and the Logical Observation Identifiers Names and Codes (LOINC) Committee.",
    "This product includes all or a portion of the LOINC(R) table, LOINC panels and forms file, LOINC document",
    "ontology file, and/or LOINC hierarchies file, or is derived from one or more of the foregoing, subject to a",
    "license from Regenstrief Institute, Inc. LOINC is a registered United States trademark of Regenstrief",
    "Institute, Inc.",
    "Full license: https://loinc.org/license/",
)

_CLASSES_WITH_PLAIN_NAMES = re.compile(r"CHEM|HEM/BC|COAG|UA|DRUG/TOX|ALLERGY|SERO|BLDBK|EKG.*|BDY.*")
"""In other classes a component may be a common word, such as "length" or "type", that means little on its own."""
_MOST_WORDS = 4
_FEWEST_LETTERS = 4
"""Shorter names are abbreviations, which another laboratory may use for something else."""
_NAMES_ON_A_LINE = 6


def _keys_of(code: LoincCode) -> Iterator[str]:
    """A test goes by its component, and by the start of its long name, which often has the everyday word order."""
    reducer = name_reducer()
    start_of_long_name = re.split(r" \[| in | by | of | --", code.long_name)[0]
    for name in (code.component, start_of_long_name):
        words = reducer.reduce(name).words
        if len(words) <= _MOST_WORDS and len("".join(words)) >= _FEWEST_LETTERS and not reducer.is_vague(words):
            yield key_of(words)


def _names(readings: Mapping[LoincCode, Reading]) -> dict[tuple[str, str], set[str]]:
    """The names of each concept in each material. A name that is listed under a concept is never irrelevant there."""
    names: dict[tuple[str, str], set[str]] = defaultdict(set)
    for code, reading in readings.items():
        if reading.concept not in (IRRELEVANT, "other-urinalysis"):
            names[reading.concept, reading.material].update(_keys_of(code))
        elif _CLASSES_WITH_PLAIN_NAMES.fullmatch(code.loinc_class) and "^" not in code.component:
            names[IRRELEVANT, reading.material].update(_keys_of(code))
    return names


def _write_names(path: Path, names: Mapping[tuple[str, str], Iterable[str]]) -> None:
    lines = [f"# {line}" for line in NOTICE]
    for (concept, material), keys in sorted(names.items()):
        ordered = sorted(keys)
        for start in range(0, len(ordered), _NAMES_ON_A_LINE):
            lines.append("\t".join([concept, material, "|".join(ordered[start : start + _NAMES_ON_A_LINE])]))
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def derive(releases: Sequence[Path], folder: Path = DERIVED) -> None:
    codes = read_loinc(releases)
    antimicrobials = antimicrobials_in(codes)
    rules = LoincRules(antimicrobials)
    readings = {code: reading for code in codes if (reading := rules.read(code))}

    meanings = {
        code.code: Meaning((reading.concept,), reading.name, REPORTED_MATERIAL.get(reading.material, ""))
        for code, reading in readings.items()
    }
    write_table(folder / "loinc_tests.tsv", NOTICE, meanings)

    names = _names(readings)
    names["susceptibility", ANYWHERE_IN_NAME] = {key_of(name_reducer().words_of(drug)) for drug in antimicrobials}
    names["culture", ANYWHERE_IN_NAME] = {key_of(name_reducer().words_of(each)) for each in rules.genera_of_bacteria()}
    _write_names(folder / DERIVED_NAMES.name, names)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("releases", metavar="RELEASE", nargs="+", type=Path)
    derive(parser.parse_args().releases)
