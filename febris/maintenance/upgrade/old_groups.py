"""Asks Kafka about the consumer groups of release 0.1.0, which show which services ran and which still do."""

import time
from collections.abc import Collection
from contextlib import closing

from kafka import KafkaAdminClient

from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.storage.kafka_setup import as_storage_error, client_options

SECONDS_TO_LEAVE = 15.0
"""Kafka counts a replica that was killed as a member of its group for 10 seconds more."""


def stopped_groups(settings: Settings, scopes: Collection[str]) -> set[str]:
    """Return those of these scopes whose groups Kafka remembers. Raise FebrisError if one still has a member."""
    names, deadline = {f"{settings.prefix}.{scope}": scope for scope in scopes}, time.monotonic() + SECONDS_TO_LEAVE
    with as_storage_error(), closing(KafkaAdminClient(**client_options(settings))) as admin:
        known = sorted(names.keys() & {group["group_id"] for group in admin.list_groups()})
        while running := [name for name in known if admin.describe_groups([name])[name]["members"]]:
            if time.monotonic() > deadline:
                raise FebrisError(
                    f"The old release still runs, in the consumer groups {', '.join(running)}. "
                    "Stop all of its services, and start this one again."
                )
            time.sleep(0.5)
    return {names[name] for name in known}
