"""Carries out `febris load`, `replay`, `unmapped`, `audit` and `rejected`."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from febris.catalogue import profile_of
from febris.cli.reading import TerminalFileReader, tally_in_words
from febris.maintenance.erasure.lock import erasure_lock
from febris.services.ingest.losses import losses_in_words
from febris.services.ingest.terminology.profile import Profile
from febris.services.ingest.terminology.terms import Terminology
from febris.services.ingest.unmapped import Unmapped, UnmappedInFiles, by_need
from febris.shared.chart.facts import DIRECTORY
from febris.shared.chart.time import iso
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.storage.ports import Log, Topic, is_rebuilding
from febris.shared.web.audit import Disclosure, events, operator
from febris.terminal import progress, say, show_table
from febris.wiring import replays
from febris.wiring.changes import home_log
from febris.wiring.home import LOG_FILE, SCORING
from febris.wiring.platforms import platform_in_use
from febris.wiring.profiles import recorded_profile, servers_terms
from febris.wiring.throttling import throttle_on


def audit_command(log: Log, action: str, patients: Iterable[str] = ()) -> None:
    """Note in the audit trail that the operator has run a command which shows patient data."""
    log.append([Disclosure(time.time(), operator(), "", action, tuple(sorted(patients))).message()])


def _print_json(value: object) -> None:
    """Print JSON in ASCII, so that no character from a record can steer the terminal."""
    print(json.dumps(value, separators=(",", ":")))


def load(settings: Settings, paths: Sequence[Path], url: str) -> None:
    """Send files to the server at `url`, as one back-load that the same paths will finish if it fails."""
    from febris.services.ingest.files import find_files, is_named_as_ndjson
    from febris.services.ingest.loading import Sender, back_load, load_name

    files = TerminalFileReader(paths)
    found = find_files(paths)
    name = load_name("\n".join(sorted(str(path.resolve()) for path in paths)))
    more_may_follow = len(found) == 1 and is_named_as_ndjson(found[0])
    with closing(Sender(url, settings.token)) as sender, back_load(sender, name, more_may_follow=more_may_follow):
        files.each_part("Sending", lambda _, part: sender.send(part))
        say(tally_in_words(files.tally))
        if (problems := files.problems()) and files.tally.total():
            advice = (
                "Write-back waits for the patients of this load. Mend or remove those files and run the same command "
                f"again, or accept the load as it is with DELETE /loads/{name}."
            )
            raise FebrisError("\n".join([*problems, advice]))
    files.require_all_readable()


def replay(settings: Settings) -> None:
    """Read all stored input again under the present mapping, and append its facts to the log."""
    if not settings.kafka and (settings.home / "models").exists() and not (settings.home / LOG_FILE).exists():
        say(f"{settings.home} holds no input yet, so there is nothing to replay.")
        return
    with ExitStack() as resources:
        platform = platform_in_use(settings, resources)
        log = platform.log
        terms = servers_terms(settings, log)
        resources.enter_context(erasure_lock(settings.home))
        bar = resources.enter_context(progress())
        task = bar.add_task("Replaying", total=sum(log.ends(Topic.INPUT).values()))
        tally = replays.replay(log, terms, lambda: bar.advance(task), throttle_on(platform))
        losses = losses_in_words(log)
    say(f"{tally_in_words(tally)} The patients are rescored by the services, now or when they next start.")
    for line in losses:
        say(line)


def _warn_of_another_profile(settings: Settings, log: Log) -> None:
    named = profile_of(settings)
    recorded = recorded_profile(settings, log) if named else None
    if named and recorded and Profile.read(named).entries != recorded.entries:
        say(f"This lists stored input as the server read it, and not as {named} would.", stderr=True)


def unmapped(settings: Settings, paths: Sequence[Path], *, limit: int, as_json: bool) -> None:
    """Print the unknown codes and the set-aside input of some files or, given none, of the server."""
    files = TerminalFileReader(paths)
    if paths:
        in_files = UnmappedInFiles()
        files.read(Terminology.of(profile_of(settings)), lambda reading, _: in_files.add(reading))
        found = in_files.counted()
    else:
        with ExitStack() as resources:
            log = platform_in_use(settings, resources).log
            found = Unmapped.stored_in(log)
            audit_command(log, "febris unmapped", {record.holder for record in found.records} - {DIRECTORY})
            _warn_of_another_profile(settings, log)
    causes, codes = found.commonest_causes(), by_need(found.commonest_codes())
    if as_json:
        listed: dict[str, Sequence[tuple[msgspec.Struct, int]]] = {"set_aside": causes, "unknown_codes": codes}
        rows = {
            name: [{"count": n, **msgspec.structs.asdict(item)} for item, n in items] for name, items in listed.items()
        }
        rows["records"] = [
            {"key": record.key, "received": None if paths else iso(record.received), **msgspec.structs.asdict(item)}
            for record in found.records
            for item in record.set_aside
        ]
        rows["refused"] = [msgspec.structs.asdict(each) | {"time": iso(each.time)} for each in found.refusals[::-1]]
        _print_json(rows)
    else:
        say(f"Set aside: {found.causes.total():,}")
        if causes:
            show_table(
                ("Count", "Cause", "Latest", "Sent"), ((n, c.cause, c.place, c.detail) for c, n in causes[:limit])
            )
            say("--json lists every record that is set aside.")
        say(f"\nUnknown codes: {len(codes):,}" + (f" (the first {limit}; see --limit)" if len(codes) > limit else ""))
        if codes:
            rows_shown = ((n, c.resource_type, c.system, c.code, c.display, c.resembles) for c, n in codes[:limit])
            show_table(("Count", "In", "System", "Code", "Display", "Resembles"), rows_shown)
            say("\n`febris map` drafts a site profile for them. Review it, then run `febris replay`.")
        if found.refusals:
            say("\nRefused, the latest first:")
            latest = found.refusals[::-1][:limit]
            refused = ((iso(r.time), r.count, r.route, r.sender, r.answer, r.cause) for r in latest)
            show_table(("Time", "Count", "Route", "Sender", "Answer", "Cause"), refused)
    files.require_all_readable()


def _aliases(settings: Settings, asked: str) -> set[str]:
    """Return every key and identifier under which the trail may hold reads of this patient."""
    from febris.shared.runtime.lookup import Lookup

    with ExitStack() as resources:
        platform = platform_in_use(settings, resources)
        if not any(platform.log.ends(Topic.INPUT).values()):
            return set()
        state = platform.state(SCORING)
        if is_rebuilding(state.positions(), platform.log.partitions()):
            raise FebrisError("The charts are missing, or are being rebuilt. Try again once a server's lag is 0.")
        patients = Lookup(state).everyone_called(asked)
    if len(patients) > 1:
        say(f"{asked} may mean any of {', '.join(sorted(patients))}. The reads of all are listed.", stderr=True)
    return {alias for aliases in patients.values() for alias in aliases}


def _print_trail(settings: Settings, is_wanted: Callable[[Disclosure], bool]) -> int:
    """Print the wanted entries, and return how many. It needs only the log, so it works if the state is lost."""

    def name_damage(partition: int, offset: int) -> None:
        say(f"Entry {offset} in partition {partition} of the audit trail is damaged, and is skipped.", stderr=True)

    printed = 0
    with ExitStack() as resources:
        if not settings.kafka and (settings.home / LOG_FILE).exists():
            log = resources.enter_context(home_log(settings.home))
        else:
            log = platform_in_use(settings, resources).log
        for found in filter(is_wanted, events(log, name_damage)):
            fields = msgspec.structs.asdict(found) | {"time": iso(found.time)}
            _print_json({name: value for name, value in fields.items() if name != "content"})
            printed += 1
        audit_command(log, "febris audit")
    return printed


def audit(settings: Settings, patient: str | None) -> None:
    """Print the audit trail, or the reads of one patient under all their aliases."""
    from febris.shared.runtime.lookup import is_called

    if patient is None:
        _print_trail(settings, lambda _: True)
        return
    asked, aliases, doubt = patient.strip(), set(), ""
    try:
        aliases = _aliases(settings, asked)
    except FebrisError as error:
        doubt = f"Reads under the patient's other ids and numbers could not be looked for. {error}"
    count = _print_trail(settings, lambda read: any(p in aliases or is_called(p, asked) for p in read.patients))
    if doubt and not count:
        raise FebrisError(doubt)
    if doubt:
        say(doubt, stderr=True)
    elif aliases and not count:
        say(f"{asked} is a known patient, and the trail holds no reads of their data.", stderr=True)
    elif not count:
        raise FebrisError(
            f"There is no such patient: {json.dumps(asked)}. Give Patient/ID, a record number or SYSTEM|VALUE. "
            "An erased patient is found only by id."
        )


def rejected(settings: Settings) -> None:
    """Print the assessments that the EHR has refused, each with its cause."""
    from febris.services.publish.writeback import SCOPE, rejections

    with ExitStack() as resources:
        platform = platform_in_use(settings, resources)
        audit_command(platform.log, "febris rejected")
        found = rejections(platform.state(SCOPE))
    if found:
        show_table(("RiskAssessment", "Why"), found.items())
    else:
        say("No assessment stands rejected by the EHR.")
