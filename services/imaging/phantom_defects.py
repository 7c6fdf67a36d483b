"""This module takes a defect of a known kind and size out of a simulated kidney."""

from typing import Literal, NamedTuple

import numpy as np

from febris.shared.inference.arrays import Array

DamageKind = Literal["none", "lateral wedge", "polar wedge", "bite", "flattened pole", "patchy", "diffuse", "small"]

_PATCHES = 5


class Damage(NamedTuple):
    """A Damage says what to take from a phantom whose kidneys would otherwise be normal."""

    kind: DamageKind
    share: float = 0.1
    """This share of a kidney's uptake is lost. A small kidney loses as much of its area too."""
    sides: tuple[str, ...] = ("left",)


def _distance_from_defect(rng: np.random.Generator, kind: DamageKind, x: Array, y: Array, size: Array) -> Array:
    """Return a distance for each point, such that the points up to any distance make a defect of this kind."""
    pole = rng.choice([-1, 1]) * np.pi / 2
    bearings = {
        "lateral wedge": rng.uniform(-0.7, 0.7, 1),
        "polar wedge": pole + rng.uniform(-0.25, 0.25, 1),
        "flattened pole": np.array([pole]),
        "bite": rng.uniform(-1.7, 1.7, 1),
        "patchy": np.linspace(-1.6, 1.6, _PATCHES) + rng.uniform(-0.3, 0.3, _PATCHES),
    }[kind]
    margins = size[0] * np.cos(bearings) + 1j * size[1] * np.sin(bearings)  # a complex number is a point
    if kind in ("bite", "patchy"):
        centres = margins * (1 if kind == "bite" else 0.75)
        return np.asarray(np.abs((x + 1j * y)[..., None] - centres).min(-1))
    turned = (x + 1j * y) / np.sign(margins[0])  # so that the defect opens along the real axis
    half_angle = np.pi / 2 if kind == "flattened pole" else np.radians(rng.uniform(20, 50))
    return np.asarray(np.abs(turned.imag) * np.cos(half_angle) - turned.real * np.sin(half_angle))


def damaged(rng: np.random.Generator, uptake: Array, damage: Damage, x: Array, y: Array, size: Array) -> Array:
    """Return an uptake less a defect. `x` runs outwards and `y` down, and `size` is half the kidney's size in each."""
    if damage.kind == "none":
        return uptake
    if damage.kind in ("diffuse", "small"):
        return uptake * (1 - damage.share)
    is_whole_thickness = damage.kind == "flattened pole" or rng.random() < 0.5
    loss = 1.0 if is_whole_thickness else rng.uniform(0.6, 0.95)
    inside = uptake > 0
    distance = _distance_from_defect(rng, damage.kind, x[inside], y[inside], size)
    reach = np.quantile(distance, min(damage.share / loss, 1), weights=uptake[inside], method="inverted_cdf")
    left = uptake.copy()
    left[inside] *= 1 - loss * (distance <= reach)
    return left
