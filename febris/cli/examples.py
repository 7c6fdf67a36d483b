"""Carries out `febris examples`, which gives an installed Febris the files that the manual's examples use."""

import json
import time
from pathlib import Path

from febris import demo
from febris.demo.export import export
from febris.terminal import say

_SAMPLES = Path(demo.__file__).with_name("samples")
"""In the repository, these are links to the files in its folder `examples`."""

_CHILDREN, _ADULTS = 200, 50


def run(folder: Path) -> None:
    """Write the example records and a simulated hospital's export. A file that is there already is left as it is."""
    files = {path.relative_to(_SAMPLES): path.read_bytes() for path in _SAMPLES.rglob("*") if path.is_file()}
    lines = (f"{json.dumps(resource)}\n" for resource in export(time.time(), _CHILDREN, _ADULTS))
    files[Path("export", "hospital.ndjson")] = "".join(lines).encode()
    for name, content in files.items():
        if not (path := folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    say(f"{folder / 'records'} has three invented patients, and {folder / 'export'} a simulated hospital's past year.")
