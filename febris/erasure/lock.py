"""An erasure and anything else that reads stored input to write it back must take turns."""

from pathlib import Path

from filelock import FileLock


def erasure_lock(home: Path) -> FileLock:
    """Without it, a replay or a second erasure could put back what the first has just taken out."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return FileLock(home / "erase.lock")
