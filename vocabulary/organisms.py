"""Derives SNOMED CT's bacteria, fungi and viruses, and the species of each genus, from the names in a release.

    python -m vocabulary.organisms RELEASE

The free releases have no is-a links, so each organism is sorted by the genus in its name. The genera and their groups
are in `services/ingest/terminology/data/organism_names.toml`. Parasites, animals and plants get no meaning.
"""

import argparse
import csv
import gzip
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from services.ingest.terminology.codes import DERIVED
from services.ingest.terminology.cultures.organisms import MIXED, SPECIES_LIST, OrganismNames
from services.ingest.terminology.table_writing import Meaning, write_table

NOTICE = (
    "Derived by `python -m vocabulary.organisms`. Do not edit. Model-labelled, with no clinical review.",
    "Has content from the SNOMED CT Global Patient Set, (c) SNOMED International, under the licence CC BY 4.0.",
)

ADDITIONS = {
    "243230001": "Aerococcus urinae",
    "78803006": "Aerococcus viridans",
    "83512007": "Bacillus subtilis",
    "55247009": "Bacteroides fragilis",
    "3265006": "Candida",
    "53326005": "Candida albicans",
    "444877006": "Candida glabrata",
    "61302002": "Candida parapsilosis",
    "47885008": "Candida tropicalis",
    "6265002": "Citrobacter freundii",
    "114264004": "Citrobacter koseri",
    "8331005": "Clostridium perfringens",
    "116197008": "Coagulase-negative Staphylococcus",
    "58683007": "Enterobacter",
    "14385002": "Enterobacter cloacae",
    "409800005": "Escherichia coli",
    "81325006": "Gram-negative bacteria",
    "87172008": "Gram-negative rods",
    "8745002": "Gram-positive bacteria",
    "59206002": "Gram-positive cocci",
    "83514008": "Gram-positive rods",
    "51593004": "Haemophilus parainfluenzae",
    "76694001": "Hafnia alvei",
    "62592009": "Klebsiella aerogenes",
    "48299003": "Micrococcus luteus",
    "24226003": "Moraxella catarrhalis",
    "243301005": "Morganella morganii",
    "115015008": "Pantoea agglomerans",
    "50517009": "Proteus",
    "73457008": "Proteus mirabilis",
    "45298005": "Proteus penneri",
    "45834001": "Proteus vulgaris",
    "14196002": "Providencia rettgeri",
    "1445008": "Providencia stuartii",
    "52499004": "Pseudomonas aeruginosa",
    "68608003": "Pseudomonas putida",
    "33522002": "Serratia marcescens",
    "60875001": "Staphylococcus epidermidis",
    "83452006": "Staphylococcus haemolyticus",
    "113973008": "Staphylococcus saprophyticus",
    "113697002": "Stenotrophomonas maltophilia",
    "62093005": "Yeast",
}
"""Common isolates that the free releases leave out. A release that has one of these codes overrules its name here."""

_FULLY_SPECIFIED_NAME = "900000000000003001"
_TAG = " (organism)"
_VIRUS = re.compile(r"virus\b|viridae\b|^mumps\b|\binfluenza [abc]\b", re.IGNORECASE)
_EXCLUSION = re.compile(r",? (?:not|other than) .*")
"""In "Mycoplasma species, not Mycoplasma pneumoniae", the second name is the one that the code does not mean."""


def organisms_of(names: Mapping[str, str]) -> dict[str, str]:
    """The name of each organism among the fully specified names of a release."""
    return ADDITIONS | {code: name.removesuffix(_TAG) for code, name in names.items() if name.endswith(_TAG)}


def meaning_of(name: str, known: OrganismNames) -> Meaning | None:
    name = _EXCLUSION.sub("", name)
    if _VIRUS.search(name):
        return Meaning(("virus",), re.split(r",| (?:genotype|subtype|clade) ", name.removeprefix("Genus "))[0])
    mentions = known.find(name)
    if not mentions or mentions[0].organism.group == MIXED or name.endswith(" breed"):
        return None
    organism = mentions[0].organism
    flora = ("flora:commensal",) if organism.is_commensal else ()
    return Meaning((f"organism:{organism.group}", *flora), organism.name)


def species_list(organisms: Mapping[str, str]) -> str:
    """Each line has a genus of our table, and then those of its species that the release names."""
    genera = OrganismNames("").groups
    species = defaultdict(set)
    for name in organisms.values():
        genus, _, rest = name.partition(" ")
        if genus in genera and rest.isalpha() and rest.islower() and rest not in ("species", "serotype"):
            species[genus].add(rest)
    lines = [" ".join([genus, *sorted(species[genus])]) for genus in sorted(species)]
    return "\n".join([*(f"# {line}" for line in NOTICE), *lines]) + "\n"


def derive(names: Mapping[str, str], folder: Path) -> None:
    organisms = organisms_of(names)
    species = species_list(organisms)
    known = OrganismNames(species)
    meanings = {code: meaning for code, name in organisms.items() if (meaning := meaning_of(name, known))}
    write_table(folder / "snomed_organisms.tsv", NOTICE, meanings)
    (folder / SPECIES_LIST.name).write_text(species, encoding="utf-8")


def read_names(release: Path) -> dict[str, str]:
    """The fully specified name of each code, from an RF2 folder or from a table with the columns code and name."""
    if not release.is_dir():
        with (gzip.open if release.suffix == ".gz" else open)(release, "rt", encoding="utf-8") as lines:
            return {row["code"]: row["name"] for row in csv.DictReader(lines)}
    names = {}
    for path in sorted(release.rglob("sct2_Description_*Snapshot*")):
        with path.open(encoding="utf-8", newline="") as lines:
            for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
                if row["active"] == "1" and row["typeId"] == _FULLY_SPECIFIED_NAME:
                    names[row["conceptId"]] = row["term"]
    if not names:
        raise SystemExit(f"{release} holds no RF2 snapshot of descriptions (sct2_Description_Snapshot*).")
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description="Derive the table of organisms from a release of SNOMED CT.")
    parser.add_argument("release", type=Path, help="an RF2 folder, or a table with the columns code and name")
    parser.add_argument("--out", type=Path, default=DERIVED, help="the folder to write to")
    arguments = parser.parse_args()
    derive(read_names(arguments.release), arguments.out)


if __name__ == "__main__":
    main()
