"""`widemargin evaluate`."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from widemargin.cli import printing, saved
from widemargin.formats.libsvm_data import stacked
from widemargin.kernels.given import take_rows
from widemargin.runtime.files import check_outputs
from widemargin.tables import reading, scoring, targets
from widemargin.tables.predicting import Predictor


def run(settings: Namespace) -> None:
    check_outputs([settings.report], [settings.model, settings.data])
    loaded = saved.load(settings.model)
    predictor = Predictor(loaded.svm, False, settings.threshold, settings.positive)
    task, labels, predictions, kept = loaded.task, [], [], []
    with reading.naming(settings.data):
        for part in loaded.read(settings, labelled=True):
            labels.append(part.target)
            predictions.append(predictor.columns(part.features)[0].to_numpy())
            if settings.report:
                kept.append(part.X)
        known, y = targets.read_target(pd.concat(labels), task, loaded.missing, loaded.classes)
        targets.require_common_labels(y, loaded.classes)
    recorded = getattr(loaded.model, "summary_", {})
    baseline = recorded.get("baseline", scoring.trivial_prediction(y, task))
    trial = scoring.Trial(y, np.concatenate(predictions)[known], baseline)
    if settings.report:
        from widemargin.views.report import report

        X = take_rows(_joined(kept), np.flatnonzero(known))
        rule = printing.describe_rule(predictor.rule())
        predicted = trial.predicted if rule else None
        report(loaded.model, X, y, settings.report, test=(X, y), predictions=predicted, rule=rule)
    summary = {
        "task": task,
        "rows": len(y),
        "rows_without_target": len(known) - len(y),
        "baseline": baseline,
        "scores": {"method": settings.data, **scoring.score([trial], task)},
        "warnings": loaded.warnings,
        "report": settings.report,
    }
    printing.show(summary | predictor.rule(), settings.json)


def _joined(parts: list[Any]) -> Any:
    if sp.issparse(parts[0]):
        return stacked(parts)
    return pd.concat(parts) if isinstance(parts[0], pd.DataFrame) else np.concatenate(parts)
