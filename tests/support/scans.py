"""This module makes DICOM scans of phantoms, and starts a real Orthanc to keep them in."""

import json
import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from febris.services.imaging.job import do_job
from febris.services.imaging.phantoms import phantom
from febris.services.imaging.reading import ScanSetup
from febris.services.imaging.simulated import as_dataset, as_file
from febris.services.ingest.dicom import header_of, read_header
from febris.shared.chart.time import HOUR, iso
from febris.shared.dicom.requests import scan_requests_in
from febris.shared.storage.blobs import RECEIVED, Blobs
from tests.cluster.daemons import Daemon
from tests.support.hospital import NOW, terminology
from tests.support.needs import need
from tests.support.servers import free_port

_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
_phantom = cache(phantom)


def scan(patient="child", weaker=30, taken=NOW - HOUR, damage=None, counts=None, **changes):
    dataset = as_dataset(_phantom(3, weaker, counts=counts, damage=damage), patient, taken)
    for keyword, value in changes.items():
        dataset.pop(keyword, None) if value is None else setattr(dataset, keyword, value)
    return dataset


def reason(resource):
    return resource["prediction"][0]["rationale"]


@cache
def scan_records(patient, weaker):
    """Return the records of a scan that was pushed and read: one for its header, and one for its reading."""
    file = as_file(scan(patient, weaker))
    (header,) = read_header(header_of(file), terminology(), NOW).records
    (job,) = scan_requests_in([header])
    with TemporaryDirectory() as folder:
        setup = ScanSetup(Path(folder), {}, {}, None, None)
        Blobs(setup.home / RECEIVED).put(file)
        return header, do_job(job, setup).record(job, NOW)


def imaging_study(dataset, patient="child", started=NOW - HOUR):
    return {
        "resourceType": "ImagingStudy",
        "id": f"{patient}-study",
        "status": "available",
        "identifier": [{"system": "urn:dicom:uid", "value": f"urn:oid:{dataset.StudyInstanceUID}"}],
        "modality": [{"system": "http://dicom.nema.org/resources/ontology/DCM", "code": "NM"}],
        "subject": {"reference": f"Patient/{patient}"},
        "started": iso(started),
    }


def orthanc(folder):
    program = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
    need(program and _PLUGIN.exists(), "needs Orthanc and its DICOMweb plugin")
    port = free_port()
    settings = {"HttpPort": port, "DicomServerEnabled": False, "RemoteAccessAllowed": False, "Plugins": [str(_PLUGIN)]}
    daemon = Daemon(folder, port, program, "orthanc.json")
    (folder / "orthanc.json").write_text(json.dumps(settings))
    daemon.url = f"http://127.0.0.1:{port}/dicom-web"
    return daemon


def push(served, *files):
    body = b"".join(b"--x\r\nContent-Type: application/dicom\r\n\r\n" + file + b"\r\n" for file in files) + b"--x--"
    kind = 'multipart/related; type="application/dicom"; boundary=x'
    return served.client.post("/dicomweb/studies", content=body, headers={"Content-Type": kind})


def work(served):
    """One try at each job that is due."""
    served.settle()
    (reader,) = (worker for worker in served.machine.workers if worker.name == "scan reader")
    while reader._step():
        pass
    served.settle()
