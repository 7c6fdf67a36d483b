"""Draws scans in another way than Febris's own phantoms: as solid kidneys with a cortex, seen through the body."""

import numpy as np
from scipy import ndimage

_STEP_MM = 1.5
_SIDE = 268
_ATTENUATION_PER_MM = 0.012


def _less_wedge(rng, uptake, x, y, half_size, share):
    """Take a wedge out of the outer margin, deep enough to hold this share of the uptake."""
    bearing, half_angle = rng.uniform(-1.6, 1.6), np.radians(rng.uniform(25, 60))
    margin = half_size[0] * np.cos(bearing) + 1j * half_size[1] * np.sin(bearing)
    turned = (x + 1j * y) / np.sign(margin)
    depth = np.abs(turned.imag) / np.tan(half_angle) - turned.real
    return uptake * (depth > np.quantile(depth, share, weights=uptake, method="inverted_cdf"))


def _kidney(rng, length, lost):
    """Return a right kidney from behind, less a wedge that holds the share `lost`. Its uptake sums to 1."""
    half_width, half_depth = length * rng.uniform(0.24, 0.29), length * rng.uniform(0.2, 0.25)
    reach = int(0.75 * length / _STEP_MM)
    down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1] * _STEP_MM
    turned = (across + 1j * down) * np.exp(1j * np.radians(rng.uniform(3, 18)))
    x, y, z = turned.real, turned.imag, np.arange(-half_depth, half_depth, _STEP_MM)[:, None, None]

    def ellipsoid(inwards, widths, lengths, depths):
        radii = (x / half_width + inwards) / widths, y / (lengths * length / 2), z / (depths * half_depth)
        return sum(radius**2 for radius in radii) < 1

    hilum = ellipsoid(rng.uniform(0.85, 1.05), rng.uniform(0.4, 0.65), rng.uniform(0.24, 0.4), 0.6)
    solid = (ellipsoid(0, 1, 1, 1) & ~hilum) * np.where(ellipsoid(0.2, 0.55, 0.6, 0.55), rng.uniform(0.15, 0.6), 1)
    seen = (solid * np.exp(-_ATTENUATION_PER_MM * (z + y * rng.uniform(0, 0.4)))).sum(0)
    if lost:
        seen = _less_wedge(rng, seen, x, y, (half_width, length / 2), lost)
    return seen / seen.sum()


def solid_phantom(rng, weaker_share, lost):
    """Return a posterior view, its pixel size and a healthy kidney's length. The weaker kidney lacks a wedge."""
    length, image = rng.uniform(55, 110), np.zeros((_SIDE, _SIDE))
    for side, share, own_loss in zip(
        rng.permutation([-1, 1]), (weaker_share, 1 - weaker_share), (lost, 0), strict=True
    ):
        own_length = length * rng.uniform(0.95, 1.05) * min(1, (2 * share) ** 0.25)
        kidney = share * _kidney(rng, own_length, own_loss)[:, ::side]
        top = int(_SIDE / 2 - 15 + rng.normal(3 * side, 3)) - len(kidney) // 2
        left = int(_SIDE / 2 + side * length * rng.uniform(0.5, 0.6) / _STEP_MM) - len(kidney) // 2
        image[top : top + len(kidney), left : left + len(kidney)] += kidney

    y, x = (np.mgrid[:_SIDE, :_SIDE] - _SIDE / 2) * _STEP_MM / length
    body = rng.uniform(0.02, 0.15) * np.sqrt(np.clip(1 - (x / 1.7) ** 2, 0, 1))
    liver = rng.random() * np.exp(-((x - 0.6) ** 2 + (y + 1) ** 2) / 0.5**2)
    bladder = rng.random() * np.exp(-(x**2 + (y - 1.4) ** 2) / 0.2**2)
    image += np.percentile(image[image > 0], 90) * (body * (1 + liver) + bladder)

    pixel_mm = float(rng.choice([1.4, 1.6, 2.2]))
    blurred = ndimage.gaussian_filter(image, rng.uniform(6, 11) / 2.355 / _STEP_MM)
    expected = ndimage.zoom(blurred, _STEP_MM / pixel_mm, order=1) * (pixel_mm / _STEP_MM) ** 2
    return rng.poisson(expected * rng.uniform(1e5, 5e5)).astype(float), pixel_mm, length
