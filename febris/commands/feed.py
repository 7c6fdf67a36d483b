"""`febris load`, `replay`, `unmapped`, `audit` and `rejected`"""

import getpass
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from febris.catalogue import profile_of
from febris.commands.reading import Files, tally_in_words
from febris.platforms import LOG_FILE, platform_in_use
from febris.profiles import servers_terms
from febris.terminal import progress, say, show_table
from services.ingest import replay as replaying
from services.ingest.terminology.terms import Terminology
from services.ingest.unmapped import Unmapped
from shared.chart.time import iso
from shared.config.settings import Settings
from shared.storage.ports import Log, Topic


def _audit(log: Log, action: str) -> None:
    from shared.web.audit import Disclosure

    log.append([Disclosure(time.time(), f"user {getpass.getuser()}", "", action, ()).message()])


def load(settings: Settings, paths: Sequence[Path], url: str) -> None:
    from services.ingest.loading import Sender

    files = Files(paths)
    with closing(Sender(url, settings.token)) as sender:
        files.each_part("Sending", lambda _, part: sender.send(part))
    say(tally_in_words(files.tally))
    files.require_all_readable()


def replay(settings: Settings) -> None:
    if not settings.kafka and (settings.home / "models").exists() and not (settings.home / LOG_FILE).exists():
        say(f"{settings.home} holds no input yet, so there is nothing to replay.")
        return
    with ExitStack() as resources:
        log = platform_in_use(settings, resources).log
        terms = servers_terms(settings, log)
        bar = resources.enter_context(progress())
        task = bar.add_task("Replaying", total=sum(log.ends(Topic.INPUT).values()))
        tally = replaying.replay(log, terms, lambda: bar.advance(task))
    say(f"{tally_in_words(tally)} The patients are rescored by the services, now or when they next start.")


def unmapped(settings: Settings, paths: Sequence[Path], *, limit: int, as_json: bool) -> None:
    files = Files(paths)
    if paths:
        files.read(Terminology.of(profile_of(settings)))
        found = files.unmapped
    else:
        with ExitStack() as resources:
            log = platform_in_use(settings, resources).log
            _audit(log, "febris unmapped")
            found = Unmapped.stored_in(log)
    causes, codes = found.commonest_causes(), found.commonest_codes()
    if as_json:
        listed: dict[str, Sequence[tuple[msgspec.Struct, int]]] = {"set_aside": causes, "unknown_codes": codes}
        rows = {
            name: [{"count": n, **msgspec.structs.asdict(item)} for item, n in items] for name, items in listed.items()
        }
        print(msgspec.json.encode(rows).decode())
    else:
        say(f"Set aside: {found.causes.total():,}")
        if causes:
            show_table(
                ("Count", "Cause", "Latest", "Sent"), ((n, c.cause, c.place, c.detail) for c, n in causes[:limit])
            )
        say(
            f"\nUnknown codes: {len(codes):,}"
            + (f" (the commonest {limit}; see --limit)" if len(codes) > limit else "")
        )
        if codes:
            rows_shown = ((n, c.resource_type, c.system, c.code, c.display) for c, n in codes[:limit])
            show_table(("Count", "In", "System", "Code", "Display"), rows_shown)
            say("\nMap those that a model needs in the site profile, then run `febris replay`.")
    files.require_all_readable()


def audit(settings: Settings, patient: str | None) -> None:
    from shared.web.audit import trail

    with ExitStack() as resources:
        log = platform_in_use(settings, resources).log
        for found in trail(log):
            if patient is None or {patient, f"Patient/{patient}"} & set(found.patients):
                print(msgspec.json.encode(msgspec.structs.asdict(found) | {"time": iso(found.time)}).decode())
        _audit(log, "febris audit")


def rejected(settings: Settings) -> None:
    from services.publish.writeback import LISTED, SCOPE, rejections

    with ExitStack() as resources:
        platform = platform_in_use(settings, resources)
        _audit(platform.log, "febris rejected")
        found = rejections(platform.state(SCOPE, LISTED))
    if found:
        show_table(("RiskAssessment", "Why"), found.items())
    else:
        say("No assessment stands rejected by the EHR.")
