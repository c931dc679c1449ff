"""What several workers write and export, each for itself."""

import json
import subprocess
import sys

import pytest

from gateway.telemetry.export import Export

WRITER = """
import sys, structlog
from gateway import logs
logs.configure(sys.stdout, shared=True)
for number in range(3000):
    structlog.get_logger().info("line", number=number, text="x" * 300)
"""


@pytest.mark.slow
def test_lines_of_several_processes_in_one_pipe_stay_whole():
    three = 'for _ in 1 2 3; do "$0" -c "$1" & done; wait'
    output = subprocess.check_output(["sh", "-c", three, sys.executable, WRITER])
    assert len([json.loads(line) for line in output.splitlines()]) > 3000


async def test_each_worker_exports_as_an_instance_of_its_own(monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.instance.id=pod")
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "console")
    exports = [Export([], worker) for worker in (0, 1, 2)]
    instances = [each._providers[0].resource.attributes["service.instance.id"] for each in exports]
    for each in exports:
        await each.close()
    assert instances == ["pod", "pod-1", "pod-2"]
