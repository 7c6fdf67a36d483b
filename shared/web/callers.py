"""This module describes a caller, and tells the code that answers a request whose request it is."""

from contextvars import ContextVar
from typing import NamedTuple

from febris.shared.config.settings import Right, Settings


class Caller(NamedTuple):
    """A Caller is who sent a request, as the audit trail names them, with what they may do."""

    name: str
    rights: frozenset[Right]
    person: str = ""
    """This is the person's own name, as the hospital's sign-in gave it. A token has none."""
    has_session: bool = False
    """The caller signed in with a browser, and so can sign out."""


LOCAL = Caller("local", frozenset(Right))
"""This is every caller of a server at which nobody need authenticate."""
STRANGER = Caller("stranger", frozenset())
"""This is a caller who has not said who they are."""

CURRENT_CALLER: ContextVar[Caller] = ContextVar("caller", default=STRANGER)
"""The access check sets this for the length of a request, so that every page can show only what its reader may use."""


class DeniedError(Exception):
    """A DeniedError refuses a caller, with the cause and the HTTP status to answer."""

    def __init__(self, cause: str, status: int = 401) -> None:
        super().__init__(cause)
        self.status = status


def static_caller(settings: Settings, name: str) -> Caller:
    """Return the holder of one of the static tokens. Only `default` can lack an entry in `rights`, and has them all."""
    return Caller(name, settings.rights.get(name, frozenset(Right)))
