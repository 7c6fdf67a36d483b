"""Puts an assessment into a few words, for a card, a list or a result."""

from datetime import tzinfo

from febris.shared.chart.time import in_words, moment
from febris.shared.modelling.assessment import MEASURED, Grade, Revision, in_percent

DISCLAIMER = "Decision support with no regulatory clearance. It does not replace clinical judgement."
SILENT_WARNING = "Not for care. Silent assessments are for evaluating a model: do not act on them or pass them on."
DEMO_WARNING = "DEMO-GRADE MODEL, NOT FOR PATIENT CARE."


def local_time(instant: float, zone: tzinfo, day_only: bool = False) -> str:
    """Return an instant as pages and cards give it, such as `10 Mar 2027, 07:00 EST`."""
    local = moment(instant).astimezone(zone)
    return f"{local.day} {local:%b %Y}" + ("" if day_only else f", {local:%H:%M %Z}")


def verdict_in_words(revision: Revision) -> str:
    """Return the verdict as a clinician reads it, such as `low risk`."""
    if revision.withdrawn:
        return "withdrawn"
    verdict = revision.assessment.verdict
    return "risk not assessed" if verdict == MEASURED else verdict.replace("-", " ")


def figure(revision: Revision) -> str:
    """Return the probability, or else the relative risk, or else an empty text."""
    if revision.probability is not None:
        return in_percent(revision.probability)
    relative_risk = revision.assessment.predictions[0].relative_risk
    return f"relative risk {relative_risk:.3g}" if relative_risk else ""


def _with_figure(verdict: str, revision: Revision) -> str:
    found = figure(revision)
    return f"{verdict} ({found})" if found else verdict


def _marked_if_demo(text: str, revision: Revision) -> str:
    return f"DEMO. {text}" if revision.grade is Grade.DEMO else text


def headline(revision: Revision, heading: str | None) -> str:
    """Return a card's summary, such as `Urinary tract infection: likely (91.0%)`."""
    subject = heading or revision.assessment.predictions[0].label
    return _marked_if_demo(f"{subject}: {_with_figure(verdict_in_words(revision), revision)}", revision)


def result_in_words(revision: Revision) -> str:
    """Return the value of a flowsheet row or an ORU. It says until when it holds, as the EHR shows no period."""
    said = _with_figure(verdict_in_words(revision).capitalize(), revision)
    if not revision.withdrawn:
        said += f", until {in_words(revision.period[1])}"
    return _marked_if_demo(said, revision)


def rationale(revision: Revision) -> str:
    """Return the reason for a verdict, with what moved it most and what is missing."""
    assessment = revision.assessment
    sentences = [DEMO_WARNING, assessment.reason] if revision.grade is Grade.DEMO else [assessment.reason]
    sentences += [each.rationale for each in assessment.predictions if each.rationale not in assessment.reason]
    if moves := [f"{each.text} ({each.points:+.1f} points)" for each in assessment.findings if each.points is not None]:
        sentences.append(f"Moved most by: {'; '.join(moves)}.")
    if assessment.missing:
        sentences.append(f"Missing: {'; '.join(assessment.missing)}.")
    return " ".join(sentences)
