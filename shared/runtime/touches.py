"""Who else must hear of a record that has just been saved."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from shared.chart.facts import DIRECTORY, type_of
from shared.runtime.records import RecordStore


@dataclass
class Change:
    """What has happened to one holder."""

    keys: dict[str, None] = field(default_factory=dict)
    """In their order of arrival, in which a chart takes them fastest."""
    reload: bool = False
    is_touched: bool = False


def others_affected(store: RecordStore, holder: str, keys: Collection[str]) -> dict[str, Change]:
    """The other holders whose charts may change now that `holder` has new versions of these resources."""
    affected: dict[str, Change] = defaultdict(Change)
    if holder != DIRECTORY:  # the only version of anything but a Patient concerns its holder alone
        keys = [key for key in keys if key == holder or key not in store.sole]
    holders = store.holders_of(keys)
    if holder == DIRECTORY:
        holders |= store.named(keys)  # what a conditional delete names
        names = {name for versions in store.versions(keys).values() for v in versions for name in v.identifiers}
        for patient in store.watchers_of({*holders, *names}):
            affected[patient].reload = True
    for key, others in holders.items():
        is_patient = "Patient" in key and type_of(key) == "Patient"
        if is_patient:
            versions = store.versions([key]).get(key, ())
            links = {link for version in versions for link in version.replaced_by + version.replaces}
            names = {key, *(name for version in versions for name in version.names)}
            names.update(name for some in store.versions(links).values() for v in some for name in v.identifiers)
            others = others | links | store.named(names).keys()
        for other in others:
            if other != holder and other != DIRECTORY:
                affected[other].keys[key] = None
                affected[other].reload |= is_patient
    return affected
