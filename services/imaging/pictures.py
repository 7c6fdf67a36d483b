"""This module draws a posterior view for a clinician to check, with its kidneys' outlines and any defects."""

from collections.abc import Sequence
from functools import cache
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from scipy.spatial import ConvexHull

from febris.services.imaging.defects import Finding
from febris.services.imaging.kidneys import Kidney
from febris.services.imaging.reading import shares_as_shown
from febris.shared.inference.arrays import Array

OUTLINE_COLOUR, DEFECT_COLOUR, LABEL_COLOUR = "#ffb000", "#00d0ff", "#ffffff"

_ZOOM = 3
_SIDE = 440  # of a picture of two kidneys
_ABOVE_KIDNEYS = 170
_MARGIN, _LINE = 8, 17
_font = cache(ImageFont.load_default)


def as_png(image: Image.Image) -> bytes:
    """Return an image as a PNG, compressed lightly since that is several times quicker."""
    image.save(file := BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


class _Picture:
    """A _Picture is part of a resampled image, enlarged. Brightness is the root of the counts, to show faint parts."""

    def __init__(self, counts: Array, corner: tuple[int, int], size: tuple[int, int]) -> None:
        """Show the part that begins at `corner`, a column and a row of the image, at a width and a height."""
        shown = np.sqrt(ndimage.gaussian_filter(counts, 0.7))
        grey = Image.fromarray((255 * shown / max(shown.max(), 1e-9)).astype(np.uint8))
        (left, top), (columns, rows) = corner, (-(-side // _ZOOM) for side in size)
        part = grey.crop((left, top, left + columns, top + rows))
        enlarged = part.resize((columns * _ZOOM, rows * _ZOOM), Image.Resampling.BILINEAR)
        self._corner, self._image = corner, enlarged.crop((0, 0, *size)).convert("RGB")
        self._drawing = ImageDraw.Draw(self._image)

        width = self._image.width
        self._write((width / 2, _MARGIN), "Posterior view", LABEL_COLOUR, "mt")
        self._write((_MARGIN, _MARGIN), "L", LABEL_COLOUR, "lt")
        self._write((width - _MARGIN, _MARGIN), "R", LABEL_COLOUR, "rt")

    def _write(self, at: tuple[float, float], words: str, colour: str, anchor: str, size: int = 16) -> None:
        self._drawing.text(at, words, fill=colour, anchor=anchor, font=_font(size), stroke_width=1, stroke_fill="black")

    def outline(self, corners: Array, colour: str) -> None:
        """Draw a polygon whose corners are columns and rows of the image."""
        points = _ZOOM * (corners - self._corner + 0.5)
        self._drawing.line([*map(tuple, points), tuple(points[0])], fill=colour, width=2)

    def label_below(self, corners: Array, words: str, colour: str) -> None:
        """Write under all of these columns and rows of the image."""
        points = _ZOOM * (corners - self._corner + 0.5)
        self._write((points[:, 0].mean(), points[:, 1].max() + _MARGIN), words, colour, "mt")

    def caption(self, lines: Sequence[str], colour: str) -> None:
        """Write lines at the foot of the picture."""
        for from_foot, line in enumerate(reversed(lines)):
            self._write((_MARGIN, self._image.height - _MARGIN - from_foot * _LINE), line, colour, "ls", size=14)

    def png(self) -> bytes:
        """Return the picture as a PNG."""
        return as_png(self._image)


def _around(pixels: Array) -> Array:
    """Return the corners of a polygon around some rows and columns, as columns and rows."""
    points = pixels[::-1].T
    return points[ConvexHull(points, qhull_options="QJ").vertices] if len(points) > 3 else points


def _draw_kidney(picture: _Picture, kidney: Kidney, label: str, found: list[Finding]) -> None:
    """Draw a kidney's outline, its label and its defects. One that falls short as a whole is outlined as a defect."""
    colour = DEFECT_COLOUR if any(finding.pixels is None for finding in found) else OUTLINE_COLOUR
    outline = np.array(kidney.corners)
    marks = [_around(finding.pixels) for finding in found if finding.pixels is not None]
    picture.outline(outline, colour)
    for mark in marks:
        picture.outline(mark, DEFECT_COLOUR)
    picture.label_below(np.vstack([outline, *marks]), label, colour)


def _name_defects(picture: _Picture, found: list[Finding]) -> None:
    picture.caption([f"{each.defect.side.title()} kidney: {each.defect.in_words}" for each in found], DEFECT_COLOUR)


def picture_of_both(counts: Array, left: Kidney, right: Kidney, left_percent: float, found: list[Finding]) -> bytes:
    """Return a PNG of two kidneys with their shares and their defects."""
    row, column = np.argwhere(left.outline | right.outline).mean(0).round().astype(int).tolist()
    picture = _Picture(counts, (column - _SIDE // 2 // _ZOOM, row - _ABOVE_KIDNEYS // _ZOOM), (_SIDE, _SIDE))
    for side, kidney, share in zip(("left", "right"), (left, right), shares_as_shown(left_percent), strict=True):
        own = [finding for finding in found if finding.defect.side == side]
        _draw_kidney(picture, kidney, f"{side[0].upper()} {share:.1f}%", own)
    _name_defects(picture, found)
    return picture.png()


def picture_of_whole_image(counts: Array, lone: Kidney | None, found: list[Finding]) -> bytes:
    """Return a PNG of an image that could not be measured, with its kidney and its defects if it shows only one."""
    picture = _Picture(counts, (0, 0), (_ZOOM * counts.shape[1], _ZOOM * len(counts)))
    if lone:
        _draw_kidney(picture, lone, "The one kidney found", found)
        _name_defects(picture, found)
    return picture.png()
