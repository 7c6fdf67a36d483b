"""How the rules, the score and the guards become an assessment."""

from collections.abc import Sequence

from services.meningitis.episodes import Episode, episodes_in
from services.meningitis.evidence import CSF_NEUTROPHILS, HIGHEST, Evidence, evidence_of, stale
from services.meningitis.guards import against_viral, present
from services.meningitis.rules import ATTRIBUTES, SCORE, RuleSet, shown
from shared.chart.chart import Chart
from shared.chart.facts import UNREADABLE, Fact
from shared.chart.time import DAY, HOUR
from shared.clinical.blood import NEUTROPHIL_CONCEPTS
from shared.clinical.doubts import doubts_about
from shared.clinical.laboratory import BACTERIOLOGY, NO_GROWTH, STAINS
from shared.modelling.assessment import INSUFFICIENT_DATA, Assessment, Finding, Prediction
from shared.modelling.model import Result

RESULTS = frozenset({*HIGHEST.values(), *CSF_NEUTROPHILS, *NEUTROPHIL_CONCEPTS, *BACTERIOLOGY})
RESULTS |= {"csf-glucose", "glucose", "hsv-pcr", "glasgow-coma-score", "systolic-pressure", "lactate", "cryptococcus"}

_OUTCOME = Prediction("bacterial-meningitis", "Bacterial meningitis")
_NOT_EXCLUDED = "This does not exclude HSV, tuberculosis or Lyme disease."
_NAMES = {"symptom_days": "the onset of symptoms", "age_months": "a full date of birth"}


def _unsure(episode: Episode, evidence: Evidence) -> list[str]:
    tests = [test.fact for test in episode.tests]
    guarding = (
        f
        for c in ("hsv-pcr", "cryptococcus", "glasgow-coma-score", "systolic-pressure", "lactate", UNREADABLE)
        for f in episode.facts(c)
    )
    unusable = [fact for fact in (*evidence.unusable, *tests, *guarding) if fact.problem]
    return list(doubts_about(episode.chart, unusable, evidence.basis, tests, RESULTS, episode.end))


class MeningitisModel:
    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules.rules

    def assess(self, charts: Sequence[Chart]) -> list[Result]:
        found = map(episodes_in, charts)
        return [
            Result(tuple(map(self._assessment, episodes))) if episodes else Result(why_not=why, is_idle=True)
            for episodes, why in found
        ]

    def _assessment(self, episode: Episode) -> Assessment:
        evidence = evidence_of(episode)
        values, organisms = evidence.values, [test.fact for test in episode.organisms]
        fired = {
            c: [r.quoted(values) for r in self._rules if r.conclusion == c and r.fires(values)]
            for c in ("bacterial", "viral")
        }
        seizures, guards = present(episode, "seizure", 7 * DAY), against_viral(episode, evidence)
        items = [f"{each} (here {shown(values[each.attribute])})" for each in SCORE if each.holds(values)]
        items += ["a seizure"] * bool(seizures)
        since = episode.punctured - 6 * HOUR
        fluid = (
            test
            for test in episode.tests
            if test.material == "csf" and (test.collected or since) + test.fact.slack >= since
        )
        stains = [test.fact for test in fluid if test.fact.concept in STAINS]
        needed = [
            each
            for r in self._rules
            if r.fires(values) is None and (r.conclusion == "bacterial" or not fired["viral"])
            for each in r.conditions
        ]
        unknown = dict.fromkeys(each.attribute for each in (*needed, *SCORE) if each.holds(values) is None)
        missing = [
            _NAMES.get(name) or ATTRIBUTES[name][0] + " as an exact value" * (name in values) for name in unknown
        ]
        missing += ["a CSF Gram stain"] * (not organisms and not any(stain.answer == NO_GROWTH for stain in stains))
        missing += [*stale(episode), *_unsure(episode, evidence)]
        said = [f"{c.capitalize()} rule: {quoted}." for c, some in fired.items() for quoted in some]
        said += [f"Bacterial Meningitis Score item: {item}." for item in items]
        notes: tuple[str, ...] = ()
        if organisms:
            verdict, lead = "bacterial", "A Gram stain, culture or PCR shows bacteria in the cerebrospinal fluid."
        elif "csf_wbc_ul" not in values:
            verdict, lead = INSUFFICIENT_DATA, "The CSF white cell count cannot be read."
        elif fired["bacterial"] and not fired["viral"]:
            verdict, lead = "bacterial", "The rules point to bacterial meningitis."
        elif fired["viral"] and (fired["bacterial"] or items):
            verdict, lead = "conflict", "Bacterial not excluded: the evidence points both ways."
        elif fired["viral"] and not (missing or guards):
            verdict, lead = "viral", "The rules point to viral meningitis, and the Bacterial Meningitis Score is 0."
            said, notes = [*said, _NOT_EXCLUDED], ("A culture or PCR that turns positive will amend this.",)
        else:
            verdict, lead = (
                "indeterminate",
                "Bacterial not excluded." if fired["viral"] else "No rule applies. Bacterial not excluded.",
            )
        if guards and verdict != "bacterial":
            said.append(f"Viral cannot be said with: {'; '.join(guards)}.")
        basis: list[Fact] = [*evidence.basis, *evidence.unusable, *organisms, *stains, *seizures[:1]]
        basis += [fact for facts in guards.values() for fact in facts[:1]]
        return Assessment(
            episode=episode.name,
            verdict=verdict,
            reason=" ".join([lead, *said]),
            predictions=(_OUTCOME,),
            period=(episode.punctured, episode.end),
            encounter=episode.encounter,
            basis=tuple(sorted({fact.source.partition("#")[0] for fact in basis})),
            findings=tuple(Finding(sentence) for sentence in said if sentence != _NOT_EXCLUDED),
            missing=tuple(dict.fromkeys(missing)),
            notes=notes,
        )
