"""This module holds what the functions that read each resource type take, and what they give."""

from collections.abc import Sequence

from msgspec import Struct

from febris.services.ingest.fhir.datatypes import Codeable, Reference
from febris.services.ingest.fhir.flaws import Unknown, unknown_thing
from febris.services.ingest.fhir.references import References
from febris.services.ingest.fhir.times import span, with_zone
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.chart.facts import Fact, Rank
from febris.shared.chart.time import clock_change_in
from febris.shared.runtime.messages import SetAside

_LONGEST_CACHED_TIME = 40
_MANY_FACTS = 4


class ResourceFacts(Struct, gc=False):
    """A ResourceFacts is what one resource states. All fields but `began` go into the `Record`, which explains them."""

    facts: list[Fact]
    rank: Rank = Rank.FINAL
    time: float | None = None
    end: float | None = None
    issued: float | None = None
    culture: bool = False
    code: str = ""
    replaced_by: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()
    began: float | None = None
    """This is an onset. It may lie years before the hospital's first record of the patient, so it dates no care."""
    private_numbers: tuple[str, ...] = ()
    person_name: tuple[str, ...] = ()


def distinct(facts: list[Fact]) -> tuple[Fact, ...]:
    """Return a resource's facts as its record holds them. Where there are many, any that is repeated is left out."""
    return tuple(dict.fromkeys(facts) if len(facts) > _MANY_FACTS else facts)


class EntryReader(Struct, gc=False):
    """An EntryReader reads the references, times and codes of one entry, and collects what is wrong with them.

    It serves first the entry's resource, and then each resource that it contains.
    """

    terms: Terminology
    references: References
    full_url: str
    key: str
    """This is the key of the entry's resource, such as `Observation/7`."""
    source: str
    """This is the key of the resource that is being read. A contained one is `Observation/7#id`."""
    type: str
    unknown: list[Unknown]
    """What the terminology does not know is added to this list, which is emptied after each entry."""
    flaw: str = ""
    """If this is set, it is the reason why every fact of the resource is unusable."""
    contained: dict[str, str] = {}
    """This maps `#id` to the alias of each contained Patient."""
    items_set_aside: list[SetAside] = []
    ambiguous: dict[float | None, float] | None = None
    """This maps each time that was read, and lies in a change of the clocks, to its uncertainty."""

    def refer(self, reference: Reference | None, expected: str) -> str | None:
        """Return the key or the name that a reference points to. `expected` is its type if it states none."""
        if reference is None:
            return None
        if plain := self.references.plain.get(reference.reference):
            return plain
        if reference.reference.startswith("#"):
            return self.contained.get(reference.reference) or (self.key + reference.reference).removesuffix("#")
        return self.references.resolve(reference, expected, self.full_url)

    def refer_all(self, references: Sequence[Reference | None], expected: str) -> tuple[str, ...]:
        """Return what each reference points to, leaving out those that point to nothing."""
        if not references:
            return ()
        return tuple([target for each in references if (target := self.refer(each, expected))])

    def span(self, *texts: str) -> tuple[float | None, float]:
        """Return the first time that is given, with its uncertainty in seconds. A bad one spoils the resource."""
        for text in texts:
            if not text:
                continue
            if len(text) < _LONGEST_CACHED_TIME and (exact := with_zone(text)):
                return exact
            try:
                return self._local_span(text)
            except ValueError:
                self.mark_unusable("A time is ambiguous, or not in the form 2027-01-31T14:05:00Z.", text)
                break
        return None, 0.0

    def _local_span(self, text: str) -> tuple[float, float]:
        start, uncertainty = span(text, self.terms.zone)
        if clock_change_in(uncertainty):
            self.ambiguous = (self.ambiguous or {}) | {start: uncertainty}
        return start, uncertainty

    def time(self, *texts: str) -> float | None:
        """Return the earliest moment that the first given time can mean."""
        return self.span(*texts)[0]

    def end(self, *texts: str) -> float | None:
        """Return the first given time as a period's end. A date lasts all day, and an ambiguous time is the later."""
        start, uncertainty = self.span(*texts)
        if start is None:
            return None
        return start + (clock_change_in(uncertainty) or max(uncertainty - 1, 0))

    def note_unknown(self, codeable: Codeable) -> None:
        """Report its codings to `febris unmapped`, unless one of them has a meaning."""
        if unknown := unknown_thing(self.terms, codeable, self.type):
            self.unknown.append(unknown)

    def set_aside(self, cause: str, detail: str = "") -> str:
        """Report that a part of the resource cannot be used. Return the cause, for that fact's `problem`."""
        self.items_set_aside.append(SetAside(self.source[:600], cause, detail[:200]))
        return cause

    def mark_unusable(self, cause: str, detail: str = "") -> None:
        """Set the whole resource aside, so that every one of its facts gets this cause as its `problem`."""
        self.flaw = self.set_aside(cause, detail)
