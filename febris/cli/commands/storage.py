"""Declares the commands that look after stored data."""

from pathlib import Path
from typing import Annotated

import typer

from febris.cli.commands.arguments import read_settings


def backup(file: Annotated[Path, typer.Argument(metavar="FILE", help="Write the backup to this file.")]) -> None:
    """Back up a server, which may be running."""
    from febris.cli import storage

    storage.backup(read_settings(), file)


def restore(file: Annotated[Path, typer.Argument(metavar="FILE", help="A file that `febris backup` wrote.")]) -> None:
    """Restore a backup into an empty home folder."""
    from febris.cli import storage

    storage.restore(read_settings(), file)


def gaps(
    opens: Annotated[
        bool, typer.Option("--open", help="Record that input is missing, so that nobody is reassured.")
    ] = False,
    resent: Annotated[
        bool, typer.Option("--resent", help="Record that all missing input has been sent again.")
    ] = False,
) -> None:
    """List stored input that is damaged or lost."""
    from febris.cli import storage

    storage.gaps(read_settings(), opens=opens, resent=resent)


def erase(
    patient: Annotated[str, typer.Argument(metavar="Patient/ID", help="The patient to remove.")],
    yes: Annotated[bool, typer.Option("--yes", help="Confirm the erasure, which cannot be undone.")] = False,
) -> None:
    """Remove one patient, with their merged records, assessments and scans."""
    from febris.cli.erase import run

    run(read_settings(), patient, confirmed=yes)
