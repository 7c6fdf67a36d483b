"""This module gives every resource in a body one key, and every form of reference to it that same key."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from sys import intern
from urllib.parse import unquote

import msgspec

from febris.services.ingest.fhir.body import BodyEntry, Json
from febris.services.ingest.fhir.datatypes import Identifier, Reference
from febris.services.ingest.fhir.resources import Patient, Resource
from febris.services.ingest.terminology.site import Site
from febris.shared.chart.facts import DERIVED, RECORD_NUMBER, name_for, system_of, type_of

ENTITIES = frozenset({"Patient", "Encounter", "Location", "Medication", "Specimen"})
"""An identifier names a resource of these types. A result's identifier may be its order's, and shared by many."""


ID = r"[^\s/?#]{1,512}"
_LITERAL = re.compile(rf"(?:(https?://\S{{1,512}})/|/)?([A-Z][A-Za-z]{{1,60}}/{ID})(?:/_history/{ID})?/?")
_CONDITIONAL = re.compile(r"(?:https?://\S*/|/)?([A-Z][A-Za-z]{1,60})\?(identifier|_id)=([^&]{1,2048})")
_UUID = re.compile(rb'(?<=")urn:uuid:[^"\\]+')
_DEEPEST_DERIVATION = 20
_LONGEST_CACHED = 600


@lru_cache(maxsize=8192)
def _is_relative(address: str) -> bool:
    """Say whether an address is `Type/id` and no more, as nearly every reference is."""
    found = _LITERAL.fullmatch(address)
    return found is not None and found[2] == address


def digest(content: bytes) -> str:
    """Return 24 hexadecimal digits of the SHA-256 of some content, for use in a derived id."""
    return hashlib.sha256(content).hexdigest()[:24]


def is_patient(name: str) -> bool:
    """Say whether a key or a name is that of a Patient who can hold records, as a merely contained one cannot."""
    return "#" not in name and type_of(name) == "Patient"


def _is_usable(identifier: Identifier) -> bool:
    return 0 < len(identifier.value) <= 512 and len(identifier.system) <= 512


def is_record_number(identifier: Identifier) -> bool:
    """Say whether an identifier's type marks it as a medical record number."""
    return identifier.type.has("mr", "mrn") or "mrn" in identifier.type.text.lower()


def _by_precedence(identifiers: Sequence[Identifier], site: Site) -> list[Identifier]:
    """Return a Patient's usable identifiers, the site's own first, then current ones, then record numbers."""
    own = site.patient_identifier_system
    usable = sorted(
        filter(_is_usable, identifiers), key=lambda i: (i.system != own, i.use == "old", not is_record_number(i))
    )
    if usable and own is None and usable[0].system != RECORD_NUMBER:
        usable.append(Identifier(RECORD_NUMBER, usable[0].value))
    return usable


def names_of(resource_type: str, resource: Resource, site: Site) -> tuple[str, ...]:
    """Return a resource's identifiers as names, a Patient's record number first.

    An identifier with no system is unique to nothing, so only a Patient's counts.
    """
    of_patient = type(resource) is Patient
    identifiers = _by_precedence(resource.identifier, site) if of_patient else resource.identifier
    names = [
        name_for(resource_type, i.system, i.value) for i in identifiers if (i.system or of_patient) and _is_usable(i)
    ]
    return tuple(names if len(names) < 2 else dict.fromkeys(names))


def record_number(value: str, issuer: str, site: Site) -> str:
    """Return the name of a patient whom DICOM or HL7 v2 knows by a number, and perhaps by who issued it."""
    system = system_of(issuer, site.issuers) or site.patient_identifier_system
    return name_for("Patient", system or RECORD_NUMBER, value)


def own_systems(site: Site) -> list[str]:
    """Return the systems of the site's own record numbers."""
    return sorted({site.patient_identifier_system or RECORD_NUMBER, *site.issuers.values()})


def record_numbers(value: str, site: Site) -> list[str]:
    """Return every name that a record number with no issuer may stand for."""
    return [name_for("Patient", system, value) for system in own_systems(site)]


def literal(address: str) -> tuple[str | None, str] | None:
    """Return the base, if it has one, and the `Type/id` of an address, or None if it is no literal reference."""
    found = _LITERAL.fullmatch(address)
    return (found[1], found[2]) if found else None


def base_of(full_url: str) -> str | None:
    """Return the server's base in an absolute fullUrl, or None for any other, such as a `urn:uuid`."""
    found = _LITERAL.fullmatch(full_url) if full_url.startswith("http") else None
    return found[1] if found else None


class References:
    """References resolves the references within one body. `by_url` has the body's resources by their fullUrl."""

    def __init__(self, site: Site, by_url: Mapping[str, tuple[BodyEntry, Resource]]) -> None:
        self._site = site
        self._bases = {base.rstrip("/") for base in site.fhir_bases}
        self._by_url = by_url
        self._derived: dict[int, str] = {}
        self.plain: dict[str, str] = {}
        """These addresses have been seen to stand for themselves. Each is kept as one text for its facts to share."""

    def key_of(self, entry: BodyEntry, resource: Resource, within: tuple[int, ...] = ()) -> str:
        """Return a resource's key, `Type/id`. A missing id is taken from the entry's address, or else derived.

        `within` holds the entries whose keys are being derived, so that a circle of references ends.
        """
        if resource.id and not self._bases:
            return f"{entry.type}/{resource.id}"
        base = base_of(entry.full_url) if self._bases else None
        if resource.id:
            return self._qualified(f"{entry.type}/{resource.id}", base, base)
        for address in (entry.request.url if entry.request else "", entry.full_url):
            if (found := _LITERAL.fullmatch(address)) and found[2].startswith(f"{entry.type}/"):
                return self._qualified(found[2], base, base)
        if id(entry) not in self._derived:
            self._derived[id(entry)] = f"{entry.type}/{DERIVED}{digest(self._identity(entry, resource, within))}"
        return self._derived[id(entry)]

    def _identity(self, entry: BodyEntry, resource: Resource, within: tuple[int, ...]) -> bytes:
        """Return what stays the same when a resource with no id is sent again."""
        if entry.type in ENTITIES and (names := names_of(entry.type, resource, self._site)):
            return names[0].encode()

        def settled(uuid: re.Match[bytes]) -> bytes:
            target = self._by_url.get(uuid[0].decode())
            if target is None or id(target[0]) in within or len(within) >= _DEEPEST_DERIVATION:
                return uuid[0]
            return self.key_of(*target, (*within, id(entry))).encode()

        content = _UUID.sub(settled, _canonical(entry.json))
        # Two patients may be alike in all that was sent of them, and must still not become one.
        return content + entry.full_url.encode() if entry.type == "Patient" else content

    def _qualified(self, key: str, base: str | None, own_base: str | None) -> str:
        """Put another server's base before a key, since Patient 7 of that server is not our Patient 7."""
        ours = base in self._bases if self._bases else own_base in (None, base)
        return key if base is None or ours else f"{base}/{key}"

    def target(self, address: str, expected: str, full_url: str) -> str | None:
        """Return the key or name that an address stands for in an entry with this fullUrl, or None if there is none."""
        if address in self._by_url:
            return self.key_of(*self._by_url[address])
        if not self._bases and len(address) <= _LONGEST_CACHED and _is_relative(address):
            return self.plain.setdefault(address, intern(address))
        if found := _LITERAL.fullmatch(address):
            own_base = base_of(full_url)
            return self._qualified(found[2], found[1] or own_base, own_base)
        if found := _CONDITIONAL.fullmatch(address):
            system, _, value = unquote(found[3]).rpartition("|")
            return f"{found[1]}/{value}" if found[2] == "_id" else name_for(found[1], system, value)
        bare = address.removeprefix("urn:uuid:")
        return f"{expected}/{bare}" if expected and re.fullmatch(ID, bare) else None

    def resolve(self, reference: Reference, expected: str, full_url: str) -> str | None:
        """Return the key or name that a Reference points to, by its address or else by its identifier."""
        expected = reference.type.rpartition("/")[2][:60] if reference.type else expected
        if reference.reference:
            return self.target(reference.reference.strip(), expected, full_url)
        if reference.identifier and _is_usable(reference.identifier):
            return name_for(expected, reference.identifier.system, reference.identifier.value)
        return None


def _canonical(json: Json) -> bytes:
    try:
        return msgspec.json.encode(msgspec.json.decode(json), order="sorted")
    except (msgspec.DecodeError, UnicodeDecodeError):  # a flaw in a field that Febris does not read
        return bytes(json)
