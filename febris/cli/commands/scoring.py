"""Declares the commands that score patients."""

from pathlib import Path
from typing import Annotated

import typer

from febris.cli.commands.arguments import DemoModels, Host, Paths, Port, Site, read_settings


def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port for the pages. 0 takes any free port.")] = 0,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long, having told every story.")] = None,
    fetch: Annotated[bool, typer.Option(help="Try briefly to fetch the published UTI network.")] = True,
) -> None:
    """Run a simulated hospital and a stand-in EHR."""
    from febris.cli.demo import run

    run(read_settings(), port=port, seconds=seconds, fetch=fetch)


def examples(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Write them here.")] = Path("examples"),
) -> None:
    """Write the manual's example records, and a simulated export to practise going live on."""
    from febris.cli.examples import run

    run(folder)


def assess(
    paths: Paths,
    as_json: Annotated[bool, typer.Option("--json", help="Print one Bundle of RiskAssessments.")] = False,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="Assess as of this time. Default: each patient's last event.")
    ] = None,
    site: Site = None,
    demo_models: DemoModels = False,
    pictures: Annotated[Path | None, typer.Option(metavar="DIR", help="Save each scan's picture here.")] = None,
) -> None:
    """Assess the patients in files or folders, with no server."""
    from febris.cli.assess import run

    run(read_settings(site=site), paths, as_json=as_json, as_of=as_of, demo_models=demo_models, pictures=pictures)


def backtest(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write the report and episodes.csv here.")],
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]...", help="Files or folders to replay.")] = None,
    stored: Annotated[
        bool, typer.Option("--stored", help="Report on what a server has said, and not on files.")
    ] = False,
    lane: Annotated[
        str | None,
        typer.Option(metavar="silent|live", help="With --stored, which assessments to report on. Default: silent."),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of outcomes, with the columns patient and outcome.")
    ] = None,
    model: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Test only this model.")] = None,
    decide_after: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL=TIME", help="Move when a model's verdict is read, as in uti=6h."),
    ] = None,
    site: Site = None,
    demo_models: DemoModels = False,
) -> None:
    """Report what each model would have said at the time, and compare that with the outcomes."""
    from febris.cli.backtest import run

    run(
        read_settings(site=site),
        paths or [],
        out=out,
        stored=stored,
        lane=lane,
        labels=labels,
        models=model or [],
        decide_after=decide_after or [],
        demo_models=demo_models,
    )


def antibiogram(
    paths: Paths,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write the page, the plot and the table here.")],
    start: Annotated[
        str | None, typer.Option("--from", metavar="DATE", help="The period's first day. Default: each calendar year.")
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="DATE", help="The period's last day.")] = None,
    site: Site = None,
) -> None:
    """Write an antibiogram: the percent susceptible, by organism and drug."""
    from febris.cli.antibiogram import run

    run(read_settings(site=site), paths, out=out, start=start, end=end)


def serve(
    port: Port = None,
    host: Host = None,
    site: Site = None,
    demo_models: DemoModels = False,
) -> None:
    """Run a server on one machine, with every service in one process."""
    from febris.cli.serve import serve

    serve(read_settings(port=port, host=host, site=site), demo_models=demo_models)


def run(
    services: Annotated[
        list[str],
        typer.Argument(
            metavar="SERVICE...", help="ingest, scoring, scans, publish, or a model's service in `febris models list`."
        ),
    ],
    port: Port = None,
    host: Host = None,
    site: Site = None,
    demo_models: DemoModels = False,
) -> None:
    """Run some of the services of a cluster, on Kafka and Redis."""
    from febris.cli.serve import run_services

    names = [name.lower() for name in services]
    run_services(read_settings(port=port, host=host, site=site), names, demo_models=demo_models)


def deployment(out: Annotated[Path, typer.Option(metavar="DIR", help="Write into this new or empty folder.")]) -> None:
    """Write Kubernetes manifests, a Compose stack and dashboards for the installed models."""
    from febris.cli.deployment import run

    run(out)


def conformance() -> None:
    """Print Febris's code systems and RiskAssessment profile, as a transaction Bundle for a FHIR server."""
    from febris.cli.conformance import run

    run()
