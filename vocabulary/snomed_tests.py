"""Derives the table of SNOMED CT's tests from the names of the observable entities and procedures in a release.

    python -m vocabulary.snomed_tests RELEASE

The rules are in `rules/snomed_tests.toml`. A test that none of them fits is irrelevant if its name would be, were it
the display of a local code. Any other stays unknown.
"""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path

from services.ingest.terminology.codes import DERIVED, IRRELEVANT
from services.ingest.terminology.results.names import read_result_name
from services.ingest.terminology.table_writing import Meaning, write_table
from services.ingest.terminology.terms import Terminology
from shared.config.files import read_toml
from vocabulary.organisms import read_names

NOTICE = (
    "Derived by `python -m vocabulary.snomed_tests`. Do not edit. Model-labelled, with no clinical review.",
    "Has content from the SNOMED CT Global Patient Set, (c) SNOMED International, under the licence CC BY 4.0.",
    "The identifiers from the UK edition are not in that set. They are (c) NHS England and SNOMED International.",
)

_RULES = Path(__file__).parent / "rules" / "snomed_tests.toml"
_OBSERVABLE, _PROCEDURE = " (observable entity)", " (procedure)"
_MEASURING = re.compile(r"\b(?:measurement|count|level|test)\b", re.IGNORECASE)


class SnomedTestRules:
    def __init__(self) -> None:
        lists = read_toml(_RULES)
        self._blood = lists["blood"]
        self._rules = [
            (self._compile(rule["names"]), Meaning((rule["concept"],), material=rule.get("material", "")))
            for rule in lists["rules"]
        ]
        self._irrelevant_observable = self._compile(lists["irrelevant_observables"])
        self._terms = Terminology()
        self.additions = {code: name + _OBSERVABLE for code, name in lists["additions"].items()}

    def _compile(self, patterns: list[str]) -> re.Pattern[str]:
        return re.compile("|".join(patterns).replace("<blood>", f"(?:{self._blood})"), re.IGNORECASE)

    def meaning_of(self, full_name: str) -> Meaning | None:
        name = full_name.removesuffix(_OBSERVABLE).removesuffix(_PROCEDURE)
        if name == full_name:
            return None
        for pattern, meaning in self._rules:
            if pattern.fullmatch(name):
                return meaning
        is_observable = full_name.endswith(_OBSERVABLE)
        if is_observable and self._irrelevant_observable.fullmatch(name):
            return Meaning((IRRELEVANT,))
        if is_observable or _MEASURING.search(name):
            naming = read_result_name(self._terms, name)
            if naming.is_irrelevant:
                return Meaning((IRRELEVANT,), material=naming.material or "")
        return None


def derive(names: Mapping[str, str], folder: Path = DERIVED) -> None:
    """`names` has the fully specified name of each code in the release."""
    rules = SnomedTestRules()
    meanings = {
        code: meaning for code, name in {**names, **rules.additions}.items() if (meaning := rules.meaning_of(name))
    }
    write_table(folder / "snomed_tests.tsv", NOTICE, meanings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Derive the table of tests from a release of SNOMED CT.")
    parser.add_argument("release", type=Path, help="an RF2 folder, or a table with the columns code and name")
    derive(read_names(parser.parse_args().release))
