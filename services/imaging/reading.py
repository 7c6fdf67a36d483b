"""This module defines what a job found in a scan, as it reaches the chart. It is part of the stored format."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from febris.shared.chart.facts import Fact, Kind, Rank, Record, Status
from febris.shared.dicom.requests import SCAN_READING, ScanRequest

ONE_KIDNEY = "Only one kidney can be"
"""A frame's problem begins with these words where a second kidney was not found."""

View = Literal["posterior", "anterior", "other-view"]
Tracer = Literal["dmsa", "other-tracer"]
Side = Literal["left", "right"]
DefectKind = Literal["focal", "flattened", "small", "diffuse", "patchy", "short"]
Place = Literal["upper pole", "upper outer margin", "outer margin", "lower outer margin", "lower pole"]

_DEFECTS_IN_WORDS: dict[DefectKind, str] = {
    "focal": "a defect at the {place}",
    "flattened": "a flattened {place}",
    "small": "small beside the other",
    "diffuse": "diffusely poor uptake",
    "patchy": "patchy uptake",
    "short": "small for the age",
}


def shares_as_shown(left_percent: float) -> tuple[float, float]:
    """Return the left and the right kidney's shares to one decimal, so that they add up to 100."""
    left = round(left_percent, 1)
    return left, round(100 - left, 1)


class SplitFunction(Struct, frozen=True, omit_defaults=True):
    """A SplitFunction is the split renal function in one frame: how the counts divide between the kidneys."""

    left_percent: float
    """This is the patient's left kidney's share of the counts within both outlines."""
    left_percent_net: float
    """This is the same share, with the background taken away."""
    uncertainty: float
    """The share may be wrong by this many percentage points."""
    counts: int
    """Both outlines together hold this many counts."""
    networks: dict[str, float] = {}
    """These are the log odds from each version of the network that was installed."""


class Defect(Struct, frozen=True, omit_defaults=True):
    """A Defect is a loss of cortex in one of the patient's kidneys."""

    side: Side
    kind: DefectKind
    place: Place | None = None
    """A defect of the whole kidney has no place."""

    @property
    def in_words(self) -> str:
        """Return what it is and where in its kidney, such as `a flattened upper pole`."""
        return _DEFECTS_IN_WORDS[self.kind].format(place=self.place)


class Cortex(Struct, frozen=True, omit_defaults=True):
    """A Cortex is what the search for defects found in one frame."""

    defects: tuple[Defect, ...] = ()
    longer_mm: int = 0
    """This is the length of the longer kidney."""
    problem: str = ""
    """This says why a kidney could not be searched, so that it may have a defect that is not listed."""


class Frame(Struct, frozen=True, omit_defaults=True):
    """A Frame is one image in a DICOM object, with its split or with the problem that prevented measuring it."""

    view: View | None
    problem: str = ""
    split: SplitFunction | None = None
    picture: str = ""
    """This names the blob that holds a picture of the frame. Only a posterior view has one."""
    cortex: Cortex | None = None
    """A posterior view with a split has this, unless release 0.1.0 read it, which did not look for defects.

    So does one that shows a lone kidney.
    """
    picture_if_short: str = ""
    """This names the picture with both kidneys marked as small for the age, which only the chart can tell."""
    network_pictures: dict[str, str] = {}
    """For each version of the network, this names a picture that also shows where it looked."""


class Instance(Struct, frozen=True, omit_defaults=True):
    """An Instance is one DICOM object: whom it says that it is of, its tracer and its frames."""

    patient: str
    """This is the Patient ID that the file bears."""
    born: str
    taken: str
    """The dates of birth and of the study are as DICOM writes them, YYYYMMDD."""
    tracer: Tracer | None
    labels: str
    """These are the words in it that a site could map."""
    frames: tuple[Frame, ...]
    issuer: str = ""
    sex: str = ""
    age: str = ""


class ScanReading(Struct, frozen=True, omit_defaults=True):
    """A ScanReading is all that one job found in a study, and the problems with any files that it could not use."""

    instances: tuple[Instance, ...] = ()
    problems: tuple[str, ...] = ()
    is_settled: bool = True
    """This is False where another try may do better."""

    @property
    def pictures(self) -> set[str]:
        """Return the names of the blobs that hold this reading's pictures."""
        frames = (frame for instance in self.instances for frame in instance.frames)
        names = ((frame.picture, frame.picture_if_short, *frame.network_pictures.values()) for frame in frames)
        return {name for of_frame in names for name in of_frame if name}

    def record(self, asked: ScanRequest, now: float) -> Record:
        """Return the record that carries this reading into the chart.

        A later reading replaces an earlier one, but one that has failed for now never replaces one that is settled.
        """
        rank, status = (Rank.FINAL, Status.FINAL) if self.is_settled else (Rank.PRELIMINARY, Status.PRELIMINARY)
        fact = Fact(asked.key, Kind.RESULT, SCAN_READING, status=status, sent=msgspec.json.encode(self).decode())
        return Record(asked.key, asked.holder, rank.name, now, rank=rank, facts=(fact,))

    @classmethod
    def stated_by(cls, fact: Fact) -> "ScanReading":
        """Decode the reading from the fact that `record` made."""
        return msgspec.json.decode(fact.sent, type=cls)


class ScanSetup(Struct, frozen=True):
    """A ScanSetup is all that a job needs besides the scan. It is never stored."""

    home: Path
    labels: dict[str, str]
    networks: dict[str, Path]
    """This gives the folder of each version of the network that runs."""
    pacs_url: str | None = None
    pacs_token: str | None = None
