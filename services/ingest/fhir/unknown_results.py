"""This module reads results whose test no model reads. What they give can block a verdict, but never support one."""

import re

from msgspec.structs import replace

from febris.services.ingest.fhir.caching import cached_if_small
from febris.services.ingest.fhir.codings import coded_answer, coded_or_worded_answer, meanings, name_of
from febris.services.ingest.fhir.culture_values import values_of_growth
from febris.services.ingest.fhir.datatypes import Codeable
from febris.services.ingest.fhir.mentions import (
    BACTERIA_MENTIONED,
    GROWTH_MENTIONED,
    doubts_in_note,
    findings_mentioned,
    mentions_growth,
    organisms_mentioned,
)
from febris.services.ingest.fhir.resources import Component, Observation
from febris.services.ingest.fhir.sent_values import (
    Valued,
    amount_of,
    as_component,
    as_sent,
    has_unread_value,
    is_critical,
    is_flagged,
    is_only_a_number,
    is_panel,
    notes_of,
    text_of,
)
from febris.services.ingest.terminology.cultures.growth import (
    NO_GROWTH,
    Growth,
    growth_of,
    is_only_a_comment,
    is_only_a_denial,
    organisms_named_in,
    read_growth,
)
from febris.services.ingest.terminology.naming import NameHint
from febris.services.ingest.terminology.results.names import read_result_name
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.terminology.values import LONGEST_TEXT, Value
from febris.shared.chart.facts import (
    CRITICAL,
    SAMPLE_PANEL,
    SUSCEPTIBILITY,
    UNKNOWN_RESULT,
    UNKNOWN_SUSCEPTIBILITY,
    UNREAD_TEST,
)
from febris.shared.clinical.laboratory import BACTERIOLOGY, CULTURES, URINALYSIS_PANELS

NOT_READ = (UNREAD_TEST, SUSCEPTIBILITY, UNKNOWN_SUSCEPTIBILITY, "panel", *URINALYSIS_PANELS)
"""These are the known tests under which a value can only raise a doubt, unless it is read as a susceptibility."""

SPECIMEN_SOURCE = "specimen-source"

_NO_CODE = Codeable()
_SCREENING = "screening-swab"
_LONGEST_NAME = 100
_CSF = re.compile("csf", re.IGNORECASE)  # codes such as CSFWBC have no spaces
_SEEKS_ONE_KIND = re.compile(r"\b(fung(al|us|i)|yeasts?|acid.fast|afb|mycobacteri\w+|vir(al|us))\b", re.IGNORECASE)


@cached_if_small
def naming_of(terms: Terminology, code: Codeable) -> NameHint:
    """Return what all of a test's names suggest together. A code such as `CRP` is a name too, if there is no other."""
    names = dict.fromkeys(code.texts or [_CSF.sub(" CSF ", coding.code[:_LONGEST_NAME]) for coding in code.coding])
    namings = [read_result_name(terms, name) for name in names]
    resembles = tuple(dict.fromkeys(concept for naming in namings for concept in naming.resembles))
    material = min((naming.material for naming in namings if naming.material), key=_last_if_ordinary, default=None)
    if not code.texts:  # a bare code that looks like a name can raise a doubt, but is too little to lift one
        return NameHint(False, resembles, material if material in ("csf", "urine") else None)
    is_a_culture = not set(resembles).isdisjoint(CULTURES)
    if is_a_culture and material in (None, "blood") and _is_worded_as_another_site(terms, code):
        # "Arterial line tip culture" is no blood culture.
        resembles = tuple(dict.fromkeys("culture" if each == "blood-culture" else each for each in resembles))
        material = "other"
    is_irrelevant = not resembles and any(each.is_irrelevant and each.material == material for each in namings)
    return NameHint(is_irrelevant, resembles, material)


def _is_worded_as_another_site(terms: Terminology, code: Codeable) -> bool:
    return {answer for text in code.texts for answer in terms.worded("specimen", text[:LONGEST_TEXT])} == {"other"}


def _last_if_ordinary(material: str) -> tuple[bool, str]:
    return material not in ("csf", "urine"), material


def words_of(result: Valued) -> str:
    """Return the value as text, or "" if it has no words. A count of colonies counts as words."""
    given = result.value_quantity
    if given and given.value is not None and "cfu" in f"{given.unit} {given.code}".lower():
        return as_sent(result)
    return (text_of(result) or "")[:LONGEST_TEXT]


def _graded_as(result: Valued, terms: Terminology) -> str | None:
    by_code = coded_answer(terms, "grade", result.value_codeable_concept or _NO_CODE)
    return by_code or next(iter(terms.worded("grade", words_of(result).strip(" .*"))), None)


def is_negative(result: Valued, terms: Terminology) -> bool:
    """Say whether a result says, as a laboratory would, that nothing was found. A bare "no" may be the bad answer."""
    if is_flagged(result, terms) or _graded_as(result, terms) != "negative":
        return False
    return not terms.worded("reply", as_sent(result).strip(" .*"))


def has_value(result: Valued, terms: Terminology) -> bool:
    """Say whether a result states anything but that it is pending or was not done."""
    if is_only_a_number(result) or is_flagged(result, terms) or has_unread_value(result):
        return True
    said = (text[:LONGEST_TEXT] for text in (text_of(result) or as_sent(result), *notes_of(result)) if text.strip())
    return any(not (terms.worded("absence", text) or is_only_a_comment(terms, text)) for text in said)


def _is_normal(result: Valued, terms: Terminology) -> bool:
    """Say whether the laboratory calls it normal: by a negative, a flag, or a number inside the reference range."""
    if notes_of(result) or is_flagged(result, terms) or coded_answer(terms, "level", *result.interpretation):
        return False
    if is_negative(result, terms) or coded_answer(terms, "flag", *result.interpretation) == "normal":
        return True
    given = result.value_quantity
    if not (given and isinstance(given.value, float) and result.reference_range) or given.comparator.startswith(">"):
        return False
    low, high = result.reference_range[0].low.value, result.reference_range[0].high.value
    is_above_low = not isinstance(low, float) or given.value >= low
    is_below_high = not isinstance(high, float) or given.value <= high
    return (isinstance(low, float) or isinstance(high, float)) and is_above_low and is_below_high


def is_a_normal_sign(result: Valued, terms: Terminology) -> bool:
    """Say whether a value is normal whatever was examined, as "clear", "2 s" or "0 /hpf" is."""
    return bool(terms.worded("plain", as_sent(result).strip(" .*")))


def _is_plainly_normal(result: Valued, terms: Terminology) -> bool:
    """Say whether it is normal in words. A number is not enough: a drug level in range shows that it is taken."""
    if notes_of(result) or is_flagged(result, terms):
        return False
    return is_a_normal_sign(result, terms) or (amount_of(result) is None and _is_normal(result, terms))


def _isolates(result: Valued, terms: Terminology) -> list[Growth]:
    """Return the organisms that a code gives, as the value or (as some laboratories send it) as the test itself."""
    value = result.value_codeable_concept or _NO_CODE
    meant = [term for term in meanings(terms, result.code) if term.family in ("organism", "growth")]
    meant += [term for term in meanings(terms, value) if term.family == "organism"]
    found = [growth for term in meant if (growth := growth_of(term))]
    for coding in (*result.code.coding, *value.coding):
        if not found and coding.system in terms.site.organism_systems:
            name = coding.display[:LONGEST_TEXT]
            found = read_growth(terms, name) or [Growth("unidentified", name[:_LONGEST_NAME])]
    return [] if found and is_negative(result, terms) else _counted(list(dict.fromkeys(found)), result, terms)


def _counted(organisms: list[Growth], result: Valued, terms: Terminology) -> list[Growth]:
    """Give the one organism that a test's code or name stands for the colony count that is the test's value."""
    counts = read_growth(terms, words_of(result)) if len(organisms) == 1 and organisms[0].low is None else []
    return [organisms[0]._replace(low=counts[0].low, high=counts[0].high)] if len(counts) == 1 else organisms


def _is_cancelled_isolate(result: Valued, terms: Terminology) -> bool:
    """Say whether the laboratory has put "Cancelled" in place of an organism's name."""
    names = [coding.display for coding in result.code.coding if coding.system in terms.site.organism_systems]
    return bool(names) and all(name.strip().casefold() in ("cancelled", "canceled") for name in names)


def read_by_value(result: Valued, terms: Terminology) -> list[Value]:
    """Return what an unknown test says after all, where a code in it is a whole finding or an organism."""
    stated = meanings(terms, result.value_codeable_concept or _NO_CODE)
    whole = (term for term in stated if term.answer and term.family in terms.concepts)
    if values := [Value(term.family, answer=term.answer) for term in whole]:
        return values
    if _is_cancelled_isolate(result, terms):
        return [Value("culture", answer="not-done")]
    return values_of_growth("isolate", _isolates(result, terms))


def _organisms(result: Valued, naming: NameHint, terms: Terminology) -> list[Value]:
    """Return organisms in the value or a note, or else a positive result of a test that is named for seeking them."""
    words, coded = words_of(result), result.value_codeable_concept or _NO_CODE
    if named := organisms_mentioned(terms, "\n".join([words, *notes_of(result)]), coded):
        is_only_a_count = not any(value.name for value in named)
        in_name = organisms_named_in(terms, name_of(result.code)) if is_only_a_count else []
        counted = _counted([growth for growth in in_name if growth.name], result, terms)
        return values_of_growth(BACTERIA_MENTIONED, counted) or named
    speaks_of_growth = bool(words) and mentions_growth(words, terms)
    is_positive = is_flagged(result, terms) or _graded_as(result, terms) not in (None, "negative")
    if not (speaks_of_growth or is_positive):
        return []
    if set(naming.resembles).isdisjoint(BACTERIOLOGY):
        return [Value(GROWTH_MENTIONED, answer="unidentified")] if speaks_of_growth else []
    grown = read_growth(terms, words) if words else []
    if grown and grown[0].group == NO_GROWTH:  # flagged, though nothing grew
        return []
    sought = organisms_mentioned(terms, name_of(result.code))
    return sought or values_of_growth(BACTERIA_MENTIONED, grown or [Growth("unidentified")])


def panel_values(naming: NameHint) -> list[Value]:
    """Return a value for a panel or a report whose name tells what sample, or isolate, its members are of."""
    context = next((concept for concept in naming.resembles if concept in (*CULTURES, _SCREENING)), None)
    is_of_an_isolate = SUSCEPTIBILITY in naming.resembles or "isolate" in naming.resembles
    if context or is_of_an_isolate or naming.material in ("urine", "csf"):
        return [Value(SAMPLE_PANEL, answer=context, material=naming.material)]
    return []


def unread_values(result: Valued, material: str | None, terms: Terminology) -> list[Value]:
    """Return doubts for a value under a known code that Febris cannot read, such as that of a whole urinalysis."""
    if not has_value(result, terms) or _is_plainly_normal(result, terms):
        return []
    unread = Value(UNKNOWN_RESULT, answer=UNREAD_TEST, name=name_of(result.code))
    organisms = organisms_mentioned(terms, "\n".join([words_of(result), *notes_of(result)]))
    return [replace(value, material=material) for value in (unread, *organisms)]


def collection_values(result: Valued, terms: Terminology) -> list[Value]:
    """Read how urine was collected, where a feed sends that as a result. A source that may be CSF is a doubt."""
    stated = result.value_codeable_concept or Codeable(text=words_of(result))
    if method := coded_or_worded_answer(terms, "collection", stated):
        return [Value("collection", answer=method)]
    material = coded_or_worded_answer(terms, "specimen", stated)
    return unread_values(result, material, terms) if material in (None, "csf") else []


def critical_values(result: Valued, terms: Terminology) -> list[Value]:
    """Return a doubt for a critical flag, which means a very sick patient even on a test that is irrelevant."""
    if is_critical(result, terms):
        return [Value(UNKNOWN_RESULT, answer=CRITICAL, name=name_of(result.code))]
    return []


def _is_negative_for_one_kind(result: Valued, terms: Terminology) -> bool:
    """Say whether a test that is named for one kind of organism, as a fungal culture is, only found none."""
    name = name_of(result.code)
    if notes_of(result) or is_flagged(result, terms) or not is_only_a_denial(words_of(result)):
        return False
    return bool(_SEEKS_ONE_KIND.search(name) or organisms_named_in(terms, name))


def _doubts(result: Valued, naming: NameHint, terms: Terminology) -> list[Value]:
    """Return a doubt for each concept that the test resembles.

    A bare code may do so by chance, so it stays unknown too.
    """
    resembled = set(naming.resembles)
    if "culture" in resembled and _is_negative_for_one_kind(result, terms):
        # It says nothing of what else the sample grew, so it is no part of the sample's ordinary culture.
        return [Value(UNKNOWN_RESULT, answer="other-microbiology", name=name_of(result.code), is_normal=True)]
    if "other-microbiology" in resembled:
        resembled.discard("panel")
    answers: list[str | None] = [UNREAD_TEST if concept in NOT_READ else concept for concept in sorted(resembled)]
    if not answers or not result.code.texts:
        answers.append(None)
    if _is_plainly_normal(result, terms):
        answers = [answer for answer in answers if answer not in (UNREAD_TEST, "glasgow-coma-score")]
    doubt = Value(UNKNOWN_RESULT, name=name_of(result.code))
    is_normal = _is_normal(result, terms)
    return [replace(doubt, answer=each, is_normal=is_normal and each != UNREAD_TEST) for each in dict.fromkeys(answers)]


def unknown_values(result: Valued, terms: Terminology) -> tuple[Value, ...]:
    """Return the doubts that a result raises whose test has an unknown code, or only a name."""
    if isinstance(result, Observation):
        if result.note or result.has_member or result.component:
            return tuple(_unknown_values(result, terms))
        result = as_component(result)  # without its id, patient and time, it recurs
    return _cached_unknown_values(terms, result)


@cached_if_small
def _cached_unknown_values(terms: Terminology, result: Component) -> tuple[Value, ...]:
    return tuple(_unknown_values(result, terms))


def _unknown_values(result: Valued, terms: Terminology) -> list[Value]:
    naming, name = naming_of(terms, result.code), name_of(result.code)
    values = panel_values(naming) if is_panel(result) else []
    if naming.resembles == (_SCREENING,):  # carrying an organism is no infection
        return values
    if naming.resembles == (SPECIMEN_SOURCE,):
        return values + collection_values(result, terms)
    if not has_value(result, terms) and not (organisms_mentioned(terms, name) and not result.data_absent_reason):
        return values
    values += _organisms(result, naming, terms) + critical_values(result, terms)
    values += doubts_in_note(terms, "\n".join(notes_of(result)), naming.material, of_culture=False)
    if not naming.is_irrelevant:
        values += _doubts(result, naming, terms)
        if not _is_plainly_normal(result, terms):
            said = f"{name}\n{words_of(result)}"
            values += findings_mentioned(terms, said, result.value_codeable_concept or _NO_CODE)
    return [replace(value, material=naming.material) for value in dict.fromkeys(values)]
