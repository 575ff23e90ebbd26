"""A plugin, loaded with ``-p strict_skips``, that fails every skip not declared here."""

import os
import re

import pytest

# Patterns of the reasons that CI accepts.
DECLARED = [
    # Only the jobs on older dependencies lack these features.
    r"needs scikit-learn \d",
    # One of scikit-learn's own checks. The variable would change SciPy for all other tests.
    "SCIPY_ARRAY_API is not set",
]
if not os.environ.get("SKHULL_DATA"):  # The real data sets are not in the repository.
    DECLARED.append("in the folder that SKHULL_DATA names")
# In the jobs that have no torch, whatever fails for want of it is skipped.
NO_TORCH = os.environ.get("SKHULL_WITHOUT_TORCH") and "No module named 'torch'"
if NO_TORCH:
    DECLARED.append(NO_TORCH)


def _fail_undeclared_skip():
    report = yield
    if NO_TORCH and report.failed and NO_TORCH in report.longreprtext:
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, NO_TORCH)
    if report.skipped and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        if not any(re.search(pattern, reason) for pattern in DECLARED):
            report.outcome = "failed"
            report.longrepr = f"{reason}\nThis skip is not declared in tests/strict_skips.py."
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return (yield from _fail_undeclared_skip())


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return (yield from _fail_undeclared_skip())
