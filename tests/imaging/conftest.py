import json

import pytest
from fhir.resources.R4B.bundle import Bundle

from febris.cli import assess
from febris.demo import records
from febris.services.imaging.job import do_job
from febris.services.imaging.scan_process import ScanProcess
from febris.services.imaging.simulated import as_file
from febris.shared.config.settings import Settings
from tests.support.hospital import NOW


@pytest.fixture
def assessed(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(ScanProcess, "read", lambda _, *job: do_job(*job))  # spares a process for each test

    def run(*files, resources=None, site="", years=4):
        folder = tmp_path / f"files-{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        for number, file in enumerate(files):
            (folder / f"IM{number}").write_bytes(file if isinstance(file, bytes) else as_file(file))
        child = records.child_after_a_uti("child", years, NOW)
        (folder / "child.json").write_text(json.dumps(records.bundle(resources(*child) if resources else child)))
        (folder / "site.toml").write_text(site)
        settings = Settings(home=tmp_path, site=str(folder / "site.toml"))
        assess.run(settings, [folder], as_json=True, as_of=None, demo_models=False, pictures=tmp_path / "pictures")
        bundle = json.loads(capsys.readouterr().out)
        Bundle.model_validate(bundle)
        found = [entry["resource"] for entry in bundle.get("entry", [])]
        return [each for each in found if each["method"]["coding"][0]["code"] == "dmsa"]

    return run
