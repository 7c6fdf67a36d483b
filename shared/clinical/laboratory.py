"""This module gives each laboratory test what it inherits from its specimen, and its reports, panels and orders."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from febris.shared.chart.chart import REFERENCES, Chart
from febris.shared.chart.facts import NOTHING_GREW, SAMPLE_PANEL, Fact, Kind
from febris.shared.chart.time import MINUTE
from febris.shared.clinical.stays import encounter_of
from febris.shared.clinical.windows import DATING_CONCEPTS, Collection, collection_of, specimens_of

NO_GROWTH = "no-growth"

ONE_VOID = 30 * MINUTE
"""One sample of urine is often split into containers that are booked in this far apart."""

CULTURES = ("urine-culture", "blood-culture", "csf-culture", "sterile-culture", "culture")
STAINS = ("gram-stain", "csf-gram-stain")
PCRS = ("bacterial-pcr", "csf-bacterial-pcr")
BACTERIA_MENTIONED = "bacteria-mentioned"
MENTIONS = ("growth-mentioned", BACTERIA_MENTIONED)
"""These concepts mark words about organisms that were found outside a known test's result, as in a note."""
BACTERIOLOGY = (*CULTURES, *STAINS, *PCRS, "isolate", "colony-count", *MENTIONS)
URINALYSIS_PANELS = ("urinalysis", "urinalysis-with-culture")

_MICROBIOLOGY = (*BACTERIOLOGY, "other-microbiology", "hsv-pcr", "csf-enterovirus", "treatable-virus", "screening-swab")
PANEL_CONCEPTS = (*_MICROBIOLOGY, *URINALYSIS_PANELS, SAMPLE_PANEL)
"""The members of a report or panel of these concepts take their context from it."""
_CONTEXTS = frozenset({*CULTURES, *URINALYSIS_PANELS, SAMPLE_PANEL, "csf-gram-stain", "screening-swab"})
"""Each of these is the context of all else that its own resource states, such as its components."""

TRACING_CONCEPTS = (*PANEL_CONCEPTS, *DATING_CONCEPTS, "collection", "commensal", REFERENCES)
"""A chart must keep these concepts for `traced` and `microbiology`."""


@dataclass(frozen=True)
class Test:
    """A Test is a result or an order, together with what its specimen and the records above it say."""

    fact: Fact
    root: str
    """This is the topmost report or panel that it belongs to, or else its own resource."""
    collection: Collection
    specimen: str | None
    encounter: Fact | None
    within: frozenset[str | None]
    """These are the concepts of all that is above it."""
    material: str | None
    """This is `urine`, `csf`, `blood` or `other`, where anything tells."""
    method: str | None
    """This says how urine was collected: `aspirate`, `catheter`, `clean-catch` or `bag`."""

    @property
    def collected(self) -> float | None:
        """Return the best estimate of when the sample was collected, or None where nothing dates it."""
        return self.collection.time

    @property
    def reported(self) -> bool:
        """Return whether it has a result, even an unusable one, and is not merely ordered or marked as not done."""
        fact = self.fact
        return fact.problem is not None or fact.low is not None or fact.answer not in (None, "not-done")

    @property
    def is_in_culture(self) -> bool:
        """Return whether a report, panel or order above it is a culture."""
        return not self.within.isdisjoint(CULTURES)

    @property
    def is_screening(self) -> bool:
        """Return whether it is a screening swab or a part of one, which seeks what a patient carries."""
        return "screening-swab" in (self.fact.concept, *self.within)

    @property
    def shows_organisms(self) -> bool:
        """Return whether it shows any organism, identified or not."""
        if self.fact.concept == "growth-mentioned":  # "positive" under an unknown code counts only within a culture
            return self.is_in_culture
        if self.fact.answer == NO_GROWTH:  # an aspirate should be sterile, so even "under 10,000 CFU/mL" is growth
            return self.method == "aspirate" and bool(self.fact.high)
        return is_positive(self.fact)


def is_positive(fact: Fact) -> bool:
    """Return whether a fact is a culture, stain or PCR whose answer shows an organism."""
    return fact.concept in BACTERIOLOGY and fact.answer not in NOTHING_GREW


def material_of_concept(concept: str | None) -> str | None:
    """Return the material that a concept's own name gives, as `urine-nitrite` and `csf-wbc` do."""
    if concept in URINALYSIS_PANELS:
        return "urine"
    prefix = (concept or "").partition("-")[0]
    return prefix if prefix in ("urine", "csf") or concept == "blood-culture" else None


def _material(lineage: list[Fact], specimens: list[Fact]) -> str | None:
    """Return the material tested. A test's code is trusted most, then its specimen, and last its name."""
    coded = (material_of_concept(member.concept) for member in lineage)
    sampled = (found.answer for found in specimens if found.concept == "specimen")
    # The name of a panel comes before its member's, which may be taken for blood only for want of anything better.
    named = (member.material for member in reversed(lineage))
    found = [material for material in (*coded, *sampled, *named) if material]
    specific = [material for material in found if material != "other"]
    return next(iter(specific or found), None)


def _above(chart: Chart, fact: Fact, panels_by_member: dict[str, list[Fact]]) -> list[Fact]:
    """Return the panels, reports and orders that a fact belongs to, the nearest first."""
    lineage = [fact]
    for member in lineage:
        above = [*panels_by_member.get(member.source, ()), *(up for ref in member.part_of for up in chart.resolve(ref))]
        if not chart.is_packed(member):
            above += [other for other in chart.resolve(member.source) if other.concept in _CONTEXTS]
        lineage += [other for other in dict.fromkeys(above) if other not in lineage]
    return lineage[1:]


def traced(chart: Chart, facts: Iterable[Fact]) -> list[Test]:
    """Return each of these results or orders as a Test, with its specimen, time of collection and material."""
    return list(each_traced(chart, facts))


def each_traced(chart: Chart, facts: Iterable[Fact]) -> Iterator[Test]:
    """Yield what `traced` returns, for a caller who may need only the first few."""
    if not (facts := list(facts)):
        return
    panels_by_member, listed = chart.cached(_panels_by_member), chart.cached(_listed_by_encounters)
    for fact in facts:
        yield _test(chart, fact, _above(chart, fact, panels_by_member), listed)


def _panels_by_member(chart: Chart) -> dict[str, list[Fact]]:
    found = defaultdict(list)
    for panel in chart.facts_of(PANEL_CONCEPTS):
        for part in panel.parts:
            found[part].append(panel)
    return dict(found)


def _listed_by_encounters(chart: Chart) -> frozenset[str]:
    """Return all that encounters give as reasons, so that they need not be searched for each result."""
    return frozenset(part for encounter in chart.facts("encounter") for part in encounter.parts)


def _test(chart: Chart, fact: Fact, above: list[Fact], listed: frozenset[str]) -> Test:
    lineage = [fact, *above]
    in_encounters = (member for member in lineage if chart.resolve(member.encounter) or member.source in listed)
    specimen = next((member.specimen for member in lineage if member.specimen), None)
    specimens = specimens_of(chart, specimen)
    results = [member for member in lineage if member.kind is not Kind.ORDER] or lineage
    resembled = (member.answer for member in above if member.concept == SAMPLE_PANEL)
    collection, material = collection_of(chart, fact, above), _material(lineage, specimens)
    return Test(
        fact,
        root=results[-1].source,
        collection=collection,
        specimen=specimen,
        encounter=next((found for member in in_encounters if (found := encounter_of(chart, member))), None),
        within=frozenset({*(member.concept for member in above), *resembled}),
        material=material,
        method=_method(chart, specimens, collection) if material == "urine" else None,
    )


def _method(chart: Chart, specimens: list[Fact], collection: Collection) -> str | None:
    """Return how urine was collected, by its specimen or else by a result of the same time that says so."""
    stated = [found for found in specimens if found.concept == "collection"]
    if not stated and collection.time is not None:
        near = chart.around("collection", collection.time - ONE_VOID, collection.time + ONE_VOID)
        stated = [found for found in near if found.kind is Kind.RESULT and found.time is not None]
    methods = {found.answer for found in stated}
    return methods.pop() if len(methods) == 1 else None


def microbiology(chart: Chart) -> list[Test]:
    """Return every culture, stain and PCR but screening swabs, since carrying an organism is not an infection."""
    tests = traced(chart, chart.facts_of(_MICROBIOLOGY))
    return [test for test in tests if not test.is_screening]
