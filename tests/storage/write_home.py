"""Writes a home folder in today's stored format, for later releases to open: `python -m tests.storage.write_home`."""

import json
import shutil
import tempfile
from pathlib import Path

from febris.demo import records
from febris.services.bn.demo import demo_tables
from febris.services.bn.network import FILE, encode_tables
from febris.services.bn.spec import SPEC
from febris.shared.modelling.assessment import Grade
from febris.shared.modelling.model import Package
from febris.shared.modelling.registry import Registry
from febris.shared.storage.ports import FORMAT
from tests.support.machine import InProcess
from tests.support.servers import free_port
from tests.support.stories import adult_at_high_risk, febrile_child


def write(folder):
    """It stops with input still unscored, and with writes waiting for an EHR that is away."""
    registry = Registry(folder)
    registry.add("uti", Package(Grade.SITE, {FILE: encode_tables(demo_tables())}))
    registry.promote(SPEC)
    with InProcess(folder, demo=None, ehr_url=f"http://127.0.0.1:{free_port()}") as served:
        for resource in (*febrile_child(nitrite="positive", crp="1 U/L"), *adult_at_high_risk()):
            served.post(resource)
        found = [resource for patient in ("child", "adult") for resource in served.assessments(patient)]
        histories = {
            each["id"]: served.client.get(f"/fhir/RiskAssessment/{each['id']}/_history").json() for each in found
        }
        served.client.post("/fhir", json=records.bundle(adult_at_high_risk("unscored")))
    (folder / "histories.json").write_text(json.dumps(histories))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write(Path(name))
        shutil.make_archive(str(Path(__file__).with_name(f"format-{FORMAT}")), "xztar", name)
