"""Declares `febris query`, and the commands under `febris models`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from febris.cli.commands.arguments import AsJson, DemoModels, ModelName, read_settings


def query(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The model to ask, which must be uti.")],
    evidence: Annotated[
        list[str] | None, typer.Argument(metavar="[NODE=STATE]...", help="What is known, as in Urin_Nitrite=Detected.")
    ] = None,
    as_json: AsJson = False,
    demo_models: DemoModels = False,
    next_test: Annotated[bool, typer.Option("--next", help="Rank the tests that are not yet done.")] = False,
) -> None:
    """Print the UTI network's probabilities for some findings, with no patient and no guards."""
    from febris.cli import models

    models.query(read_settings(), model, evidence or [], as_json=as_json, demo_models=demo_models, next_test=next_test)


def list_models() -> None:
    """List every model's versions and how each is used, with a rule-out's progress towards its cuts."""
    from febris.cli import models

    models.list_models(read_settings())


def add(
    model: ModelName,
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A folder that `febris train` wrote, or for uti a BIF file.")
    ],
) -> None:
    """Install a version of a model."""
    from febris.cli import models

    models.add(read_settings(), model, path)


def fetch(model: ModelName) -> None:
    """Download and install the published version."""
    from febris.cli import models

    models.fetch(read_settings(), model)


def promote(
    model: ModelName,
    version: Annotated[
        str | None, typer.Argument(metavar="[VERSION]", help="The version to promote. Default: the silent one.")
    ] = None,
) -> None:
    """Make the silent version live, and put any cut that it has earned into force."""
    from febris.cli import models

    models.promote(read_settings(), model, version)


def rollback(model: ModelName) -> None:
    """Return to the version that was live before."""
    from febris.cli import models

    models.roll_back(read_settings(), model)


def mode(
    model: ModelName,
    mode: Annotated[
        Literal["off", "silent", "live"],
        typer.Argument(metavar="off|silent|live", case_sensitive=False, help="The new mode."),
    ],
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="LOCATION", help="A unit: its Location's id, identifier, name or HL7 v2 point of care."),
    ] = None,
) -> None:
    """Switch a model off, to silent or to live, everywhere or for some units."""
    from febris.cli import modes
    from febris.shared.modelling.modes import Mode

    modes.set_mode(read_settings(), model, Mode(mode), at or [])
