"""Does what must come before any scoring on a newly claimed partition, or with a new set of models."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from febris.shared.chart.time import MINUTE
from febris.shared.modelling.assessment import Revision
from febris.shared.modelling.model import DeployedModel
from febris.shared.runtime.messages import encode
from febris.shared.runtime.patient_state import PATIENT_STATES, PatientState, stored_states
from febris.shared.runtime.revisions import revisions_in
from febris.shared.runtime.scoring.outdated import mark_outdated_partition
from febris.shared.runtime.scoring.pipeline import ScoringPipeline
from febris.shared.runtime.scoring.progress import CHANGING, FINGERPRINT, PROGRESS, RECOVERED_TO, SWEPT_TO
from febris.shared.runtime.scoring.rescore_all import Sweep, rescore_after_wrong_clock
from febris.shared.runtime.stage import BATCH, Stage
from febris.shared.storage.ports import Claim, Row, Topic


class ScoringSupervisor:
    """The ScoringSupervisor steps the scoring stage, once the stage's state is fit to be scored on.

    It recovers revisions that were published but that an older state has lost, and it has every patient rescored when
    the models change or the clock turns out to have been wrong.
    """

    def __init__(self, stage: Stage, pipeline: ScoringPipeline) -> None:
        self._stage, self._pipeline = stage, pipeline
        self._recovered: set[Claim] = set()
        self._taken_up: tuple[set[Claim], bytes] | None = None
        """The models with this fingerprint have been taken up under these claims, but for the sweep if there is one."""
        self._sweep: Sweep | None = None
        self._progress_noted_at = stage.clock()
        self.on_published: Callable[[Collection[str]], None] = lambda _: None
        """This is told which models made the revisions that are recovered, before any patient is scored."""
        stage.timekeeper.on_correction.append(partial(rescore_after_wrong_clock, stage))

    def is_behind(self, fingerprint: bytes) -> bool:
        """Tell whether some partition, whoever owns it, has yet to take up the models with this fingerprint."""
        stage = self._stage
        if (claims := set(stage.claims.values())) and (self._taken_up != (claims, fingerprint) or self._sweep):
            return True
        others = [str(partition) for partition in stage.log.partitions() if partition not in stage.claims]
        stored = stage.state.read(PROGRESS, others) if others else {}
        return any(stored.get(key, {}).get(FINGERPRINT) != fingerprint for key in others)

    def step(self, models: Sequence[DeployedModel], fingerprint: bytes) -> int:
        """Do one batch of recovery if any is left, and otherwise one of scoring. Return how many entries it took."""
        self._pipeline.models = models
        with self._stage.guarded():
            claims = set(self._stage.claims.values())
            for claim in self._stage.claims.values():
                if claim not in self._recovered and (done := self._recover(claim)):
                    return done
            if self._taken_up != (claims, fingerprint):
                self._take_up_models(claims, fingerprint)
            self._go_on_sweeping(fingerprint)
            self._note_progress()
        return self._stage.step() + bool(self._sweep and self._sweep.is_setting_timers)

    def _stored(self, claim: Claim, field: str) -> bytes:
        key = str(claim.partition)
        return self._stage.state.read(PROGRESS, [key]).get(key, {}).get(field, b"")

    @staticmethod
    def _recovered_to(claim: Claim, offset: int) -> Row:
        return PROGRESS, str(claim.partition), RECOVERED_TO, str(offset).encode()

    def _note_progress(self) -> None:
        """Note once a minute that the state holds all that is published, so that the next recovery is short."""
        stage = self._stage
        if stage.claims and abs(stage.clock() - self._progress_noted_at) > MINUTE:
            ends, self._progress_noted_at = stage.log.ends(Topic.ASSESSMENTS), stage.clock()
            for claim in stage.claims.values():
                stage.state.commit(claim, [self._recovered_to(claim, ends[claim.partition])], {}, None)

    def _recover(self, claim: Claim) -> int:
        """Read one batch of published revisions into the state, so that they can still be amended or withdrawn."""
        stage, specs = self._stage, self._pipeline.specs
        time, names = stage.time(claim), {spec.name for spec in specs}
        start = int(self._stored(claim, RECOVERED_TO) or 0)
        entries = stage.log.read(Topic.ASSESSMENTS, claim.partition, start, BATCH)
        revisions = revisions_in(stage.without_erased(entries, Topic.ASSESSMENTS, claim.partition))
        published = [each for each in revisions if each.model in names and not each.mark]
        self.on_published({each.model for each in published})
        mended = self._states_mended_by(published)
        for state in mended.values():
            state.freeze_old(specs, time.trusted)
        if mended:
            # What led to those revisions is about to be read again, and its steps must not be published twice.
            stage.move(claim, rebuild_until=stage.log.ends(stage.topic)[claim.partition])
        if entries:
            rows: list[Row] = [(PATIENT_STATES, patient, "", encode(state)) for patient, state in mended.items()]
            rows.append(self._recovered_to(claim, entries[-1].offset + 1))
            stage.state.commit(claim, rows, dict.fromkeys(mended, time.now), None)
        if not entries or entries[-1].offset + 1 >= stage.log.ends(Topic.ASSESSMENTS)[claim.partition]:
            self._recovered = {*self._recovered.intersection(stage.claims.values()), claim}
        return len(entries)

    def _states_mended_by(self, published: Sequence[Revision]) -> dict[str, PatientState]:
        """Return the states that lacked any of these revisions, with the revisions added."""
        states = stored_states(self._stage.state, {revision.patient for revision in published})
        mended = {}
        for revision in published:
            state = states.setdefault(revision.patient, PatientState())
            known = state.revisions.get(revision.id)
            if known is None or known.sequence < revision.sequence:
                state.revisions[revision.id] = replace(revision, received=None)
                mended[revision.patient] = state
        return mended

    def _take_up_models(self, claims: set[Claim], fingerprint: bytes) -> None:
        """Begin a sweep of the partitions that other models scored. Patients who are known to be ill come first."""
        stage, self._taken_up, self._sweep = self._stage, None, None
        for claim in claims:
            mark_outdated_partition(stage, claim, self._pipeline.needs)
        if changed := [claim for claim in claims if self._stored(claim, FINGERPRINT) != fingerprint]:
            for claim in changed:
                self._store_progress(claim, {FINGERPRINT: CHANGING})
            self._sweep = Sweep(stage, changed, first=self._pipeline.cached_with_episodes(stage.clock()))
            self._pipeline.forget()
        self._taken_up = claims, fingerprint

    def _go_on_sweeping(self, fingerprint: bytes) -> None:
        if not (sweep := self._sweep):
            return
        try:
            if sweep.step():
                ends = self._stage.log.ends(Topic.ASSESSMENTS)
                for claim in sweep.claims:
                    self._store_progress(claim, {FINGERPRINT: fingerprint, SWEPT_TO: b"%d" % ends[claim.partition]})
                self._sweep = None
        except BaseException:
            self._taken_up = None  # The batch in hand is lost, so the sweep must start over.
            raise

    def _store_progress(self, claim: Claim, fields: Mapping[str, bytes]) -> None:
        rows: list[Row] = [(PROGRESS, str(claim.partition), field, value) for field, value in fields.items()]
        self._stage.state.commit(claim, rows, {}, None)
