"""This module says which organisms a description such as "Gram-negative rods" fits.

The table is model-labelled, with no clinical review.
"""

_GRAM_NEGATIVE = ("e-coli", "other-gram-negative")
_GRAM_NEGATIVE_COCCI = ("Neisseria", "Moraxella", "Branhamella", "Veillonella")
_IN_CHAINS = ("Streptococcus", "Enterococcus")
_IN_PAIRS = (*_IN_CHAINS, "Gram-positive cocci in chains")
_GRAM_POSITIVE_COCCI = ("Staphylococcus", *_IN_PAIRS, "Micrococcus", "Aerococcus", "Gram-positive diplococci")
_GRAM_POSITIVE_RODS = (
    *("Listeria", "Corynebacterium", "Diphtheroids", "Bacillus", "Cutibacterium", "Propionibacterium"),
    *("Lactobacillus", "Clostridium", "Actinomyces"),
)
_COAGULASE_NEGATIVE = (
    "epidermidis hominis capitis haemolyticus warneri caprae cohnii simulans saprophyticus lugdunensis"
)

MAY_BE: dict[str, tuple[str, ...]] = {
    "Gram-positive cocci in chains": _IN_CHAINS,
    "Gram-positive diplococci": _IN_PAIRS,
    "Gram-positive cocci": _GRAM_POSITIVE_COCCI,
    "Gram-positive rods": _GRAM_POSITIVE_RODS,
    "Gram-positive bacteria": (
        "gram-positive",
        *_GRAM_POSITIVE_COCCI,
        "Diphtheroids",
        "Gram-positive cocci",
        "Gram-positive rods",
    ),
    "Coagulase-negative Staphylococcus": tuple(f"Staphylococcus {species}" for species in _COAGULASE_NEGATIVE.split()),
    "Diphtheroids": ("Corynebacterium", "Cutibacterium", "Propionibacterium"),
    "Gram-negative diplococci": _GRAM_NEGATIVE_COCCI,
    "Gram-negative rods": (*_GRAM_NEGATIVE, "Coliforms"),
    "Gram-negative bacteria": (*_GRAM_NEGATIVE, "Coliforms", "Gram-negative rods", "Gram-negative diplococci"),
    "Coliforms": _GRAM_NEGATIVE,
    "Acid-fast bacilli": ("Mycobacterium",),
    "Cocci": (*_GRAM_POSITIVE_COCCI, *_GRAM_NEGATIVE_COCCI),
    "Bacilli": _GRAM_NEGATIVE,
    "Yeast": ("fungus",),
    "Fungus": ("fungus", "Yeast"),
}
"""Each description fits these groups, genera, species and closer descriptions."""

_NEVER = dict.fromkeys(("Gram-negative rods", "Coliforms", "Bacilli"), ("Neisseria", "Veillonella"))
"""Each description does not fit these genera, although it fits their group."""


def is_a_description(name: str) -> bool:
    """Return whether a name only describes an organism, and does not give even its genus."""
    return name in MAY_BE and name != "Coagulase-negative Staphylococcus"


def describes(vague: str, name: str, group: str) -> bool:
    """Return whether `vague` is a less exact word for the organism of this name and group.

    A genus describes its species, as "Klebsiella" does Klebsiella oxytoca.
    """
    words = name.split()
    if vague == name or any(genus in words for genus in _NEVER.get(vague, ())):
        return False
    known_as = {name, *words} if name in MAY_BE else {name, *words, group}
    return vague in words or not known_as.isdisjoint(MAY_BE.get(vague, ()))
