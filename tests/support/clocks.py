"""Letting time pass in a test, as against setting the clock."""

from msgspec.structs import replace

from shared.runtime.timeline import Timeline


def trust_the_clock(stages):
    """As if the stages had been running all the while, and had seen the clock come steadily to where it is."""
    for stage in stages:
        with stage.guarded():
            for claim in stage.claims.values():
                before = stage.time(claim)
                stage.timekeeper.store(claim, replace(Timeline.starting_at(before.now), patience=before.patience))
