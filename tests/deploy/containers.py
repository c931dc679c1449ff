"""Runs a container as a process: its files move into a folder, and every address that it knows moves to loopback."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import yaml

from tests.harness import HI, Client
from tests.processes import answers, free_port, running

NOWHERE = "127.0.0.1:1"
CLOSED_NETWORK = {
    "HTTP_PROXY": f"http://{NOWHERE}",
    "HTTPS_PROXY": f"http://{NOWHERE}",
    "NO_PROXY": "127.0.0.1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "GCE_METADATA_HOST": NOWHERE,
    "GCE_METADATA_IP": NOWHERE,
    "HF_HUB_OFFLINE": "1",
}
"""A vendor's default URL is written in no config, so it cannot be replaced. It gets a proxy that is not there."""

_PATH = re.compile(r"(?<![\w/])/(?:etc/weir|run/secrets|var/lib/weir)")
_ADDRESS = re.compile(r"(?:0\.0\.0\.0|127\.0\.0\.1):(\d+)|(?<=://)([\w.-]+(?::\d+)?)")


class Container:
    """`files` are by their paths inside. `peers` has the loopback address that stands for each HOST:PORT."""

    def __init__(self, image, folder, env=None, files=None, peers=None):
        self.image, self.folder, self.peers = image, folder / f"container-{free_port()}", peers or {}
        self.env, self.files = image.env | (env or {}), files or {}
        self.ports = {port: free_port() for port in image.ports}
        self.folder.mkdir()

    def moved(self, text):
        return _ADDRESS.sub(self._address, self._paths_moved(text))

    def url(self, port):
        return f"http://127.0.0.1:{self.ports[port]}"

    def execute(self, *words):
        return subprocess.run(self._command(words, self.moved), capture_output=True, text=True, cwd=self.folder)

    def config(self):
        """What weir makes of its settings as they are written, with no address moved. That opens no socket."""
        self._write_files(self._paths_moved)
        command = self._command([*self.image.entrypoint, "check"], self._paths_moved)
        result = subprocess.run(command, capture_output=True, text=True, cwd=self.folder)
        assert result.returncode == 0, result.stderr
        return yaml.safe_load(result.stdout)

    @contextmanager
    def running(self, port=9090, path="/readyz"):
        self._write_files(self.moved)
        command = self._command(self.image.entrypoint + self.image.cmd, self.moved)
        with running(command, self.ports[port], path, cwd=self.folder) as started:
            yield started

    async def chat(self, key=None, **body):
        headers = {"Authorization": f"Bearer {key}"} if key else None
        async with aiohttp.ClientSession() as http:
            return await Client(self.url(8080), http, None).post(
                "/v1/chat/completions", headers, **{"messages": HI, **body}
            )

    def _address(self, match):
        own, other = match.groups()
        return f"127.0.0.1:{self.ports[int(own)]}" if own and int(own) in self.ports else self.peers.get(other, NOWHERE)

    def _paths_moved(self, text):
        return _PATH.sub(lambda match: f"{self.folder}{match[0]}", self.image.moved(text))

    def _write_files(self, move):
        for name, content in self.files.items():
            path = Path(self._paths_moved(name))
            assert path.is_relative_to(self.folder)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(move(content))

    def _command(self, words, move):
        env = {name: move(value) for name, value in self.env.items()} | CLOSED_NETWORK
        return [*self.image.as_user, "env", "-i", *map("=".join, env.items()), *map(move, words)]


class PodContainer(Container):
    """The container `weir` of a workload among `manifests`. `secrets` has each Secret's items."""

    def __init__(self, image, folder, manifests, workload, secrets=None, peers=None):
        self.pod = workload["spec"]["template"]["spec"]
        everyone = self.pod.get("initContainers", []) + self.pod["containers"]
        (self.spec,) = (container for container in everyone if container["name"] == "weir")
        assert not {"command", "args"} & self.spec.keys()
        maps = {each["metadata"]["name"]: each["data"] for each in manifests if each["kind"] == "ConfigMap"}
        volumes, files = {volume["name"]: volume for volume in self.pod["volumes"]}, {}
        for mount in self.spec["volumeMounts"]:
            items = _items(volumes.get(mount["name"], {}), maps, secrets)
            if "subPath" in mount:
                files[mount["mountPath"]] = items[mount["subPath"]]
            else:
                files |= {f"{mount['mountPath']}/{name}": content for name, content in items.items()}
        super().__init__(image, folder, {each["name"]: each["value"] for each in self.spec["env"]}, files, peers)

    def target(self, probe):
        request = self.spec[probe]["httpGet"]
        named = {port["name"]: port["containerPort"] for port in self.spec.get("ports", [])}
        return named.get(request["port"], request["port"]), request["path"]

    def passes(self, probe):
        port, path = self.target(probe)
        return answers(self.url(port) + path)

    def started(self):
        return self.running(*self.target("startupProbe"))

    def probed_ports(self):
        return {self.target(name)[0] for name in self.spec if name.endswith("Probe")}


def _items(volume, maps, secrets):
    items = {}
    for source in volume["projected"]["sources"] if "projected" in volume else [volume]:
        if "configMap" in source:
            items |= maps[source["configMap"]["name"]]
        if "secret" in source:
            items |= secrets[source["secret"].get("secretName") or source["secret"]["name"]]
    return items


def address(server):
    return server.url.removeprefix("http://")


def open_ports(config):
    """Those that the kubelet, which dials the pod's address, can reach."""
    listeners = (config["listen"], config["admin"]["listen"])
    return {int(port) for host, _, port in (each.rpartition(":") for each in listeners) if host in ("0.0.0.0", "[::]")}
