"""The sidecar's manifest, and the image run as it says."""

import re
import subprocess
import sys
import textwrap

import kubernetes_validate
import pytest
import yaml

from tests.deploy.containers import PodContainer, address, open_ports
from tests.deploy.manifests import find, validate
from tests.processes import ROOT

TEXT = (ROOT / "deploy/kubernetes/sidecar.yaml").read_text()
MANIFESTS = list(yaml.safe_load_all(TEXT))


def test_it_fits_the_schemas_and_a_misspelt_field_would_not():
    validate(MANIFESTS)
    with pytest.raises(kubernetes_validate.ValidationError, match="startUpProbe"):
        validate(list(yaml.safe_load_all(TEXT.replace("startupProbe", "startUpProbe"))))


def test_the_manual_has_the_same_lines_to_copy():
    lines = textwrap.dedent(re.search(r"# Copy from here.*?\n(.*?) *# To here", TEXT, re.DOTALL)[1])
    assert len(lines.splitlines()) <= 12
    assert lines in (ROOT / "docs/reference/deploy.md").read_text()


async def test_the_kubelet_reaches_its_probes_and_only_the_application_its_api(image, folder, rig):
    backend = await rig.backend()
    secrets, peers = {"weir": {"backend-key": "from-the-secret"}}, {"vllm:8000": address(backend)}
    sidecar = PodContainer(image, folder, MANIFESTS, find(MANIFESTS, "Deployment", "app"), secrets, peers)
    assert sidecar.spec in sidecar.pod["initContainers"]
    assert sidecar.spec["restartPolicy"] == "Always"
    assert open_ports(sidecar.config()) == sidecar.probed_ports() == {9090}
    with sidecar.started():
        assert sidecar.passes("livenessProbe")
        assert (await sidecar.chat(model="chat")).content == "Hello."
        assert backend.requests[0].headers["Authorization"] == "Bearer from-the-secret"
        assert '"chat"' in first_line_of_application(sidecar)


def first_line_of_application(sidecar):
    (app,) = sidecar.pod["containers"]
    env = {each["name"]: sidecar.moved(each["value"]) for each in app["env"]}
    command = [sys.executable, *app["command"][1:], *app["args"]]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        process.terminate()
    assert process.returncode == 0
    return line
