"""The dashboard and the alert rules, against a real Prometheus that scrapes weir under mixed traffic."""

import asyncio
import json
import math
import re
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import aiohttp
import pytest
import yaml

from tests.deploy.manifests import CHART
from tests.gateway.backends.replica import MODEL, Replica
from tests.gateway.store.servers import Redis
from tests.harness import HANG, HI, RESET, Client, chunk, fail, raw, say
from tests.processes import ROOT, free_port, running, weir

ALERTS, CASES = CHART / "files/alerts.yaml", Path(__file__).with_name("alert_cases.yaml")
(GROUP,) = yaml.safe_load(ALERTS.read_text())["groups"]
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
QUERIES = [(panel["title"], target) for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
SELECTOR = re.compile(r"\b((?:weir|gen_ai|process)_\w+)(\{[^}]*\})?")
GROUPING = re.compile(r"\b(?:by|on) \(([^)]*)\)")
EXPECTED_ALERTS = {
    ("WeirRequestsFailing", "breaking"),
    ("WeirBackendDown", "failing"),
    ("WeirBackendFlaky", "failing"),
    ("WeirBackendQueueing", "stuck"),
    ("WeirReplicaStalled", "hung"),
    ("WeirBudgetSpent", "poor"),
    ("WeirEnginePreempting", "engine"),
}
EXPECTED_STATES = {("leaky", "healthy"), ("stuck", "busy"), ("failing", "out of turn"), ("hung", "stalled")}


@pytest.fixture(autouse=True)
def programs():
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        pytest.skip(
            "prometheus and promtool are not both on PATH. Debian packages them; `source .ci/programs` does it."
        )


def test_promtool_passes_the_rules_cases_and_each_rule_has_one():
    result = subprocess.run(["promtool", "test", "rules", CASES], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks} == {rule["alert"] for rule in GROUP["rules"]}


async def config_for(rig, model, store):
    replies = {
        "leaky": say("Hello.<|im_end|>"),
        "failing": fail(500, "Out of memory."),
        "breaking": raw(chunk(role="assistant", content="Hel"), RESET),
        "stuck": raw(chunk(role="assistant", content="Hel"), HANG),
    }
    backends = {name: {"type": "vllm", "url": (await rig.backend(reply)).url} for name, reply in replies.items()}
    backends["failing"] |= {"breaker_failures": 2, "breaker_cooldown": 0.1}
    backends["stuck"]["concurrency"] = 1
    hung = await Replica(gate=asyncio.Event()).start(rig)
    backends["hung"] = {"type": "vllm", "url": f"http://localhost:{hung.port}", "discover": "dns"}
    # A cache too small for the batch, so that sequences wait and are preempted.
    backends["engine"] = {"type": "local", "dtype": "float32", "threads": 1, "cache_mib": 1, "max_batch": 4}
    qwen = {"model": "Qwen/Qwen2.5-7B-Instruct", "price": {"input": 1, "output": 3}}
    return {
        "admin": {"listen": f"127.0.0.1:{free_port()}"},
        "store": store.section(),
        "shutdown": {"grace": 1},
        "backends": backends,
        "models": {
            "chat": {"targets": [{"backend": "failing"}, {"backend": "leaky", **qwen}]},
            "cached": {"targets": [{"backend": "leaky", **qwen}], "cache_ttl": 60},
            "breaking": {"targets": [{"backend": "breaking"}]},
            "stuck": {"targets": [{"backend": "stuck"}]},
            "moved": {"targets": [{"backend": "hung", "model": MODEL}, {"backend": "leaky", **qwen}]},
            "local": {"targets": [{"backend": "engine", "model": str(model)}]},
        },
        "keys": {
            "app": {"secret": "app"},
            "hasty": {"secret": "hasty", "requests_per_minute": 1},
            "poor": {"secret": "poor", "budget": {"tokens": 1, "per": "month"}},
        },
    }


async def send_traffic(client):
    """Until it is cancelled."""

    async def repeat(model, key="app", patience=None, **body):
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    headers = {"Authorization": f"Bearer {key}"}
                    await client.post("/v1/chat/completions", headers, model=model, messages=HI, **body)
            await asyncio.sleep(0.1)

    await asyncio.gather(
        repeat("chat", stream=True),
        repeat("cached"),
        repeat("cached", "hasty"),
        repeat("chat", "poor"),
        repeat("breaking", stream=True),
        repeat("moved", stream=True),
        repeat("unknown"),
        *(repeat("stuck", patience=1, stream=True) for _ in range(3)),
        repeat("local", stream=True, n=6, max_tokens=300, ignore_eos=True),
    )


def prometheus(folder, target):
    """On the Compose stack's config, but faster."""
    config = yaml.safe_load((ROOT / "deploy/compose/prometheus.yaml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target], "labels": {"namespace": "test"}}]
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    shutil.copy(ALERTS, folder)
    port = free_port()
    options = ["--config.file=prometheus.yaml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"]
    return running(["prometheus", *options], port, "/-/ready", cwd=folder)


class Queries:
    def __init__(self, http, url):
        self._http, self._url = http, url

    async def get(self, path, **params):
        async with self._http.get(f"{self._url}/api/v1/{path}", params=params) as response:
            answer = await response.json()
        assert answer["status"] == "success", (params, answer)
        return answer["data"]

    async def series(self, query):
        """The labels of each series that has been a number above 0 in the last minute."""
        now = time.time()
        found = await self.get("query_range", query=query, start=now - 60, end=now, step=0.5)
        return [each["metric"] for each in found["result"] if any(0 < float(v) < math.inf for _, v in each["values"])]

    async def variables(self):
        """What Grafana would put in for All, once each variable's own query has found something."""
        values = {"$__rate_interval": "1m", "$__range": "1h"}
        for variable in (each for each in DASHBOARD["templating"]["list"] if each["type"] == "query"):
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            if not (options := await self.get(f"label/{label}/values", **{"match[]": filled(selector, values)})):
                return None
            values[f"${variable['name']}"] = variable.get("allValue") or "|".join(options)
        return values

    async def empty_panels(self):
        if not (values := await self.variables()):
            return ["the variables"]
        empty = []
        for title, target in QUERIES:
            legend = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
            if not any(legend <= labels.keys() for labels in await self.series(filled(target["expr"], values))):
                empty.append(f"{title}: {target['legendFormat']}")
        return empty

    async def unknown_to_rules(self):
        """Selectors that find nothing, and labels that their metrics lack. promtool's cases invent both."""
        unknown = []
        for rule in GROUP["rules"]:
            grouped = set(re.findall(r"\w+", " ".join(GROUPING.findall(rule["expr"]))))
            for name, matchers in SELECTOR.findall(GROUPING.sub("", rule["expr"])):
                selector = name + matchers
                if not any(grouped <= labels.keys() for labels in await self.get("series", **{"match[]": selector})):
                    unknown.append(f"{rule['alert']}: {selector}")
        return unknown

    async def alerts(self):
        """Those that are pending, each with what it is about."""
        subjects = ("gen_ai_request_model", "weir_backend", "weir_key")
        risen = await self.series("ALERTS")
        return {(labels["alertname"], labels[name]) for labels in risen for name in subjects if name in labels}

    async def states(self):
        """Each backend with each word that the panel Replicas has shown for it."""
        (panel,) = (each for each in DASHBOARD["panels"] if each["title"] == "Replicas")
        (mapping,) = panel["fieldConfig"]["defaults"]["mappings"]
        query = filled(panel["targets"][0]["expr"], {"$job": ".*", "$backend": ".*"})
        states = set()
        for value, shown in mapping["options"].items():
            states |= {(labels["weir_backend"], shown["text"]) for labels in await self.series(f"{query} == {value}")}
        return states

    async def missing(self):
        unseen = [*EXPECTED_ALERTS - await self.alerts(), *EXPECTED_STATES - await self.states()]
        return [*await self.empty_panels(), *await self.unknown_to_rules(), *unseen]


def filled(query, values):
    return re.sub(r"\$\w+", lambda match: values[match[0]], query)


async def test_every_query_finds_data_and_the_right_alerts_rise(rig, tmp_path, tiny_model):
    with Redis() as store:
        config = await config_for(rig, tiny_model, store)
        (tmp_path / "weir.yaml").write_text(json.dumps(config))
        with (
            prometheus(tmp_path, config["admin"]["listen"]) as server,
            weir("--config", tmp_path / "weir.yaml") as gateway,
        ):
            async with aiohttp.ClientSession() as http:
                queries, deadline = Queries(http, server.url), time.monotonic() + 90
                traffic = asyncio.create_task(send_traffic(Client(gateway.url, http, None)))
                try:
                    while missing := await queries.missing():
                        assert time.monotonic() < deadline and not traffic.done(), missing
                        await asyncio.sleep(1)
                    risen = await queries.alerts()
                finally:
                    traffic.cancel()
    # Refusals, a failover that worked and clients that left are no failures.
    assert {model for alert, model in risen if alert == "WeirRequestsFailing"} == {"breaking"}
    assert {key for alert, key in risen if alert == "WeirBudgetSpent"} == {"poor"}
