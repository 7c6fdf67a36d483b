"""Reading what the drug tables are derived from: RxNorm's concepts and packages, and SNOMED CT's names."""

import csv
import gzip
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from vocabulary.organisms import read_names

# Each of these leads from a product or a brand towards its ingredients.
_TOWARDS_INGREDIENTS = frozenset(
    {"has_ingredient", "has_ingredients", "has_part", "consists_of", "contains", "form_of", "tradename_of"}
)
_SYNONYMS = frozenset({"SY", "TMSY", "PSN", "ET"})
_DOSE_FORMS = frozenset({"DF", "DFG"})


class RxConcept(NamedTuple):
    name: str
    term_type: str = ""
    """Such as IN for an ingredient and BN for a brand. Empty where the source does not say."""
    ingredients: tuple[str, ...] = ()
    brand: str = ""


@dataclass
class Release:
    concepts: dict[str, RxConcept] = field(default_factory=dict)
    packages: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The RxNorm codes of each 11-digit NDC."""
    snomed: dict[str, str] = field(default_factory=dict)
    """Each code's fully specified name."""


def _brand_in(name: str) -> str:
    found = re.search(r"\[([^]]+)\]$", name)
    return found[1] if found else ""


def _read_row(row: Mapping[str, str], release: Release) -> None:
    """A flat table is known by its columns. The first row that describes a code stands."""
    if not row.get("rxcui", "0").isdigit():  # an export may write a missing code as NA
        return
    if "ndc11" in row:
        release.packages[row["ndc11"]].add(row["rxcui"])
    elif "rxcui" in row:
        ingredients = tuple(filter(None, row["ingredients"].split("|")))
        release.concepts.setdefault(row["rxcui"], RxConcept(row["name"], row["tty"], ingredients, row["brand"]))
    elif "rxnorm" in row:
        release.concepts.setdefault(row["rxnorm"], RxConcept(row["name"], brand=_brand_in(row["name"])))
    elif "code" in row:
        release.snomed.setdefault(row["code"], row["name"])
    else:
        raise ValueError(f"A table with the columns {', '.join(row)} is of no known kind.")


def _rrf_rows(path: Path) -> Iterator[list[str]]:
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            yield line.split("|")


def _reachable(code: str, links: Mapping[str, set[str]]) -> set[str]:
    found, waiting = {code}, [code]
    while waiting:
        further = links.get(waiting.pop(), set()) - found
        found |= further
        waiting += further
    return found


def _read_rrf(folder: Path, release: Release) -> None:
    named: dict[str, tuple[str, str]] = {}
    for row in _rrf_rows(folder / "RXNCONSO.RRF"):
        code, source, term_type, name = row[0], row[11], row[12], row[14]
        if source == "RXNORM" and term_type not in _SYNONYMS | _DOSE_FORMS:
            named[code] = name, term_type
    links = defaultdict(set)
    for row in _rrf_rows(folder / "RXNREL.RRF"):
        target, subject, relation, source = row[0], row[4], row[7], row[10]
        # A brand's own link is left out of a branded product's path, since one brand can cover several drugs.
        to_brand = named.get(target, ("", ""))[1] == "BN"
        if source == "RXNORM" and relation in _TOWARDS_INGREDIENTS and not to_brand:
            links[subject].add(target)
    ingredient_names = {code: name for code, (name, term_type) in named.items() if term_type == "IN"}
    for code, (name, term_type) in named.items():
        ingredients = sorted(ingredient_names[each] for each in _reachable(code, links) if each in ingredient_names)
        if ingredients:  # with none, it would pass for irrelevant
            brand = name if term_type == "BN" else _brand_in(name)
            release.concepts.setdefault(code, RxConcept(name, term_type, tuple(ingredients), brand))
    for row in _rrf_rows(folder / "RXNSAT.RRF"):
        code, attribute, source, value = row[0], row[8], row[9], row[10]
        if (attribute, source) == ("NDC", "RXNORM"):
            release.packages[value].add(code)


def _read_folder(folder: Path, release: Release) -> None:
    if rrf := next(folder.rglob("RXNCONSO.RRF"), None):
        _read_rrf(rrf.parent, release)
    else:
        release.snomed |= read_names(folder)


def read_release(paths: Iterable[Path]) -> Release:
    """Each path is the folder of an RxNorm or a SNOMED CT release, or a CSV file, which may be gzipped."""
    release = Release()
    for path in paths:
        if path.is_dir():
            _read_folder(path, release)
            continue
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig", newline="") as lines:
            for row in csv.DictReader(lines):
                _read_row(row, release)
    return release
