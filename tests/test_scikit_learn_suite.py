"""The SVM tests that ship with scikit-learn, run on our estimators.

Each that fails is listed here with its reason, which docs/differences.md explains to users.
"""

import re
import subprocess
import sys
from pathlib import Path

PRIVATE = "It sets a private attribute."
WORDING = "Our message is our own, and names the cause."
NEGATIVE = "A negative weight is an error."
BLOCKS = "Its kernel function is wrong for blocks of rows, which is how we call it."
KEPT = "Probabilities are not deprecated."

EXPECTED_FAILURES = {
    "test_tweak_params": PRIVATE,
    "test_svc_raises_error_internal_representation": PRIVATE,
    "test_timeout": WORDING,
    "test_libsvm_convergence_warnings": WORDING,
    "test_svc_nonfinite_params": WORDING,
    "test_negative_sample_weights_mask_all_samples": WORDING,
    "test_negative_weights_svc_leave_just_one_label": NEGATIVE,
    "test_negative_weights_svc_leave_two_labels": NEGATIVE,
    "test_negative_weight_equal_coeffs": NEGATIVE,
    "test_svr_errors": BLOCKS,
    "test_custom_kernel_not_array_input": BLOCKS,
    "test_probability_raises_futurewarning": KEPT,
    "test_svc_nusvc_probA_probB_deprecated": KEPT,
    "test_bad_input": "A model trained on dense rows accepts sparse ones.",
    "test_linearsvc_parameters": "Every value of `dual` is accepted.",
    "test_linear_svm_convergence_warnings": "Two iterations reach its optimum.",
    "test_svc_ovr_tie_breaking": "A value of exactly 0 votes alike in both methods.",
}


def test_only_the_known_differences_fail(tmp_path):
    (tmp_path / "pytest.ini").touch()
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-c",
        tmp_path / "pytest.ini",
        "-q",
        "--tb=no",
        "-rA",
    ]
    command += ["-p", "tests.swap_in_widemargin", "--pyargs", "sklearn.svm.tests"]
    output = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=500
    ).stdout
    failed = set(re.findall(r"^(?:FAILED|ERROR) .*?::(\w+)", output, re.MULTILINE))
    assert output.count("\nPASSED") > 150
    assert "test_tweak_params" in failed  # So the tests did meet our classes.
    assert failed <= set(EXPECTED_FAILURES)
