"""This module chooses the number by which a patient is shown or sent. It has no say in who a patient is.

A number that the state, a bank or an insurer gave to a person invites fraud, and finds nobody in the EHR.
"""

import re
from collections.abc import Collection, Sequence

from febris.shared.chart.facts import ISSUER, Record, identifier_in, is_derived, name_for

_PRIVATE_TYPES = re.compile(
    r"SSN?|SB|TAX|PEN|MC"  # social security, tax, pension and Medicare
    r"|PPN|DL|CZ|PRC|WP|BCT|NI|NN[A-Z]{3}"  # passports, driving licences, permits and national identity
    r"|BA|BC|AM|DI|DS|MS|VS"  # bank accounts and cards
)
"""These are codes of HL7 table 0203, which FHIR uses too."""

_PRIVATE_OIDS = re.compile(r"2\.16\.840\.1\.113883\.4\.(?:[1-4]|330)(?:\.|$)")
"""Under this root, 1 is for social security, 2 and 4 for tax, 3 for driving licences and 330 for passports."""

_PRIVATE_WORDS = re.compile(
    r"(?<![a-z])(?:ss[na]?|sin|nino|i?tin|dl|dmv|ppn|tax(?:payer)?(?:id)?)(?![a-z])"
    r"|social.?(?:security|insurance)|national.?(?:insurance|id)|passport|driv(?:er|ing).{0,4}licen[cs]e|(?:credit|bank).?card"
)
_SOCIAL_SECURITY_FORM = re.compile(r"\d{3}[- ]\d{2}[- ]\d{4}")
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")


def _names_a_private_number(text: str) -> bool:
    words = _WORD_BOUNDARY.sub(" ", text).lower()
    return bool(_PRIVATE_OIDS.search(text) or _PRIVATE_WORDS.search(words))


def is_private_type(codes: Collection[str], words: Collection[str]) -> bool:
    """Tell whether an identifier's type, by its codes or its words, is a social security number or the like."""
    return any(_PRIVATE_TYPES.fullmatch(code.upper()) for code in codes) or any(map(_names_a_private_number, words))


def public_identifiers(names: Collection[str], private: Collection[str] = ()) -> list[str]:
    """Return those of these identifiers that neither their system, their form nor `private` rules out."""
    identifiers = {name: identifier for name in names if (identifier := identifier_in(name))}
    # One value can stand under several systems, and one private system is enough to rule it out.
    withheld = {*private, *(value for system, value in identifiers.values() if _names_a_private_number(system))}
    public = ((name, value) for name, (_, value) in identifiers.items() if value not in withheld)
    return [name for name, value in public if not _SOCIAL_SECURITY_FORM.fullmatch(value)]


def looks_private(text: str) -> bool:
    """Tell whether a text has something in the form of a social security number."""
    return bool(_SOCIAL_SECURITY_FORM.search(text))


def first_public_number(names: Collection[str], private: Collection[str] = ()) -> str | None:
    """Return the value of the first of these identifiers that is public."""
    return next((found[1] for name in public_identifiers(names, private) if (found := identifier_in(name))), None)


def preferred_identifier(names: Sequence[str], private: Collection[str]) -> str | None:
    """Return the identifier to name a patient by: a public one if any is, and by choice an unlisted issuer's."""
    if len(names) > 1:
        names = public_identifiers(names, private) or names
    return next((name for name in names if ISSUER in name), names[0] if names else None)


def shown_name(key: str, patient: Record | None) -> str:
    """Return what a page calls a patient: their record number, or else the id that the EHR gave them."""
    names, private = (patient.identifiers, patient.private_numbers) if patient else ((), ())
    # The id goes through the same test, since some senders make it from the social security number.
    own_id = [] if is_derived(key) else [name_for("Patient", "", key.removeprefix("Patient/"))]
    return first_public_number([*names, *own_id], private) or "no number"
