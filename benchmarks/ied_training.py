"""`febris train ied` on simulated populations: what it finds, and what it costs from CSV files to the report."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import population
from tests.support.servers import environment

RUNS = 10


def run(folder, *arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "febris", *map(str, arguments)]
    process = subprocess.Popen(command, env=environment(folder), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return f"{time.perf_counter() - started:.0f} s, {usage.ru_maxrss / 2**20:.1f} GiB"


def trained(folder, count, seed, suffix, **how):
    population.write(folder / "omop", population.vocabulary(), suffix)
    for first in range(0, count, 50_000):
        population.write(folder / "omop", population.tables(50_000, seed, first=first, **how), suffix, f"_{first}")
    cost = run(folder, "train", "ied", folder / "omop", "--out", folder / "model")
    return cost, json.loads((folder / "model" / "report.json").read_text())


def cost():
    for count in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as name:
            spent, report = trained(folder := Path(name), count, 0, ".csv", events=49)
            listing = run(
                folder, "outreach", folder / "omop", "--model", folder / "model", "--out", folder / "list.csv"
            )
        held = report["held_out"]
        print(f"{count:,} people with 50 events each: train {spent}; outreach {listing}")
        print(f"  AUROC {held['auroc']:.3f}; {held['expected_cases']:.0f} cases expected and {held['cases']} seen")
        print(
            "  " + "; ".join(f"{each['exposure']} {each['relative_risk']:.2f}" for each in report["risk_factors"]),
            flush=True,
        )


def truth():
    found = covered = false = 0
    for seed in range(RUNS):
        for planted in (True, False):
            with tempfile.TemporaryDirectory() as name:
                factors = trained(
                    Path(name), 100_000, seed, ".parquet", planted=planted, rate=0.003 if planted else 0.01
                )[1]["risk_factors"]
            true = [each for each in factors if planted and each["code"] in population.PLANTED]
            intervals = [(each["relative_risk_interval"], population.PLANTED[each["code"]]) for each in true]
            found, false = found + len(true), false + len(factors) - len(true)
            covered += sum(low <= risk <= high for (low, high), risk in intervals)
    print(
        f"Of {RUNS * len(population.PLANTED)} planted factors {found} were found, "
        f"and {covered} of their intervals cover the truth."
    )
    print(f"{false} others were claimed, in those {RUNS} populations and in {RUNS} with none planted.")


if __name__ == "__main__":
    cost()
    truth()
