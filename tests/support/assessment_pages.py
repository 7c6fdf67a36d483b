"""Reads the parts of an assessment's page as a person would."""

import html
import re

from tests.support.machine import InProcess


def words_in(markup):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", markup, flags=re.DOTALL)).split())


def in_new_york(folder, profile=""):
    """Return a server whose site is five hours behind UTC."""
    (site := folder / "site.toml").write_text(f'time_zone = "America/New_York"\n{profile}')
    return InProcess(folder / "home", site=str(site))


class Page:
    def __init__(self, served, path):
        response = served.client.get(path)
        assert response.status_code == 200
        self.markup, self.words = response.text, words_in(response.text)

    def rows(self, name):
        """Return the words of each item of the lists of this class."""
        lists = re.findall(rf'<[ou]l class="{name}">(.*?)</[ou]l>', self.markup, flags=re.DOTALL)
        return [words_in(row) for each in lists for row in re.split(r"<li\b[^>]*>", each)[1:]]

    def input(self, name):
        (row,) = (row for row in self.rows("inputs") if row.startswith(name))
        return re.sub(r"\d+ \w+ 20\d\d, \d\d:\d\d \w+ ", "", row.removeprefix(name)).strip()

    @property
    def headline(self):
        return words_in(re.search(r'<p class="lead">(.*?)</p>', self.markup, flags=re.DOTALL)[1])


def page_of(served, model="uti", patient="child"):
    versions = served.machine.sources.ledger.of_subject(f"Patient/{patient}")
    revision = next(each.revision for each in versions if each.revision.model == model)
    return Page(served, f"/{'assessments' if revision.lane == 'live' else 'silent'}/{revision.id}")
