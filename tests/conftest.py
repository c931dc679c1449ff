"""Which tests are slow, and how skips are told. With WEIR_NO_SKIPS set, only a test that needs a GPU may skip."""

import os
from collections import Counter
from pathlib import Path

import pytest

from tests.fixtures import log, rig, stream  # noqa: F401

_HERE = Path(__file__).parent
# All the tests here start a process, install or open a browser. Elsewhere, such a test carries the mark itself.
_SLOW_PLACES = (
    "benchmarks",
    "deploy",
    "local_engine",
    "real",
    "gateway/commands/test_cli.py",
    "gateway/dashboard/browser",
    "gateway/fronts/test_clients.py",
    "gateway/server/test_stopping.py",
    "gateway/store/test_processes.py",
    "gateway/telemetry/test_otlp.py",
)
_REDIS = {"redis", "cluster", "own_redis"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        in_slow_place = item.path.relative_to(_HERE).as_posix().startswith(_SLOW_PLACES)
        store = item.callspec.params.get("store") if hasattr(item, "callspec") else None
        if in_slow_place or _REDIS.intersection([*item.fixturenames, str(store)]):
            item.add_marker(pytest.mark.slow)


def pytest_terminal_summary(terminalreporter):
    """One line for each thing that is missing, however many tests need it."""
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    if reasons:
        terminalreporter.section("skipped")
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count} skipped: {reason}")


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
