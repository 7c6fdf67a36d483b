"""This module takes the known phrases out of a laboratory's text, to see what is left.

Line breaks cannot be trusted to end a sentence, since laboratories wrap their lines anywhere. So the text is not split.
Each phrase of `culture_wording.toml` is struck out wherever it stands, and what remains is judged.
"""

import re
from functools import cache
from typing import NamedTuple

from febris.services.ingest.terminology.cultures.colony_counts import ColonyCount, mark_counts, with_plain_powers
from febris.services.ingest.terminology.cultures.organisms import Organism, as_whole_words, organism_names
from febris.services.ingest.terminology.data_files import DATA
from febris.shared.config.files import read_toml

CLAUSE_END = re.compile(r"[.;,\n]")

_PART = re.compile(r"\{([a-z_]+)\}")
_TOKEN = re.compile(r"[§#]\d+|[^\W_]+|[+?<>]")
_BEFORE_COUNTS = ("negative_with_cells", "cells")
"""These phrases are struck out first, so that the number of cells is not taken for a colony count."""


class ParsedCultureText(NamedTuple):
    """A ParsedCultureText is what is left of a text once its known phrases are struck out, and what it held."""

    text: str
    """The text has the placeholder `§0` for the first of `organisms`, `#0` for the first of `counts`, and so on."""
    organisms: list[Organism]
    counts: list[ColonyCount]
    phrases: frozenset[str]
    """These kinds of phrase were struck out. `culture_wording.toml` names them."""
    unknown_words: list[str]
    speaks_of_growth: bool
    """This is true if it has a word such as "isolated", outside any phrase that denies or doubts it."""


class _Wording:
    """_Wording holds the compiled patterns and the word lists of `culture_wording.toml`."""

    def __init__(self) -> None:
        data = read_toml(DATA / "culture_wording.toml")
        self._parts: dict[str, str] = data["parts"]
        self.phrases = {kind: self._compile("|".join(patterns)) for kind, patterns in data["phrases"].items()}
        self.queried_yeast = self._compile(data["queried_yeast"])
        self.doubted_organisms = self._compile(data["doubted_organisms"])
        self.growth = set(data["words"]["growth"].split())
        self.hedges = set(data["words"]["hedges"].split())
        self.plain = set(data["words"]["plain"].split())
        self.routine_remarks = self._compile("|".join(data["remarks"]["routine"]))
        self.beside_a_mechanism = set(data["remarks"]["beside_a_mechanism"].split())
        self.qualifying = set(data["remarks"]["qualifying"].split())

    def _compile(self, pattern: str) -> re.Pattern[str]:
        while _PART.search(pattern):
            pattern = _PART.sub(lambda found: self._parts[found[1]], pattern)
        return as_whole_words(pattern)


_wording = cache(_Wording)


def _tidy(text: str) -> str:
    """Make each run of white space one space or one line break, and remove the signs that placeholders use."""
    text = with_plain_powers(text).replace("§", " ").replace("#", " ").strip()
    return re.sub(r"\s+", lambda space: "\n" if "\n" in space[0] or "\r" in space[0] else " ", text)


def _mark_organisms(text: str) -> tuple[str, list[Organism]]:
    """Return the text with the placeholders `§0`, `§1` and so on for its organisms, and those organisms."""
    pieces, position = [], 0
    mentions = organism_names().find(text)
    for number, mention in enumerate(mentions):
        pieces += [text[position : mention.start], f"§{number}"]
        position = mention.end
        if text[position : position + 1].isdigit():
            pieces.append(" ")
    return "".join([*pieces, text[position:]]), [mention.organism for mention in mentions]


def _strike_out(text: str, kinds: list[str], struck: set[str]) -> str:
    """Replace the phrases of some kinds by semicolons, and add to `struck` each kind that was found."""
    for kind in kinds:
        text, times = _wording().phrases[kind].subn(";", text)
        if times:
            struck.add(kind)
    return text


def _speaks_of_growth(text: str) -> bool:
    wording = _wording()
    for clause in CLAUSE_END.split(text.lower().replace("\n", " ")):
        for word in _TOKEN.findall(clause):
            if word in wording.hedges:
                break
            if word in wording.growth:
                return True
    return False


def parse_culture_text(text: str) -> ParsedCultureText:
    """Find the organisms, the colony counts and the known phrases in a text, and list the words that are unknown."""
    wording = _wording()
    struck: set[str] = set()
    text = _tidy(text)
    is_cut_short = text.endswith(":")
    text, organisms = _mark_organisms(text)

    def unless_yeast(found: re.Match[str]) -> str:
        """Strike out "query yeast", the requester's question. "?Gram-negative rods" is a finding, and stays."""
        if organisms[int(found["organism"][1:])].group != "fungus":
            return found[0]
        struck.add("request")
        return ";"

    text = wording.queried_yeast.sub(unless_yeast, text)
    text, counts = mark_counts(_strike_out(text, list(_BEFORE_COUNTS), struck))
    text = _strike_out(text, [kind for kind in wording.phrases if kind not in _BEFORE_COUNTS], struck)
    # An organism that is only asked about has not grown, yet the text is no plain negative either.
    text = wording.doubted_organisms.sub("?", text)
    unknown = [word for word in _TOKEN.findall(text.lower()) if word[0] not in "§#" and word not in wording.plain]
    if is_cut_short:
        unknown.append(":")
    return ParsedCultureText(
        text=text,
        organisms=organisms,
        counts=counts,
        phrases=frozenset(struck),
        unknown_words=unknown,
        speaks_of_growth=_speaks_of_growth(text),
    )


def is_routine_remark(text: str, *, names_a_mechanism: bool) -> bool:
    """Return whether known phrases, organisms and plain words account for all of a note, so that it hides no caveat."""
    wording = _wording()
    parsed = parse_culture_text(wording.routine_remarks.sub(";", _tidy(text)))
    unknown = set(parsed.unknown_words) - (wording.beside_a_mechanism if names_a_mechanism else set())
    has_qualifying_word = not wording.qualifying.isdisjoint(_TOKEN.findall(parsed.text.lower()))
    return not unknown and not has_qualifying_word and parsed.phrases.isdisjoint({"request", "not_done"})
