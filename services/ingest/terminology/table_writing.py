"""Writing a derived table of codes, in the form that `codes.py` reads."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import wrap
from typing import NamedTuple

_WIDTH = 110


class Meaning(NamedTuple):
    """What the rules make of one code. Each term is written as in a site profile, such as `crp` or `grade:2+`."""

    terms: tuple[str, ...]
    name: str = ""
    material: str = ""


def write_table(path: Path, notice: Sequence[str], meanings: Mapping[str, Meaning]) -> None:
    """The same meanings always give the same file, so that a new release shows as a small difference."""
    codes = defaultdict(list)
    for code, meaning in sorted(meanings.items()):
        codes[meaning].append(code)
    lines = [f"# {line}" for line in notice]
    for meaning in sorted(codes):
        for some in wrap(" ".join(codes[meaning]), _WIDTH, break_on_hyphens=False, break_long_words=False):
            lines.append("\t".join([";".join(meaning.terms), meaning.name, meaning.material, some]))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
