"""Tells the simulated hospital's stories to a running Febris, and says in the terminal what it makes of each step."""

import time
from contextlib import closing

import httpx

from febris.demo.hospital import STORIES, as_part
from febris.demo.records import Json
from febris.services.ingest.loading import Sender
from febris.shared.modelling.assessment import in_percent
from febris.terminal import say

STORY_SECONDS = 100
"""The stories take this long, unless the demo is to stop sooner. With the start and a fetch, that is two minutes."""

_HEADINGS = {
    "infant": "A urinary infection, and a drug that does not cover it",
    "adult": "An adult's risk in the coming year",
    "child": "Wrong results are corrected, and the assessment follows",
    "newborn": "Clean urine does not reassure in a newborn",
    "picu": "Is there a serious bacterial infection on admission to the PICU?",
    "scan": "A scan is searched for scars, and read by a neural network",
    "headache": "Viral meningitis",
    "seizure": "Bacterial meningitis, which goes to the top of the list",
}
_LONGEST_WAIT_SECONDS = 30
_POLL_SECONDS = 0.05


def verdict_in(resource: Json) -> str:
    """Return the code of a RiskAssessment's verdict."""
    return str(resource["prediction"][0]["qualitativeRisk"]["coding"][0]["code"])


def figure_in(resource: Json) -> str:
    """Return a RiskAssessment's probability or relative risk as it is written, or "" if it has neither."""
    main = resource["prediction"][0]
    if "probabilityDecimal" in main:
        return in_percent(main["probabilityDecimal"] / 100)
    return f"× {main['relativeRisk']:.1f}" if "relativeRisk" in main else ""


class _Narrator:
    """A _Narrator reads a patient's assessments back from Febris, and says which have changed."""

    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self._said: dict[str, str] = {}

    def _wait_until_scored(self) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while self._client.get("/status").json().get("lag") != 0 and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def say_changes(self, patient: str) -> None:
        """Print each verdict that is new or has changed, with the address of its page if it is new."""
        self._wait_until_scored()
        found = self._client.get("/fhir/RiskAssessment", params={"subject": f"Patient/{patient}"}).json()
        for resource in (entry["resource"] for entry in found.get("entry", [])):
            model = resource["method"]["coding"][0]["code"]
            words = f"{model}: {verdict_in(resource)} {figure_in(resource)}".rstrip()
            before, self._said[resource["id"]] = self._said.get(resource["id"]), words
            if before != words:
                page = "" if before else self._client.base_url.join(f"/assessments/{resource['id']}")
                say(f"    -> {words:<36} {page}".rstrip())


def tell_stories(address: str, seconds: float) -> None:
    """Send every story to the Febris at `address`, with its steps spread evenly over `seconds`."""
    stories = {kind: list(story(f"{kind}-1", time.time())) for kind, story in STORIES.items()}
    pause, due = seconds / sum(map(len, stories.values())), time.monotonic()
    with (
        closing(Sender(address, None)) as sender,
        httpx.Client(base_url=address, trust_env=False, timeout=30) as client,
    ):
        narrator = _Narrator(client)
        for number, (kind, steps) in enumerate(stories.items(), 1):
            say(f"\n{number} of {len(stories)}. {_HEADINGS[kind]}")
            for caption, sent in steps:
                sender.send(as_part(sent))
                say(f"  {kind}-1: {caption}")
                narrator.say_changes(f"{kind}-1")
                due += pause
                time.sleep(max(0.0, due - time.monotonic()))
