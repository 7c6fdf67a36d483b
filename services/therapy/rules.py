"""This module reads the rules in `data/`, and says which of them apply to an organism and a drug."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from febris.shared.clinical.antibiotic_classes import class_of
from febris.shared.clinical.cultures import CulturedIsolate
from febris.shared.config.files import read_toml

Names = tuple[str, ...]


class Circumstance(StrEnum):
    """A Circumstance says where an infection is, or what is known of its kind. Rules depend on it."""

    URINE = "urine"
    BLOOD = "blood"
    CSF = "csf"
    OTHER = "other"
    UNKNOWN = "unknown"
    FEVER = "fever"
    FEVER_UNKNOWN = "fever-unknown"
    SEPSIS = "sepsis"
    GENITAL = "genital"
    YOUNG_INFANT = "young-infant"
    UNCOMPLICATED = "uncomplicated"
    MENINGITIS = "meningitis"


Site = frozenset[Circumstance]
"""A Site is all the circumstances of one culture: its material, and what the chart shows of the illness."""


class Row(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A Row is one rule. It is for every organism and circumstance, unless it names some."""

    source: str
    organisms: Names = ()
    except_organisms: Names = ()
    where: tuple[Circumstance, ...] = ()
    unless: tuple[Circumstance, ...] = ()

    def is_for(self, isolate: CulturedIsolate, site: Site) -> bool:
        """Say whether the rule is about this organism at this site."""
        is_of_organism = not self.organisms or is_among(isolate, self.organisms)
        is_of_site = (not self.where or not site.isdisjoint(self.where)) and site.isdisjoint(self.unless)
        return is_of_organism and is_of_site and not is_among(isolate, self.except_organisms)


class Limit(Row, frozen=True, kw_only=True):
    """A Limit says that some drugs fail, or are doubtful, whatever the laboratory reports."""

    says: str
    drugs: Names = ()
    except_drugs: Names = ()
    except_parenteral: Names = ()
    routes: tuple[Literal["enteral", "parenteral", "unknown"], ...] = ()
    marker: str | None = None
    resistant_to: Names = ()
    mic_over: float | None = None
    unless_mic_at_most: float | None = None
    doubtful: bool = False

    def names(self, drug: str, route: str | None) -> bool:
        """Say whether the rule is about this drug, given by this route."""
        if is_one_of(drug, self.except_drugs) or (route == "parenteral" and drug in self.except_parenteral):
            return False
        is_of_route = not self.routes or (route or "unknown") in self.routes
        return is_of_route and (not self.drugs or is_one_of(drug, self.drugs))


class Surrogate(Row, frozen=True, kw_only=True):
    """A Surrogate says that some results of the tested drugs hold for the predicted ones too."""

    tested: Names
    predicts: Names
    carries: tuple[Literal["susceptible", "resistant"], ...]


class Length(Row, frozen=True, kw_only=True):
    """A Length says after how many days a course that has ended is taken to be complete."""

    days: int
    drugs: Names = ()


class Tier(Struct, frozen=True, forbid_unknown_fields=True):
    """A Tier holds drugs that are about as broad as one another."""

    drugs: Names
    source: str


class LowCounts(Struct, frozen=True, forbid_unknown_fields=True):
    """LowCounts gives, for each way of collecting urine, the CFU/mL under which growth may be contamination."""

    aspirate: float
    catheter: float
    otherwise: float
    source: str


class Rules(Struct, frozen=True, forbid_unknown_fields=True):
    """Rules is all that the files in `data/` hold."""

    organisms: dict[str, Names]
    drugs: dict[str, Names]
    resistance: tuple[Limit, ...]
    reach: tuple[Limit, ...]
    surrogates: tuple[Surrogate, ...]
    spectrum: tuple[Tier, ...]
    lengths: tuple[Length, ...]
    low_counts: LowCounts


@cache
def rules() -> Rules:
    """Return the rules, which are read once."""
    tables: dict[str, Any] = {}
    for path in sorted(Path(__file__).with_name("data").glob("*.toml")):
        tables |= read_toml(path)
    return msgspec.convert(tables, Rules)


def spelt_out(names: Iterable[str], groups: Mapping[str, Names]) -> frozenset[str]:
    """Return the names, with each group's name replaced by its members."""
    return frozenset(
        member for name in names for member in (spelt_out(groups[name], groups) if name in groups else [name])
    )


@cache
def _drugs(names: Names) -> frozenset[str]:
    return spelt_out(names, rules().drugs)


@cache
def _organisms(names: Names) -> frozenset[str]:
    return spelt_out(names, rules().organisms)


def is_one_of(drug: str, names: Names) -> bool:
    """Say whether a drug is named, by itself, in a group or by its class."""
    members = _drugs(names)
    return drug in members or f"class:{class_of(drug)}" in members


def is_among(isolate: CulturedIsolate, names: Names) -> bool:
    """Say whether an organism is named, by its species, its genus or its group."""
    words = isolate.name.split()
    own = {isolate.name, " ".join(words[:1]), " ".join(words[:2]), f"group:{isolate.group}"}
    return not own.isdisjoint(_organisms(names))


def is_identified(isolate: CulturedIsolate) -> bool:
    """Say whether an isolate is a named bacterium that does not live on the skin, and not merely a description."""
    return isolate.is_pathogen and isolate.is_identified


def breadth_of(drug: str) -> int:
    """Return a drug's place in the order of spectrum, in which 0 is the narrowest."""
    tiers = rules().spectrum
    return next((place for place, tier in enumerate(tiers) if is_one_of(drug, tier.drugs)), len(tiers))
