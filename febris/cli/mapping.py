"""Runs `febris map`, which drafts a site profile from files or from a server's stored input."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from febris.api.mapping import draft_from
from febris.api.session import Session
from febris.catalogue import profile_of
from febris.cli.feed import audit_command
from febris.cli.reading import TerminalFileReader
from febris.mapping.collecting import collect_from_log
from febris.mapping.collectors import collectors_for
from febris.mapping.drafts import Draft, require_new_file
from febris.services.ingest.fhir.records import EntryStatus
from febris.services.ingest.terminology.profile import Profile
from febris.services.ingest.terminology.terms import Terminology
from febris.shared.config.settings import Settings
from febris.terminal import say
from febris.wiring.platforms import platform_in_use
from febris.wiring.profiles import recorded_profile


def _draft_from_server(settings: Settings) -> tuple[Draft, Counter[EntryStatus]]:
    """Go on from the profile that is named, or else the one in force. Neither is changed or brought into force."""
    with ExitStack() as resources:
        log = platform_in_use(settings, resources).log
        named = profile_of(settings)
        profile = Profile.read(named) if named else recorded_profile(settings, log)
        terms = profile.terms if profile else Terminology()
        audit_command(log, "febris map")
        collectors = collectors_for(terms)
        tally = collect_from_log(log, terms, collectors)
    return Draft.of(collectors, profile), tally


def _summary(draft: Draft, tally: Counter[EntryStatus]) -> str:
    counts, unread = draft.counts(), tally[EntryStatus.SET_ASIDE]
    summary = (
        f"From {tally.total():,} records, the draft has {counts['needed']:,} entries that the models read, "
        f"{counts['doubtful']:,} that may matter and {counts['irrelevant']:,} that seem irrelevant."
    )
    return f"{summary} {unread:,} records could not be read: see `febris unmapped`." if unread else summary


def run(settings: Settings, paths: Sequence[Path], *, out: Path | None, as_json: bool) -> None:
    """Save the draft in `out`, or else print it. With `as_json`, print its entries as JSON."""
    if out:
        require_new_file(out)
    files = TerminalFileReader(paths)
    draft, tally = (draft_from(Session(settings), files), files.tally) if paths else _draft_from_server(settings)
    if out:
        draft.write(out)
    if as_json:
        print(json.dumps(draft.to_json(), separators=(",", ":")))
    elif not out:
        sys.stdout.write(draft.to_toml())
    say(_summary(draft, tally), stderr=True)
    if out:
        advice = " Confirm a line by removing the `# ` before it." if any(draft.counts().values()) else ""
        say(f"Wrote {out}.{advice}", stderr=True)
    files.require_all_readable()
