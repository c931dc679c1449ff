"""The README and each guide, followed as they are written."""

import asyncio

import pytest
import yaml

from tests.deploy import images
from tests.deploy.containers import PodContainer, address
from tests.deploy.manifests import find, validate
from tests.docs.pages import GUIDES, README, REFERENCE, Block, blocks
from tests.docs.reader import Reader, shows
from tests.harness import say
from tests.processes import ROOT, eventually, require

pytestmark = pytest.mark.slow


def follow(page, folder, servers, names=None):
    with Reader(folder, servers, names) as reader:
        reader.follow(page)


@pytest.mark.real
def test_the_readme(tmp_path, ollama):
    follow(README, tmp_path, {11434: ollama.url})


@pytest.mark.real
@pytest.mark.parametrize("server", ["llama_server", "ollama"])
def test_in_front_of_your_own_server(tmp_path, server, request):
    follow(GUIDES / "own-server.md", tmp_path, {11434: request.getfixturevalue(server).url})


@pytest.mark.real
def test_tools_on_an_open_model(tmp_path, ollama):
    follow(GUIDES / "tools.md", tmp_path, {11434: ollama.url})


@pytest.mark.real
def test_a_coding_agent(tmp_path, ollama):
    follow(GUIDES / "coding-agent.md", tmp_path, {11434: ollama.url}, {"qwen3-coder:30b": "smollm2"})


def test_the_agents_settings_are_those_that_the_agents_are_tested_with():
    tested = blocks(REFERENCE / "clients.md")
    shown = blocks(GUIDES / "coding-agent.md")
    settings = [block for block in shown if block.language == "toml" or "ANTHROPIC_BASE_URL" in block.text]
    assert [block in tested for block in settings] == [True, True]


@pytest.mark.real
async def test_coming_from_litellm(tmp_path, ollama, rig):
    vllm = await rig.backend()
    vllm.unavailable = True
    await asyncio.to_thread(follow, GUIDES / "litellm.md", tmp_path, {8000: vllm.url, 11434: ollama.url})


async def test_finding_out_why_a_reply_was_wrong(tmp_path, rig):
    vllm = await rig.backend(say("<think>Easy.</think>It ends with <|im_end|> and a line break."))
    with Reader(tmp_path, {8000: vllm.url}) as reader:
        for block in blocks(GUIDES / "wrong-reply.md"):
            if block.text.startswith("weir replay"):  # The file is written just after the reply is sent.
                eventually(lambda: list(tmp_path.glob("recordings/weir-*.json")), 30)
            await asyncio.to_thread(reader.take, block)
    assert len(vllm.requests) == 1  # The second answer came from the recording.


async def test_a_fleet_on_kubernetes(folder, rig):
    """In place of a cluster, the rendered pod runs as a process, and its vLLM is scripted."""
    require("helm", "kubernetes-helm")
    page = GUIDES / "kubernetes.md"
    (folder / "deploy").symlink_to(ROOT / "deploy")
    follow(page, folder, {})
    manifests = list(filter(None, yaml.safe_load_all((folder / "manifests.yaml").read_text())))
    validate(manifests)
    assert find(manifests, "Service", "weir-admin")["spec"]["ports"][0]["port"] == 9090

    vllm = await rig.backend()
    secrets = {"weir": {key.name: key.read_text() for key in folder.glob("*.key")}}
    deployment, peers = find(manifests, "Deployment", "weir"), {"weir-pods-vllm:8000": address(vllm)}
    pod = PodContainer(images.borrow("gateway", folder), folder, manifests, deployment, secrets, peers)
    (request,) = (block for block in blocks(page) if block.text.startswith("curl"))
    with pod.started() as gateway, Reader(folder, {8080: pod.url(8080)}) as reader:
        await asyncio.to_thread(reader.take, request)
        gateway.process.kill()  # It would go on accepting for five seconds.
    assert shows(reader.printed, 'HTTP/1.1 200 OK\n{..."content":"Hello."...}')
    assert vllm.body["model"] == "Qwen/Qwen3-8B"


@pytest.mark.parametrize("shown", ["three", "two\none", "on", "one\none"])
def test_a_page_that_shows_other_output_fails(tmp_path, shown):
    reader = Reader(tmp_path, {})
    reader.take(Block("sh", "echo one; echo two\n", runs=True))
    reader.take(Block("text", "o...\ntwo\n", runs=True))
    with pytest.raises(AssertionError, match="The page shows"):
        reader.take(Block("text", shown, runs=True))
