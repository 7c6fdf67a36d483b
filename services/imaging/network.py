"""This module defines a trained network as it is stored, and runs it in numpy, so that no server needs torch."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from febris.shared.errors import FebrisError
from febris.shared.inference.arrays import Array, Flags
from febris.shared.inference.stored import Stored, read_stored, site_package
from febris.shared.modelling.model import Package

SIDE = 64
"""The network takes a square crop with this many pixels to a side."""

WEIGHTS_FILE = "weights.safetensors"
BLOCKS = 3

DEMO_FOLDER = Path(__file__).with_name("demo-cnn-1")
"""This holds the demo-grade network, which `training/demo_network.py` makes from phantoms."""

_EPSILON = 1e-5  # torch's, for batch normalisation

_Layer = NDArray[np.float32]  # by channel, row and column


class TrainedDmsa(Stored, frozen=True, kw_only=True):
    """A TrainedDmsa records how a network did in validation. Its weights are in a file beside it."""

    flagged: tuple[int, int]
    """This gives how many of the children whom it flagged in validation had a recurrence, and how many there were."""
    others: tuple[int, int]
    """This gives the same for the children whom it did not flag."""
    simulated: bool
    """It was trained on phantoms, so it is of demo grade."""

    @classmethod
    def validated(cls, log_odds: Array, recurred: Flags, *, simulated: bool) -> "TrainedDmsa":
        """Count the recurrences among those whom a network flagged and among the others, which it must tell apart."""
        flagged, others = recurred[log_odds >= 0], recurred[log_odds < 0]
        if not (len(flagged) and len(others)) or flagged.mean() <= others.mean():
            raise FebrisError(
                "In validation, the children whom the network flagged had no more recurrences than the others."
            )
        return cls(
            model="dmsa",
            flagged=(int(flagged.sum()), len(flagged)),
            others=(int(others.sum()), len(others)),
            simulated=simulated,
        )

    @classmethod
    def read(cls, folder: Path) -> "TrainedDmsa":
        """Read the record from a folder that `febris train dmsa` wrote."""
        return read_stored(folder, cls, "dmsa")


class Answer(NamedTuple):
    """An Answer is what a network makes of one crop."""

    log_odds: float
    """These are the log odds of a recurrence. From 0 upwards, the kidney is flagged."""
    evidence: Array
    """For each of 8 by 8 squares of the crop, this is how much it adds to the log odds, against an empty square."""


def _max_pooled(layer: _Layer) -> _Layer:
    """Halve each channel's height and width, keeping the greatest of every four pixels."""
    channels, rows, _ = layer.shape
    return np.asarray(layer.reshape(channels, rows // 2, 2, -1, 2).max((2, 4)))


class Network:
    """A Network is the convolutional network whose weights are in a model's folder."""

    def __init__(self, folder: Path) -> None:
        try:
            self._weights = load_file(folder / WEIGHTS_FILE)
            self._features_of_nothing = self._features(np.zeros((SIDE, SIDE)))
            self.answer(np.zeros((SIDE, SIDE)))
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise FebrisError(f"{folder / WEIGHTS_FILE} does not hold the network's weights: {error}.") from error

    def answer(self, crop: Array) -> Answer:
        """Judge one crop of the weaker kidney, and say where in it the evidence lies.

        The evidence is each convolutional feature times the gradient of the log odds, summed over the channels.
        """
        weights, features = self._weights, self._features(crop)
        last = np.maximum(weights["last.weight"] @ features.ravel() + weights["last.bias"], 0)
        log_odds = weights["output.weight"][0] @ last + weights["output.bias"][0]
        gradient = (weights["output.weight"][0] * (last > 0)) @ weights["last.weight"]
        evidence = gradient.reshape(features.shape) * (features - self._features_of_nothing)
        return Answer(float(log_odds), evidence.sum(0).astype(float))

    def _features(self, crop: Array) -> _Layer:
        layer = crop[None].astype(np.float32)
        for block in range(BLOCKS):
            layer = self._convolved(layer, block)
            layer = np.maximum(self._normalised(layer, block), 0)
            layer = _max_pooled(layer)
        return layer

    def _convolved(self, layer: _Layer, block: int) -> _Layer:
        patches = sliding_window_view(np.pad(layer, ((0, 0), (1, 1), (1, 1))), (3, 3), axis=(1, 2))
        return np.tensordot(self._weights[f"convolution{block}.weight"], patches, ((1, 2, 3), (0, 3, 4)))

    def _normalised(self, layer: _Layer, block: int) -> _Layer:
        mean, variance, gain, bias = (
            self._weights[f"normalisation{block}.{name}"][:, None, None]
            for name in ("running_mean", "running_var", "weight", "bias")
        )
        return np.asarray((layer - mean) / np.sqrt(variance + _EPSILON) * gain + bias)


def package(folder: Path) -> Package:
    """Prepare a trained network for installation, after checking that its weights load."""
    trained = TrainedDmsa.read(folder)
    Network(folder)  # raises if the weights are damaged
    return site_package(folder, WEIGHTS_FILE, is_demo=trained.simulated)
