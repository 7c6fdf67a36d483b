"""This module simulates DMSA scans whose split function and defects are known."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from febris.services.imaging.phantom_defects import Damage, damaged
from febris.shared.inference.arrays import Array, Flags

_CAMERAS = ((256, 1.4), (256, 1.6), (256, 2.2), (512, 1.1), (128, 3.3), (128, 4.8))  # pixels a side, and mm a pixel
_BLURS_MM = (7, 11)  # full width at half maximum
_WEAKEST_NORMAL_PERCENT = 47


@dataclass(frozen=True)
class Phantom:
    """A Phantom is a simulated scan from behind and from in front, with the truth about its kidneys."""

    posterior: Array
    anterior: Array
    pixel_mm: float
    left_percent: float
    """This is the left kidney's share by the paper's method: all counts in the true posterior outlines, noise-free."""
    left_percent_net: float
    """This is its share of the kidneys' own counts, with no background."""
    left_percent_true: float
    """This is its share of their uptake, as if both lay at one depth."""
    scarred: bool
    """A defect was drawn. A kidney with a low share is small or faint whether or not it has one."""
    age_years: float
    lost: tuple[float, float] = (0.0, 0.0)
    """Defects have taken these shares of the left and the right kidney's uptake."""


class _Kidney(NamedTuple):
    uptake: Array
    outline: Flags
    lost: float


def _dome(x: Array, y: Array, half_width: float, half_length: float) -> Array:
    """Return the thickness of an ellipsoid at each point: 1 at its centre, and 0 outside it."""
    return np.asarray(np.sqrt(np.maximum(1 - (x / half_width) ** 2 - (y / half_length) ** 2, 0)))


def _rotated(x: Array, y: Array, degrees: float) -> tuple[Array, Array]:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return cos * x + sin * y, cos * y - sin * x


def _kidney_shape(
    rng: np.random.Generator, outwards: Array, down: Array, length: float, scars: int, damage: Damage | None
) -> _Kidney:
    """Return one kidney, whose uptake sums to 1 but for any damage that was asked for."""
    if damage and damage.kind == "small":
        length *= np.sqrt(1 - damage.share)
    x, y = _rotated(outwards, down, -rng.uniform(0, 20))
    half_width = length * rng.uniform(0.23, 0.29)
    x = x + 0.5 * y**2 / length  # a bean, hollow towards the spine
    whole = _dome(x, y, half_width, length / 2)
    uptake = whole * (1 - rng.uniform(0.1, 0.5) * _dome(x + 0.5 * half_width, y, 0.7 * half_width, length / 4))
    healthy = uptake.sum()
    for _ in range(scars):
        angle, radius = rng.uniform(-1.9, 1.9), length * rng.uniform(0.12, 0.25)
        scar = _dome(x - half_width * np.cos(angle), y - length / 2 * np.sin(angle), radius, radius)
        uptake *= 1 - rng.uniform(0.5, 0.95) * scar
    if damage:
        uptake = damaged(rng, uptake, damage, x, y, size=np.array([half_width, length / 2]))
    return _Kidney(uptake / (healthy if damage else uptake.sum()), whole > 0, lost=float(1 - uptake.sum() / healthy))


def _shares(rng: np.random.Generator, weaker_percent: float | None) -> tuple[float, float]:
    """Return the left and the right kidney's shares of the uptake, with the weaker on either side."""
    drawn = rng.uniform(42, 50) if rng.random() < 0.55 else rng.uniform(12, 42)
    weaker = (drawn if weaker_percent is None else weaker_percent) / 100
    return (weaker, 1 - weaker) if rng.random() < 0.5 else (1 - weaker, weaker)


def _kidneys(
    rng: np.random.Generator, x: Array, y: Array, length: float, shares: tuple[float, float], damage: Damage | None
) -> list[_Kidney]:
    """Return the left kidney and the right one. A weak kidney is smaller, and more often scarred."""
    from_spine, kidneys = length * rng.uniform(0.48, 0.62), []
    for name, side, share in zip(("left", "right"), (-1, 1), shares, strict=True):  # as seen from behind
        scars = 0 if damage else int(rng.binomial(2, 0.6 if share < 0.44 else 0.06))
        own_length = length * rng.uniform(0.96, 1.04) * min(1.0, max(2 * share, 0.2) ** rng.uniform(0.05, 0.3))
        down = y - rng.normal(0.04 * side, 0.06) * length
        own_damage = damage if damage and name in damage.sides else None
        uptake, outline, lost = _kidney_shape(rng, side * x - from_spine, down, own_length, scars, own_damage)
        kidneys.append(_Kidney(share * uptake, outline & (share > 0), lost))
    return kidneys


def _background(rng: np.random.Generator, x: Array, y: Array, length: float, kidney_peak: float) -> Array:
    """Return the uptake outside the kidneys: in the body's soft tissue, the liver and the bladder."""
    tissue = kidney_peak * float(np.exp(rng.uniform(np.log(0.02), np.log(0.3))))
    body = _dome(x, y * 0, 1.55 * length, 1) * (np.abs(y) < 3.2 * length)
    liver = _dome(x - 0.55 * length, y + 0.75 * length, 0.75 * length, 0.6 * length)
    from_bladder = y - length * rng.uniform(1.4, 1.9)
    bladder = _dome(x, from_bladder, length * rng.uniform(0.2, 0.4), length * rng.uniform(0.15, 0.3))
    liver_uptake, bladder_uptake = rng.uniform(0, 0.8), rng.choice([0.05, 0.3, 1.0, 2.0])
    return np.asarray(tissue * (body + liver_uptake * liver) + kidney_peak * bladder_uptake * bladder)


def phantom(
    seed: int, weaker_percent: float | None = None, *, counts: float | None = None, damage: Damage | None = None
) -> Phantom:
    """Return the scan that a seed gives, with any split and counts asked for. A split of 0 leaves a kidney out.

    Without `damage`, the seed decides on scars too. With it, the kidneys are normal and about even but for that.
    """
    rng = np.random.default_rng(seed)

    # Place a child, a little off centre and askew, before a camera.
    size, pixel_mm = _CAMERAS[rng.integers(len(_CAMERAS))]
    length = rng.uniform(52, 112)  # of a healthy kidney, in mm
    axis = (np.arange(size) - size / 2) * pixel_mm
    x, y = _rotated(axis[None, :] + rng.uniform(-25, 25), axis[:, None] + rng.uniform(0, 50), rng.uniform(-12, 12))

    # Share out the tracer.
    if damage and weaker_percent is None:
        weaker_percent = rng.uniform(_WEAKEST_NORMAL_PERCENT, 50)
    left, right = _kidneys(rng, x, y, length, _shares(rng, weaker_percent), damage)
    left_share, right_share = float(left.uptake.sum()), float(right.uptake.sum())
    background = _background(rng, x, y, length, kidney_peak=max(left.uptake.max(), right.uptake.max()))

    # Take both views. The kidney that lies nearer the back is brighter from behind, and dimmer from in front.
    blur = rng.uniform(*_BLURS_MM) / 2.355 / pixel_mm
    scale = counts or rng.uniform(80e3, 500e3)
    depth = float(np.exp(rng.normal(0, 0.04)))
    kidneys_behind = left.uptake * depth + right.uptake / depth
    kidneys_in_front = 0.6 * (left.uptake / depth + right.uptake * depth)
    behind = scale * ndimage.gaussian_filter(kidneys_behind + background, blur)
    in_front = scale * ndimage.gaussian_filter(kidneys_in_front + background, 1.2 * blur)
    left_counts, right_counts = float(behind[left.outline].sum()), float(behind[right.outline].sum())
    return Phantom(
        posterior=rng.poisson(behind).astype(float),
        anterior=rng.poisson(in_front[:, ::-1]).astype(float),
        pixel_mm=pixel_mm,
        left_percent=100 * left_counts / (left_counts + right_counts),
        left_percent_net=100 * left_share * depth / (left_share * depth + right_share / depth),
        left_percent_true=100 * left_share / (left_share + right_share),
        scarred=left.lost > 0 or right.lost > 0,
        age_years=max(0.2, (length - 55) / 3.4),
        lost=(left.lost, right.lost),
    )
