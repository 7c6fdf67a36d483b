"""Declares the commands that send input to a server, or look into what it has received."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from febris.cli.commands.arguments import AsJson, Paths, PathsOrStored, Site, read_settings


def load(
    paths: Paths, to: Annotated[str, typer.Option(metavar="URL", help="The address of a running Febris.")]
) -> None:
    """Send files of records to a running server, as a load of history."""
    from febris.cli import feed

    feed.load(read_settings(), paths, to)


class FhirServer(StrEnum):
    """These are the FHIR servers for which Febris words Subscriptions."""

    HAPI = "hapi"
    MEDPLUM = "medplum"


def subscriptions(
    server: Annotated[FhirServer, typer.Argument(metavar="SERVER", help="The kind of FHIR server: hapi or medplum.")],
    public_url: Annotated[
        str | None,
        typer.Option("--public-url", "--to", metavar="URL", help="Febris's address for the EHR. Default: public_url."),
    ] = None,
) -> None:
    """Print the Subscriptions that make a FHIR server send its changes."""
    from febris.cli.subscriptions import run

    run(read_settings(public_url=public_url), server)


def pull(
    to: Annotated[str, typer.Option(metavar="URL", help="The address of a running Febris.")],
    export: Annotated[bool, typer.Option("--export", help="Use Bulk export instead of search.")] = False,
    group: Annotated[str | None, typer.Option(metavar="ID", help="Read only the patients in this Group.")] = None,
    every: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Repeat at this interval. Default: make one pass.")
    ] = None,
) -> None:
    """Read from the EHR at ehr_url, and send what is new to a server."""
    from febris.cli import pull

    pull.pull(read_settings(), to, export=export, group=group, every=every)


def replay(site: Site = None) -> None:
    """Read all stored input again, as is needed after a change to the site profile."""
    from febris.cli import feed

    feed.replay(read_settings(site=site))


def unmapped(
    paths: PathsOrStored = None,
    limit: Annotated[int, typer.Option(min=1, help="Show at most this many rows in each table.")] = 50,
    site: Site = None,
    as_json: AsJson = False,
) -> None:
    """List the codes and values that Febris could not use, the commonest first."""
    from febris.cli import feed

    feed.unmapped(read_settings(site=site), paths or [], limit=limit, as_json=as_json)


def map_codes(
    paths: PathsOrStored = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the draft to this new file. Default: print it.")
    ] = None,
    site: Site = None,
    as_json: AsJson = False,
) -> None:
    """Draft a site profile that maps local codes, for a person to confirm."""
    from febris.cli import mapping

    mapping.run(read_settings(site=site), paths or [], out=out, as_json=as_json)


def vocabulary(
    release: Annotated[
        Path, typer.Argument(metavar="RELEASE", help="An unpacked OHDSI Athena download or SNOMED CT RF2 release.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Write the tables here. A site profile can then name them.")
    ],
) -> None:
    """Derive more SNOMED CT codes from the hospital's own release."""
    from febris.cli.vocabulary import run

    run(release, out)


def audit(
    patient: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Show only one patient: Patient/ID, a record number or SYSTEM|VALUE."),
    ] = None,
) -> None:
    """Print the audit trail: reads of patient data, and changes to models and the site profile."""
    from febris.cli import feed

    feed.audit(read_settings(), patient)


def rejected() -> None:
    """List the assessments that the EHR will not take, and why."""
    from febris.cli import feed

    feed.rejected(read_settings())


def check(
    paths: PathsOrStored = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write report.html and report.json here.")] = None,
    site: Site = None,
    as_json: AsJson = False,
) -> None:
    """Say whether a feed is ready for each model, and what to mend next."""
    from febris.cli.check import run

    run(read_settings(site=site), paths or [], out=out, as_json=as_json)
