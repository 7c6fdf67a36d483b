"""Applying the word rules to one name or sentence: what it says, what it denies, and whether all of it was known."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from services.ingest.terminology.codes import DERIVED
from services.ingest.terminology.diagnosis_rules import QUALIFIERS, TESTS, THINGS, Rule, rules
from services.ingest.terminology.gestation import GESTATION, gestation_in
from services.ingest.terminology.phrases import words_of

RESEMBLES = "resembles"
"""The family of a term, such as `resembles:uti`, that raises a doubt about a concept without establishing it."""

WORD_LIST = DERIVED / "diagnosis-words.txt"

_LASTING = frozenset({
    "csf-shunt", "diabetes-unspecified", "kidney-damage", "other-diabetes", "prematurity", "reflux", "transplant",
    "type-2-diabetes", "urinary-disorder",
})  # fmt: skip
"""A history of one of these still holds."""
_OVER_WHEN_PAST = frozenset({
    "bacterial-infection", "lyme-disease", "meningitis", "non-viral-meningitis", "other-infection", "pneumonia",
    "sepsis", "septic-shock", "shock", "tuberculosis", "uti",
})  # fmt: skip
"""A history of one of these is no present illness. Any other history raises a doubt, as "history of fever" must."""

_LEUKAEMIA = re.compile(r"\bALL\b(?! [A-Z]{2})")
_NUMBER = re.compile(r"\d+(?:st|nd|rd|th)?")


class Reading(NamedTuple):
    meanings: tuple[str, ...]
    """Each is written as in the data files, such as `sepsis`, `resembles:uti` or `gestation:26-26`."""
    is_understood: bool
    """Every word was known, and the words named something."""
    names_a_test: bool


@cache
def _derived_words() -> dict[str, str]:
    """Each word with the list that it belongs to."""
    lines = WORD_LIST.read_text(encoding="utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {word: label for label, words in rows for word in words.split()}


class _Text:
    """One text, with the places at which each of the rules' phrases was found."""

    def __init__(self, text: str) -> None:
        self.words = words_of(text)
        self.found = rules().phrases.find(self.words)
        self.named: set[int] = set()
        """The places of the words that a rule has taken, whether or not it then held."""
        self._opening: dict[int, int] = {}
        for place, word in enumerate(self.words):
            self._opening.setdefault(word.statement, place)
        self._clauses_with: dict[str, set[int]] = {}

    def places(self, *labels: str) -> set[int]:
        return {place for label in labels for span in self.found.get(label, ()) for place in span}

    def _statements_with(self, label: str) -> set[int]:
        return {self.words[span.start].statement for span in self.found.get(label, ())}

    def _statements_opened_by(self, cue: str) -> set[int]:
        starts = {span.start for span in self.found.get(cue, ())}
        return {statement for statement, place in self._opening.items() if place in starts}

    def _is_switched_off(self, rule: Rule, span: range) -> bool:
        if rule.unless not in self._clauses_with:
            self._clauses_with[rule.unless] = {self.words[place].clause for place in self.places(rule.unless)}
        return self.words[span.start].clause in self._clauses_with[rule.unless]

    def _matches(self) -> Iterator[tuple[Rule, range]]:
        for label, spans in self.found.items():
            for rule in rules().set_off_by.get(label, ()):
                if all(needed in self.found for needed in rule.needs):
                    self.named |= self.places(label, *rule.needs)
                    holding = [span for span in spans if not self._is_switched_off(rule, span)]
                    if len(holding) < len(spans):
                        self.named |= self.places(rule.unless)
                    yield from ((rule, span) for span in holding)

    def _denied(self) -> set[int]:
        """The places of the words that a plain negation denies, as in "no focal consolidation"."""
        hedged = self._statements_with("hedge")
        cues, passable = self.places("denial"), self.named | self.places("denied_with")
        denied: set[int] = set()
        for place, word in enumerate(self.words):
            follows = place - 1 in cues or place - 1 in denied
            if follows and place in passable and self.words[place - 1].statement == word.statement:
                denied.add(place)
        for cue in self.found.get("denial_after", ()):
            place = cue.start - 1
            while place in passable and self.words[place].clause == self.words[cue.start].clause:
                denied.add(place)
                place -= 1
        return {place for place in denied if self.words[place].statement not in hedged}

    def meanings(self) -> list[str]:
        matches = sorted(self._matches(), key=lambda match: match[1].start)
        denied = self._denied()
        family, past, suspected = map(self._statements_opened_by, ("family", "past", "suspicion"))
        said: dict[Rule, list[str]] = defaultdict(list)
        for rule, span in matches:
            statement = self.words[span.start].statement
            if span.start in denied or statement in family:
                continue
            if statement in past:
                said[rule] += _in_the_past(rule.means)
            elif statement in suspected:
                said[rule] += _as_suspected(rule.means)
            else:
                said[rule] += rule.means
        held = {meaning for rule, meanings in said.items() if meanings for meaning in rule.means}
        return [meaning for rule, meanings in said.items() if not rule.gives_way_to & held for meaning in meanings]

    def is_understood(self, names_something: bool) -> bool:
        derived, family = _derived_words(), self._statements_opened_by("family")
        things = self.named | self.places(THINGS, TESTS)
        for place, word in enumerate(self.words):
            if word.statement in family or derived.get(word.text) == THINGS:
                things.add(place)
        known = things | self.places(QUALIFIERS, "past", "suspicion")
        if denied := self._denied():
            known |= denied | self.places("denial", "denial_after")
        unknown = (word.text for place, word in enumerate(self.words) if place not in known)
        return (names_something or bool(things)) and all(word in derived or _NUMBER.fullmatch(word) for word in unknown)


def concept_of(meaning: str) -> str:
    return meaning.removeprefix(f"{RESEMBLES}:")


def _as_doubt(meaning: str) -> str:
    return f"{RESEMBLES}:{concept_of(meaning)}"


def _in_the_past(meanings: Iterable[str]) -> Iterator[str]:
    for meaning in meanings:
        if meaning == "uti":
            yield "uti-history"
        elif meaning in _LASTING:
            yield meaning
        elif concept_of(meaning) not in _OVER_WHEN_PAST:
            yield _as_doubt(meaning)


def _as_suspected(meanings: Iterable[str]) -> Iterator[str]:
    for meaning in meanings:
        if meaning == "uti":
            yield "uti-possible"
        yield _as_doubt(meaning)


def meanings_in(text: str) -> tuple[str, ...]:
    """What the rules make of a text, where it does not matter whether every word is known."""
    return _read(text)[1]


def _read(text: str) -> tuple[_Text, tuple[str, ...], bool]:
    birth = gestation_in(text)
    read = _Text(_LEUKAEMIA.sub("leukemia", birth.other_words))
    meanings = read.meanings()
    if birth.weeks and (birth.is_of_birth or "prematurity" in meanings):
        fewest, most = birth.weeks
        if birth.is_preterm:
            meanings += ["prematurity", f"{GESTATION}:{fewest}-{most}"]
    distinct = dict.fromkeys(meanings)
    kept = tuple(each for each in distinct if each == concept_of(each) or concept_of(each) not in distinct)
    return read, kept, birth.is_of_birth


def read_words(text: str) -> Reading:
    read, meanings, tells_of_birth = _read(text)
    return Reading(meanings, read.is_understood(tells_of_birth), TESTS in read.found)
