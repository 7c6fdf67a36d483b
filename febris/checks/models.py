"""Counts one model's funnel, inputs, doubts and guards, and decides whether the feed is ready for it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from febris.checks.contents import SOUGHT, ContentSurvey
from febris.checks.report import NO_SUCH_PATIENTS, NOT_READY, READY, ModelCheck, Problem, Step, Values
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.chart.chart import Chart
from febris.shared.clinical.doubts import Doubt
from febris.shared.modelling.assessment import Grade
from febris.shared.modelling.model import DeployedModel
from febris.shared.modelling.readiness import EligibleEpisode, Readiness

_FAILED = "The model failed on their records."
_RECORD = re.compile(r"[A-Z]\w+(/|\?identifier=)\S+")


def _cause_of(doubt: Doubt) -> str:
    """Return a doubt without its record's id or words, and with its code, so that it can be counted."""
    fact = doubt.fact
    words = doubt.missing.replace(f' ("{fact.name}")', "").replace(fact.source, "a record")
    return _RECORD.sub("a record", words) + (f" [{fact.codes[0]}]" if fact.codes else "")


class ModelSurvey:
    """A ModelSurvey takes one chart after another through a model's funnel."""

    def __init__(self, model: DeployedModel, terms: Terminology) -> None:
        self._model, self._readiness = model, model.spec.readiness or Readiness(funnel=())
        self._inputs = {each.name or terms.title_of(each.concepts[0]): each for each in self._readiness.inputs}
        self._fell_out = [Counter[str]() for _ in range(len(self._readiness.funnel) + 1)]
        self._episodes = self._in_doubt = 0
        self._coverage = Counter(dict.fromkeys(self._inputs, 0))
        self._doubts, self._guards, self._verdicts = Counter[str](), Counter[str](), Counter[str]()

    def add(self, chart: Chart) -> None:
        """Count one patient. A failure is counted too, so that it hides nothing about the others."""
        try:
            for step, fell_out in zip(self._readiness.funnel, self._fell_out, strict=False):
                if reason := step.why_not(chart):
                    fell_out[reason] += 1
                    return
            for episode in self._readiness.episodes(chart):
                self._add_episode(episode)
            (result,) = self._model.model.assess([chart])
        except Exception:
            self._fell_out[-1][_FAILED] += 1
            return
        self._verdicts.update(assessment.verdict for assessment in result.assessments)
        if not result.assessments:
            self._fell_out[-1][self._readiness.not_assessed or "The model gave no assessment."] += 1

    def _add_episode(self, episode: EligibleEpisode) -> None:
        self._episodes += 1
        self._in_doubt += bool(episode.doubts and not episode.guards)
        if not episode.guards:  # Where a guard holds, no doubt is what stands in the way.
            self._doubts.update(set(map(_cause_of, episode.doubts)))
        self._guards.update(episode.guards)
        for name, each in self._inputs.items():
            facts = episode.window.chart.facts_of(each.concepts)
            self._coverage[name] += any(not fact.problem and episode.window.holds(fact) for fact in facts)

    def _funnel(self, remaining: int) -> list[Step]:
        steps = [Step("All patients", remaining, {})]
        names = [*(step.says for step in self._readiness.funnel), "Assessed"]
        for says, fell_out in zip(names, self._fell_out, strict=True):
            remaining -= fell_out.total()
            steps.append(Step(says, remaining, dict(fell_out.most_common())))
        return steps

    def _of_contents(self, funnel: list[Step], contents: ContentSurvey) -> Iterator[Problem]:
        """Yield what the feed lacks for the steps that some patient reached."""
        reached = [step for step, before in zip(self._readiness.funnel, funnel, strict=False) if before.patients]
        needs = [need for step in reached for need in step.needs]
        needs += self._readiness.needs if funnel[-2].patients else ()
        for content in dict.fromkeys([*needs, *(want for step in reached for want in step.wants)]):
            if contents.lacks(content):
                yield Problem(f"The feed has no {content}.", SOUGHT[content].mend, blocks=content in needs)
        yield from contents.problems(set(needs))
        for step, after in zip(reached, funnel[1:], strict=False):
            if step.mend and sum(after.fell_out.values()) > after.patients:
                yield Problem(f"Most patients fall out, because: {next(iter(after.fell_out))}", step.mend)

    def _of_inputs(self, contents: ContentSurvey, values: Sequence[Values]) -> Iterator[Problem]:
        read = {concept for each in self._inputs.values() for concept in each.concepts}
        if self._episodes:
            yield from (row.problem for row in values if row.problem and row.concept in read)
        lacking = {name: each for name, each in self._inputs.items() if self._coverage[name] < self._episodes / 2}
        required = {concept for each in lacking.values() if each.is_required for concept in each.concepts}
        sought = {concept for each in lacking.values() for concept in each.concepts}
        for (concept, coding), count in contents.resembling.most_common():
            if concept in sought:
                sought.remove(concept)
                mend = f'If it is that test, map it to "{concept}" in the profile. `febris map` drafts the line.'
                says = f"The code {coding} resembles {concept}. Results with it: {count:,}."
                yield Problem(says, mend, concept in required)
        for name, each in lacking.items():
            if each.is_required:
                says = f"{name} is on record in {self._coverage[name]:,} of {self._episodes:,} episodes."
                yield Problem(says, "Add it to the feed, or map its code: `febris map` drafts the line.")
        for cause, count in self._doubts.most_common(1):
            says = f"{self._in_doubt:,} of {self._episodes:,} episodes cannot reassure, for a record that was not "
            says += f"understood. The commonest doubt, in {count:,}, is about this: {cause}."
            mend = "`febris map` drafts the lines for unknown codes, and `febris unmapped` lists what was set aside."
            yield Problem(says, mend, blocks=self._in_doubt > self._episodes / 4)

    def result(self, contents: ContentSurvey, values: Sequence[Values], general: Sequence[Problem]) -> ModelCheck:
        """Give the verdict. The first problem that blocks the model is the next thing to mend."""
        funnel = self._funnel(contents.patients)
        problems = [*general, *self._of_contents(funnel, contents), *self._of_inputs(contents, values)]
        if failures := self._fell_out[-1][_FAILED]:
            problems.insert(0, Problem(f"The model failed on {failures:,} patients.", "`febris assess` says why."))
        problems.sort(key=lambda problem: not problem.blocks)
        verdict = READY if funnel[-1].patients else NO_SUCH_PATIENTS
        return ModelCheck(
            model=self._model.spec.name,
            verdict=NOT_READY if problems and problems[0].blocks else verdict,
            next=next(iter(problems), None),
            problems=problems,
            funnel=funnel,
            episodes=self._episodes,
            coverage=dict(self._coverage),
            doubts=dict(self._doubts.most_common(10)),
            guards=dict(self._guards.most_common(10)),
            verdicts=dict(self._verdicts.most_common()),
            is_stand_in=self._model.grade is Grade.DEMO,
        )
