"""This module trains the paper's network in torch.

What the paper leaves open is fixed here, and was not tuned on any patients.
"""

from collections import OrderedDict
from math import ceil
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import nn

from febris.services.imaging.network import BLOCKS, SIDE, WEIGHTS_FILE
from febris.shared.inference.arrays import Array, Flags

EPOCHS, LAST_LAYER = 30, 23

_CHANNELS = (1, 8, 16, 32)
_DROPOUT = 0.3
_BATCH = 16
_LEARNING_RATE = 1e-3
_MOST_SHIFT = 3  # pixels by which each batch is moved at random, as augmentation


def _untrained() -> nn.Module:
    layers: dict[str, nn.Module] = {}
    for block in range(BLOCKS):
        layers[f"convolution{block}"] = nn.Conv2d(_CHANNELS[block], _CHANNELS[block + 1], 3, padding=1, bias=False)
        layers[f"normalisation{block}"] = nn.BatchNorm2d(_CHANNELS[block + 1])
        layers[f"rectifier{block}"], layers[f"pooling{block}"] = nn.ReLU(), nn.MaxPool2d(2)
    layers |= {"flat": nn.Flatten(), "last": nn.Linear(_CHANNELS[-1] * (SIDE >> BLOCKS) ** 2, LAST_LAYER)}
    layers |= {"rectifier": nn.ReLU(), "dropout": nn.Dropout(_DROPOUT), "output": nn.Linear(LAST_LAYER, 1)}
    return nn.Sequential(OrderedDict(layers))


def fitted(crops: Array, labels: Flags, start: Path | None = None) -> nn.Module:
    """Train a network on crops of the weaker kidney, from random weights or from those in the folder `start`.

    Both outcomes weigh alike, so that log odds of 0 is the cut.
    """
    torch.manual_seed(0)
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    network, rng = _untrained().to(device), np.random.default_rng(0)
    if start:
        network.load_state_dict(load_file(start / WEIGHTS_FILE))
    images, targets = (torch.tensor(each[:, None], dtype=torch.float32, device=device) for each in (crops, labels))
    loss = nn.BCEWithLogitsLoss(pos_weight=(1 - targets.mean()) / targets.mean())
    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    for _ in range(EPOCHS):
        for rows in np.array_split(rng.permutation(len(crops)), ceil(len(crops) / _BATCH)):
            shifted = images[rows].roll(rng.integers(-_MOST_SHIFT, _MOST_SHIFT + 1, 2).tolist(), (2, 3))
            optimiser.zero_grad()
            loss(network(shifted), targets[rows]).backward()
            optimiser.step()
        schedule.step()
    return network.cpu().eval()


def log_odds(network: nn.Module, crops: Array) -> Array:
    """Return the network's log odds of a recurrence for each crop."""
    with torch.no_grad():
        return np.asarray(network(torch.tensor(crops[:, None], dtype=torch.float32))[:, 0].numpy(), float)


def weights_of(network: nn.Module) -> bytes:
    """Return the network's weights as a safetensors file, which `network.Network` reads."""
    return bytes(save(network.state_dict()))
