"""Runs `febris train`, `febris evaluate` and `febris outreach`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from febris.api import training
from febris.api.session import Session
from febris.catalogue import spec_named
from febris.cli.commands.arguments import AsJson, ModelName, Site
from febris.cli.model_options import with_model_options
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.inference.stored import CARD_FILE
from febris.terminal import TerminalReporter, say, show_table

DataPaths = Annotated[
    list[Path], typer.Argument(metavar="PATH...", help="Tables (CSV, Excel, Parquet), a FHIR export, OMOP, or scans.")
]


def train(
    model: ModelName,
    paths: DataPaths,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write the model and its report here.")],
    site: Site = None,
    **options: Any,
) -> None:
    """Train a model, and print its summary."""
    trained = training.train(model, paths, out, site=site, reporter=TerminalReporter(), **options)
    where = f"Its version is {trained.version}. The model card is {trained.folder / CARD_FILE}."
    say("\n".join([*trained.summary, where]))


def _require_writable(rows: Path, inputs: Sequence[Path]) -> None:
    """Refuse a file for the rows that could not be written, or that would replace the data, before any work is done."""
    from febris.shared.training.predictions import require_table_suffix

    require_table_suffix(rows, "--rows")
    if not rows.parent.is_dir():
        raise FebrisError(f"--rows names a file in {rows.parent}, which is not a folder.")
    if rows.exists() and any(rows.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise FebrisError(f"--rows would overwrite {rows}, which is among the data. Name another file.")


def evaluate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `febris train` wrote.")],
    paths: DataPaths,
    site: Site = None,
    as_json: AsJson = False,
    rows: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each row's unguarded prediction, as .csv or .parquet.")
    ] = None,
    **options: Any,
) -> None:
    """Evaluate a model, print how it did, and write each row's prediction if that is asked for."""
    from febris.shared.training.predictions import write_table

    if rows:
        named_by_options = [Path(value) for value in options.values() if isinstance(value, str)]
        _require_writable(rows, [*paths, *named_by_options])
    evaluation = training.evaluate(folder, paths, site=site, reporter=TerminalReporter(), **options)
    if rows:
        write_table(evaluation.predictions, rows)
    if as_json:
        print(json.dumps(evaluation.metrics))
        return
    show_table(evaluation.headings, evaluation.summary_rows)
    for remark in evaluation.remarks:
        say(remark)


def command_named(name: str, help_text: str | None) -> Any:
    """Build `train` or `evaluate`, with the options of every model in the catalogue."""
    if name == "train":
        return with_model_options(train, help_text, evaluating=False)
    return with_model_options(evaluate, help_text, evaluating=True)


def outreach(
    settings: Settings, paths: list[Path], out: Path, *, model: Path | None, as_of: str | None, top: int | None
) -> None:
    """Write the ranked list of adults, by the model in a folder or else by the live one."""
    from febris.services.risk.features import TrainedIed
    from febris.services.risk.training.outreach import write_list
    from febris.services.risk.training_options import IedOptions

    session = Session(settings, TerminalReporter())
    job = training.training_job(session, spec_named("ied"), paths, IedOptions(), notes=[])
    folder = model or job.live_folder()
    say(write_list(job, TrainedIed.read(folder) if folder else None, out, as_of=as_of, top=top))
