"""This module follows the references between a chart's microbiology results, whichever way they point."""

import re
from collections import defaultdict
from collections.abc import Iterable

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import (
    RESISTANCE_MARKER,
    SAMPLE_PANEL,
    SUSCEPTIBILITY,
    UNKNOWN_RESULT,
    UNKNOWN_SUSCEPTIBILITY,
    Fact,
    Kind,
    type_of,
)
from febris.shared.chart.index import container_of
from febris.shared.chart.versions import winning_version
from febris.shared.clinical.laboratory import BACTERIOLOGY, CULTURES
from febris.shared.clinical.sifting import unknown_results_like

SUSCEPTIBILITIES = (SUSCEPTIBILITY, UNKNOWN_SUSCEPTIBILITY)
CULTURE_RESULTS = (*CULTURES, "isolate", "colony-count")
"""A result of these concepts says what a culture grew, as a stain or a PCR does not."""
RESULT_CONCEPTS = (*BACTERIOLOGY, *SUSCEPTIBILITIES, RESISTANCE_MARKER, SAMPLE_PANEL, "screening-swab")

_DETECTS_WITHOUT_CULTURE = re.compile(r"\b(antigen|ag|toxin|pcr|naat?|nucleic|probe|dna|rna)\b", re.IGNORECASE)
_RESULT_TYPES = ("Observation", "DiagnosticReport")


def unknown_cultures(chart: Chart) -> tuple[Fact, ...]:
    """Return the results whose code is unknown, but whose name is that of a culture, an organism or a count."""
    return tuple(unknown_results_like(chart, CULTURE_RESULTS))


def is_a_rapid_test(fact: Fact) -> bool:
    """Return whether a result with an unknown code is named as a test for an organism's antigen or genes."""
    return fact.concept == UNKNOWN_RESULT and _DETECTS_WITHOUT_CULTURE.search(fact.name) is not None


def is_susceptibility(fact: Fact) -> bool:
    """Return whether a fact is the result for one drug, and not the order or the panel of several."""
    is_for_a_drug = bool(fact.name) or (not fact.parts and bool(fact.answer or fact.problem))
    return fact.concept in SUSCEPTIBILITIES and fact.kind is not Kind.ORDER and is_for_a_drug


class ResultTree:
    """A ResultTree knows which reports, panels and results each result stands under.

    A result stands under whatever lists it, and under whatever it is derived from. Each node is a resource.
    """

    def __init__(self, chart: Chart, results: Iterable[Fact]) -> None:
        self._chart = chart
        self.parents: dict[str, set[str]] = defaultdict(set)
        self.children: dict[str, set[str]] = defaultdict(set)
        self.lacks_a_member: set[str] = set()
        """Each of these lists a result that has not arrived."""
        self.lacks_its_origin: set[str] = set()
        """Each of these is derived from a result that has not arrived."""
        self.nodes = list(dict.fromkeys(fact.source for fact in results))
        seen = set(self.nodes)
        for node in self.nodes:  # The list grows, since a panel that no model reads may lie between two results.
            linked = [*self._link_members(node), *self._link_origins(node)]
            self.nodes += [other for other in dict.fromkeys(linked) if other not in seen]
            seen.update(linked)
        self._levels: dict[str, list[set[str]]] = {}

    def _link_members(self, node: str) -> list[str]:
        references = {part for fact in self._chart.resolve(node) for part in fact.parts}
        if not references and (versions := self._chart.versions_of(node)):
            references.update(winning_version(versions).lists)
        members = self._nodes_at(references, node, self.lacks_a_member)
        for member in members:
            self._link(node, member)
        return members

    def _link_origins(self, node: str) -> list[str]:
        references = {origin for fact in self._chart.resolve(node) for origin in fact.part_of}
        origins = self._nodes_at(references, node, self.lacks_its_origin)
        for origin in origins:
            self._link(origin, node)
        return origins

    def _nodes_at(self, references: set[str], node: str, lacking: set[str]) -> list[str]:
        """Return the results that a node's references lead to, and add it to `lacking` if one has never come."""
        found = []
        for reference in sorted(references):
            if facts := self._chart.resolve(reference):
                found += [fact.source for fact in facts if fact.kind in (Kind.RESULT, Kind.REPORT)]
            elif type_of(container_of(reference)) in _RESULT_TYPES:
                if self._chart.has(reference):
                    found.append(reference)
                elif not any(map(self._chart.is_own, self._chart.versions_of(reference))):
                    lacking.add(node)
        return [other for other in found if other != node]

    def _link(self, parent: str, child: str) -> None:
        self.parents[child].add(parent)
        self.children[parent].add(child)

    def levels(self, node: str) -> list[set[str]]:
        """Return the node itself, then its parents, then theirs and so on. None comes twice, even in a cycle."""
        if node not in self._levels:
            levels, seen = [{node}], {node}
            while above := {parent for each in levels[-1] for parent in self.parents[each]} - seen:
                # A report may list a drug's result beside its organism, which is then the nearer of the two.
                nearest = above - {parent for each in above for parent in self.parents[each]} or above
                levels.append(nearest)
                seen |= nearest
            self._levels[node] = levels
        return self._levels[node]

    def lineage(self, node: str) -> set[str]:
        """Return the node and all that it stands under."""
        return set().union(*self.levels(node))

    def are_in_line(self, one: str, other: str) -> bool:
        """Return whether two nodes are the same, or one stands under the other."""
        return one in self.lineage(other) or other in self.lineage(one)

    def are_siblings(self, one: str, other: str) -> bool:
        """Return whether two nodes stand directly under the same one."""
        return not self.parents[one].isdisjoint(self.parents[other])
