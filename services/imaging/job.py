"""This module does one job: it gets a scan's files, reads them, and keeps a picture of the outlines."""

from collections.abc import Iterable
from functools import lru_cache

from pydicom import Dataset

from febris.services.imaging.measuring import read_instance
from febris.services.imaging.network import Network
from febris.services.imaging.pacs import NotYetError, files_of
from febris.services.imaging.reading import ScanReading, ScanSetup
from febris.shared.dicom.elements import BadDicomError
from febris.shared.dicom.files import opened
from febris.shared.dicom.requests import ScanRequest
from febris.shared.storage.blobs import PICTURES, RECEIVED, Blobs

MOST_FILES = 60

_cached_network = lru_cache(maxsize=4)(Network)


def _files(asked: ScanRequest, setup: ScanSetup) -> Iterable[bytes | Exception]:
    """Return the pushed file, or else the study's files from the PACS. An error stands for one that is not there."""
    if asked.blob:
        return [Blobs(setup.home / RECEIVED).get(asked.blob) or NotYetError("The file is not in the scans folder.")]
    if setup.pacs_url is None:
        return [BadDicomError("No PACS is configured, so the images could not be fetched.")]
    return files_of(asked.study, setup.pacs_url, setup.pacs_token)


def _dataset_in(file: bytes | Exception, study: str) -> Dataset:
    """Open a file of the study, or raise the error that stands in its place."""
    if isinstance(file, Exception):
        raise file
    dataset = opened(file)
    if dataset.StudyInstanceUID != study:
        raise BadDicomError("A file is of another study.")
    return dataset


def do_job(asked: ScanRequest, setup: ScanSetup) -> ScanReading:
    """Read a study. A bad file becomes a problem in the reading, and one that is not there yet leaves it unsettled."""
    networks = {version: _cached_network(folder) for version, folder in setup.networks.items()}
    pictures = Blobs(setup.home / PICTURES)
    instances, problems = [], []
    try:
        for number, file in enumerate(_files(asked, setup)):
            if number >= MOST_FILES:
                return ScanReading(problems=(f"The study has more than the limit of {MOST_FILES} files.",))
            try:
                dataset = _dataset_in(file, asked.study)
                instances.append(read_instance(dataset, setup.labels, networks, pictures.put))
            except BadDicomError as error:
                problems.append(str(error))
            except (ValueError, TypeError, LookupError, AttributeError):
                problems.append("A file's description of its images is malformed.")
    except NotYetError as error:
        return ScanReading(problems=(str(error),), is_settled=False)
    return ScanReading(tuple(instances), tuple(dict.fromkeys(problems)))
