"""Ties a sender of bulk input to the scoring stage that it must not outrun."""

from functools import cache

from febris.services.ingest.throttle import Throttle
from febris.wiring.home import SCORING
from febris.wiring.platforms import Platform


def throttle_on(platform: Platform) -> Throttle:
    """Return a throttle that opens scoring's state on first use, since input is taken even while Redis is away."""
    return Throttle(platform.log, cache(lambda: platform.state(SCORING)))
