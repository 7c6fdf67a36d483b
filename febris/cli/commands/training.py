"""Declares the commands that work on whole cohorts."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from febris.cli.commands.arguments import Site, read_settings


class BuiltWhenChosen(TyperCommand):
    """This command only holds a place in `febris --help`. Its options come from the catalogue, which loads slowly."""

    def make_context(self, info_name: str | None, args: list[str], parent: Any = None, **extra: Any) -> Any:
        """Build the real command, and hand the arguments to that."""
        from febris.cli.train import command_named

        return command_named(str(self.name), help_text=self.help).make_context(info_name, args, parent, **extra)


def train() -> None:
    """Train a model on a hospital's own patients."""


def evaluate() -> None:
    """Test a trained model on other patients."""


def outreach(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="An OMOP extract or a FHIR export.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Write the list to this .csv or .parquet file.")],
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A trained model's folder. Default: the live one.")
    ] = None,
    as_of: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Rank as of this day. Default: the data's last day, or today if earlier."),
    ] = None,
    top: Annotated[int | None, typer.Option(min=1, help="List only this many adults.")] = None,
    site: Site = None,
) -> None:
    """Rank adults by their risk of invasive Escherichia coli disease."""
    from febris.cli.train import outreach

    outreach(read_settings(site=site), paths, out, model=model, as_of=as_of, top=top)


def phantoms(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Write the scans and records here.")],
    count: Annotated[int, typer.Option(min=1, max=100_000, help="The number of children.")] = 180,
    seed: Annotated[int, typer.Option(min=0, help="The random seed of the first child.")] = 0,
) -> None:
    """Simulate DMSA scans, with records and outcomes."""
    from febris.cli.phantoms import run

    run(folder, count, seed)
