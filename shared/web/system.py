"""This module asks the operating system for enough open files, and sees that freed memory goes back to it."""

import ctypes
import gc
import math
import platform
import sys
import time
from contextlib import suppress

if sys.platform != "win32":
    import resource

_WANTED_FILES = 4096
_GROWTH_IN_A_LULL, _GROWTH_WHILE_BUSY = 1_500_000, 4_500_000  # in allocated blocks: about 100 and 300 MiB
_BUSY_SHARE = 0.1  # of one core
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
    A full collection stops every thread for up to a second, so it waits for a lull as long as memory allows.
    """

    def __init__(self) -> None:
        self._fewest_blocks = sys.getallocatedblocks()
        self._checked_at, self._cpu_used = time.monotonic(), time.process_time()

    def _was_busy(self) -> bool:
        """Tell whether the process has been busy since this was last asked."""
        checked_at, cpu_used = self._checked_at, self._cpu_used
        self._checked_at, self._cpu_used = time.monotonic(), time.process_time()
        return self._cpu_used - cpu_used > _BUSY_SHARE * (self._checked_at - checked_at)

    def check(self) -> None:
        """Run a full collection if enough more is allocated than at the lowest point since the last."""
        blocks = sys.getallocatedblocks()
        self._fewest_blocks = min(self._fewest_blocks, blocks)
        if blocks - self._fewest_blocks > (_GROWTH_WHILE_BUSY if self._was_busy() else _GROWTH_IN_A_LULL):
            gc.collect()
            self._fewest_blocks = sys.getallocatedblocks()
