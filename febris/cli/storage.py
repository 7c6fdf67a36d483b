"""This module implements `febris backup`, `febris restore` and `febris gaps`."""

import time
from contextlib import ExitStack
from pathlib import Path

from febris.cli import feed
from febris.maintenance.backups import Manifest, manifest_of, restoring, write_backup
from febris.services.ingest.losses import losses_in_words
from febris.services.ingest.replay import note_gap, note_resent
from febris.services.publish import ledger, writeback
from febris.shared.chart.time import MINUTE, iso
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.runtime.erasures import renumbering
from febris.shared.storage.ports import Log, Topic
from febris.terminal import progress, say
from febris.wiring.changes import InForce, change, record
from febris.wiring.home import SCORING, require_no_unfinished_restore
from febris.wiring.platforms import Cluster, platform_in_use
from febris.wiring.profiles import servers_terms
from febris.wiring.replays import replay

_FRESH_BACKUP = 5 * MINUTE
"""The backup of a planned move is restored within this time."""

_PLANNED_MOVE = "planned move"
"""This is the audit trail's subject for a restore that kept its verdicts. Its value is the backup's time, or empty."""

_AFTER_A_PLANNED_MOVE = (
    "If the feed has sent anything since then, have it sent again before clinicians use this server."
)


def backup(settings: Settings, file: Path) -> None:
    """Write a backup, which may replace an earlier backup but no other file. The server may be running."""
    if not file.parent.is_dir():
        raise FebrisError(f"There is no folder {file.parent} to put the backup in.")
    if file.exists() and file.stat().st_size:
        try:
            manifest_of(file)
        except (FebrisError, IsADirectoryError) as error:
            raise FebrisError(f"{file} exists and is not an earlier backup. Choose another name.") from error
    now = time.time()
    with ExitStack() as resources:
        log = platform_in_use(settings, resources).log  # This refuses files that do not belong together.
        write_backup(file, settings.home, log, now, is_of_cluster=bool(settings.kafka))
    say(f"{file} holds all that was acknowledged before {iso(now)}. It is patient data, and is not encrypted.")


def _require_empty_home(home: Path) -> None:
    require_no_unfinished_restore(home)
    entries = (path for path in home.glob("*") if path.name != "lost+found")
    if found := sorted(path.name for path in entries if not path.is_dir() or any(path.iterdir())):
        raise FebrisError(
            f"{home} is not empty: it holds {found[0]}. Move it aside, or set FEBRIS_HOME to a new folder."
        )


def _require_empty_cluster(cluster: Cluster, prefix: str) -> None:
    has_messages = any(any(cluster.log.ends(topic).values()) for topic in Topic)
    if has_messages or any(cluster.state(scope).positions() for scope in (SCORING, ledger.SCOPE)):
        raise FebrisError(
            f'Kafka or Redis holds data under the prefix "{prefix}". '
            "Stop every service, and set FEBRIS_PREFIX to a new name for them and for the restore."
        )


def _is_planned_move(manifest: Manifest) -> bool:
    """Return whether the feed seems to have been held since the backup began, so that its verdicts may stand."""
    return manifest.feed_was_quiet and 0 <= time.time() - manifest.time <= _FRESH_BACKUP


def _withhold_reassurance_in_restored(settings: Settings, log: Log, backup_time: float) -> None:
    """Record the gap after a backup, and replay the input so that every patient is rescored with it."""
    terms = servers_terms(settings, log)
    note_gap(log, f"A backup was restored, which lacks input that came after {iso(backup_time)}.", time.time())
    with progress() as bar:
        task = bar.add_task("Replaying", total=sum(log.ends(Topic.INPUT).values()))
        replay(log, terms, lambda: bar.advance(task))


def restore(settings: Settings, file: Path) -> None:
    """Restore a backup into an empty home. Except in a planned move, no verdict reassures until `gaps --resent`."""
    manifest = manifest_of(file)
    if manifest.is_of_cluster != bool(settings.kafka):
        kind, advice = ("a cluster", "Set") if manifest.is_of_cluster else ("one machine", "Unset")
        raise FebrisError(f"{file} is a backup of {kind}. {advice} FEBRIS_KAFKA to restore it.")
    _require_empty_home(settings.home)
    with ExitStack() as resources:
        cluster = Cluster(settings, resources) if settings.kafka else None
        if cluster:
            _require_empty_cluster(cluster, settings.prefix)
        with restoring(file, settings.home, cluster.log if cluster else None) as log:
            if cluster:
                log.append([renumbering(manifest.time)])
            if _is_planned_move(manifest):
                record(log, [change("", _PLANNED_MOVE, None, iso(manifest.time))])
                advice = _AFTER_A_PLANNED_MOVE
            else:
                try:
                    _withhold_reassurance_in_restored(settings, log, manifest.time)
                except FebrisError as error:
                    raise FebrisError(
                        f"{error} The restore has not finished. Mend that, and restore again into an empty home, "
                        "and on a cluster under a new FEBRIS_PREFIX."
                    ) from error
                advice = "\n".join(losses_in_words(log))
    say(f"Restored {settings.home} as it was at {iso(manifest.time)}. Repeat any erasure made since then.")
    say(advice)


def _unconfirmed_move(log: Log) -> str:
    """Return the time of the backup whose verdicts a restore kept, or "" once `gaps --resent` has followed it."""
    latest = InForce(log, [_PLANNED_MOVE]).latest.get(_PLANNED_MOVE)
    return latest.after if latest else ""


def _list_gaps(settings: Settings) -> None:
    with ExitStack() as resources:
        log = platform_in_use(settings, resources).log
        feed.audit_command(log, "febris gaps")
        lines = losses_in_words(log) or ["No replay or rebuild has found input to be damaged or lost."]
        if backup_time := _unconfirmed_move(log):
            lines.append(
                f"A backup of {backup_time} was restored as a planned move, and its verdicts stand. If the old server "
                "took input after that, run `febris gaps --open` and have it sent again. "
                "`febris gaps --resent` clears this note."
            )
    say("\n".join(lines))


def _open_gap(settings: Settings) -> None:
    with ExitStack() as resources:
        log = platform_in_use(settings, resources).log
        feed.audit_command(log, "febris gaps --open")
        note_gap(log, f"At {iso(time.time())} an operator said that some input is missing.", time.time())
    try:
        feed.replay(settings)
    except FebrisError as error:
        raise FebrisError(f"{error} Mend that, and run `febris replay` before you start the server.") from error


def _close_gaps(settings: Settings) -> None:
    with ExitStack() as resources:
        log = platform_in_use(settings, resources).log
        feed.audit_command(log, "febris gaps --resent")
        note_resent(log, time.time())
        writeback.send_again(log, time.time())
        if backup_time := _unconfirmed_move(log):
            record(log, [change("", _PLANNED_MOVE, backup_time, "")])
    feed.replay(settings)


def gaps(settings: Settings, *, opens: bool = False, resent: bool = False) -> None:
    """List lost input. With `opens`, record that some is missing; with `resent`, that all has been sent again."""
    if opens and resent:
        raise FebrisError("Give --open or --resent, not both.")
    if opens:
        _open_gap(settings)
    elif resent:
        _close_gaps(settings)
    else:
        _list_gaps(settings)
