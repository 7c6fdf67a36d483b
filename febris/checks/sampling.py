"""Keeps a recent check of a sample of a server's patients, for `/feed`."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Lock
from typing import NamedTuple

from msgspec.structs import replace

from febris.checks.report import NO_SUCH_PATIENTS, ModelCheck
from febris.checks.survey import check_charts
from febris.services.ingest.terminology.terms import Terminology
from febris.services.publish.sources import Sources
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import DIRECTORY
from febris.shared.chart.time import MINUTE
from febris.shared.storage.ports import Log, Topic, scan_between

_MOST_PATIENTS, _MESSAGES_READ, _MOST_SECONDS, _KEPT_FOR = 200, 1000, 6.0, 5 * MINUTE


class Sample(NamedTuple):
    """A Sample is the verdict on each model, from the charts of some recent patients at one time."""

    time: float
    models: list[ModelCheck]


class ReadinessSampler:
    """A ReadinessSampler checks a bounded sample on a thread of its own, when asked and at most every five minutes."""

    def __init__(self, sources: Sources, log: Log, terms: Callable[[], Terminology]) -> None:
        self._sources, self._log, self._terms = sources, log, terms
        self._thread, self._lock = ThreadPoolExecutor(1, "readiness"), Lock()
        self._running: Future[None] | None = None
        self._latest: Sample | None = None
        self._began = 0.0

    def close(self) -> None:
        """Wait for any check that is under way."""
        self._thread.shutdown()

    def latest(self) -> Sample | None:
        """Return the latest sample, and begin another if it is old. The request that begins one waits up to 1 s."""
        with self._lock:
            now, begun = self._sources.clock(), []
            is_due = self._latest is None or abs(now - self._began) >= _KEPT_FOR
            if is_due and (self._running is None or self._running.done()):
                self._began, self._running = now, self._thread.submit(self._check)
                begun = [self._running]
        wait(begun, timeout=1)
        return self._latest

    def _recent_patients(self) -> list[str]:
        """Return those who were last assessed, and then those of whom input last came."""
        keys: list[str] = []
        for topic in (Topic.ASSESSMENTS, Topic.FACTS):
            ends = self._log.ends(topic)
            starts = {partition: max(0, end - _MESSAGES_READ // len(ends)) for partition, end in ends.items()}
            recent = [entry.key for entry in scan_between(self._log, topic, starts, ends)]
            keys += list(dict.fromkeys(key for key in reversed(recent) if key != DIRECTORY))[: _MOST_PATIENTS // 2]
        return list(dict.fromkeys(self._sources.lookup.survivor(key) or key for key in keys if key))

    def _charts(self, patients: list[str]) -> Iterator[Chart]:
        until = time.monotonic() + _MOST_SECONDS
        for patient in patients:
            if len(chart := self._sources.lookup.chart(patient, self._sources.clock())):
                yield chart
            if time.monotonic() > until:
                return

    def _check(self) -> None:
        if not (patients := self._recent_patients()):
            return
        specs = list(self._sources.specs.values())
        models = check_charts(self._charts(patients), specs, self._sources.settings, self._terms()).models
        for model in models:
            if not model.funnel[-1].patients:  # A sample may well miss a rare kind of patient.
                model.verdict = NO_SUCH_PATIENTS
            if model.next:
                model.next = replace(model.next, says=model.next.says.replace("The feed has", "The sample has", 1))
        self._latest = Sample(self._began, models)
