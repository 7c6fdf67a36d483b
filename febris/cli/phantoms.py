"""Runs `febris phantoms`, which writes simulated DMSA scans with their children's records and outcomes."""

import json
import time
from pathlib import Path
from random import Random

from febris.demo.records import child_after_a_uti
from febris.services.imaging.phantoms import Phantom, phantom
from febris.services.imaging.simulated import as_dataset, as_file, recurrence_risk
from febris.shared.chart.time import DAY
from febris.terminal import progress, say

_HEADER = "patient,recurrence,reflux,cortical_defect,left_percent"


def _outcome_row(name: str, kidneys: Phantom, rng: Random) -> str:
    """Draw a child's outcomes. A recurrence makes reflux likelier."""
    recurrence = rng.random() < recurrence_risk(kidneys)
    reflux = rng.random() < (0.4 if recurrence else 0.1)
    return f"{name},{recurrence:d},{reflux:d},{kidneys.scarred:d},{kidneys.left_percent:.2f}"


def run(folder: Path, count: int, seed: int) -> None:
    """Write `count` scans, all taken yesterday. They have the seeds from `seed` upwards."""
    folder.mkdir(parents=True, exist_ok=True)
    taken, rows, resources = time.time() - DAY, [_HEADER], []
    with progress() as bar:
        for number in bar.track(range(seed, seed + count), description="Simulating"):
            kidneys, name = phantom(number), f"phantom-{number}"
            (folder / f"{name}.dcm").write_bytes(as_file(as_dataset(kidneys, name, taken)))
            resources += child_after_a_uti(name, kidneys.age_years, taken)
            rows.append(_outcome_row(name, kidneys, Random(number)))
    (folder / "outcomes.csv").write_text("".join(f"{row}\n" for row in rows))
    (folder / "records.ndjson").write_text("".join(f"{json.dumps(resource)}\n" for resource in resources))
    say(f"{folder} has {count:,} simulated scans, with their children's records and outcomes.")
