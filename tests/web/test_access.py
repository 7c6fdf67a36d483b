import pytest

from febris.demo import records
from febris.shared.config.settings import Right, Settings, load_settings
from febris.shared.errors import FebrisError
from febris.shared.storage.ports import StorageError
from febris.shared.web.server import listen
from tests.support.audit import trail
from tests.support.machine import InProcess
from tests.support.stories import febrile_child

TOKEN = "a-token-of-some-length"


@pytest.fixture
def guarded(tmp_path):
    with InProcess(
        tmp_path,
        tokens={"ward-app": TOKEN},
        rights={"ward-app": frozenset(Right)},
        allowed_hosts=("febris.hospital.test",),
    ) as running:
        yield running


@pytest.mark.parametrize("authorisation", ["", "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x"])
def test_all_but_health_needs_a_known_token(guarded, authorisation):
    guarded.client.headers["Authorization"] = authorisation
    closed = [
        guarded.client.get(path) for path in ("/status", "/metrics", "/openapi.json", "/fhir/RiskAssessment?patient=1")
    ]
    closed += [guarded.client.post("/fhir", json={}), guarded.client.delete("/fhir/Patient/1")]

    assert {response.status_code for response in closed} == {401}
    assert {guarded.client.get(path).status_code for path in ("/healthz", "/readyz", "/fhir/metadata")} == {200}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.test"}, 421),
        ({"Host": "[bad"}, 421),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost"}, 200),
        ({"Host": "FEBRIS.hospital.test:8080"}, 200),
        ({"Host": "[::1]:8080"}, 200),
    ],
)
def test_host_and_origin_are_checked(guarded, headers, status):
    assert guarded.client.get("/healthz", headers=headers).status_code == status


def test_an_address_beyond_loopback_is_refused_without_a_token(tmp_path):
    with pytest.raises(FebrisError, match="no authentication"):
        listen(Settings(home=tmp_path, host="0.0.0.0", port=0))


def test_every_read_is_audited_under_the_token_s_name(guarded):
    guarded.client.headers["Authorization"] = f"bearer {TOKEN}"
    guarded.post(records.bundle(febrile_child()))
    (found,) = guarded.assessments("child")
    for suffix in ("", "/_history", "/_history/1"):
        guarded.client.get(f"/fhir/RiskAssessment/{found['id']}{suffix}")

    assert [(each.client, each.patients) for each in trail(guarded.machine.log)] == [
        ("ward-app", ("Patient/child",))
    ] * 4


def test_nothing_is_disclosed_that_cannot_be_audited(served, monkeypatch):
    def full(messages):
        raise StorageError("disk full")

    served.post(records.bundle(febrile_child()))
    monkeypatch.setattr(served.machine.log, "append", full)

    assert served.client.get("/fhir/RiskAssessment?patient=child").status_code == 503


@pytest.mark.parametrize("table", ["tokens", "rights"])
def test_a_setting_that_is_added_below_a_table_is_refused_and_never_becomes_a_token(tmp_path, table):
    (tmp_path / "febris.toml").write_text(f'[{table}]\nehr_url = "https://ehr.example/fhir"\n')

    with pytest.raises(FebrisError, match=rf"ehr_url in .* is under \[{table}\]"):
        load_settings({"FEBRIS_HOME": str(tmp_path)})


def test_variables_outrank_the_settings_file(tmp_path):
    (tmp_path / "febris.toml").write_text('port = 1\nsite = "mimic"\n')

    settings = load_settings(
        {
            "FEBRIS_HOME": str(tmp_path),
            "FEBRIS_PORT": "2",
            "FEBRIS_TOKENS": f"ehr={TOKEN}",
            "FEBRIS_RIGHTS": "ehr=send+read",
        }
    )

    assert (settings.port, settings.site, settings.clients) == (2, "mimic", {"ehr": TOKEN})


@pytest.mark.parametrize(
    ("name", "value"),
    [("TOKEN", "short"), ("EHR_URL", "ehr.example"), ("UTI_UNLIKELY_PERCENT", "90"), ("PORT", "http")],
)
def test_a_wrong_setting_is_named(tmp_path, name, value):
    with pytest.raises(FebrisError, match=f"(?i){name}"):
        load_settings({"FEBRIS_HOME": str(tmp_path), f"FEBRIS_{name}": value})
