"""The Compose stack, as real Compose reads it."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.deploy import images
from tests.deploy.containers import Container, open_ports
from tests.gateway.store.servers import Redis
from tests.processes import ROOT, require

KEYS = {"WEIR_API_KEY": "client-key", "WEIR_ADMIN_KEY": "admin-key"}


def compose_config(env):
    require("docker-compose", "docker-compose")
    command = ["docker-compose", "--file", ROOT / "deploy/compose/compose.yaml", "config", "--format", "json"]
    return subprocess.run(command, env={"PATH": os.environ["PATH"], **env}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    result = compose_config(KEYS)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def files(service):
    """What is mounted from the repository, by its path inside."""
    found = {}
    for mount in (each for each in service.get("volumes", []) if each["type"] == "bind"):
        source = Path(mount["source"])
        if source.is_dir():
            found |= {f"{mount['target']}/{path.name}": path.read_text() for path in source.iterdir()}
        else:
            found[mount["target"]] = source.read_text()
    return found


@pytest.mark.parametrize("missing", KEYS)
def test_it_has_no_default_key(missing):
    result = compose_config(KEYS | {missing: ""})
    assert (result.returncode, missing in result.stderr) == (1, True)


def test_it_publishes_on_loopback_only(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_grafana_finds_prometheus_and_the_dashboard_and_prometheus_finds_weir_and_the_rules(services):
    grafana, prometheus = files(services["grafana"]), files(services["prometheus"])
    (source,) = yaml.safe_load(grafana["/etc/grafana/provisioning/datasources/weir.yaml"])["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    (provider,) = yaml.safe_load(grafana["/etc/grafana/provisioning/dashboards/weir.yaml"])["providers"]
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert (str(Path(home).parent), json.loads(grafana[home])["uid"]) == (provider["options"]["path"], "weir")

    config = yaml.safe_load(prometheus["/etc/prometheus/prometheus.yml"])
    assert yaml.safe_load(prometheus[f"/etc/prometheus/{config['rule_files'][0]}"])["groups"]
    admin_port = images.settings(services["weir"]["build"]["target"]).env["WEIR_ADMIN_LISTEN"].rpartition(":")[2]
    assert config["scrape_configs"][0]["static_configs"] == [{"targets": [f"weir:{admin_port}"]}]
    assert source["jsonData"]["timeInterval"] == config["global"]["scrape_interval"]


async def test_its_weir_serves_the_embedded_model_and_caches_in_redis(services, folder, tiny_model):
    weir = services["weir"]
    assert Path(weir["build"]["context"], weir["build"]["dockerfile"]) == images.DOCKERFILE.resolve()
    tiny = {
        name: text.replace("HuggingFaceTB/SmolLM2-360M-Instruct", str(tiny_model)) for name, text in files(weir).items()
    }
    tiny[weir["environment"]["WEIR_CONFIG"]] += "store: {timeout: 30}\n"  # For a busy machine.
    env = weir["environment"] | {"XDG_CACHE_HOME": str(Path.home() / ".cache")}  # Where the kernel is compiled already.
    with Redis() as store:
        image = images.borrow(weir["build"]["target"], folder)
        container = Container(image, folder, env, tiny, {"redis:6379": f"127.0.0.1:{store.port}"})
        config = container.config()
        assert open_ports(config) == {port["target"] for port in weir["ports"]}
        assert sum(config["shutdown"].values()) + 3 < int(weir["stop_grace_period"].removesuffix("s"))
        with container.running():
            assert container.execute(*image.healthcheck).returncode == 0
            assert (await container.chat(model="local")).status == 401
            reply = await container.chat("client-key", model="local", max_tokens=3, ignore_eos=True)
            assert reply.usage["completion_tokens"] == 3
            for expected in ("miss", "hit"):
                reply = await container.chat("client-key", model="local-cached", max_tokens=3)
                assert reply.headers["x-weir-cache"] == expected
            assert store.client.keys("*reply*")
