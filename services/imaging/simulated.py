"""This module writes phantoms as a two-detector camera would store them, and invents what became of their children."""

from io import BytesIO
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from febris.services.imaging.phantoms import Phantom
from febris.shared.chart.time import moment

MAKER = "Febris phantom"
"""A phantom bears this as its Manufacturer, so that training can tell that it is not a real scan."""


def is_uneven(phantom: Phantom) -> bool:
    """Say whether a phantom's weaker kidney has under 42% of the uptake."""
    return abs(phantom.left_percent_true - 50) > 8


def recurrence_risk(phantom: Phantom) -> float:
    """Return an invented chance of a recurrence, which an uneven split and a scar each raise."""
    return 0.04 + 0.3 * is_uneven(phantom) + 0.3 * phantom.scarred


def _dataset(**elements: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in elements.items():
        setattr(dataset, keyword, value)
    return dataset


def _coded(code: str, meaning: str) -> list[Dataset]:
    return [_dataset(CodeValue=code, CodingSchemeDesignator="SCT", CodeMeaning=meaning)]


def as_dataset(phantom: Phantom, patient_id: str, taken: float) -> Dataset:
    """Return a phantom as one DICOM object with both views. The same patient and time give the same UIDs."""
    pixels = np.stack([phantom.anterior, phantom.posterior]).astype("<u2")
    study, series, instance = (uid.generate_uid(entropy_srcs=[patient_id, str(taken), each]) for each in "abc")
    views = _coded("399321004", "Anterior projection"), _coded("399001007", "Posterior projection")
    dataset = _dataset(
        SOPClassUID=uid.NuclearMedicineImageStorage,
        SOPInstanceUID=instance,
        StudyInstanceUID=study,
        SeriesInstanceUID=series,
        Modality="NM",
        Manufacturer=MAKER,
        ImageType=["ORIGINAL", "PRIMARY", "STATIC", "EMISSION"],
        PatientID=patient_id,
        StudyDate=f"{moment(taken):%Y%m%d}",
        StudyTime=f"{moment(taken):%H%M%S}",
        TimezoneOffsetFromUTC="+0000",
        RadiopharmaceuticalInformationSequence=[
            _dataset(RadiopharmaceuticalCodeSequence=_coded("24511001", "Tc-99m succimer"))
        ],
        NumberOfFrames=2,
        FrameIncrementPointer=[0x00540020],
        NumberOfDetectors=2,
        DetectorVector=[1, 2],
        DetectorInformationSequence=[_dataset(CollimatorType="PARA", ViewCodeSequence=view) for view in views],
        PixelSpacing=[phantom.pixel_mm] * 2,
        Rows=pixels.shape[1],
        Columns=pixels.shape[2],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=0,
        PixelData=pixels.tobytes(),
    )
    dataset.preamble, dataset.file_meta = bytes(128), FileMetaDataset()
    dataset.file_meta.FileMetaInformationGroupLength = 0
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def as_file(dataset: Dataset) -> bytes:
    """Return the bytes of a DICOM file that holds the dataset."""
    dataset.save_as(file := BytesIO(), enforce_file_format=True)
    return file.getvalue()
