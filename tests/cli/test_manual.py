import re
from pathlib import Path

import pytest

from docs.write_commands import PAGE, reference

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")])


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_in(page):
    for address in re.findall(r"\]\(([^)\s:]+)\)", prose_of(page)):
        path, _, anchor = address.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_the_reference_has_today_s_commands():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run `make commands`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_page_and_a_heading_that_exist(page):
    broken = [
        (path.name, anchor)
        for path, anchor in links_in(page)
        if not path.exists() or (anchor and anchor not in anchors_in(path))
    ]

    assert broken == []


def test_the_readme_lists_every_page_of_the_manual():
    listed = {path for path, _ in links_in(ROOT / "README.md")}

    assert [page.name for page in ROOT.glob("docs/**/*.md") if page not in listed] == []
