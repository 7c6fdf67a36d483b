"""This module turns a case into the network's evidence. What the feed does not mention stays unobserved."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import nextafter
from typing import NamedTuple

from febris.services.bn.bands import GRADED, GRADES, HIGHEST, URINE_WBC, URINE_WBC_PER_FIELD, Bands, GradedTest
from febris.services.bn.cases import Case
from febris.services.bn.episode import UTI_DIAGNOSES, EmergencyEpisode
from febris.services.bn.treatment import NARROW, UNNAMED
from febris.services.bn.urine import Culture, Sample
from febris.shared.chart.amounts import amount_in_words, sent_in_words
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact, Kind
from febris.shared.clinical.blood import neutrophil_counts
from febris.shared.clinical.isolates import UNIDENTIFIED


class Symptom(NamedTuple):
    """A Symptom sets its node to "Yes" where it is present, and to `absent_state` where it is denied."""

    node: str
    label: str
    absent_state: str


class OrganismGroup(NamedTuple):
    """An OrganismGroup is one of the three kinds of growth that the network knows, each with a node of its own."""

    node: str
    label: str


class AgeGroup(NamedTuple):
    """An AgeGroup is the state of a child who is younger than `under_months`, and in no earlier group."""

    under_months: int
    state: str
    label: str


SYMPTOMS = {
    "fever": Symptom("FeverPR", "reported fever", "No"),
    "dysuria": Symptom("UrinSym_PainOrDiscomf", "pain on passing urine", "Unknown"),
    "abdominal-pain": Symptom("AbdoPain", "abdominal pain", "Unknown"),
    "foul-urine": Symptom("UrinSym_smelly", "foul-smelling urine", "Unknown"),
    "haematuria": Symptom("UrinSym_haematuria", "visible blood in the urine", "Unknown"),
    "irritability": Symptom("Irritable", "irritability", "No"),
    "lethargy": Symptom("Lethargy", "lethargy", "No"),
    "vomiting": Symptom("NauseaOrVomit", "nausea or vomiting", "No"),
    "poor-intake": Symptom("PoorIntake", "poor intake", "No"),
    "diarrhoea": Symptom("Diarrhea", "diarrhoea", "No"),
    "respiratory-symptoms": Symptom("RespSymp", "respiratory symptoms", "No"),
}

ORGANISMS = {
    "e-coli": OrganismGroup("EColi", "E. coli"),
    "other-gram-negative": OrganismGroup("OtherGramNeg", "another gram-negative organism"),
    "gram-positive": OrganismGroup("GramPos", "a gram-positive organism"),
}

HISTORY = (*UTI_DIAGNOSES, "uti-history", "urinary-disorder")
"""A diagnosis of one of these from before the episode sets the node for earlier urinary problems."""

AGE_GROUPS = (
    AgeGroup(6, "LessThan6Mon", "age under 6 months"),
    AgeGroup(24, "Btw6MonAnd2Yr", "age 6 months to 2 years"),
    AgeGroup(60, "Btw2And5Yr", "age 2 to 5 years"),
)

COLLECTION_METHODS = {"clean-catch": "CleanCatch", "catheter": "Catheter", "aspirate": "SupraAsp"}

URINE_RESULT_NODES = frozenset(
    {"Urin_Leuc", "Urin_LeucEst", "Urin_Nitrite", "Microscopy_bacts", "EColi", "OtherGramNeg", "GramPos"}
)
"""The network gives no verdict until one of these nodes is observed."""


@dataclass
class UtiInputs:
    """UtiInputs holds the evidence for one case, with the words and the facts behind it."""

    states: dict[str, str] = field(default_factory=dict)
    """This gives the state of each observed node."""
    findings: dict[str, list[str]] = field(default_factory=dict)
    """This gives each finding in words, with the nodes that it sets."""
    basis: list[Fact] = field(default_factory=list)
    unusable: list[Fact] = field(default_factory=list)
    """These facts would have been evidence, but were set aside."""
    notes: list[str] = field(default_factory=list)

    @property
    def has_urine_result(self) -> bool:
        """Say whether a urinalysis or a culture has set a node."""
        return not URINE_RESULT_NODES.isdisjoint(self.states)

    def observe(self, node: str, state: str, words: str, facts: Sequence[Fact] = ()) -> None:
        """Set a node's state, and record the finding in words and the facts that show it."""
        self.states[node] = state
        self.findings.setdefault(words, []).append(node)
        self.basis += facts

    def usable(self, facts: Sequence[Fact]) -> list[Fact]:
        """Return the facts that are neither orders nor set aside, and add those set aside to `unusable`."""
        self.unusable += [fact for fact in facts if fact.problem]
        return [fact for fact in facts if not fact.problem and fact.kind is not Kind.ORDER]


class _Measured(NamedTuple):
    """A _Measured is a result with a number. Its bounds differ where it is a range or a limit, such as ">100"."""

    low: float
    high: float
    fact: Fact


def _observe_highest(inputs: UtiInputs, bands: Bands, facts: Sequence[Fact]) -> None:
    """Observe the band of the highest result, unless a range or a limit leaves that band open."""
    usable = inputs.usable(facts)
    measured = [
        _Measured(fact.low, fact.high, fact) for fact in usable if fact.low is not None and fact.high is not None
    ]
    if not measured:
        return
    top = max(measured, key=lambda each: (each.low, each.high))
    widest = max(measured, key=lambda each: each.high)
    ceiling = widest.high
    if widest.low < widest.high:  # a laboratory's ranges share their ends, so "10-20" stops short of "20-50"
        ceiling = max(top.low, nextafter(widest.high, 0))
    if bands.band(top.low) == bands.band(ceiling):
        value = amount_in_words(top.fact, bands.unit)
        inputs.observe(bands.node, bands.state(top.low), f"{bands.label} {value}", [top.fact])
    else:
        inputs.basis.append(widest.fact)
        inputs.notes.append(
            f"The {bands.label} result ({amount_in_words(widest.fact, bands.unit)}) spans more than one band, "
            "and was not used."
        )


def _observe_age(inputs: UtiInputs, episode: EmergencyEpisode) -> None:
    for group in AGE_GROUPS:
        is_older = episode.chart.has_turned(months=group.under_months, at=episode.arrival)
        if is_older is None:
            inputs.notes.append("The date of birth is too vague to give an age group.")
            return
        if not is_older:
            inputs.observe("AgeGroup", group.state, group.label)
            return
    inputs.observe("AgeGroup", "Above5Yr", "age 5 or over")


def _observe_sex(inputs: UtiInputs, chart: Chart) -> None:
    if (sex := chart.about_patient("sex")) and sex.answer:
        inputs.observe("Sex", sex.answer.capitalize(), f"{sex.answer} sex")


def _is_history(case: Case, fact: Fact) -> bool:
    """Say whether a diagnosis is of something before this episode, and not of the illness that it is about."""
    episode = case.episode
    if fact.answer != "present" or fact in case.suspicion or episode.chart.is_coming(fact.encounter):
        return False
    time = episode.chart.when(fact)
    if not episode.holds(fact):
        return time is None or time < episode.arrival
    began_earlier = time is not None and time + fact.uncertainty < episode.opens
    return fact.concept == "uti-history" or (fact.concept == "urinary-disorder" and began_earlier)


def _observe_history(inputs: UtiInputs, case: Case) -> None:
    earlier = [fact for concept in HISTORY for fact in case.chart.facts(concept) if _is_history(case, fact)]
    if earlier:
        inputs.observe("PrevUriKidProbs", "Reported", "an earlier UTI or urinary tract disorder", earlier[:1])
    else:
        inputs.observe("PrevUriKidProbs", "Unknown", "no earlier UTI or urinary tract disorder on record")


def _observe_antibiotics(inputs: UtiInputs, case: Case, complete: frozenset[str]) -> None:
    """Observe the spectrum of any antibiotics at arrival. An unnamed one leaves it open, unless another is broad."""
    if taking := case.treatment.at_arrival:
        names = {name for course in taking for name in course.names}
        words, facts = f"taking {', '.join(sorted(names))} on arrival", [course.fact for course in taking]
        if names - NARROW - {UNNAMED}:
            inputs.observe("OnAbxEDGroup3", "Broader", words, facts)
        elif UNNAMED not in names:
            inputs.observe("OnAbxEDGroup3", "Narrow", words, facts)
    elif "medicines" in complete and case.treatment.possibly_from >= case.episode.arrival:
        inputs.observe("OnAbxEDGroup3", "No", "no antibiotic on arrival")


def _observe_symptoms(inputs: UtiInputs, episode: EmergencyEpisode, complete: frozenset[str]) -> None:
    for concept, symptom in SYMPTOMS.items():
        facts = episode.facts(concept)
        stated = inputs.usable(facts)
        present = [fact for fact in stated if fact.answer == "present"]
        denied = [fact for fact in stated if fact.answer == "absent"]
        if present:
            inputs.observe(symptom.node, "Yes", symptom.label, present[:1])
        elif denied or ("symptoms" in complete and not facts):
            inputs.observe(symptom.node, symptom.absent_state, f"no {symptom.label}", denied[:1])


def _is_not_done(facts: Sequence[Fact], feed_is_complete: bool) -> bool:
    """Say whether a test was not done: by every record of it, or by the silence of a complete feed."""
    return all(fact.answer == "not-done" for fact in facts) if facts else feed_is_complete


def _observe_blood_tests(inputs: UtiInputs, episode: EmergencyEpisode, complete: frozenset[str]) -> None:
    def observe(concept: str, facts: list[Fact], *, may_be_not_done: bool = True) -> None:
        bands = HIGHEST[concept]
        if may_be_not_done and _is_not_done(facts, "labs" in complete):
            inputs.observe(bands.node, "NotDone", f"{bands.label} not done", facts)
        else:
            _observe_highest(inputs, bands, facts)

    observe("crp", episode.facts("crp"))
    observe("wbc", episode.facts("wbc"))
    # The network knows no differential that is missing from a blood count.
    has_no_blood_count = inputs.states.get("WCCLevel") == "NotDone"
    observe("neutrophils", neutrophil_counts(episode.facts), may_be_not_done=has_no_blood_count)


def _observe_ultrasound(inputs: UtiInputs, episode: EmergencyEpisode, complete: frozenset[str]) -> None:
    scans = episode.facts("renal-ultrasound")
    read = inputs.usable(scans)
    if abnormal := [scan for scan in read if scan.answer == "abnormal"]:
        inputs.observe("UltraSound", "Abnormal", "abnormal ultrasound", abnormal[:1])
    elif normal := [scan for scan in read if scan.answer == "normal"]:
        inputs.observe("UltraSound", "Unknown", "no abnormality on ultrasound", normal[:1])
    elif _is_not_done(scans, "imaging" in complete):
        inputs.observe("UltraSound", "NotDone", "ultrasound not done", scans)


def _observe_urine_white_cells(inputs: UtiInputs, results: Sequence[Fact]) -> None:
    """Observe the white cells. Where they were counted both by volume and per field, the higher band is taken."""

    def highest_band(bands: Bands, counts: list[Fact]) -> int:
        return max((bands.band(count.low) for count in counts if count.low is not None), default=-1)

    by_volume = [fact for fact in results if fact.concept == "urine-wbc-per-volume"]
    per_field = [fact for fact in results if fact.concept == "urine-wbc"]
    if highest_band(URINE_WBC_PER_FIELD, per_field) > highest_band(URINE_WBC, by_volume):
        _observe_highest(inputs, URINE_WBC_PER_FIELD, per_field)
    else:
        _observe_highest(inputs, URINE_WBC, by_volume)


def _observe_highest_grade(inputs: UtiInputs, test: GradedTest, results: Sequence[Fact]) -> None:
    """Observe the highest grade. A bare "positive" that settles no state still overrules a negative."""
    state_of = dict(zip(GRADES, test.states, strict=True))
    by_grade = {fact.answer: fact for fact in results}
    highest = next((grade for grade in reversed(GRADES) if grade in by_grade and state_of[grade]), None)
    if "positive" in by_grade and highest in (None, "negative"):
        ungraded = by_grade["positive"]
        inputs.basis.append(ungraded)
        inputs.notes.append(f"The result for {test.label} is positive but has no grade, and was not used.")
    elif highest and (state := state_of[highest]):
        inputs.observe(test.node, state, f"{test.label} {highest}", [by_grade[highest]])


def _observe_urinalysis(inputs: UtiInputs, sample: Sample) -> None:
    results = [test.fact for test in sample.urinalysis if not test.fact.problem]
    _observe_urine_white_cells(inputs, results)
    for concept, test in GRADED.items():
        _observe_highest_grade(inputs, test, [fact for fact in results if fact.concept == concept])


def _observe_culture(inputs: UtiInputs, culture: Culture) -> None:
    """Observe each group that grew, and the others as negative once the culture rules them out."""
    grown = [organism.label for group, organism in ORGANISMS.items() if group in culture.growth]
    # The network knows no yeast or mixed flora, and would take either for a negative culture.
    grew_only_others = bool(culture.growth) and not grown
    rules_out_the_rest = culture.final and UNIDENTIFIED not in culture.growth and not grew_only_others
    words = f"culture grew {' and '.join(grown)}" if grown else "no growth on culture"
    for group, organism in ORGANISMS.items():
        if group in culture.growth:
            inputs.observe(organism.node, "Positive", words)
        elif rules_out_the_rest:
            inputs.observe(organism.node, "Negative", words)
    inputs.basis += culture.facts
    if culture.growth:
        reported = "; ".join(dict.fromkeys(filter(None, map(sent_in_words, culture.facts))))
        note = f"The culture's {'final' if culture.final else 'preliminary'} report shows growth"
        inputs.notes.append(f'{note}: "{reported}".' if reported else f"{note}.")


def _observe_collection_method(inputs: UtiInputs, chart: Chart, sample: Sample) -> None:
    method = sample.method
    specimens = (test.specimen for test in sample.tests if test.specimen)
    stated = [fact for fact in chart.follow(specimens, upwards=True) if fact.concept == "collection"][:1]
    if method in COLLECTION_METHODS:
        inputs.observe("CollMethod", COLLECTION_METHODS[method], f"{method.replace('-', ' ')} urine", stated)
    elif method:
        inputs.basis += stated
        inputs.notes.append("The urine came from a bag or pad. The study had none, and they are often contaminated.")


def _note_other_samples(inputs: UtiInputs, case: Case) -> None:
    if any(test.shows_organisms and test.fact not in case.culture.facts for test in case.tests):
        inputs.notes.append("Another urine sample, which the network was not told of, has growth.")
    if len(case.samples) > 1:
        inputs.notes.append(
            "Urine was tested more than once. Only a sample from before antibiotics replaces the first."
        )


def inputs_of(case: Case, complete: frozenset[str]) -> UtiInputs:
    """Return a case's evidence. `complete` names the feeds whose silence the site takes for "not done" or "none"."""
    episode = case.episode
    inputs = UtiInputs(
        basis=[*(visit.encounter for visit in episode.visits), *case.suspicion[:1]],
        unusable=[test.fact for test in case.tests if test.fact.problem],
    )
    _observe_age(inputs, episode)
    _observe_sex(inputs, case.chart)
    _observe_history(inputs, case)
    _observe_antibiotics(inputs, case, complete)
    _observe_symptoms(inputs, episode, complete)
    _observe_blood_tests(inputs, episode, complete)
    _observe_highest(inputs, HIGHEST["temperature"], episode.highest("temperature"))
    _observe_ultrasound(inputs, episode, complete)
    if case.sample:
        _observe_urinalysis(inputs, case.sample)
        _observe_culture(inputs, case.culture)
        _observe_collection_method(inputs, case.chart, case.sample)
    _note_other_samples(inputs, case)
    return inputs
