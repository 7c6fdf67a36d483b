"""Writes `episodes.csv`, and the files with which Epic's seismometer opens it."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from febris.backtests.episodes import DERIVED, LABELS, Episode
from febris.pages.files import write_private
from febris.shared.chart.facts import identifier_in
from febris.shared.chart.time import iso
from febris.shared.modelling.model import Urgency
from febris.shared.spreadsheets import as_text_cell

TABLE = "episodes.csv"
COLUMNS = (
    *("model", "patient", "verdict", "probability", "outcome", "outcome_source", "outcome_known", "record_number"),
    *("episode", "encounter", "began", "decided", "urgency", "alerts", "first_alert", "age_years", "sex", "race"),
    *("unit", "reason", "why_unsure", "guards", "version", "grade"),
)
_DAYS_IN_A_YEAR = 365.25


def _time(instant: float | None) -> str | None:
    """Write a time in UTC with no zone, which spreadsheets and seismometer can read."""
    return None if instant is None else iso(instant).removesuffix("Z")


def _row(episode: Episode) -> dict[str, object]:
    identifier = identifier_in(episode.identifier or "")
    as_they_are = ("model", "patient", "verdict", "outcome_source", "episode", "encounter", "sex", "race", "unit")
    return {name: getattr(episode, name) for name in (*as_they_are, "reason", "version", "grade")} | {
        "probability": None if episode.probability is None else float(f"{episode.probability:.6g}"),
        "outcome": None if episode.outcome is None else int(episode.outcome),
        "outcome_known": _time(episode.outcome_known),
        "record_number": identifier[1] if identifier else None,
        "began": _time(episode.began),
        "decided": _time(episode.decided),
        "urgency": Urgency(episode.urgency).name.lower(),
        "alerts": len(episode.alerts),
        "first_alert": _time(episode.alerts[0][0] if episode.alerts else None),
        "age_years": None if episode.age_days is None else round(episode.age_days / _DAYS_IN_A_YEAR, 2),
        "why_unsure": "; ".join(episode.why_unsure),
        "guards": "; ".join(episode.dangers),
    }


def write_table(episodes: Iterable[Episode], out: Path) -> Path:
    """Write a row for each episode into the folder, for its owner alone, and return the file."""
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS)
    writer.writeheader()
    for row in map(_row, episodes):
        writer.writerow({name: as_text_cell(cell) if isinstance(cell, str) else cell for name, cell in row.items()})
    return write_private(out / TABLE, text.getvalue().encode())


def _usage(model: str, scored: Sequence[Episode]) -> dict[str, object]:
    """Describe the table to seismometer, which is shown one model's episodes with a probability and an outcome."""
    subgroups = [name for name in ("sex", "race", "unit", "verdict") if any(getattr(each, name) for each in scored)]
    ages = [18, 65] if all((each.age_days or 0.0) >= 17 * _DAYS_IN_A_YEAR for each in scored) else [1, 5]
    return {
        "entity_id": "patient",
        "context_id": "episode",
        "primary_output": "probability",
        "primary_target": "outcome",
        "predict_time": "decided",
        "cohorts": [{"source": "age_years", "splits": ages}, *({"source": name} for name in subgroups)],
        "events": [{"source": "outcome", "display_name": "outcome", "usage": "target"}],
        "load_time_filters": [
            {"source": "model", "action": "include", "values": [model]},
            {"source": "outcome_source", "action": "include", "values": [DERIVED, LABELS]},
            {"source": "probability", "action": "include", "range": {"min": 0}},
        ],
    }


def write_seismometer_folders(episodes: Sequence[Episode], out: Path) -> None:
    """Write `seismometer/MODEL` for each model that gave probabilities. Its YAML files are written as JSON."""
    scored = [each for each in episodes if each.probability is not None and each.outcome is not None]
    for model in {each.model for each in scored}:
        folder = out / "seismometer" / model
        folder.mkdir(parents=True, exist_ok=True)
        paths = {
            "usage_config": "usage_config.yml",
            "automation_config": "automation.yml",
            "prediction_definition": "dictionary.yml",
            "event_definition": "dictionary.yml",
            "data_dir": str(folder.resolve()),
            "info_dir": str(folder.resolve()),
        }
        documents = {
            "config.yml": {"other_info": paths | {"prediction_path": f"../../{TABLE}", "event_path": "events.csv"}},
            "usage_config.yml": {"data_usage": _usage(model, [each for each in scored if each.model == model])},
            "automation.yml": {},
            "dictionary.yml": {
                "predictions": [
                    {"name": "patient", "dtype": "string"},
                    {"name": "episode", "dtype": "string"},
                    {"name": "decided", "dtype": "datetime64[ns]"},
                    {"name": "probability", "dtype": "float"},
                ],
                "events": [{"name": "outcome", "dtype": "float"}],
            },
            "metadata.json": {"modelname": model, "thresholds": [0.5]},
        }
        for name, document in documents.items():
            (folder / name).write_text(json.dumps(document, indent=2), encoding="utf-8")
        (folder / "events.csv").write_text("patient,episode,Type,EventTime,Value\n", encoding="utf-8")
