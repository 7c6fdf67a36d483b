"""The error that is shown to a person without a traceback."""


class FebrisError(Exception):
    """Something a user can put right. The message names the place, the cause and the way out."""
