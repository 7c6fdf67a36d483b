"""Stands in for an EHR: it takes RiskAssessments as a FHIR server would, and shows them on one page."""

from html import escape

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from febris.demo.narration import figure_in, verdict_in
from febris.shared.config.settings import Settings
from febris.shared.web.access import Access
from febris.shared.web.outcomes import Json, fhir_response

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Stand-in EHR</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body {{ font: 15px/1.4 system-ui, sans-serif; margin: 2rem auto; max-width: 75rem; padding: 0 1rem; color: #1c2330 }}
table {{ border-collapse: collapse }} th, td {{ text-align: left; vertical-align: top; padding: .5rem .8rem }}
td {{ border-top: 1px solid #d8dde5; white-space: nowrap }} td:last-child {{ white-space: normal }}
.likely, .high-risk, .bacterial, .not-covered, .untreated {{ color: #b3261e; font-weight: 600 }}
.uncertain, .raised-risk {{ color: #8a5a00; font-weight: 600 }}
@media (max-width: 44rem) {{
  tr, td:last-child {{ display: block }} tr {{ border-top: 1px solid #d8dde5 }} tr:first-child {{ display: none }}
  td {{ display: inline-block; border: 0; padding: .2rem .8rem .2rem 0 }}
}}
</style>
<main><h1>Stand-in EHR</h1>
<p>RiskAssessments as Febris wrote them back, the latest first. Every patient is simulated.</p>
<table><tr><th>Patient<th>Model<th>Verdict<th>Risk<th>State<th>Why</tr>{rows}</table></main>
<script>
setInterval(async () => {{
  const page = await fetch("/").then((answer) => answer.text()).catch(() => "");  // The demo may have stopped.
  const fresh = new DOMParser().parseFromString(page, "text/html").querySelector("table");
  const shown = document.querySelector("table");
  if (fresh && !shown.isEqualNode(fresh)) shown.replaceWith(fresh);
}}, 2000);
</script></html>"""

_ROW = '<tr><td>{patient}<td>{model}<td class="{verdict}">{verdict}<td>{risk}<td>{version}<td>{rationale}'
_ROWS_SHOWN = 40


def _row(resource: Json) -> str:
    """Return a RiskAssessment as a row of the page's table."""
    return _ROW.format(
        patient=escape(resource["subject"]["reference"]),
        model=escape(resource["method"]["coding"][0]["code"]),
        verdict=escape(verdict_in(resource)),
        risk=escape(figure_in(resource)),
        version=escape(f"version {resource['meta']['versionId']}, {resource['status']}"),
        rationale=escape(resource["prediction"][0]["rationale"]),
    )


def stand_in_ehr(settings: Settings) -> FastAPI:
    """Return a web app that takes conditional updates of RiskAssessments, and keeps them in memory."""
    app = FastAPI(openapi_url=None)
    app.add_middleware(Access, settings=settings)
    stored: dict[str, Json] = {}

    @app.put("/fhir/RiskAssessment")
    async def update(request: Request, identifier: str) -> Response:
        resource = await request.json()
        before = stored.pop(identifier, None)  # Taking it out first keeps the latest last.
        resource["id"] = identifier.rpartition("|")[2]
        resource["meta"]["versionId"] = str(int(before["meta"]["versionId"]) + 1 if before else 1)
        stored[identifier] = resource
        return fhir_response(resource, 200 if before else 201)

    @app.get("/")
    async def page() -> Response:
        latest = list(stored.values())[-_ROWS_SHOWN:]
        return HTMLResponse(_PAGE.format(rows="".join(_row(resource) for resource in reversed(latest))))

    return app
