"""Trains and evaluates the DMSA network, with the paper's validation and its Table 2, on a hospital's own children."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace
from scipy import stats
from sklearn.model_selection import StratifiedKFold

from febris.services.imaging.input_table import NETWORK_LOG_ODDS
from febris.services.imaging.model import CUT_PERCENT
from febris.services.imaging.network import DEMO_FOLDER, WEIGHTS_FILE, Network, TrainedDmsa
from febris.services.imaging.training.cohort import CORTICAL_DEFECT, Comparator, ScanCohort, read_cohort
from febris.services.imaging.training.prediction import by_the_network
from febris.services.imaging.training_options import DmsaOptions
from febris.shared.errors import FebrisError
from febris.shared.inference.arrays import Array, Flags
from febris.shared.training.card import estimated, model_card, with_interval
from febris.shared.training.figures import fixed_decision_figure, roc_figure
from febris.shared.training.job import Evaluation, Json, Trainer, TrainingJob, TrainingOutput
from febris.shared.training.metrics import auroc_if_possible, proportion
from febris.shared.training.overlap import overlap, sketch_of
from febris.shared.training.predictions import with_outcomes

FOLDS = 3
FEWEST_CASES = 15
"""It takes this many children with a recurrence, and as many without."""

_COMPARED = ("sensitivity", "specificity", "accuracy")


def mcnemar(right: Flags, other_right: Flags) -> float:
    """Return the exact, two-sided p-value of McNemar's test that two predictors are right equally often."""
    differing = int((right != other_right).sum())
    return float(stats.binomtest(int((right & ~other_right).sum()), differing).pvalue) if differing else 1.0


def _accuracy_of(is_flagged: Flags, labels: Flags, network_flags: Flags | None) -> Json:
    """Report one predictor's accuracy, with p-values against the network's flags where those are given."""
    is_right = is_flagged == labels
    report: Json = {"patients": len(labels)}
    denominators = {
        "sensitivity": labels,
        "specificity": ~labels,
        "accuracy": np.ones_like(labels),
        "ppv": is_flagged,
        "npv": ~is_flagged,
    }
    for name, rows in denominators.items():
        report |= estimated(name, proportion(int(is_right[rows].sum()), int(rows.sum())))
        if name in _COMPARED:
            report[f"{name}_p"] = None
            if network_flags is not None:
                report[f"{name}_p"] = mcnemar(is_right[rows], (network_flags == labels)[rows])
    sensitivity, specificity = report["sensitivity"] or 0.0, report["specificity"] or 0.0
    report["plr"] = sensitivity / (1 - specificity) if specificity < 1 else None
    report["nlr"] = (1 - sensitivity) / specificity if specificity else None
    return report


def _comparison(cohort: ScanCohort, log_odds: Array) -> Json:
    """Compare the network with split function, and with the other predictors that the table has."""
    network_flags, labels = log_odds >= 0, cohort.labels
    split = Comparator(np.ones_like(labels), cohort.weaker_percent < CUT_PERCENT)
    comparators = cohort.comparators | {f"split function under {CUT_PERCENT}%": split}
    predictors = {
        name: _accuracy_of(each.is_flagged, labels[each.is_known], network_flags[each.is_known])
        for name, each in comparators.items()
    }
    if CORTICAL_DEFECT in predictors:
        predictors[CORTICAL_DEFECT]["found_by_febris"] = int(cohort.defects_from_febris.sum())
    predictors["network"] = _accuracy_of(network_flags, labels, None)
    return (
        {"model": "dmsa", "patients": len(labels), "cases": int(labels.sum()), "predictors": predictors}
        | estimated("auroc", auroc_if_possible(labels, log_odds))
        | estimated("split_function_auroc", auroc_if_possible(labels, -cohort.weaker_percent))
    )


def _validated(cohort: ScanCohort, log_odds: Array) -> TrainedDmsa:
    """Return the record of how the network did in its folds, with a sketch of the children whom it learnt from."""
    statistics = cohort.image_statistics()
    trained = TrainedDmsa.validated(log_odds, cohort.labels, simulated=cohort.simulated)
    return replace(trained, sketch=sketch_of(statistics, statistics.columns, ids=None))


def _decision_figure(report: Json, labels: Flags) -> str:
    """Draw the net benefit of acting on the flag of each predictor that is known for every child."""
    accuracies = {
        name.capitalize(): (each["sensitivity"], each["specificity"])
        for name, each in report["predictors"].items()
        if each["patients"] == len(labels)
    }
    return fixed_decision_figure(labels, accuracies, highest_threshold=0.6)


def _train(job: TrainingJob[DmsaOptions]) -> TrainingOutput:
    if find_spec("torch") is None:
        raise FebrisError(
            "Training the network needs torch, which the `imaging` extra and `make install-imaging` bring."
        )
    cohort = read_cohort(job)
    labels, cases = cohort.labels, int(cohort.labels.sum())
    if min(cases, len(labels) - cases) < FEWEST_CASES:
        raise FebrisError(
            f"Too few cases: {cases} with a recurrence and {len(labels) - cases} without. It takes {FEWEST_CASES} each."
        )
    from febris.services.imaging import learning  # This imports torch, which evaluating does not need.

    log_odds = np.empty(len(labels))
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(labels, labels)
    for number, (known, unknown) in enumerate(folds, 1):
        job.say(f"Fold {number} of {FOLDS}...")
        network = learning.fitted(cohort.crops[known], labels[known], start=DEMO_FOLDER)
        log_odds[unknown] = learning.log_odds(network, cohort.crops[unknown])
    trained = _validated(cohort, log_odds)

    report = _comparison(cohort, log_odds) | {
        "period": cohort.period,
        "flow": cohort.flow,
        "simulated": cohort.simulated,
    }
    figure = roc_figure(labels, {"Network": log_odds, "Split function": -cohort.weaker_percent})
    of_network, of_split = with_interval(report, "auroc"), with_interval(report, "split_function_auroc")
    summary = [f"AUROC {of_network}, against {of_split} for split function."]
    if cohort.simulated:
        summary.append("It learnt from phantoms, so it is demo-grade.")
    return TrainingOutput(
        model=trained,
        report=report,
        card=model_card(
            Path(__file__).with_name("report.html"), report, figure=figure, decision=_decision_figure(report, labels)
        ),
        summary=summary,
        files={WEIGHTS_FILE: learning.weights_of(learning.fitted(cohort.crops, labels, start=DEMO_FOLDER))},
    )


def _evaluate(folder: Path, job: TrainingJob[DmsaOptions]) -> Evaluation:
    trained, network, cohort = TrainedDmsa.read(folder), Network(folder), read_cohort(job)
    log_odds = np.array([network.answer(crop).log_odds for crop in cohort.crops])
    metrics = _comparison(cohort, log_odds) | overlap(trained.sketch, cohort.image_statistics(), None, cohort.labels)
    predictions = by_the_network(trained, log_odds).with_columns(pl.Series(NETWORK_LOG_ODDS, log_odds))
    return Evaluation(
        metrics=metrics,
        predictions=with_outcomes(predictions, cohort.table, cohort.labels.tolist()),
        headings=("Predictor", *map(str.capitalize, _COMPARED)),
        summary_rows=[
            (name, *(with_interval(accuracy, measure) for measure in _COMPARED))
            for name, accuracy in metrics["predictors"].items()
        ],
        remarks=[f"AUROC {with_interval(metrics, 'auroc')}."],
    )


TRAINER = Trainer(_train, _evaluate)
