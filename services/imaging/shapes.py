"""This module draws a smooth, normal kidney, and a wedge that could be missing from it, on the standard grid.

A shape's fields are arrays with one entry for each of several trial shapes, so that a fit can draw them all at once.
"""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from febris.services.imaging.upright import DOWN, OUTWARDS, STEP
from febris.shared.inference.arrays import Array

T = TypeVar("T")


class Bean(NamedTuple, Generic[T]):
    """A Bean is a normal kidney as a camera sees it. Its fields are all the ways in which normal kidneys may differ."""

    centre_outwards: T
    centre_down: T
    tilt: T
    half_width: T
    half_length: T
    bend: T
    """The poles curve this far towards the spine."""
    taper: T
    """The lower half is this much wider than the middle, and the upper half as much narrower."""
    bluntness: T
    """This is the exponent of the outline: 2 for an ellipse, and more where both poles are blunter."""
    doming: T
    """Uptake falls towards the margin by this exponent: 0.5 for a solid ellipsoid, and 0 for a flat plate."""
    brightness: T
    slope_down: T
    slope_outwards: T
    """The slopes are for a kidney of which one part lies deeper in the body."""
    medulla_dip: T
    medulla_outwards: T
    medulla_radius: T
    hilum_dip: T
    hilum_down: T
    hilum_height: T
    hilum_depth: T
    blur_mm: T
    """This is the standard deviation of the camera's blur."""
    background: T
    background_slope_outwards: T
    background_slope_down: T
    liver: T
    liver_edge_down: T
    """The liver or the spleen adds its uptake above this level."""


NORMAL = Bean(
    centre_outwards=(0.0, 1.0),
    centre_down=(0.0, 1.0),
    tilt=(0.0, 0.3),
    half_width=(0.55, 1.0),
    half_length=(1.0, 1.0),
    bend=(0.2, 0.25),
    taper=(0.0, 0.12),
    bluntness=(2.1, 0.25),
    doming=(0.4, 0.2),
    brightness=(1.1, 2.0),
    slope_down=(0.0, 0.2),
    slope_outwards=(0.0, 0.25),
    medulla_dip=(0.1, 0.3),
    medulla_outwards=(-0.2, 0.2),
    medulla_radius=(0.55, 0.1),
    hilum_dip=(0.6, 0.5),
    hilum_down=(0.0, 0.15),
    hilum_height=(0.3, 0.1),
    hilum_depth=(0.5, 0.15),
    blur_mm=(4.0, 1.5),
    background=(0.0, 0.2),
    background_slope_outwards=(0.0, 0.05),
    background_slope_down=(0.0, 0.05),
    liver=(0.02, 0.1),
    liver_edge_down=(-0.6, 0.4),
)
"""Each field has its usual value, and how far a normal kidney may readily be from that."""


class Wedge(NamedTuple, Generic[T]):
    """A Wedge is a loss that widens from its apex out to the margin. At a half-angle of 90° it is a straight cut."""

    apex_outwards: T
    apex_down: T
    direction: T
    """It opens this way, in radians from outwards towards the feet."""
    half_angle: T
    loss: T
    """This share of the uptake within it is lost: 1 for a defect of the whole thickness."""


def place_in(bean: Bean[Array]) -> tuple[Array, Array]:
    """Return each point's place across and along a bean, as if that were a circle whose margin is at 1."""
    cos, sin = np.cos(bean.tilt), np.sin(bean.tilt)
    outwards, down = OUTWARDS - bean.centre_outwards, DOWN - bean.centre_down
    along = (cos * down - sin * outwards) / bean.half_length
    across = (cos * outwards + sin * down) / bean.half_width + bean.bend * (along**2 - 0.25)
    return across / np.maximum(1 + bean.taper * along, 0.3), along


def uptake_of(bean: Bean[Array]) -> Array:
    """Return a bean's uptake before the camera blurs it. Its margin is a little soft, so that a fit can move it."""
    across, along = place_in(bean)
    exponent = np.clip(bean.bluntness, 1.3, 4)
    within = 1 - ((np.abs(across) + 1e-4) ** exponent + (np.abs(along) + 1e-4) ** exponent) ** (2 / exponent)
    thickness = _soft_step(7 * within) * ((within + np.sqrt(within**2 + 0.03)) / 2) ** np.clip(bean.doming, -1, 2)
    medulla = _bell((((across - bean.medulla_outwards) ** 2 + along**2) / bean.medulla_radius**2) ** 2)
    hilum = _bell(((across + 0.9) / bean.hilum_depth) ** 2 + ((along - bean.hilum_down) / bean.hilum_height) ** 2)
    brightness = bean.brightness * (1 + bean.slope_down * along + bean.slope_outwards * across)
    return np.asarray(brightness * thickness * (1 - bean.medulla_dip * medulla) * (1 - bean.hilum_dip * hilum))


def loss_in(wedge: Wedge[Array]) -> Array:
    """Return the share of each point's uptake that a wedge takes."""
    cos, sin = np.cos(wedge.direction), np.sin(wedge.direction)
    outwards, down = OUTWARDS - wedge.apex_outwards, DOWN - wedge.apex_down
    ahead, aside = cos * outwards + sin * down, np.sqrt((cos * down - sin * outwards) ** 2 + 0.003)
    within = ahead * np.sin(wedge.half_angle) - aside * np.cos(wedge.half_angle)
    return np.asarray(np.minimum(wedge.loss, 1) * _soft_step(1.6 * within / STEP))


def blurred(uptake: Array, bean: Bean[Array], half_length_mm: float) -> Array:
    """Return an uptake with the camera's blur."""
    steps = np.maximum(bean.blur_mm / (half_length_mm * STEP), 0.6)
    down, across = (_bell(0.5 * (apart / steps) ** 2) / (2.5066 * steps) for apart in _STEPS_APART)
    return np.asarray(down @ uptake @ across)


def background_of(bean: Bean[Array]) -> Array:
    """Return the uptake of the tissue around a bean."""
    tissue = bean.background + bean.background_slope_outwards * OUTWARDS + bean.background_slope_down * DOWN
    return np.asarray(tissue + bean.liver * _soft_step(4 * (bean.liver_edge_down - DOWN[:, :1])))


_STEPS_APART = [np.subtract.outer(*[np.arange(size, dtype=np.float32)] * 2) for size in DOWN.shape]


def _soft_step(distance: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(np.clip(distance, -7, 7)))


def _bell(exponent: Array) -> Array:
    return np.asarray(np.exp(-np.minimum(exponent, 20)))  # numbers too near 0 are slow to multiply
