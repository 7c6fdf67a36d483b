"""Assembles the `febris` command from the modules beside this one, which declare each command's arguments and help.

A command imports the code that does its work only when it runs, so that `febris --help` is instant.
"""

from typing import Annotated

import typer

from febris.cli.commands import feed, models, scoring, storage, training
from febris.cli.commands.arguments import PLAIN_STYLE

app = typer.Typer(
    add_completion=False, no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]}, **PLAIN_STYLE
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"febris {version('febris')}")
        raise typer.Exit


@app.callback()
def febris(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Infection risk assessments, kept current from a hospital's FHIR feed."""


app.command()(scoring.demo)
app.command()(scoring.examples)
app.command()(scoring.assess)
app.command()(scoring.backtest)
app.command()(scoring.antibiogram)
app.command()(scoring.serve)
app.command()(scoring.run)
app.command()(scoring.deployment)
app.command()(scoring.conformance)
app.command()(feed.load)
app.command()(feed.pull)
app.command()(feed.subscriptions)
app.command()(feed.replay)
app.command()(feed.check)
app.command()(feed.unmapped)
app.command("map")(feed.map_codes)
app.command()(feed.vocabulary)
app.command()(feed.audit)
app.command()(feed.rejected)
app.command()(storage.backup)
app.command()(storage.restore)
app.command()(storage.gaps)
app.command()(storage.erase)
app.command()(models.query)
app.command(cls=training.BuiltWhenChosen)(training.train)
app.command(cls=training.BuiltWhenChosen)(training.evaluate)
app.command()(training.outreach)
app.command()(training.phantoms)

models_app = typer.Typer(help="Install and choose model versions.", no_args_is_help=True, **PLAIN_STYLE)
models_app.command("list")(models.list_models)
models_app.command()(models.add)
models_app.command()(models.fetch)
models_app.command()(models.promote)
models_app.command()(models.rollback)
models_app.command()(models.mode)
app.add_typer(models_app, name="models")
