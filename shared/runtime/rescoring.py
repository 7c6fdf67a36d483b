"""Rescoring every patient when the models, or their settings, are not those that last scored them."""

from itertools import islice

from shared.runtime.scoring import STANDING
from shared.runtime.stage import Stage

_SCORED_WITH = "scored-with"


def rescore_if_changed(stage: Stage, fingerprint: bytes) -> None:
    """Make every patient's timer due. The fingerprint is stored last, so that a crash half way starts over."""
    for partition, claim in stage.claims.items():
        if stage.state.read(_SCORED_WITH, [str(partition)]).get(str(partition), {}).get("") == fingerprint:
            continue
        stage.handler.forget()
        patients = (key for key in stage.state.keys(STANDING) if stage.log.partition_of(key) == partition)
        while some := list(islice(patients, 5000)):
            stage.state.commit(claim, (), dict.fromkeys(some, stage.clock()), None)
        stage.state.commit(claim, [(_SCORED_WITH, str(partition), "", fingerprint)], {}, None)
