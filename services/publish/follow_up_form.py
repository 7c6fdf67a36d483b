"""Signs the follow-up form, and reads it when it comes back. It refuses one that Febris did not give to the caller."""

import hmac
import secrets
from typing import NamedTuple

import jwt
from starlette.requests import Request

from febris.services.publish.follow_ups import OUTCOMES
from febris.services.publish.links import Links
from febris.shared.chart.time import HOUR
from febris.shared.web.forms import fields_of

LASTS = 12 * HOUR
LONGEST_NOTE = 1000
LONGEST_NAME = 80
_MOST_BYTES = 32 << 10


class Ticket(NamedTuple):
    """A Ticket is what a form's signed token says: who was shown which result, at which address."""

    client: str
    address: str
    digest: str | None
    """This is None if the result had left the list, so that the form can only undo."""
    until: float
    nonce: str
    """This tells a form that is sent twice from two forms."""


class Form(NamedTuple):
    """A Form holds the fields as they were sent. It either gives an outcome, or names a mark to undo."""

    token: str = ""
    outcome: str = ""
    note: str = ""
    name: str = ""
    undo: str = ""

    def problem(self) -> str:
        """Say what keeps this from being stored as a mark, or return an empty text."""
        if self.outcome not in OUTCOMES:
            return "Choose an outcome."
        if len(self.note) > LONGEST_NOTE:
            return f"The note is over the limit of {LONGEST_NOTE:,} characters."
        if len(self.name) > LONGEST_NAME:
            return f"The name is over the limit of {LONGEST_NAME} characters."
        return ""


def _key(links: Links) -> bytes:
    """Return the forms' own key, so that neither a card's link nor a form's token can pass for the other."""
    return hmac.digest(links.secret, b"follow-up form", "sha256")


def new_token(links: Links, client: str, address: str, digest: str | None, now: float) -> str:
    """Return the token for a form that is about to be shown."""
    ticket = Ticket(client, address, digest, now + LASTS, secrets.token_hex(16))
    return jwt.encode(ticket._asdict(), _key(links), "HS256")


def ticket_in(links: Links, token: str, client: str, address: str) -> Ticket | None:
    """Return what a token says, or None unless it was signed for this caller and this address. It may have lapsed."""
    try:
        ticket = Ticket(**jwt.decode(token, _key(links), ["HS256"]))
    except jwt.PyJWTError:
        return None
    return ticket if (ticket.client, ticket.address) == (client, address) else None


async def read_form(request: Request) -> Form:
    """Return the fields of a posted form, or raise HTTPException if it is too large or is no form."""
    fields = await fields_of(request, _MOST_BYTES)
    # A browser counts a line break as one character against `maxlength`, and then sends two.
    return Form(*(fields.get(name, "").replace("\r\n", "\n").strip() for name in Form._fields))
