"""`svm-predict`."""

from collections.abc import Iterator

import numpy as np

from widemargin import voting
from widemargin.arrays import Floats, Matrix
from widemargin.cli.libsvm import estimates
from widemargin.cli.libsvm.flags import Settings
from widemargin.cli.libsvm.tally import Tally
from widemargin.formats.libsvm_data import read_blocks
from widemargin.formats.libsvm_model import REGRESSORS, LibsvmModel, read_model
from widemargin.runtime.files import check_outputs, replacing
from widemargin.runtime.threads import Team


def run(settings: Settings) -> None:
    data, model_path, output = settings.files
    check_outputs([output], [data, model_path])
    model, tally, notes = read_model(model_path), Tally(), []
    if settings.probability and not model.has_probabilities:
        raise ValueError(f"{model_path} does not support probability estimates: train with -b 1")
    if model.has_probabilities and not settings.probability:
        notes.append("Model supports probability estimates, but disabled in prediction.")
    elif model.laplace_scale is not None:
        notes.append(estimates.describe_laplace(model.laplace_scale, ""))
    with_shares = settings.probability and model.svm_type not in REGRESSORS

    with replacing(output) as temporary, temporary.open("w") as file, Team(None) as team:
        if with_shares:
            heading = (
                ["label normal outlier"] if model.labels is None else ["labels", *model.labels]
            )
            print(*heading, file=file)
        for rows in read_blocks(data):
            table = np.concatenate(list(_predict(model, rows.X, team, with_shares)))
            line = "%.17g" + " %g" * (table.shape[1] - 1) + "\n"
            file.write(line * len(table) % tuple(table.ravel().tolist()))
            tally.add(rows.labels, table[:, 0])

    if model.svm_type in REGRESSORS:
        notes.append(f"Mean squared error = {tally.mean_squared_error:g} (regression)")
        notes.append(
            f"Squared correlation coefficient = {tally.squared_correlation:g} (regression)"
        )
    else:
        counts = f"{tally.correct}/{tally.total}"
        notes.append(f"Accuracy = {tally.percent:g}% ({counts}) (classification)")
    if not settings.quiet:
        print(*notes, sep="\n")


def _predict(model: LibsvmModel, X: Matrix, team: Team, with_shares: bool) -> Iterator[Floats]:
    """For each batch, a column of predictions and then any probabilities."""
    labels, sigmoids = model.labels, model.model.sigmoids
    is_regression = model.svm_type in REGRESSORS
    for values in model.decisions(X, team, signs_only=not (with_shares or is_regression)):
        if labels is None:
            columns = [values[0] if is_regression else np.where(values[0] > 0, 1.0, -1.0)]
            if with_shares and model.density_marks is not None:
                inlier = estimates.inlier_probabilities(values[0], model.density_marks)
                columns += [inlier, 1 - inlier]
            yield np.column_stack(columns)
        elif with_shares and sigmoids is not None:
            shares = voting.class_probabilities(values, sigmoids, len(labels))
            yield np.column_stack([labels[shares.argmax(axis=1)], shares])
        else:
            yield labels[voting.winners(values, len(labels)), None].astype(float)
