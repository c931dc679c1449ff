"""Renders the chart with real Helm, and holds manifests to Kubernetes' schemas."""

import json
import subprocess

import kubernetes_validate
import yaml

from tests.processes import ROOT, require

CHART = ROOT / "deploy/helm/weir"
EXAMPLES = ROOT / "deploy/helm/examples"
OLDEST, NEWEST = "1.29", "1.37"
IMAGES = {"image": {"repository": "weir"}, "engine": {"image": {"repository": "weir-cuda"}}}
OPERATORS = "monitoring.coreos.com/v1"


def helm(folder, command, *values, release="weir"):
    """Each of `values` is a file, YAML or data. Later ones win."""
    require("helm", "kubernetes-helm")
    words = ["helm", "template", release] if command == "template" else ["helm", "lint", "--strict"]
    for at, each in enumerate(values):
        if isinstance(each, str | dict):
            text, each = each if isinstance(each, str) else json.dumps(each), folder / f"values-{at}.yaml"
            each.write_text(text)
        words += ["--values", each]
    return subprocess.run([*words, CHART, "--kube-version", OLDEST], capture_output=True, text=True)


def render(folder, *values, **options):
    result = helm(folder, "template", IMAGES, *values, **options)
    assert result.returncode == 0, result.stderr
    return list(filter(None, yaml.safe_load_all(result.stdout)))


def find(manifests, kind, name):
    (found,) = (each for each in manifests if (each["kind"], each["metadata"]["name"]) == (kind, name))
    return found


def validate(manifests):
    """The Prometheus Operator's kinds are not Kubernetes' own, so of them only the metadata can be held to it."""
    assert manifests
    for manifest in manifests:
        if manifest["apiVersion"] == OPERATORS:
            manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": manifest["metadata"]}
        for version in (OLDEST, NEWEST):
            kubernetes_validate.validate(manifest, version, strict=True)
