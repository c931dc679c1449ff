"""The GitHub Actions workflow."""

import subprocess

import yaml

from tests.processes import ROOT, require

WORKFLOW = ROOT / ".github/workflows/ci.yml"


def test_it_passes_actionlint_and_ends_by_running_every_check():
    require("actionlint", "actionlint")
    result = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    (job,) = yaml.safe_load(WORKFLOW.read_text())["jobs"].values()
    assert job["steps"][-1] == {"run": ".ci/run"}
