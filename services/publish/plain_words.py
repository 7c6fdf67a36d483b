"""Rewords an assessment's sentences for a doctor, as they are shown on a page or a card.

An assessment names a record by its key and gives times in UTC, since a program may read it. A doctor gets a
description of the record, and local time. This happens on reading, so it holds for stored versions and added models.

A sentence may hold a sender's words, such as an allergy's name, and those may look like a key or a time. So whatever
a sender has written in this patient's chart is left as it is. At worst, one of Febris's own dates keeps its ISO form.
"""

import re
from datetime import UTC
from functools import cached_property, partial

from dateutil.parser import parse

from febris.services.publish.explanation import (
    RESOURCE_TYPES,
    is_named_by_ingest,
    is_on_a_day,
    kind_of_record,
    with_article,
    worth_a_line,
)
from febris.services.publish.sources import Sources
from febris.services.publish.wording import local_time
from febris.shared.chart.amounts import is_bare_code, unit_in_words
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import UNKNOWN_DIAGNOSIS, UNKNOWN_RESULT, UNREADABLE, Fact, Kind

_KEY = rf"""(?:https?://[^\s"]{{1,512}}/|\b)(?:{"|".join(RESOURCE_TYPES)})(?:/|\?identifier=)[^\s,;()"]*[^\s,;()".]"""
_KEY_OR_TIME = re.compile(
    rf"(?P<key>{_KEY}|urn:uuid:[-0-9a-fA-F]{{36}})"
    r"|(?<![\w/-])(?P<time>[12]\d{3}-\d\d-\d\d(?P<clock> \d\d:\d\d UTC)?)(?![\w-])"
)
_PARTS = re.compile(
    rf"""(?:{_KEY_OR_TIME.pattern})(?(key)(?: \("(?P<name>(?:[^"]|"[^"]*")*?)"\))?)"""
    r'|(?P<unit>(?<= in ")[\w*^/\[\]]+(?=")|(?<= to )(?:Cel|mm\[Hg\]|10\*9/L|/\[HPF\]|/uL))'
)
"""This finds all that is reworded, in one pass. A key takes with it any quoted name that follows it."""
_UNNAMED = (UNKNOWN_RESULT, UNKNOWN_DIAGNOSIS, UNREADABLE, "encounter", "birth", "sex", "medicine")


def lower_first(name: str) -> str:
    """Return a name as it stands within a sentence. One such as `INR` or `C-reactive protein` stays as it is."""
    return name[0].lower() + name[1:] if re.match(r"[A-Z](?:[a-z]| [a-z])", name) else name


class PlainWords:
    """PlainWords rewords texts about one patient. Their chart is read only if a text names a record or a day."""

    def __init__(self, sources: Sources, patient: str, chart: Chart | None = None) -> None:
        self._sources, self._patient, self._zone = sources, patient, sources.zone()
        self._has_chart = chart is not None
        if chart is not None:
            self._chart = chart

    @cached_property
    def _chart(self) -> Chart:
        return self._sources.lookup.chart(self._patient, self._sources.clock())

    @cached_property
    def _written_by_senders(self) -> set[str]:
        """Return each thing in the senders' own words that looks like a key or a time."""
        versions = [version for versions in self._chart.versions.values() for version in versions]
        facts = [fact for version in versions for fact in version.facts if fact.kind is not Kind.PATIENT]
        texts = {text for fact in facts for text in (fact.name, fact.sent)}
        texts.update(version.flaw.name for version in versions if version.flaw)
        return {found[0] for text in texts for found in _KEY_OR_TIME.finditer(text)}

    def __call__(self, text: str) -> str:
        """Return a text with its records described, its times local and its units as a doctor writes them."""
        # A list would read a chart for each PICU child's time of expiry. A UTC stamp means the same in local time.
        needs_chart = self._has_chart or any(not found["clock"] for found in _KEY_OR_TIME.finditer(text))
        return _PARTS.sub(partial(self._reworded, self._written_by_senders if needs_chart else set()), text)

    def _reworded(self, kept: set[str], found: re.Match[str]) -> str:
        if found["unit"]:
            return unit_in_words(found[0]) or found[0]
        if found[0] in kept:
            return found[0]
        return self._described(found) if found["key"] else self._local(found)

    def _local(self, found: re.Match[str]) -> str:
        try:
            instant = parse(found[0]).replace(tzinfo=UTC).timestamp()
            # A date with no time is local already.
            return local_time(instant, self._zone) if found["clock"] else local_time(instant, UTC, day_only=True)
        except ValueError:  # It only looks like a time.
            return found[0]

    def _facts(self, key: str) -> list[Fact]:
        """Return what a record states, even if the chart does not show it, as with one that is dated in the future."""
        chart = self._chart
        own = [version for version in chart.versions_of(key) if chart.is_own(version)]
        return chart.resolve(key) or [fact for version in own for fact in version.facts]

    def _described(self, found: re.Match[str]) -> str:
        """Describe a record, as in `the urine nitrite result of 10 Mar 2027, 06:30 GMT`."""
        key, kind = found["key"], kind_of_record(found["key"])
        facts = self._facts(key)
        if not facts and not found["name"]:
            return with_article(kind)
        what = self._called(kind, facts, found["name"] or "")
        time = self._chart.when(facts[0]) if facts and facts[0].kind is not Kind.PATIENT else None
        return what if time is None else f"{what} of {local_time(time, self._zone, is_on_a_day(facts[0]))}"

    def _called(self, kind: str, facts: list[Fact], quoted: str) -> str:
        """Name a record by what its sender called it, or else by its concept. A text may have `quoted` a name."""
        if is_named_by_ingest(quoted):
            return f"the wording of {self._called(kind, facts, '')}"
        names = (fact.name for fact in facts if fact.concept == UNKNOWN_RESULT and not is_named_by_ingest(fact.name))
        if name := quoted or next(filter(None, names), ""):
            return f"the {kind} with the code {name}" if is_bare_code(name) else f'the {kind} "{name}"'
        known = [fact for fact in worth_a_line(facts) if fact.concept not in _UNNAMED]
        return f"the {lower_first(self._sources.fact_words.name(known[0]))} {kind}" if known else f"the {kind}"
