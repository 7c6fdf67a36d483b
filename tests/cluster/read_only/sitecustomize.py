"""Stands in for a container's read-only file system. Python imports this at its start, since it is on PYTHONPATH."""

import errno
import json
import os
import sys
from pathlib import Path

ROOT, WRITABLE = os.environ["CONTAINER_ROOT"], tuple(json.loads(os.environ["CONTAINER_WRITABLE"]))
CHANGES = {"os.mkdir", "os.remove", "os.rename", "os.rmdir", "sqlite3.connect"}


def is_read_only(path):
    if not isinstance(path, str | os.PathLike):
        return False
    folder = f"{Path(path).absolute()}/"  # Links are not followed, since they are the mounts.
    return folder.startswith(ROOT) and not folder.startswith(WRITABLE)


def refuse_writes(event, arguments):
    is_write = event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if is_write and is_read_only(arguments[0]):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), os.fspath(arguments[0]))


def access(path, mode, real=os.access, **options):
    return real(path, mode, **options) and not (mode & os.W_OK and is_read_only(path))


sys.addaudithook(refuse_writes)
os.access = access
