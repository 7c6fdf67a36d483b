"""Trains the demo-grade network on phantoms. `make demo-models` runs this module to rewrite the network's files."""

from collections.abc import Iterable
from contextlib import suppress
from random import Random
from typing import NamedTuple, get_args

import msgspec
import numpy as np

from febris.services.imaging import learning
from febris.services.imaging.frames import UnusableImageError
from febris.services.imaging.kidneys import NotTwoKidneysError
from febris.services.imaging.measuring import measure
from febris.services.imaging.network import DEMO_FOLDER, WEIGHTS_FILE, TrainedDmsa
from febris.services.imaging.phantom_defects import Damage, DamageKind
from febris.services.imaging.phantoms import Phantom, phantom
from febris.services.imaging.simulated import is_uneven, recurrence_risk
from febris.shared.inference.arrays import Array, Flags
from febris.shared.inference.stored import MODEL_FILE

# These seeds are far from those of `febris phantoms`, the tests and the benchmarks.
_TRAINING_SEEDS, _VALIDATION_SEEDS = range(1_000_000, 1_006_000), range(2_000_000, 2_001_000)
_PLAIN_LOSS = 0.08  # of a kidney's uptake


class _Children(NamedTuple):
    """_Children are simulated children whose kidneys were found, with an entry for each in every array."""

    crops: Array
    look_abnormal: Flags
    recurred: Flags


def _phantom_to_learn_from(seed: int) -> Phantom:
    """Return an ordinary phantom, a normal one or a damaged one, so that each kind of defect is seen often."""
    rng = Random(seed)
    damage = Damage(rng.choice(get_args(DamageKind)[1:]), rng.uniform(0.1, 0.3), (rng.choice(("left", "right")),))
    return phantom(seed, damage=rng.choice((None, Damage("none"), damage)))


def _children(phantoms: Iterable[Phantom]) -> _Children:
    rows, rng = [], Random(0)
    for made in phantoms:
        with suppress(NotTwoKidneysError, UnusableImageError):
            crop = measure(made.posterior, (made.pixel_mm, made.pixel_mm)).crop
            rows.append((crop, is_uneven(made) or max(made.lost) >= _PLAIN_LOSS, rng.random() < recurrence_risk(made)))
    return _Children(*map(np.array, zip(*rows, strict=True)))


def write() -> None:
    """Teach the network what an abnormal kidney looks like, and count the recurrences of other children by its flag."""
    training = _children(map(_phantom_to_learn_from, _TRAINING_SEEDS))
    network = learning.fitted(training.crops, training.look_abnormal)
    validation = _children(map(phantom, _VALIDATION_SEEDS))
    trained = TrainedDmsa.validated(learning.log_odds(network, validation.crops), validation.recurred, simulated=True)
    DEMO_FOLDER.mkdir(exist_ok=True)
    (DEMO_FOLDER / WEIGHTS_FILE).write_bytes(learning.weights_of(network))
    (DEMO_FOLDER / MODEL_FILE).write_bytes(msgspec.json.encode(trained))


if __name__ == "__main__":
    write()
