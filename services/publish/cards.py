"""Chooses which assessments a clinician is shown as CDS Hooks cards, and puts them into words."""

import re
from collections.abc import Iterator, Sequence

from febris.services.publish.order_warnings import Objection
from febris.services.publish.overrides import REASON_SYSTEM, REASONS
from febris.services.publish.plain_words import PlainWords
from febris.services.publish.sources import Sources
from febris.services.publish.versions import CardKind, Version, calls_for_card
from febris.services.publish.wording import DISCLAIMER, headline, local_time, rationale
from febris.shared.chart.time import DAY
from febris.shared.inert import inert
from febris.shared.modelling.assessment import Grade
from febris.shared.modelling.model import Urgency
from febris.shared.web.outcomes import Json

_CURRENT_FOR = 30 * DAY  # a scan's risk holds for years, and its card must not
_LONGEST_SUMMARY = 139
_SOURCE = {"label": "Febris"}
_INDICATORS = {Urgency.URGENT: "critical", Urgency.RAISED: "warning"}
_NO_INSTRUCTION = (
    "This is information, and no instruction to withhold or stop antibiotics. Febris has not seen the child."
)
_OVERRIDE_REASONS = [{"system": REASON_SYSTEM, "code": code, "display": words} for code, words in REASONS.items()]


def _as_text(text: str) -> str:
    """Escape a text for a card's detail. That is Markdown, and what a record says must not become a link."""
    return re.sub(r"([\\`*_\[\]<>&#|~!]|:(?=//)|(?<=www)\.)", r"\\\1", " ".join(inert(text).split()))


def notice(text: str) -> Json:
    """Return a card that only warns of stale data, since silence would look like having nothing to report."""
    return {"summary": f"{text} Assessments may be missing or out of date.", "indicator": "info", "source": _SOURCE}


def shown(sources: Sources, versions: Sequence[Version], kind: CardKind) -> Iterator[Version]:
    """Yield those of a patient's assessments that call for a card of this kind, the most urgent first."""
    now = sources.clock()
    visible = [version for version in versions if sources.is_for_clinicians(version.revision)]
    for version in sorted(visible, key=lambda each: -sources.urgency(each.revision)):
        revision = version.revision
        if revision.withdrawn or revision.is_over(now):
            continue
        is_stale = (
            kind is CardKind.VIEW and not revision.assessment.horizon and now >= revision.period[0] + _CURRENT_FOR
        )
        if calls_for_card(sources.specs[revision.model].card, revision.assessment, kind) and not is_stale:
            yield version


def _card(uuid: str, summary: str, paragraphs: Sequence[str], indicator: str, link: str, warning: str) -> Json:
    """Return a card with its texts escaped. `warning` says why it may be out of date, or is empty."""
    if warning:
        summary = f"May be out of date. {summary}"
        paragraphs = [f"{warning} This may be out of date.", *paragraphs]
    return {
        "uuid": uuid,
        "summary": inert(summary)[:_LONGEST_SUMMARY],
        "detail": "\n\n".join(map(_as_text, paragraphs)),
        "indicator": indicator,
        "source": _SOURCE,
        "overrideReasons": _OVERRIDE_REASONS,
        "links": [{"label": "Why Febris says this", "url": link, "type": "absolute"}],
    }


def card(sources: Sources, version: Version, kind: CardKind, link: str, warning: str) -> Json:
    """Return an assessment's card. `warning` says why it may be out of date, or is empty."""
    if version.revision.assessment.horizon:
        warning = warning or sources.freshness.long_term_warning()
    revision = version.revision
    quiet = kind is CardKind.ORDER or revision.assessment.horizon
    summary = headline(revision, sources.specs[revision.model].card.heading)
    paragraphs = [PlainWords(sources, revision.patient)(rationale(revision))]
    if kind is CardKind.ORDER:
        paragraphs.append(_NO_INSTRUCTION)
    paragraphs.append(f"Last changed {local_time(revision.as_of, sources.zone())}. {DISCLAIMER}")
    indicator = "info" if quiet else _INDICATORS.get(sources.urgency(revision), "info")
    return _card(version.card(kind), summary, paragraphs, indicator, link, warning)


def objection_card(sources: Sources, objection: Objection, link: str, warning: str) -> Json:
    """Return the card that warns of a draft antibiotic. `warning` says why it may be out of date, or is empty."""
    said, plain = objection.warning, PlainWords(sources, objection.revision.patient)
    summary = ("DEMO. " if objection.revision.grade is Grade.DEMO else "") + " ".join(plain(said.summary).split())
    paragraphs = [*filter(str.strip, plain(said.detail).split("\n\n")), DISCLAIMER]
    return _card(objection.card, summary, paragraphs, "warning", link, warning)
