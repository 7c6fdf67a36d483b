"""The earlier versions of an assessment are read from the log, and take next to no room in the state."""

import random
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from febris.catalogue import SPECS
from febris.services.publish.erasing import purge_ledger
from febris.services.publish.history import COPIES_TABLE
from febris.services.publish.ledger import CARDS_TABLE, SCOPE, SUBJECTS_TABLE, Ledger, Lists
from febris.services.publish.repointing import point_into_log
from febris.services.publish.versions import stored_versions
from febris.shared.modelling.assessment import Mark
from febris.shared.runtime.erasures import REDACTED
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.messages import encode
from febris.shared.runtime.revisions import revisions_in
from febris.shared.runtime.stage import Stage
from febris.shared.storage.ports import Entry, Message, StorageError, Topic, scan
from febris.shared.storage.sqlite_log import SqliteLog
from febris.shared.storage.sqlite_state import SqliteState, open_state
from febris.wiring.home import LOG_FILE, STATE_FILE
from tests.support.fakes import FakeState
from tests.support.hospital import NOW, Hospital
from tests.support.machine import InProcess
from tests.support.stories import adult_at_baseline, febrile_child


@pytest.fixture(scope="module")
def first():
    hospital = Hospital()
    hospital.send(*febrile_child())
    return hospital.assessments("child", "uti")[0]


class Books:
    """A ledger that keeps no copies, on a real log."""

    def __init__(self, log, state):
        self.log, self.state = log, state
        self.ledger = Ledger(state, log, Lists(SPECS))
        self.stage = Stage(Topic.ASSESSMENTS, log, state, self.ledger, lambda: NOW)
        self.stage.assign([0])

    def publish(self, revisions):
        """Each revision is followed by write-back's mark and is then repeated, as after a crash."""
        for revision in revisions:
            said = replace(revision, received=NOW), replace(revision, mark=Mark.SENT), revision
            self.log.append([Message(Topic.ASSESSMENTS, each.patient, encode(each)) for each in said])
        while self.stage.step():
            pass
        return self.ledger.current(revisions[-1].id)

    def revisions(self, latest):
        return [each.revision for each in self.ledger.history(latest, range(1, latest.number + 1))]

    def size(self):
        rows = (fields for keys in self.state.tables.values() for fields in keys.values())
        return sum(len(value) for fields in rows for value in fields.values())


@pytest.fixture
def books(tmp_path):
    with closing(SqliteLog(tmp_path / LOG_FILE)) as log:
        yield Books(log, FakeState())


def following(revision, count, verdict_lasts=40):
    rng, assessment, made = random.Random(0), revision.assessment, []
    for number in range(count):
        main = replace(assessment.predictions[0], probability=rng.random())
        changed = replace(assessment, predictions=(main,), verdict=("likely", "uncertain")[number // verdict_lasts % 2])
        made.append(
            replace(revision, assessment=changed, as_of=NOW + 1 + number, sequence=revision.sequence + 1 + number)
        )
    return made


@pytest.mark.parametrize("count", [1, 31, 32, 33, 64, 300])
def test_every_version_is_read_back_as_it_was(books, first, count):
    revisions = following(first, count)

    latest = books.publish(revisions)

    assert books.revisions(latest) == revisions
    assert [each.number for each in books.ledger.history(latest, [count + 1, count, 1])] == [count, 1]


def test_a_further_version_takes_a_few_bytes(books, first):
    revisions = following(first, 321)
    books.publish(revisions[:1])
    before = books.size()

    books.publish(revisions[1:])

    assert (books.size() - before) / 320 < 25


def test_the_course_has_a_sample_of_the_figures_and_every_change_of_verdict(books, first):
    revisions = following(first, 500)

    course = books.ledger.course(books.publish(revisions))

    assert [each.revision for each in course.changes] == [*revisions[:470:40], *revisions[470:]]
    assert all(each.before == revisions[each.number - 2] for each in course.changes[1:])
    assert course.has_earlier_changes
    assert 160 < len(course.points) < 200
    said = {each.as_of: each.probability for each in revisions}
    assert all(point.probability == pytest.approx(said[point.as_of], abs=1e-6) for point in course.points)


def test_the_course_of_a_verdict_that_keeps_changing_says_that_it_is_cut_short(books, first):
    revisions = following(first, 60, verdict_lasts=1)

    course = books.ledger.course(books.publish(revisions))

    assert ([each.revision for each in course.changes], course.has_earlier_changes) == (revisions[-50:], True)


@pytest.mark.parametrize("steady_for", [3, 600, 4200])
def test_the_course_ends_with_the_current_figure_however_long_that_has_stood(books, first, steady_for):
    revisions = following(first, 5)
    revisions += [replace(revisions[-1], as_of=NOW + 9 + n, sequence=first.sequence + 9 + n) for n in range(steady_for)]

    course = books.ledger.course(books.publish(revisions))

    assert course.changes[-1].revision.probability == revisions[-1].probability
    assert [each.number for each in course.changes] == ([1, 2, 3, 4, 5] if steady_for < 4000 else [1, 4205])


@pytest.mark.parametrize("trimmed", [10, 50])
def test_a_trimmed_log_leaves_the_later_versions_and_always_the_current_one(books, first, trimmed):
    revisions = following(first, 50)
    latest = books.publish(revisions)

    books.log.trim(Topic.ASSESSMENTS, below=3 * trimmed)

    assert books.revisions(latest) == revisions[min(trimmed, 49) :]
    assert books.ledger.course(latest).has_earlier_changes


@pytest.mark.parametrize("others", [0, 20])
def test_a_log_with_other_offsets_gives_no_version_rather_than_a_wrong_one(books, first, tmp_path, others):
    revisions = following(first, 20)
    latest = books.publish(revisions[:3])

    with closing(SqliteLog(tmp_path / "restored.db")) as log:
        log.append([Message(Topic.ASSESSMENTS, first.patient, encode(each)) for each in revisions[:others]])
        with pytest.raises(StorageError):
            Ledger(books.state, log, Lists(SPECS)).history(latest, [2])


def test_an_erasure_leaves_no_pointer_card_or_former_identifier(books, first):
    numbered = [replace(each, identifier=f"number-{n // 30}") for n, each in enumerate(following(first, 100))]
    books.publish(numbered)
    assert set(books.state.tables[SUBJECTS_TABLE]) == {first.patient, "number-3"}

    work = UnitOfWork(books.state, books.state.claim(0), NOW)
    purge_ledger(Lists(SPECS), [Entry(0, first.patient, REDACTED)], work)
    books.state.commit(work.claim, work.rows, work.timers, None)

    assert first.id not in repr(books.state.tables)


def test_an_assessment_that_is_on_no_card_has_no_row_for_one():
    hospital = Hospital()
    hospital.send(*adult_at_baseline())

    assert hospital.assessments("adult", "ied")
    assert not hospital.states["ledger"].tables[CARDS_TABLE]


def test_one_machine_keeps_every_version_when_its_log_is_trimmed(tmp_path):
    with InProcess(tmp_path) as served:
        for resource in febrile_child():
            served.post(resource)
        path = f"/fhir/RiskAssessment/{served.assessments('child')[0]['id']}/_history"
        before = served.client.get(path).json()

        served.machine.log.trim(Topic.ASSESSMENTS)

        assert before["total"] > 2
        assert served.client.get(path).json() == before


def test_the_api_says_which_versions_are_gone_and_when_the_log_is_away(tmp_path, monkeypatch):
    with InProcess(tmp_path) as served:
        for resource in febrile_child():
            served.post(resource)
        (found,) = served.assessments("child")
        path, page = f"/fhir/RiskAssessment/{found['id']}", f"/assessments/{found['id']}"
        state, log = served.machine.consumers[SCOPE].stage.state, served.machine.log
        copies = [(COPIES_TABLE, key, "", None) for key in state.keys(COPIES_TABLE)]
        state.commit(state.claim(0), copies, {}, None)  # The state is now as a cluster's.

        def away(*_):
            raise StorageError("away")

        with monkeypatch.context() as patch:
            patch.setattr(log, "read", away)
            asked = path, f"{path}/_history", f"{path}/_history/1", page
            assert [served.client.get(each).status_code for each in asked] == [200, 503, 503, 503]

        log.trim(Topic.ASSESSMENTS)
        entries = served.client.get(f"{path}/_history").json()["entry"]
        assert entries[0]["resource"] == found
        assert {(each["response"]["status"], "resource" in each) for each in entries[1:]} == {("410", False)}
        assert served.client.get(f"{path}/_history/1").status_code == 410
        assert "Some earlier changes are not shown" in served.client.get(page).text


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "storage" / "format-1.tar.xz", tmp_path, filter="data")
    with closing(SqliteLog(tmp_path / LOG_FILE)) as log, closing(open_state(tmp_path / STATE_FILE)) as database:
        yield log, SqliteState(database, SCOPE)


@pytest.mark.parametrize("is_trimmed", [False, True])
@pytest.mark.parametrize("is_migrated", [False, True])
def test_copies_of_format_1_are_all_read_and_go_once_the_log_stands_in(released, is_trimmed, is_migrated):
    log, state = released
    copies = stored_versions(state, COPIES_TABLE, list(state.keys(COPIES_TABLE))).values()
    longest = max(copies, key=lambda each: each.number)
    own = sorted((each for each in copies if each.revision.id == longest.revision.id), key=lambda each: each.number)
    if is_trimmed:
        entries = scan(log, Topic.ASSESSMENTS)
        start = next(
            e.offset for e in entries for each in revisions_in([e]) if each.sequence == own[-1].revision.sequence
        )
        log.trim(Topic.ASSESSMENTS, below=start)

    for _ in range(2 * is_migrated):
        point_into_log(state, log)
    books, later = Books(log, state), following(longest.revision, 70)

    assert longest.number > 1
    assert books.revisions(books.publish(later)) == [each.revision for each in own] + later
    assert (state.count(COPIES_TABLE) == 0) == (is_migrated and not is_trimmed)
