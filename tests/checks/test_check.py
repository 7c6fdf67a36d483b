"""A check finds what a feed lacks or mislabels, and raises no alarm on a clean one."""

import json
import random
import time

import pytest

import febris
from febris.cli import feed as feed_commands
from febris.demo import hospital, records
from febris.shared.web.markup import with_code
from tests.support.hospital import NOW
from tests.support.machine import InProcess
from tests.support.servers import eventually
from tests.support.settings import settings_with
from tests.support.stories import febrile_child


def ward(count=1):
    stories = [story(f"{kind}-{n}", NOW) for kind, story in hospital.STORIES.items() for n in range(count)]
    return [each for story in stories for _, sent in story if not isinstance(sent, bytes) for each in sent]


def of(found, model):
    return next(each for each in found.models if each.model == model)


def test_a_clean_feed_is_ready_and_its_report_names_nobody(tmp_path):
    found = febris.check(ward(), out=tmp_path)

    assert [of(found, model).verdict for model in ("uti", "sbi", "ied", "meningitis")] == ["ready"] * 4
    assert "infant-0" not in (tmp_path / "report.html").read_text() + (tmp_path / "report.json").read_text()


def test_a_feed_without_admissions_is_not_ready_for_ied():
    ied = of(febris.check(json.loads(json.dumps(ward()).replace('"IMP"', '"AMB"'))), "ied")

    assert (ied.verdict, ied.next.says) == ("not ready", "The feed has no admissions.")


@pytest.mark.parametrize(
    ("test", "draw", "unit"),
    [
        ("crp", lambda rng: rng.uniform(1, 200), None),
        ("crp", lambda rng: rng.uniform(0.1, 20), "mg/dL"),
        ("temperature", lambda rng: rng.uniform(97, 103), "[degF]"),
        ("weight", lambda rng: rng.uniform(33, 48), "[lb_av]"),
        ("weight", lambda rng: rng.uniform(15_000, 22_000), "g"),
        ("weight", lambda rng: rng.uniform(15, 22), None),
        ("wbc", lambda rng: rng.uniform(4_000, 18_000), "/uL"),
        ("csf_neutrophils", lambda rng: rng.uniform(0.1, 0.9), "1"),
        ("csf_neutrophils", lambda rng: rng.uniform(10, 90), None),
        ("csf_protein", lambda rng: rng.uniform(0.2, 1.5), "g/L"),
    ],
)
def test_a_wrong_unit_shows(test, draw, unit):
    row = values_of(test, draw)

    assert (row.likely_unit, row.problem is None) == (unit, unit is None)


def test_cells_per_litre_are_one_row_and_off_by_a_power_of_ten():
    row = values_of("wbc", lambda rng: rng.uniform(4e9, 18e9))

    assert (row.unit_sent, row.factor, row.problem.blocks) == ("10*3/uL", 1e-9, True)


def test_a_saturation_that_is_a_fraction_is_read_rightly_and_raises_no_alarm():
    row = values_of("spo2", lambda rng: rng.uniform(0.9, 1))

    assert (row.centiles[0], row.problem) == (90, None)


def values_of(test, draw):
    rng, feed = random.Random(0), []
    for number in range(25):
        child = records.patient(f"p{number}", NOW - 5 * hospital.YEAR)
        visit = records.encounter(f"v{number}", child, "EMER", NOW)
        feed += [child, visit, records.result(f"r{number}", visit, test, round(draw(rng), 1), NOW)]

    (row,) = febris.check(feed).values
    return row


def test_only_unused_profile_entries_are_listed(tmp_path):
    (site := tmp_path / "site.toml").write_text('[locations]\n"Location/picu" = "picu"\n"Location/gone" = "icu"')

    assert febris.check(ward(), site=site).unmatched == {"locations": ["Location/gone"]}


def test_a_running_server_is_checked_by_the_command_and_on_its_page(tmp_path, monkeypatch):
    monkeypatch.setenv("FEBRIS_HOME", str(tmp_path))
    with InProcess(tmp_path) as server:
        server.post(records.bundle(ward()))

        assert of(febris.check(), "uti").verdict == "ready"
        sampled = f"From a sample of {len(hospital.STORIES)}"
        assert any(sampled in server.client.get("/feed").text for _ in range(200))


def test_the_page_says_of_its_sample_only_what_the_sample_lacks(served):
    served.post(records.bundle(febrile_child()))

    page = eventually(lambda: "From a sample" in (text := served.client.get("/feed").text) and text)

    assert "The sample has no scans." in page
    assert "The feed has no" not in page


def test_admissions_that_are_classed_by_how_they_began_are_noticed():
    adult = records.patient("a", NOW - 70 * hospital.YEAR)
    stay = records.encounter("stay", adult, "EMER", NOW - 9 * hospital.DAY, NOW)
    icu = records.encounter("icu", adult, "ACUTE", NOW - 8 * hospital.DAY, NOW) | {"partOf": records.reference(stay)}

    ied = of(febris.check([adult, stay, icu, records.condition("c", stay, "I10", NOW)]), "ied")

    assert ied.verdict == "not ready"
    assert ied.next.says.startswith("The feed has no admissions")


def child_with(**results):
    child = records.patient("p", NOW - 5 * hospital.YEAR)
    visit = records.encounter("v", child, "EMER", NOW - hospital.DAY)
    found = [records.result(test, visit, test, value, NOW) for test, value in results.items()]
    return [child, visit, records.dose("dose", visit, "Cefalexin", NOW), *found]


@pytest.mark.parametrize(("grown", "is_lacking"), [("No growth", False), ("Escherichia coli", True)])
def test_susceptibilities_are_lacking_only_if_something_grew(grown, is_lacking):
    therapy = of(febris.check(child_with(culture=grown)), "therapy")

    assert (therapy.verdict == "not ready") == is_lacking
    assert any("susceptibilities" in problem.says for problem in therapy.problems) == is_lacking


def test_every_section_lists_its_unused_entries_and_no_others(tmp_path):
    (site := tmp_path / "site.toml").write_text("""
        fhir_bases = ["https://used.example/fhir", "https://unused.example/fhir"]
        patient_identifier_system = "urn:unused:mrn"
        organism_systems = ["urn:bugs", "urn:unused"]
        drug_name_systems = ["urn:drugs", "urn:unused"]
        systems = { "urn:icd" = "icd10", "urn:unused:icd" = "icd10" }
        units = { "mg per litre" = "mg/L", "unused" = "mg/L" }
        answers = { "Strong" = "grade:positive", "Unused" = "grade:positive" }
        encounter_identifiers = { "urn:visits" = "emergency", "urn:unused" = "inpatient" }
        issuers = { "USED" = "urn:mrn", "UNUSED" = "urn:other" }
    """)
    child, visit, dose, crp, nitrite, culture = child_with(crp=9, nitrite="Strong", culture="")
    visit["identifier"] = [{"system": "urn:visits", "value": "1"}]
    dose["medicationCodeableConcept"] = records.coded("urn:drugs", "Cefalexin")
    crp |= {"valueQuantity": {"value": 9, "unit": "mg per litre"}}
    crp["subject"] = {"reference": "https://used.example/fhir/Patient/p"}
    del culture["valueString"]
    culture["code"] = records.coded("urn:local", "ORGANISM")
    culture["valueCodeableConcept"] = {"coding": [{"system": "urn:bugs", "code": "1", "display": "Escherichia coli"}]}
    diagnosis = records.condition("c", visit, "", NOW) | {"code": records.coded("urn:icd", "N39.0")}
    (message := tmp_path / "adt.hl7").write_text(
        "MSH|^~\\&|A|B|C|D|20260101120000+0000||ADT^A08|1|P|2.5\rPID|1||7^^^USED^MR||X^Y||20200101|F\r"
    )

    found = febris.check([child, visit, dose, crp, nitrite, culture, diagnosis, message], site=site)

    assert found.unmatched == {
        "fhir_bases": ["https://unused.example/fhir"],
        "patient_identifier_system": ["urn:unused:mrn"],
        "organism_systems": ["urn:unused"],
        "drug_name_systems": ["urn:unused"],
        "systems": ["urn:unused:icd"],
        "units": ["unused"],
        "answers": ["Unused"],
        "encounter_identifiers": ["urn:unused"],
        "issuers": ["UNUSED"],
    }


def test_a_change_of_entries_needs_a_replay_and_a_comment_does_not(tmp_path, monkeypatch):
    def awaits_replay():
        return any("febris replay" in problem.mend for problem in of(febris.check(), "uti").problems)

    def add_to_profile(line):
        site.write_text(f"{site.read_text()}\n{line}")
        server.settle()

    monkeypatch.setenv("FEBRIS_HOME", str(tmp_path))
    (site := tmp_path / "site.toml").write_text('time_zone = "UTC"')
    with InProcess(tmp_path, now=time.time(), site=str(site)) as server:
        server.now = time.time()
        server.post(records.bundle(child_with(crp=9)))
        add_to_profile("# A comment.")
        assert not awaits_replay()

        add_to_profile('answers."Strong" = "grade:positive"')
        assert awaits_replay()

        feed_commands.replay(settings_with(tmp_path))
        assert not awaits_replay()


def test_a_command_in_a_message_is_code_and_all_else_stays_text():
    assert with_code("<b> `febris <map>`") == "&lt;b&gt; <code>febris &lt;map&gt;</code>"
