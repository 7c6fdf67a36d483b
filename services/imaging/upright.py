"""This module cuts one kidney out of an image, and stands it upright at a standard size.

Every kidney then looks like a right one from behind, whatever the child's age: its hilum is on the left of the grid,
and its poles are near -1 and 1. Distances on the grid are in half-lengths of the kidney's outline.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from febris.services.imaging.kidneys import PIXEL_MM, Kidney, box_around
from febris.services.imaging.reading import Side
from febris.shared.inference.arrays import Array, Flags

STEP = 1 / 12
"""The grid's points are this far apart."""

DOWN, OUTWARDS = (axis.astype(np.float32) * STEP for axis in np.mgrid[-16:17, -12:13])
"""These give each point's distance from the kidney's centre, towards the feet and away from the spine."""

_MOST_TILT = np.radians(53)  # a longest axis that leans further is not the line from pole to pole
_SURROUNDINGS = (3.3, 5.1)  # grid steps from the outline
_CLEAR_OF_OTHER_KIDNEY = 4  # pixels
_LEAST_BLUR = 1.5  # grid steps, as a standard deviation


@dataclass(frozen=True)
class UprightKidney:
    """An UprightKidney is a kidney's uptake on the standard grid, where its surroundings are 0 and its peak is 1."""

    uptake: Array
    variance: Array
    """This is the variance that counting noise gives each point's uptake."""
    inside: Flags
    """These points lie within the kidney's outline."""
    nearby: Flags
    """These points lie within the outline or around it, and clear of the other kidney."""
    half_length_mm: float
    half_width: float
    peak: float
    surroundings: float
    """The peak and the surroundings are in counts for each pixel of the image."""
    pixels: Array
    """This gives the row and the column in the image of each point of the grid."""


def _axes(points: Array, outwards: int) -> tuple[Array, Array]:
    """Return the directions, as row and column, of a kidney's long axis and of the one across it."""
    longest = np.linalg.eigh(np.cov(points.T))[1][:, 1]
    down = longest * np.sign(longest[0]) if abs(longest[0]) > np.cos(_MOST_TILT) else np.array([1.0, 0.0])
    return down, outwards * np.array([-down[1], down[0]])


def _softened(uptake: Array, inside: Flags) -> Array:
    """Return an uptake whose margin is no sharper than a fitted shape's can be. Most scans are that soft already.

    A sharper margin would leave a rim of misfit all round the kidney, which would pass for a defect.
    """
    margin = inside & ~ndimage.binary_erosion(inside)
    steepness = np.percentile(np.hypot(*np.gradient(uptake))[margin], 75)
    blur = 1 / (np.sqrt(2 * np.pi) * max(steepness, 0.01))  # a step that is blurred this much is that steep
    return np.asarray(ndimage.gaussian_filter(uptake, np.sqrt(max(_LEAST_BLUR**2 - blur**2, 0))))


def upright(counts: Array, side: Side, kidney: Kidney, other: Kidney | None = None) -> UprightKidney:
    """Return a kidney of a resampled posterior image on the standard grid, keeping clear of any other."""
    box = box_around(kidney.outline, 24)
    points, corner = np.argwhere(kidney.outline).astype(float), np.array([box[0].start, box[1].start])
    centre = points.mean(0)
    down, across = _axes(points, outwards=1 if side == "right" else -1)
    half_length, half_width = (2 * float(np.std(points @ axis)) for axis in (down, across))
    pixels = centre[:, None, None] + half_length * (down[:, None, None] * DOWN + across[:, None, None] * OUTWARDS)

    def on_grid(image: Array) -> Array:
        return np.asarray(ndimage.map_coordinates(image, pixels - corner[:, None, None], order=1, mode="nearest"))

    pixels_a_step = max(half_length * STEP, 0.5)
    level = on_grid(ndimage.gaussian_filter(counts[box], max(pixels_a_step / 2, 0.5)))
    inside = on_grid(kidney.outline[box].astype(float)) > 0.5
    others_outline = other.outline[box] if other else np.zeros_like(kidney.outline[box])
    near_other = ndimage.binary_dilation(others_outline, iterations=_CLEAR_OF_OTHER_KIDNEY)
    distance = ndimage.distance_transform_edt(~inside)
    nearby = inside | ((distance <= _SURROUNDINGS[1]) & (on_grid(near_other.astype(float)) < 0.5))
    peak = float(np.percentile(level[inside], 90))
    surroundings = float(np.median(level[nearby & (distance > _SURROUNDINGS[0])]))
    excess = max(peak - surroundings, 1.0)
    return UprightKidney(
        uptake=_softened((level - surroundings) / excess, inside),
        variance=np.maximum(level, 1) / (pixels_a_step * excess) ** 2,
        inside=inside,
        nearby=nearby,
        half_length_mm=half_length * PIXEL_MM,
        half_width=half_width / half_length,
        peak=peak,
        surroundings=surroundings,
        pixels=pixels,
    )
