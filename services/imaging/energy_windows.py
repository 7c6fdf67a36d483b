"""This module tells the frames that were taken in the photopeak of Tc-99m from those of other energy windows.

A camera may store a scatter window beside the photopeak. Its frames bear the same view, but show little of the kidneys.
"""

import re
from typing import Literal

from pydicom import Dataset

from febris.shared.dicom.elements import frame_count, items, numbers, text, whole_numbers

PHOTOPEAK_KEV = 140.5

Window = Literal["photopeak", "other-window"]

_NAMES_SCATTER = re.compile(r"scat|compton|streu|diffus|lower|upper|(?<![a-z])[lu]?sc(?![a-z])", re.IGNORECASE)
_NAMES_PHOTOPEAK = re.compile(r"peak|(?<![a-z])(tc|em)(?![a-z])|99m|mtc|techne|140", re.IGNORECASE)


def _holds_photopeak(window: Dataset) -> bool | None:
    """Say whether a window's range of energies holds the photopeak, or return None if it gives no range."""
    spans = [
        numbers(span, "EnergyWindowLowerLimit") + numbers(span, "EnergyWindowUpperLimit")
        for span in items(window, "EnergyWindowRangeSequence")
    ]
    given = [span for span in spans if len(span) == 2 and span[0] < span[1]]
    return any(lower <= PHOTOPEAK_KEV <= upper for lower, upper in given) if given else None


def _kind_of(window: Dataset, *, is_only: bool) -> Window | None:
    """Go by a window's range, and else by its name. One that is named for scatter is never the photopeak."""
    name, holds_photopeak = text(window, "EnergyWindowName"), _holds_photopeak(window)
    if holds_photopeak is False:
        return "other-window"
    if _NAMES_SCATTER.search(name):
        return None if holds_photopeak else "other-window"
    return "photopeak" if holds_photopeak or is_only or _NAMES_PHOTOPEAK.search(name) else None


def window_numbers(dataset: Dataset) -> list[int]:
    """Return the number of each frame's energy window, or nothing where the object does not give one for each."""
    stated = whole_numbers(dataset, "EnergyWindowVector")
    return stated if len(stated) == frame_count(dataset) else []


def windows_of(dataset: Dataset) -> list[Window | None]:
    """Return each frame's kind of window, or None where that cannot be told.

    An object's only window is taken for the photopeak unless its range or its name says otherwise. So is the only one
    that is left when its scatter windows are set aside.
    """
    described, stated = items(dataset, "EnergyWindowInformationSequence"), window_numbers(dataset)
    window_count = max(len(described), len(set(stated)), *stated, *whole_numbers(dataset, "NumberOfEnergyWindows"), 1)
    if window_count == 1:
        return [_kind_of(described[0] if described else Dataset(), is_only=True)] * frame_count(dataset)
    is_one_left = sum(_kind_of(window, is_only=False) == "other-window" for window in described) == window_count - 1
    kinds = {number: _kind_of(window, is_only=is_one_left) for number, window in enumerate(described, 1)}
    return [kinds.get(number) for number in stated or [0] * frame_count(dataset)]
