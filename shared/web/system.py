"""This module asks the operating system for enough open files, and sees that freed memory goes back to it."""

import ctypes
import gc
import math
import platform
import sys
from contextlib import suppress

if sys.platform != "win32":
    import resource

_WANTED_FILES = 4096
_BLOCKS_BETWEEN_COLLECTIONS = 1_500_000  # about 100 MiB
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def open_file_limit() -> float:
    """Return this process's soft limit on open files, or infinity if it has none."""
    if sys.platform == "win32":
        return math.inf
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return math.inf if soft == resource.RLIM_INFINITY else soft


def raise_open_file_limit() -> None:
    """Raise the soft limit on open files to 4,096, or as near as the hard limit allows."""
    if sys.platform != "win32" and open_file_limit() < _WANTED_FILES:
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(hard, _WANTED_FILES)
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def tune_allocator() -> None:
    """Stop glibc from reserving 64 MiB of address space for each thread, and keeping what large bodies freed."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 512 << 10)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)


class GarbageWatch:
    """A GarbageWatch collects old cycles when memory has grown. A server has no other full collections.

    Python's own schedule counts containers. It does not see the facts in them, and so comes gigabytes too late.
    """

    def __init__(self) -> None:
        self._fewest_blocks = sys.getallocatedblocks()

    def check(self) -> None:
        """Run a full collection if about 100 MiB more is allocated than at the lowest point since the last."""
        blocks = sys.getallocatedblocks()
        self._fewest_blocks = min(self._fewest_blocks, blocks)
        if blocks - self._fewest_blocks > _BLOCKS_BETWEEN_COLLECTIONS:
            gc.collect()
            self._fewest_blocks = sys.getallocatedblocks()
