"""Numbers the revisions of an assessment as its versions, and names the cards that they are shown on."""

from collections.abc import Collection
from enum import StrEnum
from uuid import UUID, uuid5

import msgspec
from msgspec.structs import replace

from febris.services.publish.delivery import shows_new_danger
from febris.shared.modelling.assessment import Assessment, Revision
from febris.shared.modelling.model import Card, Urgency
from febris.shared.storage.ports import Rows, State


class CardKind(StrEnum):
    """A CardKind says whether a card is for a view, an order or one drug. It is the last digit of the card's uuid."""

    VIEW = "0"
    ORDER = "1"
    WARNING = "2"


_WARNING_STEM = 18
"""A warning card's uuid begins with so many characters of its assessment's id, by which its feedback finds that."""


def card_stem(assessment_id: str, first_number: int) -> str:
    """Return all but the last digit of the uuids of the cards that began at one version of an assessment."""
    return str(uuid5(UUID(assessment_id), str(first_number)))[:-1]


def calls_for_card(card: Card, assessment: Assessment, kind: CardKind) -> bool:
    """Tell whether an assessment gets a card of this kind while it is current. Most long-term risks get none."""
    if kind is CardKind.ORDER:
        return assessment.verdict == card.against_bacteria
    return not assessment.horizon or card.urgency_of(assessment) >= Urgency.RAISED


def warning_stem(assessment_id: str) -> str:
    """Return the beginning that the uuids of all an assessment's warning cards share."""
    return assessment_id[:_WARNING_STEM]


def warning_card(assessment_id: str, drug: str, grounds: str) -> str:
    """Return the uuid of the card that warns of one drug on some grounds. A change of verdict does not change it."""
    own = str(uuid5(UUID(assessment_id), f"{drug}\n{grounds}"))
    return warning_stem(assessment_id) + own[_WARNING_STEM:-1] + CardKind.WARNING


class Pointer(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A Pointer says where the log has a version, and what a plot needs of it. It is part of the stored format."""

    offset: int
    """This is in the patient's partition of the assessments topic."""
    as_of: float
    since: int
    millionths: int | None
    """This is the probability, to as many places as are ever published."""

    @property
    def probability(self) -> float | None:
        """Return the main outcome's probability as a fraction, or None if none is given."""
        return None if self.millionths is None else self.millionths / 1e6


class Version(msgspec.Struct, frozen=True, omit_defaults=True):
    """A Version is a revision with its number in the assessment's history. It is part of the stored format."""

    number: int
    revision: Revision = msgspec.field(name="issued")
    since: int = 1
    """The verdict last changed at the version with this number."""
    card_since: int | None = None
    """A new danger last appeared at the version with this number, if one has under this verdict."""
    pointers: tuple[Pointer, ...] = ()
    """Only a current version has these: its own last, after those of the versions that are on no full page yet."""

    def pointer(self, offset: int) -> Pointer:
        """Return the pointer to this version, given its offset in the log."""
        probability = self.revision.probability
        millionths = None if probability is None else round(probability * 1e6)
        return Pointer(offset, self.revision.as_of, self.since, millionths)

    @property
    def first_of_card(self) -> int:
        """Return the number of the version at which the present card began."""
        return self.card_since or self.since

    def card(self, kind: CardKind) -> str:
        """Return a card's uuid. It lasts until the verdict changes or a danger appears, and so does an override."""
        return card_stem(self.revision.id, self.first_of_card) + kind


decode_version = msgspec.msgpack.Decoder(Version).decode


def stored_versions(rows: Rows | State, table: str, keys: Collection[str]) -> dict[str, Version]:
    """Return the version under each of these keys that has one."""
    return {key: decode_version(fields[""]) for key, fields in rows.read(table, keys).items()}


def as_kept(logged: Revision) -> Revision:
    """Return a revision from the log without what only tells of its way there."""
    return replace(logged, received=None, loads={}, is_live_news=False)


def next_version(before: Version | None, revision: Revision) -> Version:
    """Return a revision as the version that follows another, or as the first."""
    if before is None:
        return Version(1, revision)
    number, earlier = before.number + 1, before.revision
    if (earlier.assessment.verdict, earlier.withdrawn) != (revision.assessment.verdict, revision.withdrawn):
        return Version(number, revision, since=number)
    card_since = number if shows_new_danger(revision, earlier) else before.card_since
    return Version(number, revision, before.since, card_since)
