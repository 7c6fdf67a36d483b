"""Carries out `febris examples`, which gives an installed Febris the files that the manual's examples use."""

import json
import time
from pathlib import Path
from random import Random

from febris import demo
from febris.demo import records
from febris.demo.export import child, export
from febris.shared.chart.time import HOUR
from febris.terminal import say

_SAMPLES = Path(demo.__file__).with_name("samples")
"""In the repository, these are links to the files in its folder `examples`."""

_CHILDREN, _ADULTS = 200, 50


def run(folder: Path) -> None:
    """Write the example records and a simulated hospital's export. A file that is there already is left as it is."""
    files = {path.relative_to(_SAMPLES): path.read_bytes() for path in _SAMPLES.rglob("*") if path.is_file()}
    lines = (f"{json.dumps(resource)}\n" for resource in export(time.time(), _CHILDREN, _ADULTS))
    files[Path("export", "hospital.ndjson")] = "".join(lines).encode()
    arrived = child("new-child", "ed-child", time.time() - 4 * HOUR, Random(1), culture_after=None)
    files[Path("new-child.json")] = json.dumps(records.bundle(list(arrived))).encode()
    for name, content in files.items():
        if not (path := folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    say(f"{folder / 'records'}/ has three invented patients.")
    say(f"{folder / 'export'}/ has a simulated hospital's past year, and {folder / 'new-child.json'} a child of today.")
