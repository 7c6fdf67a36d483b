"""A nurse's marks on the rows of a worklist."""

import base64
from contextlib import contextmanager

import pytest

from febris.cli import erase, feed, models
from febris.maintenance.backups import restoring, write_backup
from febris.services.publish import follow_up_form, follow_up_page
from febris.shared.config.settings import Settings
from febris.shared.storage.ports import StorageError, Topic
from tests.support import growth_model
from tests.support.audit import trail
from tests.support.erasure import left_in
from tests.support.follow_ups import Nurse, child_at_home_with_growth
from tests.support.growth_model import child_with_growth
from tests.support.hooks import cards, drafts
from tests.support.machine import InProcess
from tests.support.pages import page_words, send

NOTE = "Spoke to the grandmother"


@pytest.fixture(autouse=True)
def _growth_model(monkeypatch):
    growth_model.install(monkeypatch)


@contextmanager
def ward(home, **settings):
    """Serve with a ledger that reads each mark as soon as it is appended, as a running server's does."""
    with InProcess(home, **settings) as served:
        append = served.machine.appender.append

        async def append_and_read(messages):
            await append(messages)
            if any(message.topic is Topic.ASSESSMENTS for message in messages):
                served.settle()

        served.machine.appender.append = append_and_read
        served.settle()
        served.nurse = Nurse(served.client, "growth")
        yield served


@pytest.fixture
def served(tmp_path):
    with ward(tmp_path) as served:
        send(served, *child_with_growth())
        yield served


@pytest.fixture
def marked_home(tmp_path):
    with ward(tmp_path / "home") as served:
        send(served, *child_with_growth())
        served.nurse.mark(note=NOTE)
    return tmp_path / "home"


def is_still_marked(home):
    with ward(home) as served:
        return served.nurse.counts() == (0, 1) and NOTE in page_words(served, "/worklists/growth")


def test_a_mark_moves_its_row_below_and_says_who_and_when_until_it_is_undone(served):
    send(served, *child_with_growth("other"))
    response = served.nurse.mark("told-to-return", note=NOTE, name="A. Nurse")

    assert (response.status_code, response.headers["location"]) == (303, "/worklists/growth")
    above, below = page_words(served, "/worklists/growth").split("Followed up (1)")
    assert ("Growth (1)" in above, "other" in above, "child" in above) == (True, True, False)
    assert f"told to come back {NOTE} A. Nurse (local), 10 Mar 2027, " in below

    undone = served.nurse.undo(row=1)
    assert served.nurse.counts() == (2, 0)
    assert "Undone by local, 10 Mar 2027" in page_words(served, undone.headers["location"])


def test_a_family_that_was_not_reached_stays_open_also_after_a_later_mark_is_undone(served):
    served.nurse.mark("not-reached")
    assert served.nurse.counts() == (1, 0)

    served.now -= 60  # The order of marks does not rest on the clock.
    served.nurse.mark("no-change")
    assert served.nurse.counts() == (0, 1)

    served.nurse.undo()
    assert served.nurse.counts() == (1, 0)
    assert "Could not reach" in page_words(served, "/worklists/growth")


def test_a_changed_result_reopens_its_row_and_a_resent_one_does_not(served):
    served.nurse.mark(note=NOTE)
    send(served, *child_with_growth(version=2))
    assert served.nurse.counts() == (0, 1)

    send(served, *child_with_growth(grew="Pseudomonas aeruginosa", version=3))
    assert served.nurse.counts() == (1, 0)
    assert f"has changed Before that: Family reached; no change needed {NOTE}" in page_words(served, served.nurse.list)


def test_a_form_for_an_outdated_result_is_kept_but_closes_nothing(served):
    form = served.nurse.form()
    send(served, *child_with_growth(grew="Pseudomonas aeruginosa", version=2))
    shown = page_words(served, served.nurse.post(form, outcome="no-change", note=NOTE).headers["location"])

    assert ("The result has changed" in shown, NOTE in shown, served.nurse.counts()) == (True, True, (1, 0))


def test_a_mark_follows_a_result_that_gets_another_name_unless_two_rows_could_be_meant(served):
    served.nurse.mark()
    form, culture = served.nurse.form(), child_with_growth(version=2)[-1]
    renamed = culture | {"id": "renamed", "derivedFrom": [{"reference": "Observation/child-culture"}]}
    send(served, renamed)
    assert served.nurse.counts() == (1, 1)

    send(served, culture | {"code": {"text": "Specimen received"}})
    assert served.nurse.counts() == (0, 1)
    served.nurse.post(form, outcome="not-reached")
    assert served.nurse.counts() == (1, 0)


def test_a_mark_does_not_follow_a_result_to_another_patient(served):
    served.nurse.mark()
    patient, visit, culture = child_with_growth("other", version=2)
    send(served, patient, visit, culture | {"id": "child-culture"})

    assert served.nurse.counts() == (1, 0)


def test_a_form_that_is_sent_twice_makes_one_mark_and_cannot_silently_redo_an_undone_one(served):
    form = served.nurse.form()
    assert [served.nurse.post(form, outcome="no-change", note=NOTE).status_code for _ in "12"] == [303, 303]
    served.nurse.undo()
    assert served.nurse.counts() == (1, 0)

    again = served.nurse.post(form, outcome="no-change", note=NOTE)
    assert (again.status_code, f">{NOTE}</textarea>" in again.text) == (409, True)


def test_marks_and_undoings_are_audited_without_their_text(served, capfd):
    served.nurse.mark(note=NOTE, name="Beatrix")
    served.nurse.undo()
    events = list(trail(served.machine.log))

    changes = [(each.action.split()[0], each.client, each.patients) for each in events if "GET" not in each.action]
    assert changes == [("mark", "local", ("Patient/child",)), ("undo", "local", ("Patient/child",))]
    assert any(each.action.startswith("GET /follow-up/") for each in events)
    everything = repr(events) + "".join(capfd.readouterr()) + served.client.get("/metrics").text
    assert ("grandmother" in everything, "Beatrix" in everything) == (False, False)


def test_a_note_stays_text(served):
    served.nurse.mark(note="</textarea><script>x</script>\u202e{{ 6 * 7 }}", name='"><img src=x>')

    for page in (served.nurse.read(served.nurse.list), served.nurse.read(served.nurse.form()[0])):
        assert ("<script" in page.partition("</main>")[0], "<img" in page, "[U+202E]{{ 6 * 7 }}" in page) == (
            False,
            False,
            True,
        )


@pytest.mark.parametrize(
    ("fields", "status", "reason"),
    [
        ({"outcome": "cured"}, 400, "Choose an outcome"),
        ({"note": "x" * 1001}, 400, "1,000 characters"),
        ({"name": "x" * 81}, 400, "80 characters"),
        ({"note": "x" * 40_000}, 413, "32 KiB"),
        ({"undo": "nothing"}, 409, "no such mark"),
    ],
)
def test_a_wrong_form_is_refused_with_its_reason(served, fields, status, reason):
    response = served.nurse.post(served.nurse.form(), **{"outcome": "no-change"} | fields)

    assert (response.status_code, reason in response.text, served.nurse.counts()) == (status, True, (1, 0))


def test_the_longest_note_that_a_browser_allows_is_taken_and_the_marks_of_a_result_are_limited(served, monkeypatch):
    monkeypatch.setattr(follow_up_page, "MOST_MARKS", 1)

    assert served.nurse.mark(note="\U0001f9eb\r\n" * 499 + "é.").status_code == 303
    assert (served.nurse.mark().status_code, served.nurse.undo().status_code) == (409, 303)


def test_a_lapsed_form_stores_nothing_and_gives_the_note_back(served):
    form = served.nurse.form()
    served.now += follow_up_form.LASTS + 1
    response = served.nurse.post(form, outcome="no-change", note=NOTE)

    assert (response.status_code, f">{NOTE}</textarea>" in response.text, served.nurse.counts()) == (403, True, (1, 0))


def test_a_forged_request_is_refused_even_where_nobody_need_authenticate(served):
    send(served, *child_with_growth("other"))
    nurse, (address, token) = served.nurse, served.nurse.form()
    link = served.machine.sources.links.path(address.split("/")[3], "local")
    tokens = ["", token[:-4] + "AAAA", nurse.form(row=1)[1], link.removeprefix("/link/")]
    origins = [
        {"Origin": "https://other.test"},
        {"Origin": "null"},
        {"Origin": "null", "Sec-Fetch-Site": "cross-site"},
        {"Origin": "http://localhost:3000", "Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ]
    answers = [nurse.post((address, each), outcome="no-change") for each in tokens]
    answers += [nurse.post((address, token), each, outcome="no-change") for each in origins]

    assert ({each.status_code for each in answers}, nurse.counts()) == ({403}, (2, 0))
    assert served.client.get(f"/link/{token}").status_code == 403
    assert "frame-ancestors 'none'" in served.client.get(address).headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://febris.test"}, {"Origin": "null", "Sec-Fetch-Site": "same-origin"}]
)
def test_a_form_works_behind_a_proxy_that_changes_the_host_or_the_referrer_policy(tmp_path, headers):
    with ward(tmp_path, public_url="https://febris.test") as served:
        send(served, *child_with_growth())

        assert served.nurse.post(served.nurse.form(), headers, outcome="no-change").status_code == 303


def test_marking_needs_its_own_right_and_a_token_that_was_given_to_the_caller(tmp_path):
    rights = {"ehr": {"send", "read"}, "ann": {"read", "follow-up"}, "bo": {"read", "follow-up"}, "cy": {"follow-up"}}
    tokens = {name: f"a-long-token-for-{name}" for name in rights}
    with ward(tmp_path, tokens=tokens, rights=rights) as served:
        passwords = {name: base64.b64encode(f":{token}".encode()).decode() for name, token in tokens.items()}
        ehr, ann, bo, cy = (
            Nurse(served.client, "growth", Authorization=f"Basic {each}") for each in passwords.values()
        )
        served.client.headers["Authorization"] = f"Bearer {tokens['ehr']}"
        send(served, *child_with_growth())
        del served.client.headers["Authorization"]
        form = ann.form()

        assert 'method="post"' not in ehr.read(form[0])
        assert [each.post(form, outcome="no-change").status_code for each in (served.nurse, ehr, bo, cy, ann)] == [
            *(401, 403, 403, 403, 303)
        ]
        assert "<small>ann, 10 Mar" in bo.read(bo.list)


def test_a_mark_that_the_log_cannot_take_is_not_acknowledged(served, monkeypatch):
    def fail(_):
        raise StorageError("The disk is full.")

    form = served.nurse.form()
    with monkeypatch.context() as patch:
        patch.setattr(served.machine.log, "append", fail)
        assert served.nurse.post(form, outcome="no-change").status_code == 503

    assert served.nurse.counts() == (1, 0)


def test_a_mark_that_the_ledger_has_yet_to_read_is_said_to_be_stored_and_is(tmp_path, monkeypatch):
    monkeypatch.setattr(follow_up_page, "LEDGER_WAIT_SECONDS", 0)
    with InProcess(tmp_path) as served:
        send(served, *child_with_growth())
        response = Nurse(served.client, "growth").mark(note=NOTE)

    assert (response.status_code, "It is stored" in response.text, is_still_marked(tmp_path)) == (202, True, True)


def test_a_mark_outlasts_a_replay_and_a_rebuild(marked_home):
    feed.replay(Settings(home=marked_home))
    assert is_still_marked(marked_home)

    for path in marked_home.glob("state.db*"):
        path.unlink()
    assert is_still_marked(marked_home)


def test_a_mark_outlasts_a_backup_and_a_restore(marked_home, tmp_path):
    with ward(marked_home) as served:
        write_backup(tmp_path / "backup.zip", marked_home, served.machine.log, served.now)
    with restoring(tmp_path / "backup.zip", tmp_path / "restored", None):
        pass

    assert is_still_marked(tmp_path / "restored")


def test_a_mark_and_an_open_form_outlast_the_promotion_of_the_model(served):
    served.nurse.mark(note=NOTE)
    form = served.nurse.form()
    models.promote(Settings(home=served.home), "growth")
    served.settle()

    assert cards(served, "child", "order-sign", draftOrders=drafts("cefalexin"))
    assert (served.nurse.counts(), served.nurse.form()[0] == form[0]) == ((0, 1), False)
    assert served.nurse.post(form, outcome="not-reached").status_code == 303
    assert served.nurse.counts() == (1, 0)


def test_a_mark_outlasts_a_merge_and_is_erased_with_the_survivor(marked_home):
    with ward(marked_home) as served:
        link = {"type": "replaced-by", "other": {"reference": "Patient/kept"}}
        merged = child_with_growth()[0] | {"link": [link], "meta": {"versionId": "2"}}
        send(served, child_with_growth("kept")[0], merged)
        assert ("kept" in page_words(served, served.nurse.list), served.nurse.counts()) == (True, (0, 1))
        served.nurse.undo()
        assert served.nurse.counts() == (1, 0)
        served.nurse.mark(note="And to the uncle")
        form = served.nurse.form()
    assert left_in(marked_home, ["grandmother"])

    erase.run(Settings(home=marked_home), "Patient/kept", confirmed=True)

    with ward(marked_home) as served:
        assert served.nurse.post(form, outcome="no-change", note="And to the uncle").status_code == 404
    assert left_in(marked_home, ["grandmother", "the uncle"]) == set()


def test_a_culture_on_the_real_list_is_reopened_by_a_corrected_susceptibility_and_by_nothing_else(tmp_path):
    with ward(tmp_path) as served:
        nurse = Nurse(served.client, "cultures")
        served.post(child_at_home_with_growth("child", served.now))
        nurse.mark("treatment-changed")
        served.post(child_at_home_with_growth("child", served.now, version=2))
        models.promote(Settings(home=tmp_path), "therapy")
        served.settle()
        assert nurse.counts() == (0, 1)

        served.post(child_at_home_with_growth("child", served.now, ceftriaxone="R", version=3))
        assert nurse.counts() == (1, 0)
