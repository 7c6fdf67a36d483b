import gzip
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from febris.demo import records
from febris.shared.chart.time import DAY, HOUR, iso
from tests.support.hospital import ARRIVAL, NOW
from tests.support.servers import Server, environment, eventually, febris, free_port, verdict
from tests.support.stories import adult_at_high_risk, febrile_child

EXAMPLES = Path(__file__).parents[2] / "examples"


def written(path, resources):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(records.bundle(resources)))
    return path


def verdicts(done):
    assert done.returncode == 0, done.stderr
    return [verdict(entry["resource"]) for entry in json.loads(done.stdout).get("entry", [])]


def test_assess_explains_each_verdict_and_why_a_model_did_not_apply(run):
    done = run("assess", EXAMPLES / "records", "--demo-models")

    assert re.search(r"uti +likely +\S+.*DEMO-GRADE", done.stdout)
    assert re.search(r"ied +high-risk +× 20.44", done.stdout)
    assert re.search(r"ied +not assessed +Under 18", done.stdout)
    assert "0 set aside" in done.stderr


def test_a_new_home_has_nothing_to_replay_but_a_wrong_one_is_an_error(run, tmp_path):
    assert run("replay").returncode == 1

    (tmp_path / "home" / "models").mkdir(parents=True)

    assert run("replay").returncode == 0


def test_without_a_uti_model_assess_says_so_and_uses_no_stand_in(run, tmp_path):
    done = run("assess", written(tmp_path / "c.json", febrile_child()), "--json")

    assert (verdicts(done), "febris models fetch uti" in done.stderr) == ([], True)


def test_the_example_site_profile_maps_the_example_local_codes(run):
    plain, mapped = (
        run("assess", EXAMPLES / "local-codes.ndjson", "--json", "--demo-models", *site)
        for site in ([], ["--site", EXAMPLES / "site.toml"])
    )

    assert (verdicts(plain), verdicts(mapped)) == (["insufficient-data"], ["likely"])
    assert "UNIT" in run("unmapped", EXAMPLES / "local-codes.ndjson").stdout


def test_a_patient_spread_over_files_of_any_form_is_one_patient(run, tmp_path):
    patient, stay, uti = adult_at_high_risk()
    written(tmp_path / "in" / "z.JSON", [patient])
    (tmp_path / "in" / "a.ndjson.gz").write_bytes(
        gzip.compress(f"\n{json.dumps(uti)}\r\n\r\n{json.dumps(stay)}".encode())
    )
    (tmp_path / "in" / "LICENSE.txt").write_text("not FHIR")
    (tmp_path / "in" / "._z.json").write_bytes(b"\0\5")

    assert verdicts(run("assess", tmp_path / "in", "--json")) == ["high-risk"]


def test_long_ndjson_is_read_in_parts_with_its_line_numbers(run, tmp_path, monkeypatch):
    monkeypatch.setattr("febris.services.ingest.files._BYTES_PER_PART", 400)
    (tmp_path / "a.ndjson").write_text("\n".join([*map(json.dumps, febrile_child()), "{oops"]))

    done = run("assess", tmp_path / "a.ndjson", "--json", "--demo-models")

    assert (verdicts(done), "a.ndjson, line 8" in done.stderr) == (["likely"], True)


def test_as_of_uses_only_what_was_known_and_a_culture_is_not_known_at_collection(run, tmp_path):
    path = written(tmp_path / "c.json", febrile_child(culture="E. coli"))
    times = ARRIVAL - HOUR, ARRIVAL + HOUR, ARRIVAL + 4 * DAY

    found = [verdicts(run("assess", path, "--json", "--demo-models", "--as-of", iso(time))) for time in times]

    assert found == [[], ["insufficient-data"], ["likely", "untreated"]]


def test_as_of_does_not_see_a_diagnosis_from_a_later_encounter(run, tmp_path):
    patient, stay, uti = adult_at_high_risk()
    path = written(tmp_path / "a.json", [patient, stay, uti | {"recordedDate": None}])

    done = run("assess", path, "--json", "--as-of", iso(NOW - 100 * DAY))

    assert (verdicts(done), "date for the UTI" in done.stdout) == (["raised-risk"], False)


def test_an_order_for_years_ahead_does_not_move_the_as_of_time(run, tmp_path):
    adult = adult_at_high_risk()
    planned = records.culture_order("later", adult[1], NOW) | {"authoredOn": None, "occurrenceDateTime": "2031-01-01"}

    assert verdicts(run("assess", written(tmp_path / "a.json", [*adult, planned]), "--json")) == ["high-risk"]


def test_an_unreadable_file_is_named_and_the_others_are_scored(run, tmp_path):
    (tmp_path / "bad.json").write_text('{"resourceType":')

    done = run("assess", tmp_path / "bad.json", written(tmp_path / "a.json", adult_at_high_risk()))

    assert (done.returncode, "high-risk" in done.stdout, "bad.json: The file is not" in done.stderr) == (1, True, True)


def test_text_from_a_record_cannot_steer_the_terminal(run, tmp_path):
    patient = adult_at_high_risk("[red]a")[0] | {"identifier": [{"value": "\x1b[2J"}]}

    assert "Patient/[red]a (?[2J)" in run("assess", written(tmp_path / "a.json", [patient])).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("assess nowhere.json", "does not exist"),
        ("assess . --as-of 03/04/2027", "is not a time such as"),
        ("assess . --site nowhere", "no site profile"),
        ("query uti Nitrite=Detected --demo-models", "Urin_Nitrite"),
        ("query uti Sex=Boy --demo-models", "Female, Male"),
        ("query uti Sex=Male sex=female --demo-models", "given twice"),
        ("query uti", "No uti model is installed"),
        ("models promote uti", "no silent version"),
        ("models fetch ied", "built in"),
        ("models rollback sepsis", "Choose from: uti, "),
        ("replay", "no stored input"),
        ("load . --to localhost", "not an address"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(run, arguments, message):
    done = run(*arguments.split())

    assert (done.returncode, message in done.stderr) == (1, True)


def test_the_published_network_is_installed_and_queried(run, published_file):
    assert "published grade. It is live" in run("models", "add", "uti", published_file).stdout
    assert re.search(r"uti +\w+ +published +live", run("models", "list").stdout)
    evidence = "agegroup=lessthan6mon Sex=Male PrevUriKidProbs=Unknown OnAbxEDGroup3=Narrow Irritable=Yes FeverPR=Yes"

    done = run(
        "query", "uti", *evidence.split(), "Urin_Nitrite=Detected", "CRPLevel=Above70", "EColi=Negative", "--json"
    )

    expected = {"EColi": 0.7731, "OtherGramNeg": 0.2045, "GramPos": 0.0185, "None": 0.0039}
    assert json.loads(done.stdout)["CauseUTI"] == pytest.approx(expected, abs=5e-5)


def test_a_server_is_loaded_read_audited_and_stopped_with_no_patient_in_its_log_or_metrics(tmp_path):
    home, token = tmp_path / "home", "a-token-of-some-length"
    resources = adult_at_high_risk("Zebedee", now=time.time())
    path = written(tmp_path / "a.json", [*resources, resources[2] | {"id": "x", "recordedDate": "Zebedee's birthday"}])
    with Server(
        home, FEBRIS_TOKEN=token, FEBRIS_EHR_URL=f"http://127.0.0.1:{free_port()}", FEBRIS_LOG_LEVEL="debug"
    ) as server:
        server.client.headers["Authorization"] = f"Bearer {token}"
        assert "Set FEBRIS_TOKEN" in febris(home, "load", path, "--to", server.url).stderr
        assert (
            "3 read, 0 of types not used, 1 set aside"
            in febris(home, "load", path, "--to", server.url, FEBRIS_TOKEN=token).stdout
        )
        assert verdict(eventually(lambda: server.assessments("Zebedee"))[0]) == "high-risk"
        assert eventually(lambda: server.client.get("/status").json()["write_back"]["fault"]) == "ConnectError"
        assert "A time is ambiguous" in febris(home, "unmapped").stdout
        assert '"client":"default"' in febris(home, "audit", "--patient", "Zebedee").stdout
        metrics = server.client.get("/metrics").text
        server.process.terminate()
        assert server.process.wait(30) == 0

    log = server.log_path.read_text()
    assert "Zebedee" not in log + metrics
    assert "listening" in [json.loads(line)["event"] for line in log.splitlines()]


def test_the_demo_shows_assessments_on_its_ward_and_in_its_ehr(tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "febris", "demo", "--no-fetch", "--port", str(port)]
    with subprocess.Popen(command, env=environment(tmp_path), stdout=subprocess.PIPE, text=True) as demo:
        try:
            assert "demo-grade stand-in" in demo.stdout.readline()
            ehr = next(found[1] for line in demo.stdout if (found := re.search(r"back, is at (\S+)\.", line)))
            page = eventually(lambda: 'likely">' in (text := httpx.get(ehr, timeout=30).text) and text)
            assert "infant-1" in httpx.get(f"http://127.0.0.1:{port}").text
        finally:
            demo.terminate()

    assert ("Patient/infant-1" in page, demo.returncode, list(tmp_path.iterdir())) == (True, 0, [])


def test_the_demo_tells_of_every_model_and_of_a_correction(tmp_path):
    command = [sys.executable, "-m", "febris", "demo", "--no-fetch", "--seconds", "1"]
    said = subprocess.check_output(command, env=environment(tmp_path), text=True)

    verdicts = [" ".join(re.findall(r"-> (\w+: [\w-]+)", story)) for story in re.split(r"\d of \d\. ", said)[1:]]
    infant, adult, corrected, _, picu, scan, viral, bacterial = verdicts
    assert corrected.endswith("uti: likely uti: insufficient-data uti: uncertain uti: unlikely")
    assert (infant.split()[-1], adult.split()[-1], picu.split()[-1]) == ("not-covered", "high-risk", "low-risk")
    assert (scan, viral.split()[-1], "meningitis: bacterial" in bacterial) == ("dmsa: high-risk", "viral", True)


def test_examples_writes_the_repository_s_own_and_leaves_an_edited_one_alone(run, tmp_path):
    (folder := tmp_path / "examples").mkdir()
    (folder / "site.toml").write_text("# edited")

    run("examples", folder)

    own = Path(__file__).parents[2] / "examples"
    expected = {path.relative_to(own) for path in [*own.glob("*.*"), *own.glob("records/*")]}
    simulated = {Path("export/hospital.ndjson"), Path("new-child.json")}
    assert {path.relative_to(folder) for path in folder.rglob("*.*")} == expected | simulated
    assert (folder / "site.toml").read_text() == "# edited"


def test_assess_names_an_unmapped_order_and_does_not_say_that_there_is_no_culture(run, tmp_path):
    child, visit, _, order, *_ = febrile_child()
    order["code"] = {"coding": [{"system": "urn:lab", "code": "U1", "display": "Urine culture"}]}
    (file := tmp_path / "export.json").write_text(json.dumps(records.bundle([child, visit, order])))
    said = run("assess", file, "--demo-models").stdout

    assert "ServiceRequest/child-order" in said
    assert "No urine culture" not in said
