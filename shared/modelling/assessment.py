"""Defines what a model says of a patient. These structures are part of the stored format."""

from enum import StrEnum

from msgspec import Struct

from febris.shared.chart.time import DAY, soonest

INSUFFICIENT_DATA = "insufficient-data"
MEASURED = "measured"
"""This stands in place of a verdict where there are measurements but no risk. It is published as an Observation."""

OWN_SYSTEMS = FHIR_SYSTEM, HL7_SYSTEM = "urn:febris:model", "99FEBRIS"
"""An assessment that is written back as a result is coded in one of these systems."""

RENEWAL = 30 * DAY
"""An assessment with a rolling horizon is issued afresh this long before that horizon runs out."""

_LEAST_BITS = 0.01


def as_percentage(probability: float) -> float:
    """Return a fraction as a percentage to four places, which is never 0 or 100."""
    return min(max(round(100 * probability, 4), 0.0001), 99.9999)


def in_percent(probability: float) -> str:
    """Write a fraction for a reader, as in `12.5%`. It is never 0% or 100%, which no model can claim."""
    if not 0.001 <= probability <= 0.999:
        return "under 0.1%" if probability < 0.5 else "over 99.9%"
    return f"{probability:.1%}"


class Grade(StrEnum):
    """A Grade says where a version's parameters come from: the paper, this hospital's records, or a simulation."""

    PUBLISHED = "published"
    SITE = "site"
    DEMO = "demo"


class Lane(StrEnum):
    """A Lane says whether clinicians get a version's assessments."""

    LIVE = "live"
    SILENT = "silent"  # scored, stored and monitored, but never sent or shown to clinicians


class Mark(StrEnum):
    """A Mark says what has happened to a revision since it was issued: a write to the EHR, feedback or a follow-up."""

    SENDING = "sending"
    SENT = "sent"
    FEEDBACK = "feedback"
    FOLLOW_UP = "follow-up"
    DOUBTED = "doubted"  # The EHR may hold a version that was lost from the log.


class Prediction(Struct, frozen=True, omit_defaults=True):
    """A Prediction gives the risk of one outcome."""

    outcome: str
    label: str
    probability: float | None = None
    """This is a fraction, from 0 to 1."""
    relative_risk: float | None = None
    risk: str | None = None
    """A score with no probability gives its own verdict here, and explains it in `rationale`."""
    rationale: str = ""


class Finding(Struct, frozen=True, omit_defaults=True):
    """A Finding is something in the chart that bore on the assessment."""

    text: str
    points: float | None = None
    """This is the probability with the finding less the probability without it, in percentage points."""


class Measurement(Struct, frozen=True):
    """A Measurement is a figure that Febris has worked out itself, such as a kidney's share of function."""

    code: str
    label: str
    value: float
    unit: str


class NextTest(Struct, frozen=True):
    """A NextTest is a test that has not been done, with what it could show."""

    name: str
    bits: float
    """The test is expected to give this much information about the main outcome."""
    results: tuple[tuple[str, float, float], ...]
    """This has each possible result in words, with its chance and the probability that it would lead to."""

    @property
    def is_worth_doing(self) -> bool:
        """Tell whether the test is expected to say enough to be suggested."""
        return self.bits >= _LEAST_BITS


class Watch(Struct, frozen=True, omit_defaults=True):
    """A Watch is what one admission adds to the tallies by which a trained rule-out is checked in use."""

    stratum: str
    target_npv: float
    under_cut: bool
    """The probability was under the cut, whatever the guards then said, since the certificate is the cut's."""
    bins: dict[str, tuple[int, float]]
    """This gives for each input the bin that its value fell in, and the share of training rows that did."""
    infected: bool | None = None
    """This is None until the outcome is known."""
    is_evidence: bool = False
    """The cut is a candidate, and training cannot have seen this admission, so it counts towards a certificate."""


class Assessment(Struct, frozen=True, omit_defaults=True):
    """An Assessment is a model's verdict on one episode of one patient, with its reasons."""

    episode: str
    """This names the episode by a key from the feed, such as its Encounter's. The assessment's id rests on it."""
    verdict: str
    reason: str
    predictions: tuple[Prediction, ...]
    """The main outcome comes first."""
    period: tuple[float, float] | None = None
    horizon: tuple[float, float] | None = None
    """A risk with no fixed `period` gives its start and end here, as seconds after the as-of time."""
    encounter: str | None = None
    basis: tuple[str, ...] = ()
    """These are the keys of the resources that it rests on."""
    findings: tuple[Finding, ...] = ()
    """Whatever decided the verdict, such as a guard, comes first."""
    missing: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    preliminary: bool = False
    watch: Watch | None = None
    measurements: tuple[Measurement, ...] = ()
    next_tests: tuple[NextTest, ...] = ()
    """The one that is most worth doing comes first."""
    picture: str | None = None
    """This names a stored picture."""
    dangers: tuple[str, ...] = ()
    """These guards and other signs of danger hold. A new one brings back a card that was overridden."""
    is_warning: bool = False
    """The verdict is unsure, but something on record points to harm."""


class Feedback(Struct, frozen=True, omit_defaults=True):
    """Feedback is what a clinician did with a card, as the EHR told it."""

    card: str
    outcome: str
    time: str
    reason: str
    comment: str
    client: str
    reason_display: str = ""
    """These are the EHR's words for a reason that is not one of Febris's."""
    shown_to: tuple[str, ...] = ()
    """These users had lately been shown the card. The feedback itself names nobody."""
    received: float | None = None


class FollowUp(Struct, frozen=True, omit_defaults=True):
    """A FollowUp is a nurse's mark on one result in a worklist, or the undoing of such a mark."""

    id: str
    subject: str
    """This names the result among the patient's others."""
    number: int
    """This is one more than that of the result's last entry, so that their order rests on no clock."""
    time: float
    client: str
    digest: str = ""
    """This stands for the result as the nurse saw it."""
    outcome: str = ""
    note: str = ""
    name: str = ""
    """The nurse typed this, unless `is_name_verified`."""
    undoes: str | None = None
    """An undoing has the id of its mark here, and no digest, outcome or note."""
    is_name_verified: bool = False
    """The name came from the hospital's sign-in."""


class Revision(Struct, frozen=True, omit_defaults=True):
    """A Revision is one published state of an assessment, with its patient, its model and its time."""

    id: str
    model: str
    version: str
    grade: Grade
    lane: Lane
    patient: str
    assessment: Assessment
    as_of: float
    sequence: int = 0
    """This grows with each revision, also after the runtime's state was lost."""
    identifier: str | None = None
    ended: float | None = None
    """This cuts the period short, for a death or a model that no longer runs."""
    withdrawn: bool = False
    received: float | None = None
    """The input that called for this revision was acknowledged at this time. The ledger does not keep it."""
    mark: Mark | None = None
    """With a mark this is no new revision, but a note on one, from which state can be rebuilt."""
    feedback: Feedback | None = None
    listed_until: dict[str, float] = {}
    """This says, by the name of each PatientWorklist that the patient is on, until when."""
    follow_up: FollowUp | None = None
    silenced: bool = False
    """The live version made it, and it is silent because of the model's mode."""
    recalled: bool = False
    """It is withdrawn because the model's mode has changed, and not because it was wrong."""
    as_history: Assessment | None = None
    """For one that was recalled when it was over, this is what the model says of the episode now. It is never shown
    or sent. The EHR keeps the version that it has for as long as the two agree."""
    loads: dict[str, float] = {}
    """The chart last had input from these back-loads at these times. The ledger does not keep it."""
    is_live_news: bool = False
    """The chart has had bulk input, but something other than a named back-load called for this revision."""

    @property
    def slot(self) -> tuple[str, Lane]:
        """Return the model, and the lane of the version that made it."""
        return self.model, Lane.LIVE if self.silenced else self.lane

    @property
    def period(self) -> tuple[float, float]:
        """Return the start and the end of the time that the assessment speaks for."""
        lead, reach = self.assessment.horizon or (0.0, 0.0)
        start, end = self.assessment.period or (self.as_of + lead, self.as_of + reach)
        end = soonest(end, self.ended) or 0.0
        return min(start, end), end

    @property
    def probability(self) -> float | None:
        """Return the main outcome's probability as a fraction, or None if none is given."""
        return self.assessment.predictions[0].probability

    @property
    def resource_type(self) -> str:
        """Return the type of FHIR resource that it is published as."""
        return "Observation" if self.assessment.verdict == MEASURED else "RiskAssessment"

    def is_over(self, now: float) -> bool:
        """Tell whether the time that the assessment speaks for has passed."""
        return self.period[1] <= now
