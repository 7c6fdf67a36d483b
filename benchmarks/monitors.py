"""Measures whether a minute of PICU monitors costs more as the stay lengthens. The beds are simulated. It needs Linux.

The history is sent as fast as a real server takes it. It is back-dated, so that nothing has aged since its arrival,
unless `--live` moves the server's clock along with it.
"""

import argparse
import json
import random
import sqlite3
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import redis

from benchmarks.load import cpu_seconds, resident_mib, send_all, send_by_mllp
from febris.demo import records
from febris.shared.chart.time import DAY, HOUR, MINUTE, iso
from tests.cluster.deployment import Backends, Deployment
from tests.support import monitors
from tests.support.clocks import SettableClock
from tests.support.load import home_with_a_live_network
from tests.support.picu import install_simulated_model, well_child_in_picu
from tests.support.servers import Server, free_port
from tests.support.stories import child_with_viral_meningitis, febrile_child


def admission(number, arrival):
    """Return a child's first resources, and the PICU stay. Every child has `sbi`, and some have other models too."""
    name = f"bed-{number}"
    picu, patient, stay, *results = well_child_in_picu(name, arrival + 3 * HOUR)
    more = []
    if number % 4 == 1:
        more = febrile_child(name, arrival + 4 * HOUR)[1:]
    elif number % 4 == 2:
        more = [each | {"id": f"lp-{each['id']}"} for each in child_with_viral_meningitis(name, arrival + 3 * HOUR)[3:]]
        more = [each | {"encounter": records.reference(stay)} for each in more]
    elif number % 4 == 3:
        grown = records.result(f"{name}-culture", stay, "culture", "Escherichia coli", arrival)
        more = [grown | {"issued": iso(arrival + HOUR)}, records.dose(f"{name}-dose", stay, "Ceftriaxone", arrival)]
    return [picu, monitors.with_record_number(patient), stay, *results, *more], stay


class Ward:
    """A Ward sends its beds' readings to one machine or to a cluster, and reads what that spends."""

    def __init__(self, options, folder, stack):
        self.options, self.rng, self.mllp_port = options, random.Random(0), free_port()
        install_simulated_model(home := home_with_a_live_network(folder))
        self.clock = SettableClock(folder / "clock")
        variables = self.clock.variables if options.live else {}
        mllp = {"FEBRIS_MLLP_PORT": str(self.mllp_port)}
        self.home, self.cluster = home, None
        if options.cluster:
            backends = stack.enter_context(Backends(folder))
            self.cluster = stack.enter_context(Deployment(backends.start(), home, **variables))
            self.cluster.add("ingest", **mllp)
            self.cluster.add("scoring", "publish")
            self.servers = [self.cluster[name] for name in ("ingest", "scoring", "publish")]
        else:
            self.servers = [stack.enter_context(Server(home, **mllp, **variables))]
        self.arrival = self.time = time.time() - (0 if options.live else max(options.days) * DAY + HOUR)
        admissions = [admission(number, self.arrival) for number in range(options.beds)]
        self.stays = [stay for _, stay in admissions]
        self.send([resources for resources, _ in admissions])

    def send(self, groups):
        """Send each group of resources as a request, or else all the HL7 v2 messages, and wait until all is scored."""
        if isinstance(groups[0][0], str):
            send_by_mllp(self.mllp_port, [message for group in groups for message in group])
        else:
            send_all(self.servers[0], [("POST", "/fhir", json.dumps(records.bundle(group))) for group in groups])
        (self.cluster or self.servers[0]).settle(600)

    def readings(self, seconds):
        """Move time on, and return for each bed what its monitor sent meanwhile."""
        every = self.options.every
        times = [self.time + every * (step + 1) for step in range(round(seconds / every))]
        self.time = times[-1]
        if self.options.live:
            self.clock.set_ahead(self.time - time.time())
        return [[each for at in times for each in self._sent_at(at, stay)] for stay in self.stays]

    def _sent_at(self, at, stay):
        made = monitors.readings(self.options.form, stay, at, monitors.values(self.rng))
        return monitors.with_oddity(self.options.odd, made)

    def fill_until(self, end):
        """Send the history up to a time, a few hundred readings to a request."""
        while (left := end - self.time) >= self.options.every:
            self.send(self.readings(min(left, 60 * self.options.every)))

    def cpu_of_a_minute(self):
        """Return the mean CPU, in milliseconds, of some minutes that are each scored before the next is sent."""
        before = sum(map(cpu_seconds, self.servers))
        for _ in range(self.options.minutes):
            beds = self.readings(MINUTE)
            self.send([[each] for bed in beds for each in bed] if self.options.singly else beds)
        return (sum(map(cpu_seconds, self.servers)) - before) / self.options.minutes * 1000

    def page_view(self):
        """Return the median time, in milliseconds, of a patient's page, which loads their chart afresh."""
        seconds = []
        for number in range(min(self.options.beds, 4)):
            began = time.perf_counter()
            self.servers[-1].client.get("/patients", params={"number": f"Patient/bed-{number}"}).raise_for_status()
            seconds.append(time.perf_counter() - began)
        return statistics.median(seconds) * 1000

    def state_mib(self):
        """Return the size of Redis, or of the pages in use in the state's file."""
        if self.cluster:
            with redis.Redis.from_url(self.cluster.settings.redis) as client:
                return client.info("memory")["used_memory"] >> 20
        with closing(sqlite3.connect(next(self.home.rglob("state*.db")))) as file:
            pages, free, size = (
                file.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
            )
        return (pages - free) * size >> 20


def main():
    """Print a line for each of the days."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beds", type=int, default=20)
    parser.add_argument("--days", type=float, nargs="+", default=[0.5, 4, 30], help="measure after these many days")
    parser.add_argument("--every", type=float, default=60, help="seconds between a monitor's readings, at most 60")
    parser.add_argument("--form", choices=monitors.FORMS, default="observations")
    parser.add_argument("--odd", choices=monitors.ODDITIES, help="make one signal of the default form odd in this way")
    parser.add_argument("--singly", action="store_true", help="send the measured minutes one resource to a request")
    parser.add_argument("--minutes", type=int, default=120, help="how many minutes to measure on each day")
    parser.add_argument("--live", action="store_true", help="move the server's clock along with the readings")
    parser.add_argument("--cluster", action="store_true", help="run on real Kafka and Redis")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        ward = Ward(options, Path(name), stack)
        for day in options.days:
            ward.fill_until(ward.arrival + day * DAY - options.minutes * MINUTE)
            print(
                f"After {day:g} days: a minute costs {ward.cpu_of_a_minute():.1f} ms of CPU, "
                f"a page view takes {ward.page_view():.0f} ms, "
                f"{sum(map(resident_mib, ward.servers))} MiB resident, {ward.state_mib()} MiB of state",
                flush=True,
            )


if __name__ == "__main__":
    main()
