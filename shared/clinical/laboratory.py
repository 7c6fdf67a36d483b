"""Laboratory tests, each with what it inherits from its specimen and from the reports, panels and orders above it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from shared.chart.chart import REFERENCES, Chart
from shared.chart.facts import NOTHING_GREW, Fact, Kind
from shared.chart.time import first_given, soonest
from shared.clinical.stays import encounter_of

NO_GROWTH = "no-growth"

CULTURES = ("urine-culture", "blood-culture", "csf-culture", "sterile-culture", "culture")
STAINS = ("gram-stain", "csf-gram-stain")
PCRS = ("bacterial-pcr", "csf-bacterial-pcr")
BACTERIOLOGY = (*CULTURES, *STAINS, *PCRS, "isolate", "colony-count", "growth-mentioned", "bacteria-mentioned")
_MICROBIOLOGY = (*BACTERIOLOGY, "other-microbiology", "hsv-pcr", "screening-swab")
MICROBIOLOGY_CONCEPTS = (*_MICROBIOLOGY, "commensal", "specimen", "encounter", REFERENCES)

_MATERIALS = {"urine-culture": "urine", "blood-culture": "blood"} | dict.fromkeys(
    ("csf-culture", "csf-gram-stain", "csf-bacterial-pcr"), "csf"
)
_CONTEXTS = frozenset({*_MATERIALS, *CULTURES, "urinalysis", "screening-swab"})


@dataclass(frozen=True)
class Test:
    """A result or an order."""

    fact: Fact
    root: str
    collected: float | None
    specimen: str | None
    encounter: Fact | None
    within: frozenset[str | None]
    """The concepts of all that is above it."""
    materials: frozenset[str | None]
    """Of its specimen, and of any that this was taken from."""

    @property
    def reported(self) -> bool:
        fact = self.fact
        return fact.problem is not None or fact.low is not None or fact.answer not in (None, "not-done")

    @property
    def material(self) -> str | None:
        named = (_MATERIALS.get(concept or "") for concept in (self.fact.concept, *sorted(self.within, key=str)))
        return next(filter(None, (*named, *sorted(self.materials, key=str))), None)

    @property
    def shows_organisms(self) -> bool:
        """A word such as "positive" under an unknown code counts only within a culture."""
        in_context = self.fact.concept != "growth-mentioned" or not self.within.isdisjoint(CULTURES)
        return in_context and is_positive(self.fact)


def is_positive(fact: Fact) -> bool:
    return fact.concept in BACTERIOLOGY and fact.answer not in NOTHING_GREW


def _lineage(chart: Chart, fact: Fact, holders: dict[str, list[Fact]]) -> list[Fact]:
    """The fact, then the panels, reports and orders above it."""
    line = [fact]
    for member in line:
        above = [*holders.get(member.source, ()), *(up for ref in member.part_of for up in chart.resolve(ref))]
        above += [o for o in chart.resolve(member.source) if o.concept in _CONTEXTS]
        line += [other for other in dict.fromkeys(above) if other not in line]
    return line


def traced(chart: Chart, concepts: Iterable[str], panels: Collection[str]) -> list[Test]:
    """`panels` are the concepts of the reports and panels that may list these tests as their members."""
    holders = defaultdict(list)
    for concept in panels:
        for fact in chart.facts(concept):
            for part in fact.parts:
                holders[part].append(fact)
    tests = []
    for fact in (fact for concept in concepts for fact in chart.facts(concept)):
        line = _lineage(chart, fact, holders)
        specimen = next((member.specimen for member in line if member.specimen), None)
        specimens = [found for found in chart.follow([specimen or ""], upwards=True) if found.concept == "specimen"]
        results = [member for member in line if member.kind is not Kind.ORDER] or line
        encounter = next((found for member in line if (found := encounter_of(chart, member))), None)
        times = [*(found.time for found in specimens), soonest(*(member.time for member in results))]
        times += [soonest(*(member.time for member in line)), encounter.time if encounter else None, fact.noted]
        within, materials = frozenset(m.concept for m in line[1:]), frozenset(found.answer for found in specimens)
        tests.append(Test(fact, results[-1].source, first_given(*times), specimen, encounter, within, materials))
    return tests


def microbiology(chart: Chart) -> list[Test]:
    """Every culture, stain and PCR, but for screening swabs: carrying an organism is no infection."""

    def compute() -> list[Test]:
        tests = traced(chart, _MICROBIOLOGY, _MICROBIOLOGY)
        return [test for test in tests if "screening-swab" not in (test.fact.concept, *test.within)]

    return chart.remember("microbiology", MICROBIOLOGY_CONCEPTS, compute)
