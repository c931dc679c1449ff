"""Both commands at a tiny scale. They run side by side, since they mostly wait."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
import uvloop

from benchmarks.overhead.contenders import other_weir
from benchmarks.overhead.scenarios import SCENARIOS
from benchmarks.processes import ROOT, StartError
from benchmarks.stress.__main__ import PARTS, stress
from tests.processes import require

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmarks read /proc.")


def run(module, *options):
    command = [sys.executable, "-m", module, *map(str, options)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=200)


@pytest.fixture(scope="module")
def chart(tmp_path_factory):
    return tmp_path_factory.mktemp("overhead") / "chart.svg"


@pytest.fixture(scope="module")
def runs(chart):
    tiny = ["--contenders", "weir", "--rounds", 1, "--scale", 0.02, "--chart", chart]
    with ThreadPoolExecutor(len(PARTS) + 2) as pool:
        yield {
            "overhead": pool.submit(run, "benchmarks.overhead", *tiny),
            "stress": pool.submit(run, "benchmarks.stress", "--parts", "streams", "--scale", 0.002),
            **{part: pool.submit(uvloop.run, stress([part], 0.005, sidecar=True)) for part in PARTS},
        }


def test_overhead_has_a_figure_for_every_scenario(runs, chart):
    done = runs["overhead"].result()
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines()[2:]]
    titles = [scenario.title for scenario in SCENARIOS.values()]
    assert [title for title, _, _ in rows] == titles
    assert all(float(ratio.replace(",", "")) > 0 for _, ratio, _ in rows)
    assert {*titles, *(ratio for _, ratio, _ in rows)} <= set(ElementTree.parse(chart).getroot().itertext())


def test_another_install_is_not_given_this_checkouts_code(tmp_path):
    program, seen = tmp_path / "weir", tmp_path / "seen"
    program.write_text(f'#!/bin/sh\necho "[$PYTHONPATH]" > {seen}\n')
    program.chmod(0o755)
    with pytest.raises(StartError), other_weir(program).start("http://127.0.0.1:1"):
        pass
    assert seen.read_text() == "[]\n"


def test_stress_prints_its_checks(runs):
    done = runs["stress"].result()
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| 12 concurrent streams arrive intact | holds | 12 open at once, 12 intact;" in done.stdout


@pytest.mark.parametrize("part", PARTS)
def test_weir_passes_each_check_that_is_not_about_speed(runs, part):
    if part == "shared":
        require("redis-server", "redis-server")
    report = runs[part].result()
    assert len(report.checks) > 1
    assert all(check.timed for check in report.failed), report.markdown()
