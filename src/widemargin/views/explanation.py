"""The worked solution of a fitted model."""

from numbers import Integral
from typing import Any

from widemargin.estimators.descent import GradientDescentSVC
from widemargin.views.functions import Function
from widemargin.views.subject import Subject
from widemargin.views.worked.digits import Writer
from widemargin.views.worked.dual import DualExplanation
from widemargin.views.worked.steps import DescentExplanation


def explain(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    pair: Any = None,
    sample_weight: Any = None,
    digits: int = 4,
) -> DualExplanation | DescentExplanation:
    """Work through a model's solution, as text, as notebook HTML and as attributes.

    A small problem is solved again to full precision, so that every digit shown is right. The
    model itself is left as it was.

    Parameters
    ----------
    model : fitted estimator
        It may be inside a pipeline or a search.
    X, y : array-like, sparse matrix or data frame
        The training rows and their targets, in their training order.
    pair : pair of classes, default=None
        Which function of a multiclass model to explain, if not the first.
    sample_weight : array-like, default=None
        The weights that the fit was given.
    digits : int, default=4
        The most significant digits to print.

    Returns
    -------
    explanation : DualExplanation, or for GradientDescentSVC a DescentExplanation
    """
    if not (isinstance(digits, Integral) and 1 <= digits <= 15):
        raise ValueError(f"digits must be a whole number from 1 to 15, but it is {digits!r}.")
    function = Function(Subject(model, X, y), pair)
    svm = function.svm
    if function.subject.is_imported:
        raise ValueError(
            "A model from a LIBSVM file has no record of its C or its training rows. Fit "
            f"{type(svm).__name__} on X and y with the same settings and explain that, or use "
            "plot.boundary, plot.margins or report, which take this model."
        )
    if function.subject.is_regressor and function.tube() is None:
        raise ValueError("This NuSVR was saved without its epsilon_. Fit it again to explain it.")
    if isinstance(svm, GradientDescentSVC):
        return DescentExplanation(function, Writer(digits))
    if getattr(svm, "penalty", "l2") != "l2" or getattr(svm, "multi_class", "ovr") != "ovr":
        raise ValueError(
            "explain works through the dual in which w is a sum of support vectors, and LinearSVC "
            "solves that only with penalty='l2' and multi_class='ovr'. Fit it with those and "
            "explain that, or use plot.boundary, plot.margins or report, which take this model."
        )
    return DualExplanation(function, sample_weight, Writer(digits))
