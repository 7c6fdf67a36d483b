"""Measures whether a hospital with 180 children does better to start its network from the demo-grade one.

The hospital is simulated, with scans that are drawn in another way than those that the demo-grade network learnt from.
Each draw trains on 180 children, both ways, and is scored on 1,500 others. It needs torch.
"""

import sys
from contextlib import suppress

import numpy as np
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmarks.solid_phantoms import solid_phantom
from febris.services.imaging import learning
from febris.services.imaging.kidneys import NotTwoKidneysError
from febris.services.imaging.measuring import measure
from febris.services.imaging.model import CUT_PERCENT
from febris.services.imaging.network import DEMO_FOLDER

CHILDREN, POOL, HELD_OUT = 180, 1500, 1500


def children(count):
    """Return crops of the weaker kidney, with its share, whether it is scarred, and the healthy length in mm."""
    rng, rows = np.random.default_rng(0), []
    while len(rows) < count:
        is_ill = rng.random() < 0.33
        share = max(0.5 - abs(rng.normal(0, 0.1 if is_ill else 0.022)), 0.15)
        lost = rng.uniform(0.04, 0.2) if rng.random() < (0.5 if is_ill else 0.08) else 0
        counts, pixel_mm, length = solid_phantom(rng, share, lost)
        with suppress(NotTwoKidneysError):
            measured = measure(counts, (pixel_mm, pixel_mm))
            rows.append((measured.crop, min(measured.left_percent, 100 - measured.left_percent), lost > 0, length))
    return [np.array(column) for column in zip(*rows, strict=True)]


def main(draws):
    """Print the AUROC from each start, where recurrence follows the split, the scars, or something else."""
    crops, weaker_percent, is_scarred, length = children(POOL + HELD_OUT)
    causes = {
        "the split": weaker_percent < CUT_PERCENT,
        "a scar": is_scarred,
        "the child's size": length < np.quantile(length, 0.28),  # which the demo-grade network learnt to ignore
    }
    rng = np.random.default_rng(1)
    for cause, is_at_risk in causes.items():
        recurred = rng.random(len(crops)) < np.where(is_at_risk, 20 / 50, 7 / 130)  # the paper's two rates
        found = []
        for _ in range(draws):
            rows = rng.choice(POOL, CHILDREN, replace=False)
            networks = (learning.fitted(crops[rows], recurred[rows], start) for start in (None, DEMO_FOLDER))
            found.append([roc_auc_score(recurred[POOL:], learning.log_odds(each, crops[POOL:])) for each in networks])
        from_nothing, from_demo = np.transpose(found)
        gain = stats.ttest_rel(from_demo, from_nothing).confidence_interval()
        print(
            f"Recurrence follows {cause}: AUROC {from_nothing.mean():.3f} from random weights, "
            f"{from_demo.mean():.3f} from the demo's (gain {gain.low:+.3f} to {gain.high:+.3f}); "
            f"the cause itself gives {roc_auc_score(recurred[POOL:], is_at_risk[POOL:]):.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main(draws=int(sys.argv[1]) if sys.argv[1:] else 10)
