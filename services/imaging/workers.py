"""This module runs scan jobs, either on a thread beside the server or as a Celery worker."""

import threading
from collections.abc import Callable
from contextlib import suppress

from febris.services.imaging.jobs import ScanJob, began_message, decode_job, ended_messages
from febris.services.imaging.reading import ScanSetup
from febris.services.imaging.scan_process import CRASHED, ScanProcess
from febris.shared.chart.time import Clock
from febris.shared.runtime.erasures import Erasures
from febris.shared.runtime.messages import encode
from febris.shared.runtime.worker import Worker
from febris.shared.storage.blobs import PICTURES, Blobs
from febris.shared.storage.ports import Log, StorageError, Topic


class ScanReader:
    """A ScanReader does scan jobs, and reports in the log when each begins and ends."""

    def __init__(
        self, log: Log, clock: Clock, setup: Callable[[], ScanSetup], scan_process: ScanProcess, erasures: Erasures
    ) -> None:
        self._log = log
        self._clock = clock
        self._setup = setup
        self._scan_process = scan_process
        self._erasures = erasures

    def _is_erased(self, job: ScanJob) -> bool:
        self._erasures.expire()
        return self._erasures.covers(Topic.SCANS, self._log.partition_of(job.asked.holder), job.ticket, job.asked.key)

    def do(self, job: ScanJob) -> None:
        """Read a scan, unless its patient is erased. A try that dies reports no end, and its lease brings it back."""
        if self._is_erased(job):
            return
        self._log.append([began_message(job)])
        setup = self._setup()
        reading = self._scan_process.read(job.asked, setup)
        if self._is_erased(job):
            Blobs(setup.home / PICTURES).remove(reading.pictures)
        elif reading is not CRASHED:
            self._log.append(ended_messages(job, reading, self._clock()))


class LocalQueue:
    """A LocalQueue holds the jobs of one machine in memory, for one thread to do in turn."""

    def __init__(self, reader: ScanReader) -> None:
        self._reader = reader
        self._waiting: dict[str, ScanJob] = {}
        self.worker = Worker("scan reader", self.step, poll_seconds=5)

    def submit(self, job: ScanJob) -> None:
        """Queue a job, in place of any that is waiting for the same scan."""
        self._waiting[job.asked.key] = job
        self.worker.nudge()

    def step(self) -> int:
        """Do the job that has waited longest, and return how many were done: 1 or 0."""
        if not self._waiting:
            return 0
        oldest = next(iter(self._waiting.copy()))  # a copy, as another thread may be submitting
        self._reader.do(self._waiting.pop(oldest))
        return 1


class CeleryQueue:
    """A CeleryQueue shares jobs among replicas through Redis, and makes each replica a worker too.

    A task that has waited out its lease is dropped, as a fresh one has been sent.
    """

    def __init__(self, reader: ScanReader, redis_url: str, prefix: str, lease_seconds: float) -> None:
        from celery import Celery

        from febris.shared.storage.redis_address import celery_broker

        self._lease = lease_seconds
        self._app = Celery("febris")
        self._app.set_default()  # where the worker's thread looks for its tasks
        self._app.conf.update(
            **celery_broker(redis_url, prefix),
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            task_publish_retry=False,
            task_ignore_result=True,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
        )

        def read_scan(job: bytes) -> None:
            with suppress(StorageError):  # its lease brings it round again
                reader.do(decode_job(job))

        self._task = self._app.task(read_scan, name="febris.read_scan", shared=False)
        self._thread: threading.Thread | None = None
        self.worker = Worker("scan reader", self._keep_running, poll_seconds=1)

    def submit(self, job: ScanJob) -> None:
        """Send a job to whichever replica is free, or raise StorageError if Redis cannot be reached."""
        from kombu.exceptions import OperationalError

        try:
            self._task.apply_async((encode(job),), expires=self._lease, argsrepr="()")
        except OperationalError as error:
            raise StorageError(f"Celery: {error}") from error

    def _keep_running(self) -> int:
        """Start Celery's worker on a thread, and again whenever that thread has died."""
        if self._thread is None or not self._thread.is_alive():
            controller = self._app.WorkController(
                pool="solo", concurrency=1, without_gossip=True, without_mingle=True, without_heartbeat=True
            )
            self._thread = threading.Thread(target=controller.start, name="celery", daemon=True)
            self._thread.start()
        return 0
