"""Bacteria that a result speaks of, outside the places where a culture's result is looked for."""

from services.ingest.fhir.reader import Reader, remembered
from services.ingest.fhir.resources import Codeable
from services.ingest.terminology.cultures import NO_GROWTH, organisms_named_in, read_growth
from services.ingest.terminology.values import LONGEST_TEXT, Value


def mentions_growth(text: str, reader: Reader) -> bool:
    return bool(set(reader.terms.growth_in(text[:LONGEST_TEXT])) - {NO_GROWTH})


def is_commensal(reader: Reader, text: str, *coded: Codeable) -> bool:
    grown = read_growth(reader.terms, text[:LONGEST_TEXT])
    return reader.answer("flora", *coded) is not None or (bool(grown) and all(each.is_commensal for each in grown))


def named_bacteria(reader: Reader, text: str, *coded: Codeable) -> list[Value]:
    text = "\n".join([text, *(words for each in coded for words in each.texts)])[:LONGEST_TEXT]
    found = {term.answer for term in reader.meanings(*coded) if term.family == "organism"}
    found |= {grown.group for grown in organisms_named_in(reader.terms, text)}
    values = [Value("bacteria-mentioned", answer=a) for a in sorted(found - {"fungus"}, key=str)]
    return values + [Value("commensal")] * (bool(values) and is_commensal(reader, text, *coded))


@remembered
def _purpose(reader: Reader, test: Codeable) -> tuple[bool, bool]:
    """Whether a test may be for an infection, and whether it looks for bacteria."""
    kind = reader.answer("test", test, worded=True)
    return kind != "not-for-infection", kind == "bacteriology" or any(
        organisms_named_in(reader.terms, text[:500]) for text in test.texts
    )


def bacteria_under(test: Codeable, reader: Reader, text: str, *coded: Codeable) -> list[Value]:
    """For a test with an unknown code. A blood group is "positive" too, so that word needs the test's name."""
    may_be_for_infection, looks_for_them = _purpose(reader, test)
    if not may_be_for_infection:
        return []
    detected = reader.answer("assay", Codeable(text=text), *coded, worded=True)
    worded = text[:500].casefold().strip().endswith("detected") or not text
    positive = (detected and (worded or looks_for_them)) or (looks_for_them and mentions_growth(text, reader))
    return named_bacteria(reader, text, *coded) or [Value("bacteria-mentioned", answer="unidentified")] * bool(positive)
