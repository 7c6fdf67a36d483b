import json
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import febris
from febris.demo import records
from febris.services.imaging.measuring import measure, read_instance
from febris.services.imaging.network import DEMO_FOLDER, Network
from febris.services.imaging.phantom_defects import Damage
from febris.services.imaging.phantoms import phantom
from febris.services.imaging.reading import ScanReading
from febris.services.imaging.simulated import as_dataset, as_file
from febris.services.imaging.spec import SPEC
from febris.shared.errors import FebrisError
from febris.shared.modelling.assessment import Grade, Lane
from febris.shared.modelling.registry import Index, Registry
from tests.support.hospital import NOW

DEMO = Grade.DEMO, DEMO_FOLDER.name


def answer_to(seed, damage):
    made = phantom(seed, 50, damage=damage)
    return Network(DEMO_FOLDER).answer(measure(made.posterior, (made.pixel_mm,) * 2).crop)


def test_it_flags_wedges_and_passes_normal_kidneys_that_it_has_not_seen():
    def flagged(kind):
        return sum(answer_to(seed, Damage(kind, 0.2)).log_odds >= 0 for seed in range(12))

    assert flagged("lateral wedge") >= 11
    assert flagged("none") <= 2


def test_its_evidence_lies_on_the_outer_side_where_the_wedge_is():
    evidence = sum(answer_to(seed, Damage("lateral wedge", 0.2)).evidence for seed in range(6))

    row, column = np.unravel_index(evidence.argmax(), evidence.shape)
    assert (row in (3, 4), column in (4, 5)) == (True, True)


def test_demo_models_run_it_silently_beside_the_papers_rule_with_a_picture_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("FEBRIS_HOME", str(tmp_path / "home"))
    made, files = phantom(1, damage=Damage("lateral wedge", 0.3)), tmp_path / "files"
    files.mkdir()
    (files / "scan.dcm").write_bytes(as_file(as_dataset(made, "child", NOW)))
    (files / "child.json").write_text(
        json.dumps(records.bundle(records.child_after_a_uti("child", made.age_years, NOW)))
    )

    rule, network = (each for each in febris.assess(files, demo_models=True) if each.model == "dmsa")

    assert (rule.grade, network.grade, network.verdict) == ("published", "demo", "high-risk")
    assert "The network flags the weaker kidney. Of a simulation's" in network.reason
    assert Image.open(BytesIO(network.picture)).height > Image.open(BytesIO(rule.picture)).height
    assert [each.grade for each in febris.assess(files) if each.model == "dmsa"] == ["published"]


def test_a_reading_lists_the_networks_picture_so_that_an_erasure_removes_it():
    kept = []

    def keep(png):
        kept.append(f"picture {len(kept)}")
        return kept[-1]

    instance = read_instance(as_dataset(phantom(1), "child", NOW), {}, {"one": Network(DEMO_FOLDER)}, keep)

    assert (len(kept), ScanReading((instance,)).pictures) == (2, set(kept))


@pytest.mark.parametrize(
    ("index", "demo", "lanes"),
    [
        (Index(), None, {Lane.LIVE: SPEC.built_in}),
        (Index(), Lane.SILENT, {Lane.LIVE: SPEC.built_in, Lane.SILENT: DEMO}),
        (Index(), Lane.LIVE, {Lane.LIVE: DEMO}),
        (Index(grades={"own": Grade.SITE}, live=["own"]), Lane.LIVE, {Lane.LIVE: (Grade.SITE, "own")}),
        (
            Index(grades={"own": Grade.SITE}, silent="own"),
            Lane.SILENT,
            {Lane.LIVE: SPEC.built_in, Lane.SILENT: (Grade.SITE, "own")},
        ),
    ],
)
def test_it_runs_only_when_asked_for_and_displaces_no_installed_version(index, demo, lanes):
    assert index.chosen(SPEC, demo) == lanes


def test_it_cannot_be_promoted(tmp_path):
    with pytest.raises(FebrisError, match="demo-grade"):
        Registry(tmp_path).promote(SPEC, DEMO_FOLDER.name)
