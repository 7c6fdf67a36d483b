"""Scores files or resources with every model, with no server."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from febris.api.results import Assessments, NotAssessed, PatientAssessment
from febris.api.session import LoadedSource, Session, raising_febris_errors
from febris.catalogue import SPECS, deploy_all, dmsa_versions, how_to_install, scan_setup
from febris.offline import PatientResults
from febris.reading import AnyPath, Source
from febris.shared.errors import FebrisError
from febris.shared.inert import inert
from febris.shared.modelling.assessment import Lane, Revision
from febris.shared.modelling.model import DeployedModel, codes_read


class IncompleteError(FebrisError):
    """A file could not be read, or a model failed on a patient."""

    partial: Assessments
    """These are the assessments that were made. Any of them may lack a record from an unreadable file."""


class AssessmentRun:
    """An AssessmentRun scores one patient after another, so that a command can print each as it comes."""

    def __init__(self, source: LoadedSource, models: list[DeployedModel], as_of: float | None) -> None:
        self.source, self._models, self._as_of = source, models, as_of
        self.patients = source.charts.patients()
        running = {model.spec.name for model in models}
        self.missing_models = {spec.name: how_to_install(spec) for spec in SPECS if spec.name not in running}
        self._failures: list[str] = []
        self.first_failure: Exception | None = None

    def results(self) -> Iterator[PatientResults]:
        """Yield what every model says of each patient."""
        for results in self.source.charts.score(self.patients, self._models, self._as_of):
            results.why_not |= dict.fromkeys(self.missing_models, "No model is installed.")
            for model, error in results.failures.items():
                self._failures.append(f"{model} failed on {results.patient}: {error!r}")
                self.first_failure = self.first_failure or error
            yield results

    def assessment_of(self, revision: Revision) -> PatientAssessment:
        """Wrap one of the results for a caller, with its scan's picture if it has one."""
        picture = revision.assessment.picture
        return PatientAssessment(revision, self.source.pictures.get(picture) if picture else None)

    def problems(self) -> str:
        """Name each unreadable file and each failure of a model so far. An empty text means that there were none."""
        return "\n".join([*self.source.reader.problems(), *self._failures])


@contextmanager
def assessment_run(
    session: Session, source: Source, *, as_of: str | date | None, demo_models: bool
) -> Iterator[AssessmentRun]:
    """Load the models and read the source, ready to score."""
    instant = session.instant(as_of)
    models = deploy_all(SPECS, session.settings, session.terms, Lane.SILENT if demo_models else None, with_modes=True)
    networks = scan_setup(session.settings, session.terms, dmsa_versions(models), Path()).networks
    with session.load(source, reads=codes_read(models), networks=networks) as loaded:
        yield AssessmentRun(loaded, models, instant)


def _collect(run: AssessmentRun) -> Assessments:
    assessments = Assessments()
    for results in run.results():
        assessments.extend(map(run.assessment_of, results.revisions))
        for model, reason in results.why_not.items():
            assessments.not_assessed.append(NotAssessed(model, results.patient, inert(reason)))
    assessments.set_aside = run.source.set_aside
    assessments.unknown_codes = dict(run.source.reader.unmapped.commonest_codes())
    assessments.missing_models = run.missing_models
    return assessments


def assess(
    source: Source, *, as_of: str | date | None = None, site: AnyPath | None = None, demo_models: bool = False
) -> Assessments:
    """Score every patient in a source with every model, as `febris assess` does.

    `source` is a file or folder, a FHIR resource or Bundle, or any iterable of these. Only what was known at `as_of`
    is used, which by default is each patient's last event. `site` is a site profile's name or path. `demo_models`
    uses a demo-grade stand-in for each model that is not installed.

    An unreadable file or a model's failure raises IncompleteError.
    """
    with (
        raising_febris_errors(),
        assessment_run(Session.from_environment(site), source, as_of=as_of, demo_models=demo_models) as run,
    ):
        assessments = _collect(run)
    if problems := run.problems():
        error = IncompleteError(inert(problems))
        error.partial = assessments
        raise error from run.first_failure
    return assessments
