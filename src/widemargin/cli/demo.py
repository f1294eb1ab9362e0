"""Train on scikit-learn's handwritten digits; print how it went, and write a report."""

import textwrap
import time
from argparse import Namespace
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from widemargin.estimators.classifiers import SVC
from widemargin.runtime.files import check_writable
from widemargin.views.report import report


def run(settings: Namespace) -> None:
    check_writable(path := settings.output)
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    print(f"Handwritten digits: {len(X_train):,} training images of 8 x 8 pixels, 10 classes")

    model = SVC(C=10).fit(X_train, y_train)  # The first fit compiles, or loads compiled code.
    start = time.perf_counter()
    model.fit(X_train, y_train)
    seconds = time.perf_counter() - start

    print(f"Model:    {model!r}, with {len(model.support_):,} support vectors")
    print(f"Time:     {1000 * seconds:.1f} ms to fit, once compiled")
    print(f"Accuracy: {model.score(X_test, y_test):.1%} on {len(X_test):,} held-out images")
    print("Certificate:")
    print(textwrap.indent(str(model.certificate_), "  "))

    report(model, X_train, y_train, path, test=(X_test, y_test), title="Handwritten digits")
    print(f"Report:   {Path(path).resolve().as_uri()}")
