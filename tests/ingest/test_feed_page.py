"""`/feed`, `febris unmapped` and the reasons say what is true of the input."""

import json
import re
from itertools import permutations

import pytest

from febris.cli import feed as commands
from febris.cli.erase import run as erase
from febris.demo import records
from febris.services.ingest.refusals import MOST_PER_MINUTE
from febris.services.ingest.unmapped import Unmapped
from febris.shared.chart.time import HOUR
from febris.shared.config.settings import Settings
from tests.support.audit import trail
from tests.support.erasure import left_in
from tests.support.hospital import NOW
from tests.support.machine import InProcess
from tests.support.pages import page_words, send
from tests.support.stories import febrile_child

CHILD, VISIT, SUSPICION, ORDER, *_ = febrile_child()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with InProcess(tmp_path_factory.mktemp("feed")) as served:
        yield served


def local(code, display=""):
    return {"coding": [{"system": "urn:lab", "code": code, "display": display}]}


def temperature(name, version, unit="Cel", **more):
    result = records.result(name, VISIT, "temperature", 39, NOW - HOUR) | {"meta": {"versionId": str(version)}}
    return result | {"valueQuantity": {"value": 39, "unit": unit}} | more


def records_page(served):
    (address,) = re.findall(r"/feed/set-aside/\w+", served.client.get("/feed").text)
    return address


def listed(served):
    found = Unmapped.stored_in(served.machine.log)
    return found.causes.total(), found.codes.total()


@pytest.mark.parametrize("mending", [{}, {"status": "entered-in-error", "unit": "furlong"}, None])
def test_an_entry_goes_when_its_record_is_corrected_retracted_or_deleted_in_any_order(shared, mending):
    for number, order in enumerate(permutations(("flawed", "resent", "mended"))):
        name = f"t{number}-{len(mending) if mending is not None else 'deleted'}"
        flawed = temperature(name, 1, "furlong") if number % 2 else temperature(name, 1, code=local("T9"))
        for step in order:
            if step != "mended":
                send(shared, CHILD, VISIT, flawed)
            elif mending is not None:
                send(shared, temperature(name, 2, **mending))
            else:
                shared.client.delete(f"/fhir/Observation/{name}")
                shared.settle()

        assert listed(shared) == (0, 0)
        assert re.search(r"Set aside Nothing.*\(0\)", page_words(shared, "/feed"))


def test_a_record_counts_once_and_is_shown_as_text_in_pages_that_are_audited(served):
    flawed = [temperature(f"t{n}", 1, "<i>") for n in range(130)]
    send(served, CHILD, VISIT, *flawed)
    send(served, *flawed, temperature("t129", 2))
    address = records_page(served)
    first = served.client.get(address).text
    second = page_words(served, address + re.search(r"\?before=\d+", first)[0])

    assert listed(served) == (129, 0)
    assert "<i>" not in first
    assert "Observation/t0 Patient/child 39 <i>" in second
    assert re.findall(r"Observation/t(\d+)", first + second) == [str(n) for n in range(128, -1, -1)]
    assert [each.patients for each in trail(served.machine.log)] == [("Patient/child",)] * 2


def test_erasure_takes_the_patient_s_records_and_leaves_the_others_and_the_refusals(tmp_path):
    other, visit, *_ = febrile_child("other")
    theirs = temperature("kept", 1, "furlong", subject=records.reference(other), encounter=records.reference(visit))
    with InProcess(tmp_path) as served:
        served.client.post("/fhir", content=b"{")
        send(served, CHILD, VISIT, other, visit, theirs, temperature("erased-result", 1, "furlong"))
        send(served, theirs | {"id": "mended"}, temperature("mended", 2, subject=theirs["subject"]))
    erase(Settings(home=tmp_path), "Patient/child", confirmed=True)

    with InProcess(tmp_path) as served:
        served.settle()
        assert re.findall(r"Observation/\S+", page_words(served, records_page(served))) == ["Observation/kept"]
        assert len(Unmapped.stored_in(served.machine.log).refusals) == 1
    assert not left_in(tmp_path, ["erased-result"])


def test_records_need_the_right_to_read_and_strangers_are_only_counted(tmp_path):
    rights = {"admin": {"admin"}, "read": {"read"}, "all": {"admin", "read", "send"}}
    with InProcess(tmp_path, tokens={name: name * 8 for name in rights}, rights=rights) as served:
        assert served.client.post("/fhir", content=b"{").status_code == 401
        served.client.headers["Authorization"] = f"Bearer {'all' * 8}"
        send(served, CHILD, VISIT, temperature("t", 1, "furlong"))
        address = records_page(served)
        answers = [served.client.get(address, headers={"Authorization": f"Bearer {name * 8}"}) for name in rights]

        assert [answer.status_code for answer in answers] == [403, 403, 200]
        assert "for their token" in page_words(served, "/feed")
        assert Unmapped.stored_in(served.machine.log).refusals == []


def test_refused_bodies_are_listed_and_a_flood_is_bounded(served):
    served.client.post("/hl7", content=b"x", headers={"Content-Encoding": "br"})
    served.client.post("/dicomweb/studies", content=b"x")
    for _ in range(2 * MOST_PER_MINUTE):
        served.client.put("/fhir/Patient/secret", content=b"{")
    served.settle()
    page = page_words(served, "/feed")

    assert "POST /hl7 local at testclient 415 The only Content-Encoding" in page
    assert "POST /dicomweb local at testclient 400" in page
    assert "secret" not in page
    assert len(Unmapped.stored_in(served.machine.log).refusals) == MOST_PER_MINUTE


def test_places_classes_and_drugs_are_listed_and_what_a_model_may_need_comes_first(served, tmp_path, capsys):
    sent = [
        CHILD,
        VISIT | {"class": {"system": "urn:adt", "code": "X7"}},
        {"resourceType": "Location", "id": "w4", "name": "Ward 4"},
        records.dose("dose", VISIT, "Zorbex", NOW - HOUR),
        *(temperature(f"common{n}", 1, code=local("Q", "Quux")) for n in range(3)),
        temperature("rare", 1, code=local("NIT", "Urine nitrite")),
        temperature("mended", 2),
        temperature("mended", 1, code=local("OLD")),
    ]
    send(served, *sent)
    (file := tmp_path / "export.json").write_text(json.dumps(records.bundle(sent)))
    commands.unmapped(Settings(home=served.home), [file], limit=10, as_json=True)
    codes = [each["code"] for each in json.loads(capsys.readouterr().out)["unknown_codes"]]
    page = page_words(served, "/feed")

    assert (codes[:2], sorted(codes[2:])) == (["NIT", "Q"], ["Location/w4", "X7", "Zorbex"])
    assert re.search(r"\(5\).*febris map.*NIT.*resembles urine-nitrite.*Quux", page)
    assert all(code in page for code in codes)


@pytest.mark.parametrize(
    ("record", "false", "named"),
    [
        (ORDER | {"code": local("U1", "Urine culture")}, "No urine culture", 'the order "Urine culture"'),
        (ORDER | {"code": local("77")}, "No urine culture", "the order with the code 77"),
        (VISIT | {"class": {"system": "urn:adt", "code": "X7"}}, "No emergency visit", 'the visit "X7"'),
        (
            VISIT | {"location": [{"location": {"reference": "Location/9"}}]},
            "No arrival in a PICU",
            "a place (not received)",
        ),
    ],
)
def test_a_reason_names_the_record_that_could_be_what_it_misses(served, record, false, named):
    send(served, CHILD, VISIT)
    send(served, record | {"meta": {"versionId": "2"}})
    page = page_words(served, "/patients?number=child")

    assert false not in page
    assert f"has not understood {named}" in page
    assert "No DMSA scan is on record." in page
