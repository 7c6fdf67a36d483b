"""This module loads the rules that read the words of a diagnosis or a procedure."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from febris.services.ingest.terminology.data_files import DATA
from febris.services.ingest.terminology.diagnoses.phrases import PhraseIndex, expand_list
from febris.shared.config.files import read_toml

THINGS, TESTS, QUALIFIERS = "things", "tests", "qualifiers"
"""These label the lists of harmless words."""


class DiagnosisRule(NamedTuple):
    """A DiagnosisRule is one way to say something. `diagnosis_words.toml` explains the fields.

    `needs` and `unless` hold the labels under which their phrases are indexed.
    """

    means: tuple[str, ...]
    needs: tuple[str, ...]
    """The name must also have each of these, anywhere."""
    unless: str
    gives_way_to: frozenset[str]
    only_adds: bool


class DiagnosisRules:
    """DiagnosisRules holds every phrase in one index, and the rules that each label sets off."""

    def __init__(self) -> None:
        self.phrases: PhraseIndex[str] = PhraseIndex()
        self.set_off_by: dict[str, list[DiagnosisRule]] = defaultdict(list)
        self.only_added: set[str] = set()
        """These are the meanings of the rules that only add a meaning, and make no word understood."""
        written = read_toml(DATA / "diagnosis_words.toml")
        self._lists: dict[str, str] = written["lists"]
        self._labels: set[str] = set()
        for label, phrases in (read_toml(DATA / "harmless_diagnoses.toml") | written["cues"]).items():
            self._index(phrases, label)
        for table in written["rule"]:
            unless = self._index(table.get("unless", ""))
            rule = DiagnosisRule(
                means=tuple(table["means"]),
                needs=(),
                unless=unless,
                gives_way_to=frozenset(table.get("gives_way_to", ())),
                only_adds=table.get("only_adds", False),
            )
            self.only_added.update(rule.means if rule.only_adds else ())
            self._add(rule, table["words"])

    def _add(self, rule: DiagnosisRule, words: str) -> None:
        phrases = [phrase.strip() for phrase in words.split(",")]
        if alone := [phrase for phrase in phrases if " + " not in phrase]:
            self.set_off_by[self._index(",".join(alone))].append(rule)
        for phrase in phrases:
            first, *others = phrase.split(" + ")
            if others:
                self.set_off_by[self._index(first)].append(rule._replace(needs=tuple(map(self._index, others))))

    def _index(self, phrases: str, label: str = "") -> str:
        """Index some phrases, and return the label under which they will be found. By default it is their text."""
        label = label or phrases
        if label not in self._labels:
            self._labels.add(label)
            for phrase in expand_list(phrases, self._lists):
                self.phrases.add(phrase, label)
        return label


@cache
def rules() -> DiagnosisRules:
    """Return the built-in rules, which are loaded on first use."""
    return DiagnosisRules()
