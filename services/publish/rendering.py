"""Renders every page: it holds the templates, their filters, the common values and the response's headers."""

import re
from base64 import b64encode
from functools import cached_property, partial
from hashlib import sha256
from importlib.resources import files
from itertools import groupby
from typing import Any

import jinja2
from fastapi import Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from starlette.types import Scope

from febris.services.publish import follow_ups, patient_labels, refusal_wording, wording, worklists
from febris.services.publish.plain_words import PlainWords
from febris.services.publish.sources import Sources
from febris.shared.inert import inert
from febris.shared.modelling.assessment import in_percent
from febris.shared.web.access import LINKS, may_open
from febris.shared.web.callers import CURRENT_CALLER
from febris.shared.web.forms import let_forms_name_origin
from febris.shared.web.markup import with_code
from febris.shared.worklists.worklist import RankedWorklist

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

_REFRESH_SCRIPT = (files("febris.services.publish") / "templates" / "refresh.js").read_text("utf-8")
_SCRIPT_HASH = b64encode(sha256(_REFRESH_SCRIPT.encode()).digest()).decode()
_MAY_REFRESH = f"; script-src 'sha256-{_SCRIPT_HASH}'; connect-src 'self'"
"""A page that refreshes may run this one script, which may call only Febris."""

_OPENING_LENGTH = 160
_SHORTEST_REST = 80
_SENTENCE_END = re.compile(r"\. (?=[A-Z])")


def _opening_and_rest(text: str) -> tuple[str, str]:
    """Split a long text after a whole sentence. A cut within one could drop the part that qualifies it."""
    ends = [found.end() for found in _SENTENCE_END.finditer(text) if len(text) - found.end() >= _SHORTEST_REST]
    end = max((each for each in ends if each <= _OPENING_LENGTH), default=ends[0] if ends else len(text))
    return text[:end], text[end:]


class Renderer:
    """A Renderer turns a template and its values into a response."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    @cached_property
    def _templates(self) -> jinja2.Environment:
        sources = self._sources
        offered = [worklist for spec in sources.specs.values() for worklist in spec.worklists]
        of_models = {f"worklists/{each.name}.html": each.template.read_text("utf-8") for each in offered}
        loader = jinja2.ChoiceLoader([jinja2.PackageLoader("febris.services.publish"), jinja2.DictLoader(of_models)])
        templates = jinja2.Environment(
            loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
        )
        templates.filters |= {
            "time": self._time,
            "percent": in_percent,
            "with_code": with_code,
            "who": partial(patient_labels.who, sources),
            "address": partial(patient_labels.address_of, sources),
            "where": lambda revision: patient_labels.place_of(sources, revision.patient),
            "reason": lambda revision: PlainWords(sources, revision.patient)(revision.assessment.reason),
            "urgency": sources.urgency,
            "opening_and_rest": _opening_and_rest,
            "by_group": lambda revisions: groupby(revisions, sources.group),
            "verdict": wording.verdict_in_words,
            "figure": wording.figure,
        }
        templates.tests["shown"] = sources.is_for_clinicians
        templates.tests["followed_up"] = follow_ups.is_followed_up
        templates.globals |= {
            "coverage_of": partial(worklists.coverage_of, sources),
            "visitor": CURRENT_CALLER.get,
            "has_right": lambda right: right in CURRENT_CALLER.get().rights,
            "may_open": lambda path: may_open(CURRENT_CALLER.get(), path),
            "wording": wording,
            "refresh_script": Markup(_REFRESH_SCRIPT),
            "specs": sources.specs,
            "outcomes": follow_ups.OUTCOMES,
            "worklists": offered,
            "ranked_lists": [each for each in offered if isinstance(each, RankedWorklist)],
        }
        return templates

    def _time(self, instant: float | None, day_only: bool = False) -> str:
        return "undated" if instant is None else wording.local_time(instant, self._sources.zone(), day_only)

    def warning(self) -> str:
        """Return why a page may be out of date. A page that shows verdicts asks before it reads them."""
        return self._sources.freshness.warning() or self._sources.freshness.long_term_warning()

    def render(self, template: str, status: int = 200, /, *, warning: str | None = None, **values: Any) -> Response:
        """Return a page. Storage is asked for the `warning` unless one is given, which may be empty.

        Three values have defaults: `alone` leaves out the header's links, `here` names the link to mark, and
        `refresh` is the number of seconds between refreshes.
        """
        common = {
            "now": self._sources.clock(),
            "warning": self.warning() if warning is None else warning,
            "alone": False,
            "refresh": None,
            "here": "",
        }
        page = HTMLResponse(inert(self._templates.get_template(template).render(common | values)), status, HEADERS)
        if values.get("refresh"):
            page.headers["Content-Security-Policy"] += _MAY_REFRESH
        # The header has a form for signing out.
        return let_forms_name_origin(page) if CURRENT_CALLER.get().has_session else page

    def refusal(self, scope: Scope, status: int, cause: str) -> Response:
        """Return the page that tells a browser why its request was refused. It reads no storage."""
        explanation = refusal_wording.explained(scope, status, cause)
        return self.render(
            "message.html", status, warning="", alone=scope["path"].startswith(LINKS), **explanation._asdict()
        )
