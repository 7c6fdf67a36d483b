"""This module implements `febris erase`."""

from contextlib import ExitStack

from febris.maintenance.erasure.eraser import Eraser
from febris.maintenance.erasure.footprint import Footprint
from febris.maintenance.erasure.lock import erasure_lock
from febris.shared.chart.facts import identifier_in
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.storage.blobs import PICTURES
from febris.shared.web.audit import operator
from febris.terminal import say
from febris.wiring.platforms import Cluster, platform_in_use
from febris.wiring.profiles import servers_terms

_STAYS_IN_A_CLUSTER = (
    "Kafka still holds their input, facts, scan requests, assessments and set-aside values until its retention drops "
    "them, and any record number that was searched for in the audit topic. Febris passes over all of it. "
    "Redis's append-only file and snapshot hold their rows until they are rewritten: run BGREWRITEAOF and BGSAVE."
)
_STAYS_ANYWHERE = (
    "The audit trail keeps the erasure and earlier reads. Earlier backups still hold the patient, so erase them again "
    "after restoring one. What was written to the EHR stays there, and is no longer amended or withdrawn."
)


def _in_words(found: Footprint) -> str:
    others = sorted(found.patient_keys - {found.patient})
    merged = f" (the same patient as {', '.join(others)})" if others else ""
    resources = sum(not identifier_in(name) for name in found.names)
    counts = {
        "other resource": resources,
        "assessment": len(found.assessments),
        "scan file": len(found.files),
        "picture": len(found.pictures),
    }
    *first, last = (f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())
    return f"{found.label}{merged}, with {', '.join(first)} and {last}"


def run(settings: Settings, patient: str, *, confirmed: bool) -> None:
    """Erase a patient. Unless `confirmed`, change nothing, and raise a FebrisError that says what would go."""
    with ExitStack() as resources:
        platform = platform_in_use(settings, resources)
        if confirmed:
            resources.enter_context(erasure_lock(settings.home))
            if isinstance(platform, Cluster):  # A replica that replays may share no folder with this command.
                resources.enter_context(platform.replay_debts.lock().held())
        eraser = Eraser(platform, settings.home, servers_terms(settings, platform.log), resources)
        if (found := eraser.find(patient)) is None:
            if confirmed and eraser.was_erased(patient):
                say(f"{patient} has been erased already, and nothing of them has come since.")
                return
            raise FebrisError(
                f"There is no such patient as {patient}. "
                "Name one as Patient/ID, or by the bare record number that the pages show."
            )
        if not confirmed:
            raise FebrisError(f"This would erase {_in_words(found)}. It cannot be undone. To do it, add --yes.")
        if settings.kafka and (found.files or found.pictures) and not (settings.home / PICTURES).parent.is_dir():
            raise FebrisError(f"The patient has scans, but {settings.home} has none. Run this with the shared volume.")
        eraser.erase(patient, found, operator())
    say(f"Erased {_in_words(found)}.")
    if settings.kafka:
        say(_STAYS_IN_A_CLUSTER)
    say(_STAYS_ANYWHERE)
