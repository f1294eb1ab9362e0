"""`svm-train`."""

import itertools
import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from widemargin.cli.libsvm import estimates
from widemargin.cli.libsvm.flags import Settings
from widemargin.cli.libsvm.problem import Problem
from widemargin.cli.libsvm.tally import Tally
from widemargin.estimators import diagnosis
from widemargin.formats.libsvm_model import REGRESSORS, LibsvmModel, write_model
from widemargin.runtime.files import check_outputs
from widemargin.runtime.threads import Team
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.solution import ScaleError
from widemargin.training.progress import Progress
from widemargin.training.trainer import Fitted


def run(settings: Settings) -> None:
    data, *given = settings.files
    output = given[0] if given else f"{Path(data).name}.model"
    check_outputs([] if settings.folds else [output], [data])
    problem = Problem(data, settings)
    try:
        with Team(None) as team:
            if settings.folds:
                _cross_validate(problem, team)
            else:
                write_model(_train(problem, team), output)
    except ScaleError as error:
        raise ValueError(f"{error} Scale the data with svm-scale, or lower -g, -d or -c.") from None


def _cross_validate(problem: Problem, team: Team) -> None:
    tally = Tally()
    tally.add(problem.rows.labels, problem.held_out(problem.settings.folds, team))
    if problem.svm_type in REGRESSORS:
        print(f"Cross Validation Mean squared error = {tally.mean_squared_error:g}")
        print(f"Cross Validation Squared correlation coefficient = {tally.squared_correlation:g}")
    else:
        print(f"Cross Validation Accuracy = {tally.percent:g}%")


def _train(problem: Problem, team: Team) -> LibsvmModel:
    settings = problem.settings
    with Progress("svm-train", visible=sys.stderr.isatty() and not settings.quiet) as progress:
        fitted = problem.train(team, progress)
    if solved := [it for it in fitted.certificates if it]:
        for certificate in solved:
            diagnosis.reject_noise(certificate, fitted.size_of_values)
        if (worst := max(solved, key=Certificate.rank)).status != "optimal":
            warnings.warn(diagnosis.shortfall(worst, ""), stacklevel=1)
    else:
        warnings.warn("training data in only one class", stacklevel=1)
    model = LibsvmModel(problem.svm_type, fitted.model, problem.labels)
    if settings.probability:
        model = _with_probabilities(model, problem, team)
    if not settings.quiet:
        print(*_report(problem, fitted, model), sep="\n")
    return model


def _with_probabilities(model: LibsvmModel, problem: Problem, team: Team) -> LibsvmModel:
    if problem.svm_type in REGRESSORS:
        errors = problem.targets - problem.held_out(5, team)
        return replace(model, laplace_scale=estimates.laplace_scale(errors))
    if problem.svm_type == "one_class":
        values = np.concatenate([batch[0] for batch in model.decisions(problem.rows.X, team)])
        if (marks := estimates.density_marks(values)) is None:
            message = "too few rows on one side of the frontier for probabilities"
            warnings.warn(message, stacklevel=1)
        return replace(model, density_marks=marks)
    return model


def _report(problem: Problem, fitted: Fitted, model: LibsvmModel) -> Iterator[str]:
    """The lines that LIBSVM prints, for each decision function."""
    settings, n_functions = problem.settings, len(fitted.certificates)
    _, function, value = fitted.model.entries()
    totals = np.bincount(function, np.abs(value), n_functions)
    n_support, counts = np.bincount(function, minlength=n_functions), np.bincount(problem.classes)
    factors = np.bincount(problem.classes, problem.weights) / counts
    groups = [(0,)] if problem.labels is None else itertools.combinations(range(len(counts)), 2)
    if model.laplace_scale is not None:
        yield estimates.describe_laplace(model.laplace_scale, " ")
    for index, group in enumerate(map(list, groups)):
        if (certificate := fitted.certificates[index]) is None:
            continue
        objective, mean = 0.0 - certificate.dual_objective, totals[index] / counts[group].sum()
        yield f"*\noptimization finished, #iter = {certificate.n_steps}"
        if problem.svm_type == "nu_svc":
            objective *= (mean / settings.nu) ** 2
            yield f"C = {mean / settings.nu:f}"
        elif problem.svm_type == "nu_svr":
            yield f"epsilon = {fitted.epsilon:f}"
        elif problem.svm_type != "one_class" and not np.ptp(factors[group]):
            yield f"nu = {mean / (settings.cost * factors[group[0]]):f}"
        yield f"obj = {objective:f}, rho = {0.0 - fitted.model.intercepts[index]:f}"
        yield f"nSV = {n_support[index]}, nBSV = {certificate.n_bounded}"
    if problem.labels is not None:
        yield f"Total nSV = {len(fitted.support)}"
