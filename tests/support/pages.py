"""Reads served pages as a person would."""

import html
import re

from febris.demo import records
from febris.shared.chart.time import iso


def _words_in(markup):
    return " ".join(
        html.unescape(re.sub(r"<style>.*</style>|<script>.*</script>|<[^>]*>", " ", markup, flags=re.DOTALL)).split()
    )


def page_words(served, path):
    response = served.client.get(path)
    assert response.status_code == 200
    return _words_in(response.text)


def rows_of(served, name):
    """Return the words of each row of a worklist, by the name that its patient is shown under."""
    response = served.client.get(f"/worklists/{name}")
    assert response.status_code == 200
    rows = [row.partition("</table>")[0] for row in re.split(r"<tr\b[^>]*>", response.text)[1:] if "<td" in row]
    return {words.split()[0]: words for words in map(_words_in, rows)}


def send(served, *resources):
    assert served.post(records.bundle(list(resources))).is_success


def later(served, seconds, *resources):
    """Let time pass, and then send the resources as newer versions."""
    served.wait(seconds)
    if resources:
        send(served, *(each | {"meta": {"lastUpdated": iso(served.now)}} for each in resources))
