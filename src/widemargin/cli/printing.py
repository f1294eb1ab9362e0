"""Summaries as text for a person, or as JSON for a script."""

import json
import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from widemargin.formats.text import counted
from widemargin.tables.kinds import CATEGORIES, LEFT_OUT, NUMBERS
from widemargin.views.document import Table

_METRICS = {"balanced_accuracy": "balanced accuracy", "r2": "R²", "rmse": "RMSE", "mae": "MAE"}
_REPEATS = {
    "copies_kept_together": "Repeated rows: {:,}. Identical rows were held out together.",
    "copies_left_out": "Copies of training rows: {:,}. They were left out of the scores.",
    "also_in_training": "Rows identical to a training row: {:,}. The scores hold for new rows "
    "that repeat old ones as often.",
}
_OF_KERNEL = {
    "linear": (),
    "precomputed": (),
    "poly": ("gamma", "degree", "coef0"),
    "sigmoid": ("gamma", "coef0"),
}
_MOST_NAMES, _MARGIN = 30, 12


def describe_model(model: Any) -> dict[str, Any]:
    """What `train` decided, if it made the model, and the SVM's own facts."""
    svm = getattr(model, "svm", model)
    svm = getattr(svm, "best_estimator_", svm)
    facts = {"kind": type(svm).__name__, "features": svm.n_features_in_}
    if hasattr(svm, "support_"):
        facts["support_vectors"] = len(svm.support_)
    summary = getattr(model, "summary_", {})
    facts["parameters"] = parameters = _parameters(svm)
    if unit := summary.get("target_unit"):  # Show them as -C and --epsilon take them.
        parameters |= {name: parameters[name] / unit for name in ("C", "epsilon")}
    if hasattr(svm, "classes_"):
        facts |= {"classes": svm.classes_, "probabilities": hasattr(svm, "predict_proba")}
    if hasattr(svm, "certificate_"):
        facts["status"] = svm.certificate_.status
    return {**summary, "svm": facts}


def _parameters(svm: Any) -> dict[str, Any]:
    """Those that shape the model, with the number that gamma came to."""
    given = svm.get_params() | {"gamma": getattr(svm, "_gamma", None)}
    of_kernel = _OF_KERNEL.get(given.get("kernel", "linear"), ("gamma",))
    shown = "kernel", "C", "nu", *of_kernel, "epsilon", "penalty", "loss"
    return {name: given[name] for name in shown if name in given}


def describe_rule(it: dict[str, Any]) -> str | None:
    if "threshold" not in it:
        return None
    return f"{_text(it['positive'])} when its probability is at least {it['threshold']:g}"


def show(summary: dict[str, Any], as_json: bool) -> None:
    summary = _plain(summary)
    print(json.dumps(summary, indent=2) if as_json else "\n".join(_lines(summary)))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return str(value) if str(value).isprintable() else repr(value)


def _listed(names: list[Any]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(_text, names[:_MOST_NAMES])) + more


def _entry(title: str, text: str) -> str:
    return textwrap.fill(
        text,
        100,
        initial_indent=title.ljust(_MARGIN),
        subsequent_indent=" " * _MARGIN,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _lines(it: dict[str, Any]) -> Iterator[str]:
    if "read_as" in it:
        yield _entry("Read", ", ".join(it["read_as"]))
    if "rows" in it:
        dropped = it.get("rows_without_target")
        remark = f", after dropping {dropped:,} without a target" if dropped else ""
        yield _entry("Rows", f"{it['rows']:,}{remark}")
    if markers := it.get("missing_labels"):
        yield _entry("", f"{_listed(markers)} counted as no target; --not-missing keeps a label")
    if "task_reason" in it:
        yield _entry("Target", f"{_text(it['target'])}: {it['task']} ({it['task_reason']})")
        if it["target_unit"]:
            yield _entry("", f"scaled by its deviation, {_text(it['target_unit'])}, and restored")
        yield from _column_lines(it)
    if rule := describe_rule(it):
        yield _entry("Predicted", rule)
    if it.get("class_weight"):
        yield _entry("Weights", f"{it['class_weight']}, by class")
    if svm := it.get("svm"):
        yield from _svm_lines(svm, it.get("tuned", False))
    if it.get("scores"):
        yield from _score_lines(it["scores"], it.get("baseline"), it["task"])
    if written := [it[key] for key in ("output", "report") if it.get(key)]:
        yield "\n" + _entry("Wrote", ", ".join(written))
    elif "output" in it:
        yield "\nNo model was saved: add -o MODEL to keep it."


def _column_lines(it: dict[str, Any]) -> Iterator[str]:
    treatments = {
        NUMBERS: "scaled; gaps take the median" if it["scaled"] else "gaps take the median",
        CATEGORIES: "one-hot",
        LEFT_OUT: "",
    }
    if not it["columns"]:
        yield _entry("Numbers", "kept sparse" + (", and scaled" if it["scaled"] else ""))
    for kind, treatment in treatments.items():
        by_reason: dict[str, list[str]] = {}
        for column in it["columns"]:
            if column["kind"] == kind:
                by_reason.setdefault(column["reason"], []).append(column["name"])
        for place, (reason, names) in enumerate(by_reason.items()):
            remark = "; ".join(filter(None, [reason, treatment]))
            yield _entry("" if place else kind.capitalize(), f"{_listed(names)} ({remark})")


def _svm_lines(svm: dict[str, Any], is_tuned: bool) -> Iterator[str]:
    parameters = ", ".join(f"{name}={_text(value)}" for name, value in svm["parameters"].items())
    yield _entry("Model", f"{svm['kind']}({parameters})" + (", tuned" if is_tuned else ""))
    facts = [f"{svm['features']:,} features"]
    facts += [f"{svm['support_vectors']:,} support vectors"] if "support_vectors" in svm else []
    yield _entry("", ", ".join(facts + ([svm["status"]] if "status" in svm else [])))
    if "classes" in svm:
        remark = " (with probabilities)" if svm["probabilities"] else ""
        yield _entry("Classes", _listed(svm["classes"]) + remark)


def _score_lines(scores: dict[str, Any], baseline: Any, task: str) -> Iterator[str]:
    yield f"\nScores on {counted(scores['rows'], 'row')}, from {scores['method']}"
    for key, text in _REPEATS.items():
        if scores.get(key):
            yield textwrap.fill(text.format(scores[key]), 100)

    def figure(value: float | None, name: str = "") -> str:
        if value is None:
            return "-"
        return _text(value) if name in ("rmse", "mae") else f"{value:z.3f}"

    trivial = f"always {_text(baseline)}" + (", the mean" if task == "regression" else "")
    table = [["", "model", f"baseline ({trivial})"]]
    for name, it in scores["metrics"].items():
        spread = "" if it["spread"] is None else f" ± {figure(it['spread'], name)}"
        cells = figure(it["value"], name) + spread, figure(it["baseline"], name)
        table.append([_METRICS.get(name, name), *cells])
    yield _aligned(table)
    if "classes" in scores:
        yield ""
        rows = [
            [_text(it["label"]), f"{it['rows']:,}", figure(it["recall"]), figure(it["precision"])]
            for it in scores["classes"]
        ]
        yield _aligned([["class", "rows", "recall", "precision"], *rows])


def _aligned(table: list[list[str]]) -> str:
    return Table(table[0], table[1:], left=range(len(table[0]))).text()
