"""The profile in force and the audit trail, from a machine that has none of the services' files."""

import json
import time

import pytest

from febris.demo import records
from tests.cluster.deployment import Deployment
from tests.support.servers import eventually, febris, verdict
from tests.support.stories import febrile_child

pytestmark = pytest.mark.cluster

PROFILE = '[codes."urn:lab"]\nNIT = "urine-nitrite"\n'


def test_commands_go_by_what_the_log_says_is_in_force(backends, tmp_path, published_file):
    profile, other = tmp_path / "site.toml", tmp_path / "other.toml"
    profile.write_text(PROFILE)
    other.write_text('[codes."urn:other"]\nX = "crp"\n')
    patient, *rest, nitrite, cells = febrile_child(now=time.time(), nitrite="positive", urine_wbc=150)
    patient["identifier"] = [{"system": "urn:a", "value": "A-1"}, {"system": "urn:b", "value": "B-1"}]
    nitrite |= {"code": records.coded("urn:lab", "NIT")}
    with Deployment(backends, tmp_path / "home", FEBRIS_SITE=str(profile), FEBRIS_UTI_LIKELY_PERCENT="70") as cluster:
        elsewhere = cluster.variables | {"FEBRIS_HOME": str(tmp_path / "elsewhere"), "FEBRIS_SITE": ""}
        assert febris(cluster.home, "models", "add", "uti", published_file, **cluster.variables).returncode == 0
        cluster.add("ingest", "bn", "publish")
        cluster["ingest"].client.post("/fhir", json=records.bundle([patient, *rest, nitrite, cells])).raise_for_status()
        cluster.settle()
        (before,) = cluster["publish"].assessments("child")
        profile.write_text("")
        eventually(lambda: cluster["ingest"].client.get("/status").json()["configuration_fault"])
        profile.unlink()

        refused, plain = (febris(tmp_path, "replay", *site, **elsewhere) for site in (["--site", other], []))
        cluster.settle()

        assert (refused.returncode, plain.returncode, "The server's site profile" in refused.stderr) == (1, 0, True)
        assert (cluster["publish"].assessments("child"), verdict(before)) == ([before], "likely")
        trail = [json.loads(line) for line in febris(tmp_path, "audit", **elsewhere).stdout.splitlines()]
        changed = sorted(line["subject"] for line in trail if "subject" in line)
        assert changed == ["model uti", "site profile", "uti_likely_percent"]
        assert febris(tmp_path, "audit", "--patient", "B-1", **elsewhere).stdout.count("Patient/child") == 2
        assert "no such patient" in febris(tmp_path, "audit", "--patient", "B-2", **elsewhere).stderr
