"""What real Helm makes of the chart."""

import json

import pytest
import yaml

from tests.deploy.manifests import CHART, EXAMPLES, IMAGES, find, helm, render, validate

LEAST = {"config": {"allow_anonymous": True, "backends": {"b": {"url": "http://b"}}, "models": {"m": {}}}}
MONITORED = {"monitoring": {part: {"enabled": True} for part in ("serviceMonitor", "rules", "dashboard")}}
CHANGED = """
imagePullSecrets: [{name: pull}]
env: [{name: OTEL_SERVICE_NAME, value: weir}]
listenHost: "[::]"
podLabels: {team: "7", app.kubernetes.io/name: other}
podAnnotations: {note: "true"}
podSecurityContext: null
nodeSelector: {pool: general}
tolerations: [{operator: Exists}]
affinity: {podAntiAffinity: {}}
disruptionBudget: {maxUnavailable: 25%}
service: {type: LoadBalancer, port: 80, annotations: {internal: "true"}}
ingress: {enabled: true, host: '*.example.com'}
fleets: {thirteen-long: {selector: {app: '7'}, port: 80}}
serviceAccount: {annotations: {role: weir}}
redis: {storage: 1Gi, storageClass: fast}
engine:
  enabled: true
  runtimeClassName: nvidia
  env: [{name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hub, key: token}}}]
monitoring: {serviceMonitor: {labels: {release: metrics}}}
"""
VALUES = {
    "least": [LEAST],
    "changed": [LEAST, MONITORED, CHANGED],
    **{path.stem: [path] for path in sorted(EXAMPLES.glob("*.yaml"))},
}


def selected(manifests, kinds, labels, path=lambda each: each["spec"]["template"]):
    chosen = (each for each in manifests if each["kind"] in kinds)
    return [each for each in chosen if labels.items() <= path(each)["metadata"]["labels"].items()]


def workload(manifests, labels):
    (found,) = selected(manifests, ("Deployment", "StatefulSet"), labels)
    return found


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_it_lints_and_fits_the_schemas(tmp_path, values):
    linted = helm(tmp_path, "lint", IMAGES, *values)
    assert (linted.returncode, linted.stderr) == (0, ""), linted.stdout
    validate(render(tmp_path, *values))


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_whatever_one_object_names_in_another_is_there(tmp_path, values):
    manifests = render(tmp_path, *values, release="a-release-with-the-longest-name-that-helm-will-accept")
    assert max(len(each["metadata"]["name"]) for each in manifests) <= 63
    for each in manifests:
        spec = each.get("spec")
        match each["kind"]:
            case "Service" if each["metadata"]["labels"]["app.kubernetes.io/component"] != "fleet":
                (container,) = workload(manifests, spec["selector"])["spec"]["template"]["spec"]["containers"]
                assert {port["targetPort"] for port in spec["ports"]} <= {port["name"] for port in container["ports"]}
            case "Deployment" | "StatefulSet":
                assert workload(manifests, spec["selector"]["matchLabels"]) is each
                pod = spec["template"]["spec"]
                volumes = pod.get("volumes", []) + [claim["metadata"] for claim in spec.get("volumeClaimTemplates", [])]
                mounts = pod["containers"][0]["volumeMounts"]
                assert sorted(mount["name"] for mount in mounts) == sorted(volume["name"] for volume in volumes)
                if each["kind"] == "StatefulSet":
                    assert len(each["metadata"]["name"]) <= 52, "Its pods' revision label would be too long."
                    assert find(manifests, "Service", spec["serviceName"])["spec"]["clusterIP"] == "None"
            case "Ingress":
                service = spec["rules"][0]["http"]["paths"][0]["backend"]["service"]
                ports = find(manifests, "Service", service["name"])["spec"]["ports"]
                assert [port["name"] for port in ports] == [service["port"]["name"]] == ["http"]
            case "PodDisruptionBudget":
                workload(manifests, spec["selector"]["matchLabels"])
            case "NetworkPolicy":
                assert workload(manifests, spec["podSelector"]["matchLabels"])["kind"] == "StatefulSet"
                (peer,) = (peer for rule in spec["ingress"] for peer in rule.get("from", []))
                assert workload(manifests, peer["podSelector"]["matchLabels"])["kind"] == "Deployment"
            case "HorizontalPodAutoscaler":
                scaled = find(manifests, spec["scaleTargetRef"]["kind"], spec["scaleTargetRef"]["name"])
                assert "replicas" not in scaled["spec"], "Each upgrade would undo the autoscaler's work."
            case "ServiceMonitor":
                services = selected(manifests, ["Service"], spec["selector"]["matchLabels"], lambda service: service)
                ports = [port["name"] for service in services for port in service["spec"]["ports"]]
                assert ports.count(spec["endpoints"][0]["port"]) == 1, "Each pod is scraped once."


@pytest.mark.parametrize("name", ["WEIR_API_KEY", "WEIR_API_KEY_FILE", "WEIR_ALLOW_ANONYMOUS"])
def test_a_variable_can_stand_for_the_keys(tmp_path, name):
    variable = {"name": name, "value": "1"}
    manifests = render(tmp_path, LEAST, {"config": {"allow_anonymous": False}, "env": [variable]})
    assert variable in find(manifests, "Deployment", "weir")["spec"]["template"]["spec"]["containers"][0]["env"]


def test_a_fleet_is_a_backend_that_discovers_a_headless_service(tmp_path):
    manifests = render(tmp_path, EXAMPLES / "fleet.yaml")
    backends = yaml.safe_load(find(manifests, "ConfigMap", "weir")["data"]["weir.yaml"])["backends"]
    service = find(manifests, "Service", "weir-pods-vllm")["spec"]
    assert backends == {"vllm": {"type": "vllm", "url": "http://weir-pods-vllm:8000", "discover": "dns"}}
    assert (service["clusterIP"], service["selector"], service["ports"][0]["port"]) == ("None", {"app": "vllm"}, 8000)


def test_it_lints_with_no_values(tmp_path):
    assert helm(tmp_path, "lint").returncode == 0


def test_the_rules_and_the_dashboard_arrive_unchanged(tmp_path):
    manifests = render(tmp_path, LEAST, MONITORED)
    rules, dashboard = ((CHART / "files" / name).read_text() for name in ("alerts.yaml", "dashboard.json"))
    assert find(manifests, "PrometheusRule", "weir")["spec"] == yaml.safe_load(rules)
    assert json.loads(find(manifests, "ConfigMap", "weir-dashboard")["data"]["weir.json"]) == json.loads(dashboard)


def test_only_a_change_to_its_own_config_replaces_a_pod(tmp_path):
    def pods(*changes):
        manifests = render(tmp_path, EXAMPLES / "gpu.yaml", *changes)
        named = (("Deployment", "weir"), ("StatefulSet", "weir-engine"), ("StatefulSet", "weir-redis"))
        return [find(manifests, *each)["spec"]["template"] for each in named]

    def replaced(change):
        return [old != new for old, new in zip(pods(), pods(change), strict=True)]

    assert replaced({"config": {"retries": {"count": 1}}}) == [True, False, False]
    assert replaced({"engine": {"model": "Qwen/Qwen3-4B"}}) == [False, True, False]


def test_the_engines_model_takes_more_keys_or_targets_of_your_own(tmp_path):
    def config(**sections):
        manifests = render(tmp_path, EXAMPLES / "gpu.yaml", {"config": sections})
        return yaml.safe_load(find(manifests, "ConfigMap", "weir")["data"]["weir.yaml"])

    more = config(models={"qwen": {"cache_ttl": 60}}, backends={"engine-1": {"concurrency": 8}})
    assert (more["models"]["qwen"]["cache_ttl"], len(more["models"]["qwen"]["targets"])) == (60, 2)
    assert (more["backends"]["engine-1"]["concurrency"], more["backends"]["engine-1"]["type"]) == (8, "openai")
    own = {"qwen": {"targets": [{"backend": "engine-0", "price": {"input": 1}}]}}
    assert config(models=own)["models"] == own


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("replica: 3", "replica"),
        ("replicas: -1", "replicas"),
        ("image: {repository: ''}", "image.repository is required"),
        ("image: {tag: 1.10}", "tag"),
        ("engine: {enabled: true, image: {repository: ''}}", "engine.image.repository is required"),
        ("engine: {options: {max_bach: 4}}", "max_bach"),
        ("service: {port: 70000}", "port"),
        ("ingress: {enabled: true}", "ingress.host is required"),
        ("ingress: {host: 'https://llm.example.com'}", "host"),
        ("fleets: {My_Pods: {selector: {app: vllm}, port: 80}}", "My_Pods"),
        ("fleets: {pods: {selector: {}, port: 80}}", "selector"),
        ("shutdown: {grace: 5m}", "grace"),
        ("redis: {storage: 1GB}", "storage"),
        ("redis: {urlItem: url}", "`secret`, which is not set"),
        ("env: [{name: RETRIES, value: 3}]", "value"),
        ("autoscaling: {minReplicas: 5, maxReplicas: 3}", "minReplicas is above"),
        ("{autoscaling: {enabled: true}, resources: {requests: {cpu: null}}}", "resources.requests.cpu"),
        ("config: {listen: '0.0.0.0:80'}", "listen"),
        ("config: {store: {redis: 'redis://other'}}", "redis"),
        ("config: {allow_anonymous: false}", "config.keys is required"),
        ("config: {models: null}", "models"),
        ("config: {keys: {app: {secret: '${file:/run/secrets/weir/key}'}}}", "`secret` is not set"),
        # Helm's YAML reads these as a boolean, a boolean and a number, where weir's would not.
        ("config: {repairs: {end_of_turn: off}}", "end_of_turn"),
        ("config: {limits: {n: 4}}", "limits"),
        ("config: {models: {m: {targets: [{backend: b, model: 3.10}]}}}", "targets/0/model"),
    ],
)
def test_a_bad_value_is_refused_by_name(tmp_path, values, named):
    result = helm(tmp_path, "template", IMAGES, LEAST, values)
    assert (result.returncode, named in result.stderr) == (1, True), result.stderr
