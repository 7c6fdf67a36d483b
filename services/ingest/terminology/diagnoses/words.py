"""This module applies the word rules to one text, to see what it says and denies, and whether all of it is known."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from febris.services.ingest.terminology.data_files import DERIVED, read_lists
from febris.services.ingest.terminology.diagnoses.gestation import GESTATION, GestationalAge, gestation_in
from febris.services.ingest.terminology.diagnoses.phrases import words_of
from febris.services.ingest.terminology.diagnoses.rules import QUALIFIERS, TESTS, THINGS, DiagnosisRule, rules

RESEMBLES = "resembles"
"""A term of this family, such as `resembles:uti`, raises a doubt about a concept without establishing it."""

WORD_LIST = DERIVED / "diagnosis_words.txt"

_LASTING = frozenset({
    "csf-shunt", "diabetes-unspecified", "kidney-damage", "other-diabetes", "prematurity", "reflux", "transplant",
    "type-2-diabetes", "urinary-disorder",
})  # fmt: skip
"""A history of one of these still holds."""
_OVER_WHEN_PAST = frozenset({
    "bacterial-infection", "lyme-disease", "meningitis", "non-viral-meningitis", "other-infection", "pneumonia",
    "often-given-antibiotics", "pregnancy", "pyelonephritis", "sepsis", "septic-shock", "shock", "surgery",
    "male-genital-infection", "resistant-organism", "tuberculosis", "uti",
})  # fmt: skip
"""A history of one of these is no present illness. Any other history raises a doubt, as "history of fever" must."""

MORE_EXACT = {
    "diabetes-unspecified": frozenset({"type-2-diabetes", "other-diabetes"}),
    "haematuria-unspecified": frozenset({"haematuria"}),
}
"""Each of these concepts adds nothing beside one that is more exact."""

_LEUKAEMIA = re.compile(r"\bALL\b(?! [A-Z]{2})")
_NUMBER = re.compile(r"\d+(?:st|nd|rd|th)?")


class ParsedDiagnosis(NamedTuple):
    """This is what the rules make of the words of one diagnosis or procedure."""

    meanings: tuple[str, ...]
    """Each is written as in the data files, such as `sepsis`, `resembles:uti` or `gestation:26-26`."""
    is_understood: bool
    """Every word was known, and the words named something."""
    is_an_enquiry: bool
    """The name is of a test, an assessment or advice, as "Evaluation of ..." is, and of no operation."""
    may_be_a_result: bool
    """The words are of a test, a specimen, an organism or something measured."""


@cache
def _derived_words() -> dict[str, str]:
    """Return each harmless word with the label of the list that it belongs to."""
    return {word: label for (label,), words in read_lists(WORD_LIST).items() for word in words}


class _MatchedText:
    """A _MatchedText is one text with the places at which the rules' phrases were found. A place is a word's index."""

    def __init__(self, text: str) -> None:
        self.words = words_of(text)
        self.found = rules().phrases.find(self.words)
        self._opening: dict[int, int] = {}
        """This has the place of each statement's first word."""
        for place, word in enumerate(self.words):
            self._opening.setdefault(word.statement, place)
        self._matches: list[tuple[DiagnosisRule, int]] = []
        """These rules are not switched off. Each comes with the place at which its words start."""
        self._named: set[int] = set()
        """A rule has taken the words at these places, whether or not it then held."""
        self._explained: set[int] = set()
        """A rule that makes its words understood has taken the words at these places."""
        for rule, label in self._candidates():
            self._match(rule, label)

    def _match(self, rule: DiagnosisRule, label: str) -> None:
        taken = self.places(label, *rule.needs)
        switched_off = {self.words[place].clause for place in self.places(rule.unless)}
        starts = [span.start for span in self.found[label]]
        holding = [start for start in starts if self.words[start].clause not in switched_off]
        self._matches += [(rule, start) for start in holding]
        if len(holding) < len(starts):
            taken |= self.places(rule.unless)
        self._named |= taken
        if not rule.only_adds:
            self._explained |= taken

    def places(self, *labels: str) -> set[int]:
        """Return the place of every word that is in a phrase with one of these labels."""
        return {place for label in labels for span in self.found.get(label, ()) for place in span}

    def _statements_with(self, label: str) -> set[int]:
        return {self.words[span.start].statement for span in self.found.get(label, ())}

    def _statements_opened_by(self, cue: str) -> set[int]:
        starts = {span.start for span in self.found.get(cue, ())}
        return {statement for statement, place in self._opening.items() if place in starts}

    def _candidates(self) -> Iterator[tuple[DiagnosisRule, str]]:
        """Yield each rule whose words the text has, with the label of the words that set it off."""
        for label in self.found:
            for rule in rules().set_off_by.get(label, ()):
                if all(needed in self.found for needed in rule.needs):
                    yield rule, label

    def _denied(self) -> set[int]:
        """Return the places of the words that a plain negation denies, as in "no focal consolidation"."""
        hedged = self._statements_with("hedge")
        cues, passable = self.places("denial"), self._named | self.places("denied_with")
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
        """Return what the text says of the patient. What is denied, or said of a relative, is left out."""
        denied = self._denied()
        family = self._statements_opened_by("family")
        past = self._statements_opened_by("past") - self._statements_with("recency")
        suspected = self._statements_opened_by("suspicion")
        said: dict[DiagnosisRule, list[str]] = defaultdict(list)
        for rule, start in sorted(self._matches, key=itemgetter(1)):
            statement = self.words[start].statement
            if start in denied or statement in family:
                continue
            if statement in past:
                said[rule] += _in_the_past(rule.means)
            elif statement in suspected:
                said[rule] += _as_suspected(rule.means)
            else:
                said[rule] += rule.means
        held = {meaning for rule, meanings in said.items() if meanings for meaning in rule.means}
        return [meaning for rule, meanings in said.items() if not rule.gives_way_to & held for meaning in meanings]

    def mentioned(self) -> set[str]:
        """Return the meanings of the rules whose words the text has, whether or not they hold."""
        return {meaning for rule, _ in self._candidates() for meaning in rule.means}

    def is_an_enquiry(self) -> bool:
        return bool(self.places(TESTS, "enquiry")) and "treatment" not in self.found

    def is_understood(self, names_something: bool) -> bool:
        """Return whether every word is known, and either the text names a thing or `names_something` is set."""
        derived, family = _derived_words(), self._statements_opened_by("family")
        things = self._explained | self.places(THINGS, TESTS)
        for place, word in enumerate(self.words):
            if word.statement in family or derived.get(word.text) == THINGS:
                things.add(place)
        known = things | self.places(QUALIFIERS, "past", "suspicion")
        if denied := self._denied():
            known |= denied | self.places("denial", "denial_after")
        unknown = (word.text for place, word in enumerate(self.words) if place not in known)
        return (names_something or bool(things)) and all(word in derived or _NUMBER.fullmatch(word) for word in unknown)


def concept_of(meaning: str) -> str:
    """Return the concept that a meaning establishes or resembles: `uti` and `resembles:uti` both give `uti`."""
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


def _parsed(text: str) -> tuple[_MatchedText, GestationalAge]:
    gestation = gestation_in(text)
    return _MatchedText(_LEUKAEMIA.sub("leukemia", gestation.other_words)), gestation


def _meanings(parsed: _MatchedText, gestation: GestationalAge) -> tuple[str, ...]:
    meanings = parsed.meanings()
    if gestation.weeks and gestation.is_preterm and (gestation.is_of_birth or "prematurity" in meanings):
        fewest, most = gestation.weeks
        meanings += ["prematurity", f"{GESTATION}:{fewest}-{most}"]
    return without_redundant(meanings)


def without_redundant(meanings: Iterable[str]) -> tuple[str, ...]:
    """Leave out repeats, doubts about concepts that are established, and vague concepts beside exact ones."""
    distinct = dict.fromkeys(meanings)

    def is_redundant(meaning: str) -> bool:
        concept = concept_of(meaning)
        is_settled_doubt = meaning != concept and concept in distinct
        return is_settled_doubt or any(exact in distinct for exact in MORE_EXACT.get(concept, ()))

    return tuple(meaning for meaning in distinct if not is_redundant(meaning))


def meanings_in(text: str) -> tuple[str, ...]:
    """Return what the rules make of a text, where it does not matter whether every word is known."""
    return _meanings(*_parsed(text))


def meanings_excluded_by(text: str) -> set[str]:
    """Return what a text has the words for and yet does not mean, as "viral pneumonia" does not mean `pneumonia`."""
    parsed, gestation = _parsed(text)
    return parsed.mentioned() - set(_meanings(parsed, gestation))


def read_words(text: str) -> ParsedDiagnosis:
    """Read the name of a diagnosis or a procedure, for its meanings and for whether all of it is understood."""
    parsed, gestation = _parsed(text)
    return ParsedDiagnosis(
        meanings=_meanings(parsed, gestation),
        is_understood=parsed.is_understood(names_something=gestation.is_of_birth),
        is_an_enquiry=parsed.is_an_enquiry(),
        may_be_a_result=TESTS in parsed.found or "result" in parsed.found,
    )
