"""What write-back needs of an EHR, and writing to its FHIR server."""

from typing import Protocol

import httpx
import msgspec

from services.publish.resource import IDENTIFIER_SYSTEM, as_fhir
from shared.modelling.assessment import Issued
from shared.web.client import diagnostics, retry_after
from shared.web.outcomes import FHIR_JSON, Json
from shared.web.smart import NoTokenError

TIMEOUT_SECONDS = 30

_ABOUT_THIS_RESOURCE = frozenset({400, 409, 410, 412, 413, 422})


class RejectedError(Exception):
    """The EHR will not take this assessment, though it may take others. The message may quote a record."""


class UnavailableError(Exception):
    """The EHR takes nothing just now. The message holds no patient data."""

    def __init__(self, cause: str, *, wait: float = 0.0, maybe_written: bool = False) -> None:
        super().__init__(cause)
        self.wait, self.maybe_written = wait, maybe_written


class Ehr(Protocol):
    def put(self, issued: Issued, *, amends: bool) -> None:
        """Idempotent. Raises RejectedError or UnavailableError."""


class FhirServer:
    def __init__(self, client: httpx.Client) -> None:
        # R4B, because the package's top level is R5. Importing it is slow, so only a server that writes back does.
        from fhir.resources.R4B.observation import Observation
        from fhir.resources.R4B.riskassessment import RiskAssessment

        self._validators = {"RiskAssessment": RiskAssessment.model_validate, "Observation": Observation.model_validate}
        self._client = client

    def put(self, issued: Issued, *, amends: bool) -> None:
        """A conditional update, since a conditional create ignores its body on a match and so cannot correct."""
        resource = as_fhir(issued, for_ehr=True, amends=amends)
        self.send("PUT", resource, params={"identifier": f"{IDENTIFIER_SYSTEM}|{issued.id}"})

    def send(self, method: str, resource: Json, params: Json | None = None, headers: Json | None = None) -> None:
        if not resource["subject"].keys() & {"reference", "identifier"}:
            raise RejectedError("The patient came with neither an id nor an identifier.")
        try:
            self._validators[resource["resourceType"]](resource)
        except ValueError as error:
            raise RejectedError(f"It is not valid FHIR: {error}") from error
        try:
            response = self._client.request(
                method,
                resource["resourceType"],
                params=params,
                content=msgspec.json.encode(resource),
                headers={"Content-Type": FHIR_JSON, "Accept": FHIR_JSON} | (headers or {}),
            )
        except httpx.RequestError as error:
            unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            cause = str(error) if isinstance(error, NoTokenError) else type(error).__name__
            raise UnavailableError(cause, maybe_written=not unsent) from error
        status = response.status_code
        if status in _ABOUT_THIS_RESOURCE:
            raise RejectedError(f"{status}: {diagnostics(response)}")
        if "html" in response.headers.get("content-type", "") and response.is_success:
            raise UnavailableError("a web page came back, not a FHIR reply")
        if not response.is_success:
            raise UnavailableError(
                f"HTTP {status}", wait=retry_after(response), maybe_written=status in (500, 502, 504)
            )
