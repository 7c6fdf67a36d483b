"""`febris train` and `febris evaluate`"""

import json
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from febris.terminal import say, show_table
from services.sbi import evaluation, report, training
from services.sbi.trained import Roles, Trained
from shared.errors import FebrisError
from shared.training.tables import column_name, read_tables


def _require_tables(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.is_dir() or "json" in path.name.lower().removesuffix(".gz").rpartition(".")[2]:
            raise FebrisError(f"{path} is not a table. Give CSV, Excel or Parquet files with a row for each admission.")


def train(
    model: str, paths: Sequence[Path], out: Path, dropped: Sequence[str], miss_cap: float, **named: str | None
) -> None:
    """`named` holds the column for each of the roles."""
    if model.lower() != "sbi":
        raise FebrisError(f'"{model}" cannot be trained. Choose from: sbi.')
    _require_tables(paths)
    columns = {role: column_name(name) for role, name in named.items() if name}
    if "label" not in columns:
        raise FebrisError("Name the column that says who had an infection, with --label.")
    roles, table = Roles(**columns), read_tables(paths, columns["label"])
    out.mkdir(parents=True, exist_ok=True)
    if roles.patient is None:
        say("With no --id, each row counts as another patient.", stderr=True)
    left_out = [column_name(name) for names in dropped for name in names.split(",")]
    outcome = training.train(table, roles, left_out, miss_cap / 100, lambda step: say(f"{step}...", stderr=True))
    report.write(outcome, out)
    for name, stratum in outcome.report["strata"].items():
        area = report.with_interval(stratum["held_out"], "auroc")
        say(f"{name}: {stratum['chosen']}, held-out AUROC {area}. {report.in_words(stratum)}")
    say(f"The model card is {out / 'report.html'}.")


def evaluate(folder: Path, paths: Sequence[Path], label: str | None, patient: str | None, *, as_json: bool) -> None:
    _require_tables(paths)
    trained = Trained.read(folder)
    roles = replace(
        trained.roles, label=column_name(label or trained.roles.label), patient=patient and column_name(patient)
    )
    found = evaluation.evaluate(trained, read_tables(paths, roles.label), roles)
    if as_json:
        print(json.dumps(found))
        return
    rows = (
        (
            name,
            r["rows"],
            r["cases"],
            report.with_interval(r, "auroc"),
            r["cleared"],
            r["missed"],
            report.with_interval(r, "npv"),
        )
        for name, r in found["strata"].items()
    )
    show_table(("Stratum", "Rows", "Infections", "AUROC", "Cleared", "Missed", "NPV"), rows)
    if uncertified := [name for name, each in found["strata"].items() if each["cut"] is None]:
        say(f"No cut is certified for: {', '.join(uncertified)}. Nobody there is cleared.")
