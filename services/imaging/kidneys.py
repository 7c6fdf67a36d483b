"""This module finds both kidneys in a planar image, and outlines each against its own peak and surroundings.

One threshold for the whole image loses a faint kidney, and takes a full bladder for one.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, islice

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage, sparse
from scipy.spatial import ConvexHull

from febris.services.imaging.reading import ONE_KIDNEY
from febris.shared.inference.arrays import Array, Flags

PIXEL_MM = 2.0
"""Every image is resampled to this. The sizes below are in these pixels."""

_SMOOTHING, _COARSE_SMOOTHING = 1.3, 2.5
_WIDER_THAN_A_KIDNEY = 41
_EDGE = 0.36  # the outline runs this share of the way from a kidney's surroundings to its peak
_FAINTEST = 0.07  # a second kidney needs this share of the first one's counts
_NO_BACKGROUND = 0.001  # of a kidney's peak
_MOST_REGIONS = 8
_SMALLEST_MM2, _LARGEST_MM2 = 200, 12_000  # the area of a kidney
_NEAREST_MM, _FARTHEST_MM = 35, 200  # from the centre of one kidney across to the other's


class NotTwoKidneysError(Exception):
    """A NotTwoKidneysError says what was seen where two whole, separate kidneys were not."""


@dataclass(frozen=True)
class Region:
    """A Region is a bright part of the image that may be a kidney, with its centre and its size in pixels."""

    mask: Flags
    row: float
    column: float
    height: float
    width: float
    area: int
    excess: float
    """Its peak is this far above its surroundings."""
    surroundings: float


@dataclass(frozen=True)
class Kidney:
    """A Kidney is one kidney's outline in an image, with the counts within it."""

    outline: Flags
    counts: float
    net_counts: float
    """These counts include what has blurred past the outline, and leave out the background."""
    other_counts: tuple[float, float]
    """These are the counts within a tighter outline and a looser one."""
    peak: float
    surroundings: float
    """The peak and the surroundings are in counts for each pixel."""

    @property
    def corners(self) -> list[tuple[int, int]]:
        """Return the outline as a polygon of (x, y) pixels."""
        return _corners(self.outline)


@lru_cache(maxsize=16)
def _overlaps(pixels: int, pixel_mm: float) -> sparse.csr_array:
    """Return the share of each old pixel along an axis that lies in each new one, with a row for each new pixel."""
    new_edges = np.arange(0, pixels * pixel_mm + PIXEL_MM - 1e-6, PIXEL_MM) / pixel_mm
    share_before_edge = np.clip(new_edges[:, None] - np.arange(pixels), 0, 1)
    return sparse.csr_array(np.diff(share_before_edge, axis=0))


def resampled(counts: Array, spacing_mm: tuple[float, float]) -> Array:
    """Return the image in pixels of PIXEL_MM. Each old pixel shares out its counts, so none is made or lost."""
    down, across = map(_overlaps, counts.shape, spacing_mm)
    return np.ascontiguousarray(down @ counts @ across.T)


def _dilated(mask: Flags, pixels: int) -> Flags:
    return np.asarray(ndimage.binary_dilation(mask, iterations=pixels))


def box_around(mask: Flags, margin: int) -> tuple[slice, slice]:
    """Return the slices that cut a mask out of its image, with a margin."""
    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    down = slice(max(rows[0] - margin, 0), rows[-1] + margin + 1)
    across = slice(max(columns[0] - margin, 0), columns[-1] + margin + 1)
    return down, across


def _region(mask: Flags, excess: float, background: Array) -> Region:
    rows, columns = np.nonzero(mask)
    return Region(
        mask=mask,
        row=float(rows.mean()),
        column=float(columns.mean()),
        height=4 * float(rows.std()),  # an ellipse is four standard deviations across
        width=4 * float(columns.std()),
        area=len(rows),
        excess=excess,
        surroundings=float(background[mask].mean()),
    )


def _is_piece_of(piece: Region, whole: Region) -> bool:
    """Say whether two regions are one kidney. A scar can cut a kidney in two, one part above the other."""
    gap = abs(piece.row - whole.row) - (piece.height + whole.height) / 2
    in_line = abs(piece.column - whole.column) < whole.width / 2 and piece.width < 1.5 * whole.width
    alike = piece.height < 1.5 * whole.height and whole.width < 1.8 * whole.height
    return in_line and alike and gap < 0.3 * whole.width and piece.excess > 0.45 * whole.excess


def _regions(coarse: Array, background: Array, level: float) -> list[Region]:
    """Return the bright regions, the brightest first. Each reaches down to `level` times its own peak."""
    rest = coarse - background
    peaks = np.flatnonzero((rest == ndimage.maximum_filter(rest, 5)) & (rest > 0.04 * rest.max()))
    free = np.ones(rest.shape, bool)
    found: list[Region] = []
    brightest_first = peaks[np.argsort(-rest.flat[peaks])]
    unclaimed = (peak for peak in brightest_first if free.flat[peak])  # lazy, as each region claims its pixels
    for peak in islice(unclaimed, _MOST_REGIONS):
        labels = ndimage.label(free & (rest > level * rest.flat[peak]))[0]
        region = _region(labels == labels.flat[peak], float(rest.flat[peak]), background)
        box = box_around(region.mask, 3)
        free[box] &= ~_dilated(region.mask[box], 2)
        number = next((number for number, whole in enumerate(found) if _is_piece_of(region, whole)), None)
        if number is None:
            found.append(region)
        else:
            found[number] = _region(found[number].mask | region.mask, found[number].excess, background)
    return found


def _background(coarse: Array, wider_than: float) -> Array:
    """Return what is left when everything narrower is taken away. The liver and the spleen stay in it."""
    return np.asarray(ndimage.grey_opening(coarse, size=round(wider_than) | 1))


def _may_be_a_kidney(region: Region) -> bool:
    is_right_size = _SMALLEST_MM2 <= region.area * PIXEL_MM**2 <= _LARGEST_MM2
    is_solid = region.area >= 0.3 * region.height * region.width  # an ellipse fills 0.79, and a ring of cortex less
    is_upright = 0.8 * region.width <= region.height <= 4 * region.width
    stands_out = region.excess > 0.75 * region.surroundings
    return is_right_size and is_solid and is_upright and stands_out


def _are_a_pair(one: Region, other: Region) -> bool:
    """Say whether two regions lie side by side as kidneys do. The bladder lies below, the liver and spleen above."""
    across, down = abs(one.column - other.column), abs(one.row - other.row)
    strong, weak = sorted((one, other), key=lambda region: -region.excess)
    length = max(one.height, other.height)
    are_spaced = _NEAREST_MM <= across * PIXEL_MM <= _FARTHEST_MM and across <= 2.6 * length
    are_level = down <= 0.5 * across and down <= 0.65 * length
    one_is_elongated = max(one.height / one.width, other.height / other.width) > 1.15
    return are_spaced and are_level and weak.area <= 2.5 * strong.area and one_is_elongated


def _corners(mask: Flags) -> list[tuple[int, int]]:
    """Return the corners of a mask's convex hull, as (x, y) pixels."""
    points = np.argwhere(mask)[:, ::-1]
    if len(points) < 4:
        raise NotTwoKidneysError("The image does not show two kidneys.")
    return [(x, y) for x, y in points[ConvexHull(points, qhull_options="QJ").vertices].tolist()]


def _hull(mask: Flags) -> Flags:
    """Fill a mask's convex hull, as a physician draws past a scar along where the margin would have been."""
    drawing = Image.new("1", mask.shape[::-1])
    ImageDraw.Draw(drawing).polygon(_corners(mask & ~ndimage.binary_erosion(mask)), fill=1)
    return np.array(drawing)


def _outlined(counts: Array, smooth: Array, flat: Array, region: Region, own_side: Flags, reach: float) -> Kidney:
    """Outline and count the kidney that lies on its own side of the border, within `reach` pixels of a region.

    `smooth` is the smoothed image, and `flat` is that less its background.
    """
    box = box_around(region.mask, 22)
    image, raw, side = flat[box], counts[box], own_side[box]
    core = region.mask[box] & side
    if not core.any():
        raise NotTwoKidneysError("The kidneys cannot be told apart.")
    near = side & (ndimage.distance_transform_edt(~core) <= reach)
    peak = float(np.percentile(image[core], 90))

    def outline_at(edge: float, surroundings: float) -> Flags:
        labels = ndimage.label(near & (image > surroundings + edge * (peak - surroundings)))[0]
        return _hull(np.isin(labels, labels[core & (labels > 0)]))

    # The outline depends on the level in a ring around it, and the ring on the outline, so both are found twice.
    inside = core
    for _ in range(2):
        distance = ndimage.distance_transform_edt(~inside)
        ring = side & (distance > 4) & (distance <= 8)
        surroundings = min(float(np.median(image[ring])), 0.5 * peak)
        inside = outline_at(_EDGE, surroundings)
    outline = np.zeros(counts.shape, bool)
    outline[box] = inside
    with_blur = _dilated(inside, 4) & side
    background = float(np.median(smooth[box][ring]))
    net_counts = raw[with_blur].sum() - background * with_blur.sum()
    tighter, looser = outline_at(_EDGE + 0.08, surroundings), outline_at(_EDGE - 0.08, surroundings)
    return Kidney(
        outline=outline,
        counts=float(raw[inside].sum()),
        net_counts=max(float(net_counts), 0.0),
        other_counts=(float(raw[tighter].sum()), float(raw[looser].sum())),
        peak=float(smooth[box][core].max()),
        surroundings=background,
    )


def _candidates(coarse: Array, background: Array, level: float) -> list[Region]:
    return [region for region in _regions(coarse, background, level) if _may_be_a_kidney(region)]


def _plainest(candidates: list[Region]) -> Region:
    """Return the region that is most like a kidney: bright, and taller than it is wide."""
    if not candidates:
        raise NotTwoKidneysError("The image does not show two kidneys.")
    return max(candidates, key=lambda region: region.excess * min(region.height / region.width, 1.5) ** 4)


def _background_for_this_child(coarse: Array) -> Array:
    """Return the background. The plainest kidney gives the child's size, and so what is too wide to be the other."""
    plainest = _plainest(_candidates(coarse, _background(coarse, _WIDER_THAN_A_KIDNEY), level=0.62))
    return _background(coarse, 1.8 * plainest.width)


def _best_pair(coarse: Array, background: Array) -> list[Region]:
    """Return the brightest and largest two regions that lie as kidneys do, from left to right."""
    candidates = _candidates(coarse, background, level=0.45)
    pairs = [pair for pair in combinations(candidates, 2) if _are_a_pair(*pair)]
    if not pairs:
        raise NotTwoKidneysError(f"{ONE_KIDNEY} seen.")
    best = max(pairs, key=lambda pair: pair[0].excess * pair[0].area * pair[1].excess * pair[1].area)
    return sorted(best, key=lambda region: region.column)


def _border(smooth: Array, left: Region, right: Region) -> tuple[Flags, float]:
    """Return the pixels on the left kidney's side, and the level at the darkest point between the kidneys.

    The border runs through that point, square to the line from one kidney to the other.
    """
    down, across = right.row - left.row, right.column - left.column
    steps = np.linspace(0.25, 0.75, 21)
    line_rows, line_columns = left.row + steps * down, left.column + steps * across
    levels = ndimage.map_coordinates(smooth, [line_rows, line_columns], order=1)
    darkest = levels.argmin()
    rows, columns = np.ogrid[: len(smooth), : smooth.shape[1]]
    is_left = (rows - line_rows[darkest]) * down + (columns - line_columns[darkest]) * across < 0
    return is_left, float(levels[darkest])


def _field_of_view(counts: Array, kidney: Kidney) -> Flags:
    """Return the pixels that lie within the edge of what the camera saw.

    Rows and columns with no counts are padding, except in an image with no background at all, such as a test object's.
    """
    has_background = kidney.surroundings > _NO_BACKGROUND * kidney.peak
    seen = np.outer(counts.any(1), counts.any(0)) if has_background else np.ones(counts.shape, bool)
    return np.asarray(ndimage.binary_erosion(seen))


def _require_two_whole_kidneys(counts: Array, kidneys: tuple[Kidney, Kidney], level_between: float) -> None:
    weak, strong = sorted(kidneys, key=lambda kidney: kidney.peak)
    if weak.counts < _FAINTEST * strong.counts:
        raise NotTwoKidneysError(f"{ONE_KIDNEY} seen.")
    if weak.outline.sum() > 1.7 * strong.outline.sum() and weak.peak < 0.7 * strong.peak:  # as a liver is
        raise NotTwoKidneysError(f"{ONE_KIDNEY} told from the tissue around it.")
    if level_between > 0.85 * weak.peak:
        raise NotTwoKidneysError("The kidneys cannot be told apart.")
    field_of_view = _field_of_view(counts, strong)
    if any((kidney.outline & ~field_of_view).any() for kidney in kidneys):
        raise NotTwoKidneysError("A kidney is cut off by the edge of the image.")


def find_kidneys(counts: Array) -> tuple[Kidney, Kidney]:
    """Return both kidneys in a resampled image, the one on the image's left first, or raise NotTwoKidneysError."""
    coarse = ndimage.gaussian_filter(counts, _COARSE_SMOOTHING)
    background = _background_for_this_child(coarse)
    left, right = _best_pair(coarse, background)
    smooth = ndimage.gaussian_filter(counts, _SMOOTHING)
    is_left, level_between = _border(smooth, left, right)
    flat, reach = smooth - background, 0.4 * max(left.height, right.height)
    kidneys = (
        _outlined(counts, smooth, flat, left, own_side=is_left, reach=reach),
        _outlined(counts, smooth, flat, right, own_side=~is_left, reach=reach),
    )
    _require_two_whole_kidneys(counts, kidneys, level_between)
    return kidneys


def find_lone_kidney(counts: Array) -> Kidney | None:
    """Return the plainest kidney in a resampled image that does not show two, or None if none can be outlined."""
    coarse, smooth = (ndimage.gaussian_filter(counts, sigma) for sigma in (_COARSE_SMOOTHING, _SMOOTHING))
    try:
        background = _background_for_this_child(coarse)
        region = _plainest(_candidates(coarse, background, level=0.45))
        everywhere = np.ones(counts.shape, bool)
        return _outlined(counts, smooth, smooth - background, region, own_side=everywhere, reach=0.4 * region.height)
    except NotTwoKidneysError:
        return None


def lengths_from_midline(counts: Array, kidney: Kidney) -> float:
    """Return how many of its lengths a kidney lies to the right of the body's middle, or 0 if no body can be seen.

    No pixel counts for more than the tissue around the kidney does, so that a bright liver cannot move the middle.
    """
    rows, columns = np.nonzero(kidney.outline)
    body = np.minimum(ndimage.gaussian_filter(counts, _COARSE_SMOOTHING), kidney.surroundings / 2).sum(0)
    if not body.any():
        return 0.0
    return float((columns.mean() - np.average(np.arange(len(body)), weights=body)) / (4 * rows.std()))
