"""With WEIR_NO_SKIPS set, a skip is a failure, unless the test needs a GPU."""

import os

import pytest

from tests.fixtures import log, rig, stream  # noqa: F401


def _forbid_skip(report):
    if report.skipped and os.environ.get("WEIR_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"This may not be skipped here. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else _forbid_skip(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
