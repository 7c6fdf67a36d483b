"""Stops a live cut that is shown to be under its target, and reports on the cuts that a process scores with."""

import threading
from typing import NamedTuple

from prometheus_client import Gauge

from febris.services.publish import ledger
from febris.shared.chart.time import MINUTE
from febris.shared.errors import FebrisError
from febris.shared.modelling.assessment import Lane
from febris.shared.modelling.cuts import Outcomes
from febris.shared.modelling.model import DeployedModel
from febris.shared.modelling.registry import Registry
from febris.shared.storage.ports import StorageError, Topic
from febris.shared.telemetry.logs import logger
from febris.shared.web.outcomes import Json
from febris.wiring.changes import cut_stopped, record
from febris.wiring.configuration import Configuration
from febris.wiring.cut_status import CutState, CutStatus, Observed, cut_statuses, observe, outcomes_where
from febris.wiring.platforms import Platform

_OF_A_CUT = ["model", "lane", "stratum"]
PROGRESS = Gauge("febris_certificate_progress", "How far a cut is towards its certificate, 0 to 1", _OF_A_CUT)
STOPPED = Gauge("febris_cut_stopped", "1 where a cut was shown to be under its target, and clears nobody", _OF_A_CUT)
SUSPENDED = Gauge("febris_cuts_suspended", "1 while a rule-out clears nobody for want of its outcomes", ["model"])

LONGEST_UNCHECKED = 5 * MINUTE
"""A live cut goes on clearing for this long without its latest outcomes, so that a brief outage amends no verdict."""


class _Stop(NamedTuple):
    model: str
    version: str
    stratum: str
    outcomes: Outcomes


class _LedgerProgress:
    """The _LedgerProgress tells whether the ledger goes on counting the assessments that are published."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._awaited: dict[int, int] = {}
        """The assessments topic had these ends when the ledger last caught up."""

    def has_caught_up(self) -> bool:
        """Tell whether the ledger has read all that was published when this last returned True."""
        try:
            positions = self._platform.state(ledger.SCOPE).positions()
            offsets = {partition: position.offset for partition, position in positions.items()}
            if any(offsets.get(partition, 0) < end for partition, end in self._awaited.items()):
                return False
            self._awaited = dict(self._platform.log.ends(Topic.ASSESSMENTS))
        except StorageError:
            return False
        return True


class CutWatch:
    """The CutWatch checks each running rule-out against the ledger's outcomes.

    A stop takes effect in memory first, so that it waits for neither the audit trail nor the models' volume.
    A live version whose outcomes cannot be read may be failing unseen, so it is suspended until they can.
    """

    def __init__(self, configuration: Configuration, platform: Platform, registry: Registry) -> None:
        self._configuration, self._platform, self._registry = configuration, platform, registry
        self._unaudited: list[_Stop] = []
        self._unsaved: list[_Stop] = []
        self._fault: str | None = None
        self._statuses: dict[tuple[str, Lane, str], CutStatus] = {}
        self._ledger = _LedgerProgress(platform)
        self._checked_at: dict[str, float] = {}
        """Each model's outcomes were last read whole at this time."""
        self._suspended: set[str] = set()
        self._reviewing = threading.Lock()

    def resume_if_possible(self) -> None:
        """Lift a suspension whose cause has gone, and check a rule-out that is new, before any patient is scored."""
        models = self._configuration.deployed.models
        if self._suspended or any(each.trained_cuts and each.spec.name not in self._checked_at for each in models):
            self._review()

    def _review(self) -> None:
        """Stop, suspend and resume cuts in memory, and set the gauges. Any thread may call it."""
        with self._reviewing:
            now, has_caught_up = self._platform.clock(), self._ledger.has_caught_up()
            rule_outs = [model for model in self._configuration.deployed.models if model.trained_cuts]
            statuses: dict[tuple[str, Lane, str], CutStatus] = {}
            for model in rule_outs:
                observed = self._observed(model)
                if observed is not None and has_caught_up:
                    self._checked_at[model.spec.name] = now
                checked = self._check_model(model, observed)
                statuses |= {(*model.slot, stratum): each for stratum, each in checked.items()}
            was_suspended = self._suspended
            self._suspend({model.spec.name for model in rule_outs if self._is_unchecked(model.spec.name, now)})
            for name in {model.spec.name for model in rule_outs} | was_suspended:
                SUSPENDED.labels(name).set(name in self._suspended)
            self._show(statuses)

    def _is_unchecked(self, name: str, now: float) -> bool:
        return name not in self._checked_at or abs(now - self._checked_at[name]) > LONGEST_UNCHECKED

    def _suspend(self, names: set[str]) -> None:
        for name in names - self._suspended:
            logger.warning("a rule-out clears nobody until the ledger has its outcomes", model=name)
        self._configuration.suspend_cuts(names)
        self._suspended = names

    def check(self) -> int:
        """Review the cuts, and put each stop on record. Return 0, so that a Worker waits before the next."""
        self._review()
        self._save_stops()
        while self._unaudited:
            record(self._platform.log, [cut_stopped(*self._unaudited[0])])
            del self._unaudited[0]
        return 0

    def _observed(self, model: DeployedModel) -> Observed | None:
        try:
            return observe(self._platform, model.spec.name, model.version)
        except StorageError:
            return None  # The stages report storage that is away, and a ledger that is being rebuilt.

    def _check_model(self, model: DeployedModel, observed: Observed | None) -> dict[str, CutStatus]:
        statuses = cut_statuses(model.trained_cuts, model.cut_record, observed)
        failing = outcomes_where(statuses, CutState.FAILING)
        if model.lane is not Lane.LIVE or not failing:
            return statuses
        self._configuration.stop_cuts(model, failing)
        for stratum, outcomes in failing.items():
            stop = _Stop(model.spec.name, model.version, stratum, outcomes)
            self._unaudited.append(stop)
            self._unsaved.append(stop)
            logger.error(
                "a cut was shown to be under its target NPV, and has stopped clearing",
                model=stop.model,
                version=stop.version,
                stratum=stratum,
                cleared=outcomes.cleared,
                missed=outcomes.missed,
            )
        return cut_statuses(model.trained_cuts, model.cut_record.with_stopped(failing), observed)

    def _save_stops(self) -> None:
        """Write each stop into its model's index. One that cannot be written is tried again at the next check."""
        try:
            while self._unsaved:
                stop = self._unsaved[0]
                self._registry.stop_cuts(stop.model, stop.version, {stop.stratum: stop.outcomes})
                del self._unsaved[0]
        except (OSError, FebrisError) as error:
            fault = (
                f"A stop is held only in this process's memory, as it cannot be saved: {error}. "
                "Let this service write to the models folder."
            )
            if self._fault is None:
                logger.error("a stop could not be saved", cause=fault)
            self._fault = fault
        else:
            self._fault = None

    def _show(self, statuses: dict[tuple[str, Lane, str], CutStatus]) -> None:
        for labels, status in statuses.items():
            STOPPED.labels(*labels).set(status.state is CutState.STOPPED)
            if status.progress is not None:
                PROGRESS.labels(*labels).set(status.progress)
        for labels in self._statuses:
            if labels not in statuses:
                STOPPED.remove(*labels)
            if labels not in statuses or statuses[labels].progress is None:
                PROGRESS.remove(*labels)
        self._statuses = statuses

    def status(self) -> Json:
        """Return the cuts as /status shows them."""
        cuts = [
            {"model": model, "lane": lane, "stratum": stratum, "state": each.state, "progress": each.progress}
            for (model, lane, stratum), each in self._statuses.items()
        ]
        return {"cuts": cuts, "cuts_suspended": sorted(self._suspended), "cuts_fault": self._fault}
