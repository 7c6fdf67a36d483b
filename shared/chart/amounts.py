"""This module writes a result's number, range and unit as a doctor would. Facts keep them as they were sent."""

import re

from febris.shared.chart.facts import Fact
from febris.shared.chart.time import FOREVER

_UNITS = {
    "Cel": "°C",
    "[degF]": "°F",
    "degF": "°F",
    "degC": "°C",
    "mm[Hg]": "mm Hg",
    "/[HPF]": "per field",
    "/HPF": "per field",
    "/[LPF]": "per low-power field",
    "/uL": "per µL",
    "[lb_av]": "lb",
    "[oz_av]": "oz",
    "[in_i]": "in",
    "wk": "weeks",
    "d": "days",
}
"""These UCUM units are written otherwise. The rest need only their powers and prefixes set, and their brackets off."""

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_QUANTITY = re.compile(rf"(?P<sign>[<>]=?)? ?(?P<number>{_NUMBER})(?: (?P<unit>\S+))?")
_RANGE = re.compile(rf"(?P<low>{_NUMBER}|None)-(?P<high>{_NUMBER}|None)(?: (?P<unit>\S+))?")
_ANSWER_CODE = re.compile(r"\d{6,18}|LA\d+-\d")  # of SNOMED CT or LOINC
_BARE_CODE = re.compile(r"[A-Z]{0,2}\d[\dA-Z.-]{1,20}")
_COMPARISONS = {"<": "under {}", "<=": "{} or less", ">": "over {}", ">=": "{} or more", "": "{}"}
_BOOLEANS = {"True": "yes", "False": "no"}


def is_bare_code(name: str) -> bool:
    """Tell whether a sender's name for something is only its code, as `N39.0` or `128613002` is."""
    return _BARE_CODE.fullmatch(name) is not None


def unit_in_words(unit: str) -> str:
    """Return a UCUM unit as it is written on a chart, such as `×10⁹/L` for `10*9/L`."""
    unit = re.sub(r"\{[^}]*\}", "", unit)
    if unit in _UNITS:
        return _UNITS[unit]
    unit = re.sub(r"^[x×]?10[*^](\d+)", lambda power: "×10" + power[1].translate(_SUPERSCRIPTS), unit)
    return re.sub(r"\bu(?=L\b|g\b|mol\b)", "µ", unit).replace("[", "").replace("]", "")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _with_unit(amount: str, unit: str) -> str:
    return f"{amount}{unit}" if unit in ("", "%") or unit.startswith("/") else f"{amount} {unit}"


def _interval(low: float, high: float, sign: str, unit: str) -> str:
    """Word an interval. `sign` is the comparator that it was sent with, if it had one."""
    if high == FOREVER:
        return _COMPARISONS[">=" if sign == ">=" else ">"].format(_with_unit(_number(low), unit))
    if sign.startswith("<"):
        return _COMPARISONS[sign].format(_with_unit(_number(high), unit))
    return _with_unit(_number(low) if low == high else f"{_number(low)} to {_number(high)}", unit)


def amount_in_words(fact: Fact, unit: str) -> str:
    """Return the number that models read in a fact, such as `over 20 per field`. `unit` is its concept's, in words."""
    if fact.low is None or fact.high is None:
        return ""
    sign = re.match(r"[<>]=?|", fact.sent.replace("≤", "<=").replace("≥", ">="))
    return _interval(fact.low, fact.high, sign[0] if sign else "", unit)


def sent_in_words(fact: Fact) -> str:
    """Return a fact's value as it was sent, in readable form. An answer that came as a bare code gives nothing."""
    sent = " ".join(fact.sent.split())
    if fact.low is None and _ANSWER_CODE.fullmatch(sent):
        return ""
    if found := _QUANTITY.fullmatch(sent):
        return _COMPARISONS[found["sign"] or ""].format(_with_unit(found["number"], unit_in_words(found["unit"] or "")))
    if found := _RANGE.fullmatch(sent):
        low, high = (None if end == "None" else float(end) for end in found.group("low", "high"))
        if low is None and high is None:
            return ""
        sign = "<=" if low is None else ""
        return _interval(low or 0.0, FOREVER if high is None else high, sign, unit_in_words(found["unit"] or ""))
    return _BOOLEANS.get(sent, sent)
