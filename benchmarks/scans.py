"""Measures how well and how quickly phantoms are read, from the stored file to the reading and its picture."""

import statistics
import tempfile
import time
from pathlib import Path

from febris.services.imaging.job import do_job
from febris.services.imaging.kidneys import NotTwoKidneysError
from febris.services.imaging.measuring import measure
from febris.services.imaging.phantom_defects import Damage
from febris.services.imaging.phantoms import phantom
from febris.services.imaging.reading import ScanSetup
from febris.services.imaging.simulated import as_dataset, as_file
from febris.shared.dicom.elements import BadDicomError
from febris.shared.dicom.files import opened
from febris.shared.dicom.requests import ScanRequest
from febris.shared.storage.blobs import RECEIVED, Blobs

SEEDS = range(10_000, 10_200)
NORMAL_SEEDS, SEEDS_FOR_EACH_DEFECT = range(20_000, 20_200), 40
SHARES_LOST = {
    "lateral wedge": 0.1,
    "polar wedge": 0.1,
    "bite": 0.1,
    "flattened pole": 0.1,
    "patchy": 0.2,
    "diffuse": 0.3,
    "small": 0.3,
}
SEEN_ONLY_ON_ONE_SIDE = ("diffuse", "small")


def sides_flagged(seed, damage):
    """Return the sides on which a defect is found, which are none if the kidneys are not."""
    made = phantom(seed, damage=damage)
    try:
        return {defect.side for defect in measure(made.posterior, (made.pixel_mm,) * 2).search().cortex.defects}
    except NotTwoKidneysError:
        return set()


def print_defect_rates():
    """Print how many normal scans are flagged, and how many of each kind of defect are found on their own side."""
    flagged = sum(bool(sides_flagged(seed, Damage("none"))) for seed in NORMAL_SEEDS)
    print(f"Normal scans flagged: {flagged} of {len(NORMAL_SEEDS)}")
    for number, (kind, share) in enumerate(SHARES_LOST.items()):
        choices = [("left",), ("right",)] + ([] if kind in SEEN_ONLY_ON_ONE_SIDE else [("left", "right")] * 2)
        first, found, defects = 30_000 + 1000 * number, 0, 0
        for seed in range(first, first + SEEDS_FOR_EACH_DEFECT):
            sides = choices[seed % len(choices)]
            found += len(sides_flagged(seed, Damage(kind, share, sides)).intersection(sides))
            defects += len(sides)
        print(f"{kind.capitalize()}, taking {share:.0%} of a kidney: found in {found} of {defects} kidneys")


def main():
    """Print the error of the split function, the CPU for a scan and to refuse a bad file, and the defects found."""
    errors, net, spent, covered = [], [], [], 0
    with tempfile.TemporaryDirectory() as name:
        for made in map(phantom, SEEDS):
            dataset = as_dataset(made, "p", 0)
            file = as_file(dataset)
            asked = ScanRequest("", "", dataset.StudyInstanceUID, Blobs(Path(name) / RECEIVED).put(file))
            started = time.process_time()
            split = do_job(asked, ScanSetup(Path(name), {}, {})).instances[0].frames[1].split
            spent.append(1000 * (time.process_time() - started))
            if split:
                errors.append(abs(split.left_percent - made.left_percent))
                net.append(abs(split.left_percent_net - made.left_percent_net))
                if errors[-1] <= split.uncertainty:
                    covered += 1
    print(f"{len(SEEDS) - len(errors)} of {len(SEEDS)} refused; {covered} within their stated uncertainty")
    for method, found in (("The paper's method", errors), ("Less background", net)):
        print(f"{method}: mean error {statistics.mean(found):.2f} points, worst {max(found):.2f}")
    print(f"CPU for a scan of two views: median {statistics.median(spent[1:]):.0f} ms, most {max(spent[1:]):.0f} ms")
    for what, bad in (("cut short", file[:-100]), ("oversized", file + bytes(64 << 20))):
        started = time.process_time()
        try:
            opened(bad)
        except BadDicomError:
            print(f"A file that is {what} is refused in {1000 * (time.process_time() - started):.1f} ms")
    print_defect_rates()


if __name__ == "__main__":
    main()
