"""This module names what a home folder holds."""

from pathlib import Path

from febris.shared.errors import FebrisError

LOG_FILE, STATE_FILE, KEYS_FILE = "log.db", "state.db", "keys.db"
LOCK_FILE = "serve.lock"

SCORING = "scoring"
"""This is the scope, in the state, of the one stage that scores every model. On a cluster it names its group too."""

RESTORING = ".restoring"
"""A backup is unpacked in this folder. Removing it is the last step of a restore, so it marks an unfinished one."""


def require_no_unfinished_restore(home: Path) -> None:
    """Refuse a half-restored home, whose charts may be incomplete and whose verdicts may be out of date."""
    if (home / RESTORING).exists():
        raise FebrisError(
            f"A restore into {home} has not finished. If it is no longer running, delete that folder or set "
            "FEBRIS_HOME to a new one, on a cluster set FEBRIS_PREFIX to a new name, and run `febris restore` again."
        )
