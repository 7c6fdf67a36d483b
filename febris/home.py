"""What one machine keeps in its home folder."""

from pathlib import Path

from shared.errors import FebrisError
from shared.storage.database import Database
from shared.storage.sqlite_log import SqliteLog
from shared.storage.sqlite_state import open_state

LOG_FILE = "log.db"
SCORING, LEDGER, WRITE_BACK = "scoring", "ledger", "write-back"
"""The consumer groups in the state file."""


def existing_log(home: Path) -> SqliteLog:
    if not (home / LOG_FILE).exists():
        raise FebrisError(f"{home} holds no stored input. Set FEBRIS_HOME to the folder that `febris serve` uses.")
    return SqliteLog(home / LOG_FILE)


def state_in(home: Path) -> Database:
    return open_state(home / "state.db")
