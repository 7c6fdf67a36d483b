"""Defines the table that says, for each partition, which models its patients were scored by."""

from collections.abc import Collection

from febris.shared.runtime.deferred import has_passed
from febris.shared.storage.ports import State

PROGRESS = "scored-with"
"""This table has the fields below for each partition. It is part of the stored format."""

FINGERPRINT = ""
"""The partition's patients were scored by the models and settings with this fingerprint."""

CHANGING = b"changing"
"""This stands for the fingerprint during a sweep, so that any interruption makes the sweep start over."""

SWEPT_TO = "swept"
"""The revisions that the last sweep led to, deferred ones aside, come before this offset of the assessments topic."""

RECOVERED_TO = "recalled"
"""The patients' states hold every revision before this offset of the assessments topic."""


def is_rescoring(scoring: State, ledger: State, partitions: Collection[int], running: bytes | None) -> bool:
    """Tell whether the ledger may still hold a current verdict that an earlier model, cut or mode gave.

    `running` is the present models' fingerprint, or None in a process that leaves scoring to others.
    """
    rows = scoring.read(PROGRESS, [str(partition) for partition in partitions])
    fingerprints = {fields[FINGERPRINT] for fields in rows.values() if FINGERPRINT in fields}
    if CHANGING in fingerprints or len(fingerprints | ({running} if running else set())) > 1:
        return True
    return not has_passed(ledger, {int(key): int(fields.get(SWEPT_TO, 0)) for key, fields in rows.items()})
