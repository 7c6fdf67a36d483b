"""This module adds to a scan's picture what a network saw, and where in that it found its evidence."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from febris.services.imaging.pictures import LABEL_COLOUR, as_png
from febris.services.imaging.reading import Side
from febris.shared.inference.arrays import Array

FOR_COLOUR, AGAINST_COLOUR = "#ff5040", "#5090ff"

_TILE, _LINE = 192, 22  # pixels
_MOST_OPACITY = 0.8


def _tile(values: Array) -> Image.Image:
    """Return values from 0 to 1 as a grey square."""
    grey = Image.fromarray((255 * np.clip(values, 0, 1)).astype(np.uint8))
    return grey.resize((_TILE, _TILE), Image.Resampling.BICUBIC)


def _tinted(seen: Image.Image, evidence: Array) -> Image.Image:
    """Colour a tile by its evidence. The strongest square, for or against, gets the full colour."""
    tinted, opacity = seen.copy(), _MOST_OPACITY * evidence / max(np.abs(evidence).max(), 1e-9)
    tinted.paste(FOR_COLOUR, mask=_tile(opacity))
    tinted.paste(AGAINST_COLOUR, mask=_tile(-opacity))
    return tinted


def with_evidence(png: bytes, crop: Array, evidence: Array, side: Side) -> bytes:
    """Return a picture with two tiles under it: a network's crop of one kidney, and that with its evidence."""
    above = Image.open(BytesIO(png))
    picture = ImageOps.expand(above, (0, 0, 0, _TILE + 2 * _LINE))
    drawing = ImageDraw.Draw(picture)
    seen = _tile(np.sqrt(ndimage.gaussian_filter(crop, 0.7))).convert("RGB")
    tiles = {f"The network saw the {side} kidney": seen, "Where it looked": _tinted(seen, evidence)}
    legends = ("Red: for a recurrence", FOR_COLOUR), ("Blue: against one", AGAINST_COLOUR)
    for quarter, (heading, tile), (legend, colour) in zip((1, 3), tiles.items(), legends, strict=True):
        middle, top = quarter * above.width // 4, above.height + _LINE
        # The network sees a left kidney mirrored. It is turned back, to lie as it does in the picture above.
        picture.paste(ImageOps.mirror(tile) if side == "left" else tile, (middle - _TILE // 2, top))
        drawing.text((middle, top - 6), heading, fill=LABEL_COLOUR, anchor="ms", font_size=14)
        drawing.text((middle, top + _TILE + 4), legend, fill=colour, anchor="mt", font_size=14)
    return as_png(picture)
