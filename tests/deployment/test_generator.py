import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from febris.catalogue import BUILT_IN, spec_named
from febris.cli import deployment
from febris.deployment.generator import repository_files, standalone_files
from febris.shared.errors import FebrisError

ROOT = Path(__file__).parents[2]
ADDED = replace(spec_named("ied"), name="added", service=None)


def files_under(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("[!.]*") if path.is_file()}


def test_the_repository_s_deployment_is_up_to_date():
    assert files_under(ROOT / "deploy") == repository_files(BUILT_IN), "Run `make deployment`."


def test_an_added_model_is_charted():
    files = standalone_files([*BUILT_IN, ADDED])

    panels = json.loads(files["monitoring/dashboards/models.json"])["panels"]
    assert sum('model="added"' in panel["targets"][0]["expr"] for panel in panels) == 1
    assert len({(panel["gridPos"]["x"], panel["gridPos"]["y"]) for panel in panels}) == len(panels)


def test_no_file_names_a_model_by_hand():
    names = re.compile(rf"\b({'|'.join(name for spec in BUILT_IN for name in (spec.name, spec.service_name))})\b")

    assert [path for path, text in standalone_files([ADDED]).items() if names.search(f"{path} {text}")] == []


def test_a_standalone_deployment_builds_the_same_image_from_its_own_folder(tmp_path):
    deployment.run(tmp_path / "new")

    compose = tmp_path / "new" / "compose"
    context = compose / yaml.safe_load((compose / "compose.yaml").read_text())["services"]["ingest"]["build"]
    own, repository_s = ((folder / "Dockerfile").read_text().rpartition("\nFROM ")[2] for folder in (context, ROOT))
    assert own == repository_s


def test_an_earlier_deployment_is_not_written_over(tmp_path):
    deployment.run(tmp_path)
    (tmp_path / "compose" / "site" / "site.toml").write_text('time_zone = "Australia/Perth"')

    with pytest.raises(FebrisError, match="not an empty folder"):
        deployment.run(tmp_path)

    assert "Perth" in (tmp_path / "compose" / "site" / "site.toml").read_text()
