"""What the EHR has of one assessment, and whether it should get a new version."""

from msgspec import Struct

from shared.chart.time import FOREVER
from shared.modelling.assessment import RENEWAL, Issued, Mark

SETTLE_SECONDS = 5.0
"""Servers make duplicates of conditional writes that overlap, so one that may still be running gets time to end."""


def shows_new_danger(latest: Issued, earlier: Issued) -> bool:
    """Whether a clinician who saw the earlier revision must be told again, even if the verdict is the same."""
    now, before = latest.assessment, earlier.assessment
    return not set(now.dangers) <= set(before.dangers) or (now.is_warning and not before.is_warning)


def _differs(latest: Issued, sent: Issued, resend_points: float) -> bool:
    def gist(issued: Issued) -> tuple[object, ...]:
        assessment = issued.assessment
        verdicts = (
            assessment.verdict,
            assessment.is_warning,
            [each.risk for each in assessment.predictions if each.risk],
        )
        figures = issued.probability is None, assessment.predictions[0].relative_risk, assessment.measurements
        return verdicts, issued.withdrawn, issued.grade, issued.ended, assessment.period, figures

    if latest.probability is None and shows_new_danger(latest, sent):  # no figure can move to show it
        return True
    points = 100 * abs((latest.probability or 0.0) - (sent.probability or 0.0))
    return gist(latest) != gist(sent) or round(points, 9) >= resend_points


class Delivery(Struct, omit_defaults=True):
    """Part of the stored format."""

    latest: Issued
    sent: Issued | None = None
    in_doubt: bool = False
    """A write was begun whose result is not known, so the EHR may hold any version."""
    not_before: float = 0.0
    rejections: int = 0
    rejection: str = ""
    attempted: int = 0
    """The sequence of the last revision that a write was begun for."""

    def learn(self, issued: Issued, mark: Mark | None, now: float) -> None:
        """A mark tells nothing new unless the state that it was made in has been lost."""
        if issued.sequence > self.latest.sequence:
            self.latest = issued
            if self.rejections and not self.in_doubt:
                self.not_before = 0.0
        if mark is Mark.SENDING and issued.sequence > self.attempted:
            self.attempted, self.in_doubt, self.not_before = issued.sequence, True, now + SETTLE_SECONDS
        elif mark is Mark.SENT and (self.sent is None or issued.sequence > self.sent.sequence):
            self.sent = issued
            if issued.sequence >= self.attempted:
                self.in_doubt, self.not_before = False, 0.0

    def due(self, now: float, resend_points: float) -> float:
        """When the latest version should be sent; FOREVER if it need not be."""
        latest, sent = self.latest, self.sent
        if self.in_doubt:
            return self.not_before
        if sent is None:
            return FOREVER if latest.withdrawn or latest.is_over(now) else self.not_before
        if _differs(latest, sent, resend_points):
            return self.not_before
        renews = latest.assessment.horizon and latest.period[1] > sent.period[1] and not latest.withdrawn
        return max(sent.period[1] - RENEWAL, self.not_before) if renews else FOREVER
