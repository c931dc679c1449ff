"""The gateway's image, built by its own steps and run by its own command."""

import inspect
import re
import tomllib
import urllib.request

import pytest
import yaml
from tiktoken_ext import openai_public

from tests.deploy import images
from tests.deploy.containers import Container, address, open_ports
from tests.harness import DONE, chunk, raw
from tests.processes import ROOT, answers

ENV = {"WEIR_BACKEND": "http://vllm:8000", "WEIR_BACKEND_TYPE": "vllm", "WEIR_API_KEY": "client-key"}


async def test_it_serves_from_its_environment_alone_and_its_healthcheck_follows_it(image, folder, rig):
    backend = await rig.backend(raw(chunk(role="assistant", content=images.TABLE_WORD), chunk("stop"), DONE))
    container = Container(image, folder, ENV, peers={"vllm:8000": address(backend)})
    assert open_ports(container.config()) == set(image.ports)
    with container.running() as gateway:
        assert container.execute(*image.healthcheck).returncode == 0
        assert (await container.chat()).status == 401
        reply = await container.chat("client-key", stream=True, stream_options={"include_usage": True})
        assert reply.content == images.TABLE_WORD
        assert reply.usage["completion_tokens"] == 1, "Counted by bytes, it would be 2."
    assert gateway.process.returncode == 0
    assert container.execute(*image.healthcheck).returncode == 1


def test_it_has_the_dashboard_and_the_metrics_on_the_admin_port_only(image, folder):
    container = Container(image, folder, ENV)
    with container.running():
        with urllib.request.urlopen(f"{container.url(9090)}/ui") as page:
            assets = re.findall(r'(?:src|href)="[^"]*(static/[^"]+)"', page.read().decode())
        assert assets
        for path in ("/metrics", *(f"/ui/{asset}" for asset in assets)):
            assert (answers(container.url(9090) + path), answers(container.url(8080) + path)) == (True, False), path


def test_its_settings_are_refused_with_no_key(image, folder):
    container = Container(image, folder, {"WEIR_BACKEND": "http://vllm:8000"})
    with pytest.raises(AssertionError, match="anyone could use the gateway"):
        container.config()


def test_its_user_is_not_root_and_cannot_write_to_it(image, folder):
    container = Container(image, folder)
    assert int(container.execute("id", "-u").stdout) != 0
    assert container.execute("test", "-r", image.env["WEIR_TOKENIZER"]).returncode == 0
    assert "Permission denied" in container.execute("touch", "/opt/weir/bin/weir").stderr
    assert "Permission denied" in container.execute("touch", "/opt/weir/new").stderr


def test_it_is_small_and_compiled(image):
    files = [path for path in image.opt.rglob("*") if path.is_file() and not path.is_symlink()]
    assert not [path for path in files if {"torch", "pip", "source"} & set(path.relative_to(image.opt).parts[:5])]
    assert sum(path.stat().st_size for path in files) < 100 << 20
    assert [path for path in files if path.match("gateway/__pycache__/cli.*.pyc")], "It could not save them later."


@pytest.mark.parametrize("target", ["gateway", "cpu", "cuda"])
def test_a_user_is_a_number_so_that_the_kubelet_can_tell_it_is_not_root(target):
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", images.settings(target).user)


def test_the_default_target_is_the_gateway():
    assert list(images.stages())[-1] == "gateway"


def test_the_table_and_its_checksum_are_those_that_tiktoken_names():
    (download,) = (rest for verb, rest in images.stages()["build"] if verb == "ADD")
    checksum, url, _ = download.split()
    source = inspect.getsource(openai_public.o200k_base)
    assert f'"{url}"' in source
    assert f'"{checksum.removeprefix("--checksum=sha256:")}"' in source


def test_every_tag_is_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    pages = [images.DOCKERFILE, ROOT / "deploy/kubernetes/sidecar.yaml", ROOT / "docs/reference/deploy.md"]
    assert {tag for page in pages for tag in re.findall(r"weir[\w-]*:(\d+\.[\d.]*\d)", page.read_text())} == {version}
    assert yaml.safe_load((ROOT / "deploy/helm/weir/Chart.yaml").read_text())["appVersion"] == version
