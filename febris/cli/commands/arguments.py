"""Declares the arguments and options that several commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from febris.shared.config.settings import Settings

PLAIN_STYLE: dict[str, Any] = {"rich_markup_mode": None, "pretty_exceptions_enable": False}
"""With these arguments, Typer draws no boxes round help or errors."""

Paths = Annotated[
    list[Path],
    typer.Argument(metavar="PATH...", help="FHIR JSON or NDJSON (gzipped or not), HL7 v2, DICOM, or folders."),
]
PathsOrStored = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[PATH]...", help="Files or folders to read. Default: what the server has stored."),
]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A model's name, as `febris models list` shows it.")]
Site = Annotated[str | None, typer.Option(metavar="NAME", help="A site profile's name or path.")]
Port = Annotated[int | None, typer.Option(help="The port to listen on. Default: 8080.")]
Host = Annotated[
    str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1. Any other needs a token.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DemoModels = Annotated[
    bool, typer.Option("--demo-models", help="Also run demo-grade models, silently. They are not for patient care.")
]


def read_settings(**overrides: object) -> "Settings":
    """Load the settings. Each override that is not None is an option that was given, and replaces its setting."""
    from febris.catalogue import settings_from

    return settings_from(os.environ, **overrides)
