"""Ranges of codes, as the data files write them."""

import re

_RANGE = re.compile(r"(?P<stem>\S*?)(?P<first>\d+)(?P<star>\*?) to (?P=stem)(?P<last>\d+)(?P=star)")


def codes_in(listed: str) -> list[str]:
    """The codes of an entry such as `J40* to J47*`, whose ends differ only in their last digits, or one code alone."""
    if " to " not in listed:
        return [listed]
    ends = _RANGE.fullmatch(listed)
    if ends is None or len(ends["first"]) != len(ends["last"]) or ends["first"] >= ends["last"]:
        raise ValueError(f'"{listed}" is no range of codes such as "J40* to J47*"')
    numbers = range(int(ends["first"]), int(ends["last"]) + 1)
    return [f"{ends['stem']}{number:0{len(ends['first'])}}{ends['star']}" for number in numbers]
