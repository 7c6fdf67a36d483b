"""This module pulls patient by patient, for a server that cannot say what has changed."""

from collections.abc import Sequence

from febris.services.ingest.pull.capabilities import Capabilities
from febris.services.ingest.pull.forwarding import Forwarder
from febris.services.ingest.pull.needs import Need, Query
from febris.services.ingest.pull.paging import NO_SUCH_TYPE, REJECTED, matches, pages
from febris.services.ingest.pull.place import Followed, Place, Sent
from febris.services.ingest.pull.resources import Pulled, instant, key_in, seconds_of, text_at, values_at
from febris.services.ingest.pull.source import RefusedError, Source
from febris.shared.chart.facts import type_of
from febris.shared.chart.time import DAY
from febris.shared.errors import FebrisError

FOLLOWED_AFTER_LEAVING = 7 * DAY
"""A culture may have no result at all when its patient leaves. Blood cultures are incubated for five days."""

FOLLOWED_WHILE_UNFINISHED = 60 * DAY
"""Cultures for fungi and mycobacteria take up to eight weeks. Some other results are never made final."""

_RECENT = 7 * DAY
"""Each pass reads the numerous types from this long before the last pass, to find late entries and corrections."""
_WHOLE_EVERY = DAY
_CLOCK_JITTER = 60.0
"""The EHR's clock is read from a header with whole seconds, so it may seem to go back by a little."""
_NUMEROUS = ("Observation", "MedicationAdministration")
_OPEN = ("in-progress", "arrived", "triaged", "onleave")
_NOT_IN_HOSPITAL = ("AMB", "VR", "HH", "FLD")
_CATEGORIES = {
    "Observation": ("laboratory", "vital-signs", "exam", "survey", "imaging", "procedure", "social-history"),
    "Condition": ("encounter-diagnosis", "problem-list-item", "health-concern"),
}
"""Some servers search these types only by category. The first two of each must be allowed."""


class PatientSearch:
    """A PatientSearch is one pass over the patients who are in hospital, or have just left."""

    def __init__(self, source: Source, forwarder: Forwarder, place: Place, capabilities: Capabilities) -> None:
        self._source, self._forwarder, self._place, self._capabilities = source, forwarder, place, capabilities
        self._began = source.now()
        self._absent: set[str] = set()
        self._by_category: set[str] = set()

    def follow_group(self, group: Pulled) -> None:
        """Follow the present members of a Group."""
        present = (each for each in values_at(group.fields, "member") if True not in values_at(each, "inactive"))
        self._follow([text_at(member, "entity.reference") for member in present])

    def _follow(self, references: Sequence[str]) -> None:
        keys = (key_in(reference) for reference in references)
        self._place.follow((key for key in keys if type_of(key) == "Patient"), self._began)

    def follow_those_in_hospital(self) -> None:
        """Follow the patients with an open encounter, and those who have come and gone since the last pass."""
        since = (self._place.progress.census_at or self._began) - DAY

        def counts(visit: Pulled) -> bool:
            ended = seconds_of(text_at(visit.fields, "period.end")) or 0.0
            has_just_left = ended >= since and text_at(visit.fields, "class.code") not in _NOT_IN_HOSPITAL
            return text_at(visit.fields, "status") in _OPEN or has_just_left

        def follow(query: Query) -> bool:
            try:
                for page in pages(self._source, "Encounter", query):
                    visits = filter(counts, matches(page, "Encounter"))
                    self._follow([text_at(visit.fields, "subject.reference") for visit in visits])
            except RefusedError as error:
                if error.status not in (*REJECTED, *NO_SUCH_TYPE):
                    raise
                return False
            return True

        if not (follow({"status": ",".join(_OPEN)}) or follow({"status": _OPEN[0]})):
            raise FebrisError(
                "The EHR allows no search on _lastUpdated, and none for open encounters. Check the credentials. "
                "Or have it keep a Group of those in hospital and give --group, or use --export."
            )
        if not follow({"date": f"ge{instant(since)}"}):
            self._forwarder.notes["The EHR cannot search encounters by date, so a visit between passes is missed."] = 1
        self._place.progress.census_at = self._began
        self._place.save()

    def run(self, needs: Sequence[Need]) -> list[RefusedError]:
        """Send each followed patient's new records. Return the refusals, since one must not hold up the others."""
        refusals = []
        for followed in self._place.followed():
            away = self._began - followed.in_hospital_at
            try:
                self._read(followed, needs)
            except RefusedError as error:
                if error.status in (401, 429, 502, 503, 504):
                    raise
                refusals.append(error)
            is_waiting = away < FOLLOWED_WHILE_UNFINISHED and self._place.has_unfinished_results(followed.patient)
            if away > FOLLOWED_AFTER_LEAVING and not is_waiting:
                self._place.stop_following(followed.patient)
        return refusals

    def read_new_members(self, needs: Sequence[Need]) -> None:
        """Send the older records of those who have joined a Group, which an export with `_since` may leave out."""
        for patient in self._place.new_members():
            try:
                self._read(Followed(patient, self._began, None, None), needs)
            except RefusedError as error:
                if error.status not in (*REJECTED, *NO_SUCH_TYPE):
                    raise
                self._forwarder.notes[f"A new member of the Group may lack their older records. {error}"] += 1
            self._place.stop_following(patient)
            self._place.note_history_read(patient)

    def _read(self, followed: Followed, needs: Sequence[Need]) -> None:
        """Send one patient's records. The Encounters go last, so that a new patient's chart is whole by then."""
        patient = followed.patient
        is_whole = not -_CLOCK_JITTER <= self._began - (followed.read_whole_at or 0.0) < _WHOLE_EVERY
        recent = None if is_whole else (followed.read_at or 0.0) - _RECENT
        if self._forwarder.read([patient], patient):  # The patient has been deleted, and perhaps their records too.
            self._read_again([sent.key for sent in self._place.not_seen_in_this_pass(patient)], patient)
            self._place.stop_following(patient)
            return
        if self._place.sent(patient) is None:
            raise RefusedError("a read of a Patient in hospital", 404)
        for need in needs:
            if need.type == "Encounter":
                self._forwarder.read_references(patient)
            if need.type != "Patient" and need.type not in self._absent:
                for query in self._queries(need, recent):
                    self._search(need, patient, query)
        self._forwarder.read_references(patient)
        starts = {need.type: need.since(self._began) for need in needs} if recent is None else {}
        unseen = self._place.not_seen_in_this_pass(patient)
        doubtful = [sent.key for sent in unseen if _may_have_changed(sent, recent, starts.get(type_of(sent.key)))]
        self._read_again(doubtful, patient)
        read_whole_at = self._began if is_whole else followed.read_whole_at
        self._place.note_read(followed._replace(read_at=self._began, read_whole_at=read_whole_at))

    def _read_again(self, keys: Sequence[str], patient: str) -> None:
        self._forwarder.read(list(filter(key_in, keys)), patient, missing_means_deleted=True)
        self._forwarder.read_references(patient)

    def _queries(self, need: Need, recent: float | None) -> list[Query]:
        """Return the searches of one type. Most types are read afresh, since a change of status has no date."""
        parameter = "" if self._capabilities.rules_out(need.type, need.date_parameter) else need.date_parameter
        if recent is None or need.type not in _NUMEROUS:
            return need.queries(parameter, self._began)
        parameters = [parameter, "issued" if self._capabilities.declares(need.type, "issued") else ""]
        return [{name: f"ge{instant(recent)}"} for name in parameters if name] or [{}]

    def _try(self, resource_type: str, patient: str, query: Query) -> RefusedError | None:
        """Send all that a search finds. Return the refusal if the server does not allow the search in this form."""
        try:
            for page in pages(self._source, resource_type, {"patient": patient.partition("/")[2]} | query):
                self._forwarder.send(matches(page, resource_type), patient)
        except RefusedError as error:
            if error.status not in (*REJECTED, *NO_SUCH_TYPE):
                raise
            return error
        return None

    def _try_by_category(self, resource_type: str, patient: str, query: Query) -> bool:
        for number, category in enumerate(_CATEGORIES[resource_type]):
            if self._try(resource_type, patient, query | {"category": category}) and number < 2:
                return False
        self._by_category.add(resource_type)
        return True

    def _search(self, need: Need, patient: str, wanted: Query) -> None:
        """Send what a search finds. If the server rejects it, ask by category, and then with no limit."""
        for query in (wanted, {}):
            if need.type in self._by_category and "code" not in query:
                refusal = RefusedError(f"a search of {need.type}", 400)
            elif (failure := self._try(need.type, patient, query)) is None:
                return
            else:
                refusal = failure
            if refusal.status in NO_SUCH_TYPE and need.type not in ("Encounter", "Observation"):
                self._absent.add(need.type)
                self._forwarder.note_absent(need.type)
                return
            if need.type in _CATEGORIES and self._try_by_category(need.type, patient, query):
                return
        raise refusal


def _may_have_changed(sent: Sent, recent: float | None, period_start: float | None) -> bool:
    """Tell whether a record that this pass has not found must be read: it may be deleted, moved or made final."""
    if sent.is_unfinished or not sent.digest:
        return True
    if recent is None:
        return sent.effective is None or sent.effective >= (period_start or 0.0)
    return bool(sent.was_listed) and (type_of(sent.key) not in _NUMEROUS or (sent.effective or 0.0) >= recent)
