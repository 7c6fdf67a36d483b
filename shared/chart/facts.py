"""This module defines what ingest makes of any input: a Record for each version of a resource, with its Facts.

Both are part of the stored format, by position, so a new field goes last.
"""

from collections.abc import Mapping
from enum import IntEnum, StrEnum

from msgspec import Struct

DIRECTORY = "directory"
"""This holder has the input that names no patient: Locations, Medications and deletes."""

UNREADABLE = "unreadable"
"""A fact has this concept if its codes could not be read."""

UNKNOWN_RESULT, UNKNOWN_DIAGNOSIS = "unmapped-abnormal", "unknown-diagnosis"
"""A record has one of these concepts if it was neither understood nor known to be irrelevant.

A procedure counts as a diagnosis. Where the record's words resemble a concept, the fact's answer names that concept,
which can only raise a doubt.
The values are part of the stored format, and so stay as they are: an unknown result need not be abnormal.
"""

WORDS_FOR = "words for: "
"""A doubt's name begins with this if a note or a reason only mentions the diagnosis or the drug that follows."""

UNREAD_TEST, CRITICAL = "unread-test", "critical"
"""An unknown result that resembles no concept has these answers if its test is known but not read, or is critical."""

SUSCEPTIBILITY, UNKNOWN_SUSCEPTIBILITY = "susceptibility", "unknown-susceptibility"
"""A result has one of these concepts if it says how an isolate responds to a drug that is known, or that is not."""

RESISTANCE_MARKER = "resistance-marker"
"""A result has this concept if it says whether an isolate has a mechanism of resistance, such as an ESBL."""

CULTURE_REMARK = "culture-remark"
"""A culture or a susceptibility has this concept if its note or conclusion has words that were not understood."""

CRITICAL_RESULT = "critical-result"
"""A measurement that Febris reads has this concept too if the laboratory flagged it critical. It names the test."""

REJECTED_SPECIMEN = "rejected-specimen"
"""A specimen has this concept if the laboratory found it unfit to test."""

SAMPLE_PANEL = "sample-panel"
"""A report or panel has this concept if no model reads it, but its name or code tells what material was tested."""

CODED = "coded"
"""A chart keeps a fact under this concept for the sake of its codes, where a trained model reads them."""

LOW, NORMAL, HIGH = 1, 2, 3

NOTHING_GREW = None, "no-growth", "negative", "not-done"
"""These answers of a culture, stain or PCR show no organism."""

DERIVED = "febris-"
"""This starts the id of a resource that came without one. The sender does not know such an id."""


RECORD_NUMBER = "urn:febris:record-number"
"""This stands for the system of a Patient's first identifier, until the site profile names one."""

ISSUER = "urn:febris:issuer:"
"""Followed by an issuer's name, this stands for the system of record numbers that the site profile does not list."""

ORDER_NUMBER, FILLER_NUMBER = "urn:febris:order", "urn:febris:filler-order"
"""These are the systems of HL7 v2's placer and filler order numbers. Results bear the first too."""


class Kind(StrEnum):
    """A Kind says what sort of record states a fact, such as a result, an order or a dose."""

    PATIENT = "patient"
    ENCOUNTER = "encounter"
    LOCATION = "location"
    RESULT = "result"
    REPORT = "report"
    SPECIMEN = "specimen"
    ORDER = "order"
    CONDITION = "condition"
    REASON = "reason"  # why an encounter took place
    INDICATION = "indication"  # why something was ordered
    PROCEDURE = "procedure"
    PRODUCT = "product"
    PRESCRIPTION = "prescription"
    DOSE = "dose"
    STATEMENT = "statement"  # a medicine that the patient is said to take
    DISPENSE = "dispense"  # a supply of medicine that was handed over
    ALLERGY = "allergy"
    OMISSION = "omission"  # a medicine that is said not to have been given, collected or taken


class Status(StrEnum):
    """A Status says whether a fact is provisional, settled, or still going on."""

    PRELIMINARY = "preliminary"
    FINAL = "final"
    ACTIVE = "active"  # still going on: an open encounter, a current problem, a medicine being taken


class Halt(StrEnum):
    """A Halt says why a medicine is not being taken as it was ordered."""

    ON_HOLD = "on-hold"
    STOPPED = "stopped"


class Breakpoint(StrEnum):
    """A Breakpoint says for which infections or which route a laboratory judged a susceptibility.

    "Susceptible" by a urine breakpoint says nothing of blood or CSF, and by a non-meningitis one nothing of CSF.
    """

    URINE = "urine"
    MENINGITIS = "meningitis"
    NON_MENINGITIS = "non-meningitis"
    ORAL = "oral"
    PARENTERAL = "parenteral"


class Pattern(StrEnum):
    """A Pattern says how a medicine is meant to be taken."""

    REGULAR = "regular"
    ONCE = "once"
    AS_NEEDED = "as-needed"
    PROPHYLAXIS = "prophylaxis"


class Dosing(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A Dosing says how a medicine is meant to be taken. A Fact's own times are the widest that its record allows."""

    pattern: Pattern = Pattern.REGULAR
    start: float | None = None
    """This is when it is to begin, if that is later than the Fact's time."""
    until: float | None = None
    """This is when its instructions or its period of validity end."""
    supplied_until: float | None = None
    is_for_home: bool | None = None
    """This says whether it is to be taken at home or given in hospital, where the record's category tells."""
    orders: tuple[str, ...] = ()
    """These are the orders that a dose or a supply was given under."""


class Rank(IntEnum):
    """A Rank says how far a version's status has come. It orders versions that nothing else tells apart."""

    REGISTERED = 0
    PRELIMINARY = 1
    FINAL = 2
    CORRECTED = 3
    RETRACTED = 4


class Step(StrEnum):
    """A Step says what happened, for an HL7 v2 version that reports an event and not the resource's whole state."""

    ADMIT = "admit"
    TRANSFER = "transfer"
    DISCHARGE = "discharge"
    UPDATE = "update"
    STOP = "stop"
    COMPLETE = "complete"
    HOLD = "hold"
    RELEASE = "release"
    LINK = "link"  # says only that two numbers are of one order
    ALIVE = "alive"
    CANCEL_ADMIT = "cancel-admit"
    CANCEL_TRANSFER = "cancel-transfer"
    CANCEL_DISCHARGE = "cancel-discharge"


class Fact(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A Fact is one thing that a resource states, such as a heart rate, a diagnosis or a stay in a unit."""

    source: str
    """This is the resource that states it, such as `Observation/7`. A contained one is `Observation/7#id`."""
    kind: Kind
    concept: str | None = None
    """This says what it is a fact of, such as `crp`. It is None where the terminology knows none of the codes."""
    time: float | None = None
    uncertainty: float = 0.0
    """It may have been this much later than `time`: a day for a date, or an hour as the clocks changed."""
    end: float | None = None
    noted: float | None = None
    """This is when a condition or a medicine was written down, as against when it began."""
    status: Status = Status.FINAL
    codes: tuple[str, ...] = ()
    """These are the codes as sent, each as `system|code`."""
    sent: str = ""
    """This is the value with its unit, as sent."""
    low: float | None = None
    high: float | None = None
    """The value in the concept's unit lies in [low, high]. They differ for `>182` or `3-5`."""
    answer: str | None = None
    """This holds a value that is not a number: a grade, an organism, an antibiotic, `present`, `absent`."""
    problem: str | None = None
    """This says why it is unusable. A model that needs it must say so and give no reassuring verdict."""
    encounter: str | None = None
    specimen: str | None = None
    parts: tuple[str, ...] = ()
    """These refer downwards, to a panel's members, a dose's product, a stay's location or a reason's Condition."""
    part_of: tuple[str, ...] = ()
    """These refer upwards, to a parent encounter or location, or to the test or order that a result came from."""
    level: int = 0
    """This is LOW, NORMAL or HIGH, by the laboratory's own range or flag, and 0 where it gave neither."""
    name: str = ""
    """This is the drug's or the organism's own name, or what the sender called a record that was not understood."""
    material: str | None = None
    """This is `urine`, `csf`, `blood` or `other`, where a test's code or name says what was tested."""
    is_normal: bool = False
    """For an unknown result, this is whether the laboratory says that it is normal or negative."""
    halt: Halt | None = None
    """For a medicine, this is set if it was stopped or put on hold."""
    route: str | None = None
    """For a medicine, this is `enteral` or `parenteral`, where its record says."""
    breakpoint: Breakpoint | None = None
    """For a susceptibility, this is set if the result was judged for one site or route, and holds only there."""
    read_as: str | None = None
    """An unknown result has this if another fact, of this concept, states all that it says.

    A susceptibility shows that something grew, so it comes with an unknown result that keeps a model from reassuring.
    A model that reads the concept named here has understood the result, and can pass over that doubt.
    """
    dosing: Dosing | None = None
    """For an antibiotic or an unidentified medicine, this holds what its record says of how it is taken."""


class Flaw(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A Flaw says that a version has a code that is unknown, or a part that was set aside. No verdict rests on it."""

    mark: int
    """This is a hash of what was reported of the version. It is never 0, and is the same for a resend."""
    name: str = ""
    """This is what the sender called the thing whose code is unknown."""
    resembles: tuple[str, ...] = ()
    """That name resembles these concepts or care settings."""
    may_be_anything: bool = False
    """A code is unknown, and its name neither resembles a concept nor shows it to be irrelevant."""


class Record(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A Record is one version of one resource, with the facts that it states."""

    key: str
    """This names the resource, such as `Observation/7`."""
    holder: str
    """This is the alias of the patient that it came with, or DIRECTORY."""
    digest: str
    """This is a hash of the content as received, so that it outlives a change of mapping."""
    received: float
    position: int = 0
    """This is its place among the entries that were received together."""
    number: int | None = None
    """This is the sender's version number. With `updated` and `issued`, it makes up the version's *stamps*."""
    updated: float | None = None
    issued: float | None = None
    rank: Rank = Rank.FINAL
    known: float | None = None
    """This is when it became known. None means always."""
    time: float | None = None
    """This is when the care that it records took place."""
    end: float | None = None
    culture: bool = False
    """Cultures are read days after collection, and one can yield several results under one identifier."""
    identifiers: tuple[str, ...] = ()
    """These are its other names, each as `Type?identifier=system|value`."""
    code: str = ""
    """This says what was measured or stated. Records that share this and an identifier are versions of one result."""
    replaced_by: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()
    facts: tuple[Fact, ...] = ()
    offset: int = -1
    """This is the log offset of the message that last changed it."""
    step: Step | None = None
    occurred: float | None = None
    """This is when the step took place, as against when it was recorded."""
    via_hl7: bool = False
    """It came in an HL7 v2 message. The same result may also come as FHIR."""
    lists: tuple[str, ...] = ()
    """These are the results of a report or the members of a panel, whether or not a model reads the report itself."""
    belongs_with: tuple[str, ...] | None = None
    """Where it names no patient, it takes the patient of these encounters, specimens or panels. Else it is None."""
    put_to: str | None = None
    """This is the identifier in the address of a conditional PUT that brought it, as a name."""
    repeated: tuple[float, int] | None = None
    """This is the time and position of its last arrival, if it came more than once and only arrival can date it."""
    edition: int = 0
    """This edition of the rules restated it from HL7 v2. What a later edition makes of the same input replaces it."""
    called: str = ""
    """This is the name of an HL7 v2 result that bears its order's code, as each test of a panel may."""
    specimen: str | None = None
    """For a report or a panel, this is the specimen of all that it lists."""
    updated_uncertainty: float = 0.0
    issued_uncertainty: float = 0.0
    occurred_uncertainty: float = 0.0
    """Each of these times may have been this much later: an hour, for one with no zone as the clocks changed."""
    private_numbers: tuple[str, ...] = ()
    """These values of a Patient's identifiers are typed as a social security number or the like, and never shown."""
    is_issued_on_a_date: bool = False
    """Only the day of issue was sent, and `issued` is that day's start."""
    flaw: Flaw | None = None
    person_name: tuple[str, ...] = ()
    """These are a Patient's family, given and further names. Only an ORU's PID-5 may read them."""

    @property
    def retracted(self) -> bool:
        """Return whether this version deletes or cancels the resource, or marks it as entered in error."""
        return self.rank is Rank.RETRACTED

    @property
    def last_arrival(self) -> tuple[float, int]:
        """Return when it was last received, and its position among the entries received then."""
        return self.repeated or (self.received, self.position)

    @property
    def names(self) -> tuple[str, ...]:
        """Return every name, besides its key, under which it must be found."""
        return self.identifiers + self.replaced_by + self.replaces


def name_for(resource_type: str, system: str, value: str) -> str:
    """Return the name by which an identifier refers to a resource, such as `Patient?identifier=urn:mrn|7`."""
    return f"{resource_type}?identifier={system}|{value}"


def system_of(issuer: str, issuers: Mapping[str, str]) -> str | None:
    """Return the system of an issuer's record numbers, or None to take it on trust where the site lists no issuers."""
    foreign = ISSUER + issuer if issuer and issuers else None
    return issuers.get(issuer) or (issuer if ":" in issuer else foreign)


def identifier_in(name: str) -> tuple[str, str] | None:
    """Return the system and value of a name made by `name_for`, or None for a key."""
    _, found, token = name.partition("?identifier=")
    system, _, value = token.partition("|")
    return (system, value) if found else None


def type_of(name: str) -> str:
    """Return the resource type in a key or a name: `Patient` for `Patient/7` or `Patient?identifier=urn:mrn|7`."""
    head, conditional, _ = name.partition("?")
    return head if conditional else name.rpartition("/")[0].rpartition("/")[2]


def is_derived(key: str) -> bool:
    """Return whether Febris made up this key, for a resource that came without an id."""
    return key.rpartition("/")[2].startswith(DERIVED)
