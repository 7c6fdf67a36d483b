"""Calling another server: only at its configured address, never by a redirect or a proxy from the environment."""

import ssl
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx


def http_client(token: str | None, timeout_seconds: float) -> httpx.Client:
    """It trusts the machine's certificate store, which is where a hospital puts its own authority."""
    return httpx.Client(
        headers={"Authorization": f"Bearer {token}"} if token else {},
        timeout=httpx.Timeout(timeout_seconds, connect=5),
        verify=ssl.create_default_context(),
        trust_env=False,
    )


def retry_after(response: httpx.Response) -> float:
    """How many seconds the server asks us to wait; 0 if it does not say."""
    text = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, int(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time())
    return 0.0


def diagnostics(response: httpx.Response) -> str:
    """What an OperationOutcome says. It may quote a patient's record, so it must not be logged."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        issues = response.json()["issue"]
        return " ".join(found.get("diagnostics") or found["details"]["text"] for found in issues)[:1000]
    return f"{response.reason_phrase}."
